package stats

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func measure(t *testing.T, cfg Config, files ...string) *Report {
	var sources []payload.Source
	for i, content := range files {
		sources = append(sources, payload.FromReader(fmt.Sprint("file", i), strings.NewReader(content)))
	}
	r, err := Measure(t.Context(), sources, cfg)
	require.NoError(t, err)
	return r
}

func line(series ...*monitoringpb.TimeSeries) string {
	return protojson.MarshalOptions{}.Format(fixture.Request(series...)) + "\n"
}

func entry(metricType, resource string) string {
	return `{"metric":{"type":"` + metricType + `"},"resource":` + resource + `}`
}

func TestSeriesAreCountedOnceAcrossFiles(t *testing.T) {
	now := fixture.Now()
	r := measure(t, Config{}, line(fixture.Gauges(300, now)...), line(fixture.Gauges(100, now.Add(time.Minute))...)+line())

	assert.Equal(t, []int{2, 300, 400}, []int{r.Files, r.Series, r.Points})
	assert.Equal(t, time.Minute, r.To.Sub(r.From))
	assert.Equal(t, Requests{Count: 3, Series: 400, Limit: 200, Smallest: 0, Largest: 300, OverLimit: 1, Fill: 0.5, used: 300}, r.Requests)
	assert.Equal(t, []*Metric{{Type: fixture.Gauge(0, now, 0).Metric.Type, Series: 300, Points: 400}}, r.Metrics.Top)
	assert.Equal(t, 300, r.Resources.Top[0].Series)
	assert.Equal(t, 300, r.Labels.Top[0].Values)
}

func TestWhatCountsAgainstEachLimit(t *testing.T) {
	const node = `{"type":"generic_node","labels":{"node_id":"a"}}`
	r := measure(t, Config{Project: "p"}, "["+strings.Join([]string{
		entry("custom.googleapis.com/a", node),
		entry("custom.googleapis.com/a", `{"type":"generic_node","labels":{"node_id":"a","project_id":"p"}}`),
		entry("custom.googleapis.com/b", node),
		entry("prometheus.googleapis.com/a/gauge", node),
		entry("workload.googleapis.com/a", node),
		entry("agent.googleapis.com/a", node),
		entry("custom.googleapis.com/a", `{"type":"global"}`),
		entry("custom.googleapis.com/b", `{}`),
	}, ",")+`] {"name":"projects/q","timeSeries":[`+entry("custom.googleapis.com/a", node)+`]}`)

	var resources []string
	for _, res := range r.Resources.Top {
		resources = append(resources, fmt.Sprint(res.Project, " ", res.Type, " ", res.Domain, " ", res.Metric, " ", res.Series, "/", res.Limit))
	}
	assert.Equal(t, []string{
		"p generic_node custom  2/200000",
		"p generic_node workload  1/200000",
		"p global custom custom.googleapis.com/a 1/200000",
		"p global custom custom.googleapis.com/b 1/200000",
		"q generic_node custom  1/200000",
		"p generic_node prometheus  1/1000000",
	}, resources)
	assert.Equal(t, []*Quota{{"p", "custom", 2, 10_000}, {"q", "custom", 1, 10_000}, {"p", "other", 2, 25_000}}, r.Descriptors.Top)
}

func TestLooks(t *testing.T) {
	for _, tc := range []struct {
		key, pattern string
		values       int
		want         Look
	}{
		{"k", "9b2e61c4-7f0a-4d3b-8a55-0c1d2e3f4a%02d", 3, LikeID},
		{"k", "4bf92f3577b34da6a3ce929d0e0e47%02d", 3, LikeID},
		{"k", "/users/4831%d/cart", 3, LikeID},
		{"k", "/users/%d/cart", 101, LikeID},
		{"k", "%d", 101, LikeID},
		{"userId", "u%d", 101, LikeID},
		{"k", "2026-05-11T12:00:%02dZ", 3, LikeTimestamp},
		{"k", "17785007%02d", 3, LikeTimestamp},
		{"k", "17785007%02d123", 3, LikeTimestamp},
		{"k", "10.0.0.%d:8080", 3, LikeAddress},
		{"k", "2001:db8::%d", 3, LikeAddress},
		{"k", "9b2e61c4-7f0a-4d3b-8a55-0c1d2e3f4a%02d", 1, ""},
		{"code", "4%02d", 60, ""},
		{"le", "%d00000", 9, ""},
		{"le", "0.00012207031%d", 9, ""},
		{"grid", "cell-%d", 500, ""},
		{"version", "1.2.%d", 20, ""},
	} {
		var series []*monitoringpb.TimeSeries
		for i := range tc.values {
			s := fixture.Gauge(0, fixture.Now(), 0)
			s.Metric.Labels = map[string]string{tc.key: fmt.Sprintf(tc.pattern, i+1)}
			series = append(series, s)
		}
		label := measure(t, Config{}, line(series...)).Labels.Top[0]
		assert.Equal(t, &Label{cost.OfMetric, series[0].Metric.Type, tc.key, tc.values, fmt.Sprintf(tc.pattern, 1), tc.want}, label)
	}
}

