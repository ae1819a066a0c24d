package lint

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const identified = `{"key":"gcp.project_id","value":{"stringValue":"demo-project"}},{"key":"cloud.region","value":{"stringValue":"us-east1"}}`

// otlpExport returns a line of OTLP/JSON with a cumulative sum of so many series.
func otlpExport(instance, key string, series int, end time.Time) string {
	var b strings.Builder
	fmt.Fprintf(&b, `{"resourceMetrics":[{"resource":{"attributes":[%s,{"key":"service.instance.id","value":{"stringValue":%q}}]},`+
		`"scopeMetrics":[{"scope":{"name":"s"},"metrics":[{"name":"orders","sum":{"dataPoints":[`, identified, instance)
	for i := range series {
		if i > 0 {
			b.WriteString(",")
		}
		fmt.Fprintf(&b, `{"attributes":[{"key":%q,"value":{"intValue":"%d"}}],"startTimeUnixNano":"%d","timeUnixNano":"%d","asInt":"1"}`,
			key, i, fixture.Now().Add(-20*time.Hour).UnixNano(), end.UnixNano())
	}
	return b.String() + `],"aggregationTemporality":2,"isMonotonic":true}}]}]}]}` + "\n"
}

func otlpConfig(t testing.TB, mapping otlp.Mapping, text string) Config {
	cfg := config(t, strings.NewReader(text))
	cfg.OTLP.Mapping, cfg.Excerpts = mapping, true
	return cfg
}

func TestOTLPFindingStandsAtItsAttribute(t *testing.T) {
	text := otlpExport("a", "k", 1, fixture.Now()) + otlpExport("b", "no spaces", 2, fixture.Now())
	out, summary := lintStdin(t, otlpConfig(t, otlp.Telemetry, text))
	require.Equal(t, []string{"1/0 label-key-format", "1/1 label-key-format"}, out.brief())
	f := out.findings[1]
	assert.Equal(t, "resourceMetrics[0].scopeMetrics[0].metrics[0].sum.dataPoints[1].attributes[0]", f.Field)
	assert.Equal(t, []int{2, strings.LastIndex(text, `{"key":"no spaces"`) - strings.Index(text, "\n")}, []int{f.Line, f.Column})
	assert.Contains(t, f.Fix, "attribute")
	assert.Equal(t, otlp.Counts{Points: 3, Mapped: 1, Refused: 2}, summary.DataPoints)
}

func TestOTLPHistorySpansTheFile(t *testing.T) {
	text := otlpExport("a", "k", 1, fixture.Now().Add(-time.Second)) + otlpExport("a", "k", 1, fixture.Now())
	out, _ := lintStdin(t, otlpConfig(t, otlp.GoogleCloud, text))
	assert.Equal(t, []string{"1/0 sampling-period"}, out.brief())
}

func TestExportThatSpansChunksGivesEachFindingOnce(t *testing.T) {
	text := otlpExport("", "k", 10_100, fixture.Now())
	out, summary := lintStdin(t, otlpConfig(t, otlp.Telemetry, text))
	require.Equal(t, []string{"0/-1 request-size", "0/-1 resource-label-missing"}, out.brief())
	assert.Contains(t, out.findings[0].Message, "10100 data points")
	assert.Equal(t, otlp.Counts{Points: 10_100, Refused: 10_100}, summary.DataPoints)

	out, summary = lintStdin(t, otlpConfig(t, otlp.Telemetry, otlpExport("a", "k", 10_100, fixture.Now())))
	assert.Equal(t, []string{"0/-1 request-size"}, out.brief())
	assert.Equal(t, otlp.Counts{Points: 10_100, Refused: 10_100}, summary.DataPoints)

	out, _ = lintStdin(t, otlpConfig(t, otlp.GoogleCloud, otlpExport("a", "k", 10_100, fixture.Now())))
	assert.Empty(t, out.brief(), "an exporter splits it")
}

// BenchmarkTenTimesTheOTLP reports how much longer ten times the input takes.
func BenchmarkTenTimesTheOTLP(b *testing.B) {
	exports := func(end time.Time) func(int) string {
		return func(points int) string {
			var text strings.Builder
			for i := range points / 100 {
				text.WriteString(otlpExport(strconv.Itoa(i%100), "k", 100, end.Add(time.Duration(i/100)*time.Minute)))
			}
			return text.String()
		}
	}
	start := fixture.Now().Add(-10 * time.Hour)
	for name, input := range map[string]func(points int) string{
		"exports":      exports(start),
		"all-findings": exports(tomorrow),
		"one-export":   func(points int) string { return otlpExport("a", "k", points, start) },
	} {
		b.Run(name, func(b *testing.B) {
			const usual = 30_000
			few, many := []byte(input(usual)), []byte(input(10*usual))
			var small, large time.Duration
			for b.Loop() {
				for range 10 {
					small += timeLint(b, few, report.JSON) / 10
				}
				large += timeLint(b, many, report.JSON)
			}
			b.ReportMetric(large.Seconds()/small.Seconds(), "x-usual")
		})
	}
}
