package send_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// export returns a line of OTLP/JSON with one metric, which has a data point at each
// of the given seconds before fixture.Now. point may use the point's start and end.
func export(data, point string, ago ...int) string {
	var points []string
	for _, seconds := range ago {
		end := fixture.Now().Add(-time.Duration(seconds) * time.Second)
		fields := strings.ReplaceAll(point, "START", strconv.FormatInt(end.Add(-10*time.Second).UnixNano(), 10))
		points = append(points, fmt.Sprintf(`{"timeUnixNano":"%d",%s}`, end.UnixNano(), fields))
	}
	return `{"resourceMetrics":[{"resource":{"attributes":[{"key":"cloud.region","value":{"stringValue":"us-east1"}},` +
		`{"key":"service.instance.id","value":{"stringValue":"a"}}]},"scopeMetrics":[{"metrics":[{"name":"m` + data[1:4] + `",` +
		data + `"dataPoints":[` + strings.Join(points, ",") + "]}}]}]}]}\n"
}

const (
	gauge      = `"gauge":{`
	delta      = `"sum":{"aggregationTemporality":1,"isMonotonic":true,`
	cumulative = `"sum":{"aggregationTemporality":2,"isMonotonic":true,`
)

func dryRun(t *testing.T, mapping otlp.Mapping, input string) (*send.Summary, string) {
	t.Helper()
	var out output
	cfg := send.WriteConfig{Input: from("in.jsonl", strings.NewReader(input)), Output: send.Output{Details: &out}, Stderr: &out}
	cfg.Name, cfg.OTLP.Mapping, cfg.Writer.Validate.Now = "projects/demo-project", mapping, fixture.Now
	summary, err := send.DryRun(t.Context(), cfg)
	require.NoError(t, err)
	return summary, out.text.String()
}

func TestDataPointsThatGiveNoSeriesAreCountedAndNoLoss(t *testing.T) {
	resent := export(delta, `"startTimeUnixNano":"START","asInt":"1"`, 60)
	summary, out := dryRun(t, otlp.GoogleCloud, resent+resent+export(gauge, `"flags":1`, 60))
	assert.Equal(t, &send.DataPoints{Points: 3, Mapped: 1, Resent: 1, Stale: 1}, summary.OTLP)
	assert.Equal(t, []int64{1, 1}, []int64{summary.Points, summary.Written})
	assert.False(t, summary.LostData)
	assert.Contains(t, out, "3 OTLP data points: 1 mapped")

	summary, _ = dryRun(t, otlp.GoogleCloud, export(cumulative, `"asInt":"5"`, 60, 30))
	assert.Equal(t, &send.DataPoints{Points: 2, Mapped: 1, Baseline: 1}, summary.OTLP)
	assert.False(t, summary.LostData)
}

func TestLostDataPointsAreShownWhereTheyAre(t *testing.T) {
	input := export(gauge, `"asInt":"x"`, 90) + export(gauge, `"unknown":1`, 80) + export(gauge, `"asInt":"1"`, 60, 59)
	summary, out := dryRun(t, otlp.GoogleCloud, input)
	assert.Equal(t, []int64{4, 2, 2, 0}, []int64{summary.Points, summary.Written, summary.Rejected, summary.Dropped})
	assert.True(t, summary.LostData)
	last := strings.LastIndex(input, `{"timeUnixNano"`) - strings.LastIndex(input[:len(input)-1], "\n")
	assert.Regexp(t, `in.jsonl:1:\d+: rejected: asInt: expected`, out)
	assert.Regexp(t, `in.jsonl:2:\d+: rejected: .*\(series-incomplete\)`, out)
	assert.Contains(t, out, fmt.Sprintf("in.jsonl:3:%d: repaired: moved", last))
}

func TestInfoSeriesThatComeTooSoonAreNoLoss(t *testing.T) {
	input := export(gauge, `"asInt":"1"`, 60) + export(cumulative, `"startTimeUnixNano":"START","asInt":"1"`, 59)
	summary, _ := dryRun(t, otlp.ManagedPrometheus, input)
	assert.EqualValues(t, 3, summary.Written)
	assert.False(t, summary.LostData)
}