func TestAFlaggedLabelLeadsAShortList(t *testing.T) {
	series := fixture.Gauges(20, fixture.Now())
	for i, s := range series {
		s.Metric.Labels["day"] = fmt.Sprintf("2026-05-1%d", i%2)
		s.Resource.Labels = map[string]string{"task_id": fmt.Sprint(4831000 + i)}
	}
	labels := measure(t, Config{Top: 1}, line(series...)).Labels
	assert.Equal(t, 3, labels.Count)
	require.Len(t, labels.Top, 1)
	assert.Equal(t, "day", labels.Top[0].Key)
}

func TestOnlyALabelWithManyValuesIsWorthDropping(t *testing.T) {
	for values, want := range map[int]bool{2: false, fewestToDrop - 1: false, fewestToDrop: true} {
		series := fixture.Gauges(values, fixture.Now())
		for i, s := range series {
			s.Metric.Labels = map[string]string{"peer": fmt.Sprint("10.0.0.", i)}
		}
		var text strings.Builder
		require.NoError(t, measure(t, Config{}, line(series...)).WriteText(&text))
		assert.Equal(t, want, strings.Contains(text.String(), "Drop such a label"), values)
	}
}

func TestResourcesThatIdentifyNoWriter(t *testing.T) {
	node := func(id string) string {
		return `{"type":"generic_node","labels":{"namespace":"","node_id":"` + id + `"}}`
	}
	r := measure(t, Config{Project: "p"}, "["+strings.Join([]string{
		entry("custom.googleapis.com/a", `{}`),
		entry("custom.googleapis.com/a", node("")),
		entry("custom.googleapis.com/a", node("")),
		entry("workload.googleapis.com/b", node("")),
		entry("custom.googleapis.com/a", node("host")),
		entry("logging.googleapis.com/byte_count", `{"type":"global"}`),
	}, ",")+"]")
	assert.Equal(t, []*SharedResource{
		{Project: "p", Type: "generic_node", Labels: map[string]string{"namespace": "", "node_id": ""}, Blank: "node_id", Series: 2, order: 1},
		{Project: "p", Type: "global", Series: 1},
	}, r.SharedResources.Top)
}

func TestFaultsAreCountedAndReported(t *testing.T) {
	var told []string
	cfg := Config{OnFault: func(file string, _ payload.Fault) { told = append(told, file) }}
	r := measure(t, cfg, `[{"unit":"s"},{"unit":1}]`, "")
	assert.Equal(t, []int{1, 1, 2}, []int{r.Series, r.UnparsedSeries, r.Faults})
	assert.Equal(t, []string{"file0", "file1"}, told)
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = `\u001b[2J\t\n\u202e` + "\xff"
	labels := `"labels":{"` + hostile + `":"` + hostile + `"}`
	r := measure(t, Config{}, `{"name":"`+hostile+`","timeSeries":[{"metric":{"type":"custom.googleapis.com/`+hostile+`",`+labels+
		`},"resource":{"type":"`+hostile+`",`+labels+`}}]}`)

	var text, object bytes.Buffer
	require.NoError(t, r.WriteText(&text))
	assert.Regexp(t, `^[ -~\n]+$`, text.String())
	assert.Contains(t, text.String(), `custom.googleapis.com/\x1b[2J\t\n\u202e\xff`)
	require.NoError(t, r.WriteJSON(&object))
	assert.True(t, json.Valid(object.Bytes()))
}

func TestUsage(t *testing.T) {
	assert.Equal(t, "<0.1% of 200,000", usage(199, 200_000))
	assert.Equal(t, "99.9% of 200,000", usage(199_999, 200_000))
	assert.Equal(t, "100.0% of 200,000", usage(200_000, 200_000))
	assert.Equal(t, "100.0% of 200,000 OVER", usage(200_001, 200_000))
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Measure(ctx, []payload.Source{payload.FromReader("file", strings.NewReader(line()))}, Config{})
	assert.ErrorIs(t, err, context.Canceled)
}
