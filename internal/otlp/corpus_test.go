package otlp

import (
	"os"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"

	otlpjson "github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func readFile(t testing.TB, name string) string {
	data, err := os.ReadFile(fixture.Testdata("otlp", name))
	require.NoError(t, err)
	return strings.TrimSpace(string(data))
}

func decode(t testing.TB, text string) []*metricspb.ResourceMetrics {
	export, err := otlpjson.DecodeJSON([]byte(text))
	require.NoError(t, err)
	return export
}

func asJSON(all []*monitoringpb.TimeSeries) (lines []string) {
	for _, ts := range all {
		lines = append(lines, protojson.MarshalOptions{}.Format(ts))
	}
	return lines
}

func TestCorpusGivesItsRules(t *testing.T) {
	for _, row := range strings.Split(readFile(t, "expected.tsv"), "\n")[1:] {
		cells := strings.Split(row, "\t")
		t.Run(cells[0], func(t *testing.T) {
			r := newMapper(t, Config{Mapping: Telemetry}).Map(decode(t, readFile(t, cells[0])))
			findings := newJudge(t).check(r)
			requireAccounted(t, r, findings)
			if cells[1] == "-" {
				assert.Empty(t, findings)
				return
			}
			require.Len(t, findings, 1)
			assert.EqualValues(t, cells[1], findings[0].Rule)
			assert.Equal(t, r.Counts.Points, findings[0].Points)
		})
	}
}

func TestShopGivesWhatTheCollectorSent(t *testing.T) {
	for _, mapping := range []Mapping{GoogleCloud, ManagedPrometheus} {
		t.Run(string(mapping), func(t *testing.T) {
			var want, got []*monitoringpb.TimeSeries
			for line := range strings.Lines(readFile(t, "shop."+string(mapping)+".jsonl")) {
				var req monitoringpb.CreateTimeSeriesRequest
				require.NoError(t, protojson.Unmarshal([]byte(line), &req))
				want = append(want, req.TimeSeries...)
			}
			m := newMapper(t, Config{Mapping: mapping, Project: "demo-project"})
			judge := newJudge(t)
			for line := range strings.Lines(readFile(t, "shop.otlp.jsonl")) {
				r := m.Map(decode(t, line))
				assert.Empty(t, judge.check(r))
				got = append(got, judge.sent...)
			}
			assert.ElementsMatch(t, asJSON(want), asJSON(got))
		})
	}
}
