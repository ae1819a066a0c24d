package lint

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func capture(b *testing.B, series int, end time.Time) []byte {
	b.Helper()
	var requests []*monitoringpb.CreateTimeSeriesRequest
	for chunk := range slices.Chunk(fixture.Gauges(series, end), 200) {
		requests = append(requests, fixture.Request(chunk...))
	}
	return jsonLines(b, requests...).Bytes()
}

func timeLint(b *testing.B, text []byte, format report.Format) time.Duration {
	b.Helper()
	start := time.Now()
	cfg := config(b, bytes.NewReader(text))
	cfg.Excerpts = format == report.Text
	out := report.NewWriter(io.Discard, report.Config{Format: format})
	summary, err := Run(b.Context(), []string{"-"}, cfg, out)
	require.NoError(b, err)
	require.NoError(b, out.Close(summary))
	return time.Since(start)
}

func BenchmarkAgainstProtojson(b *testing.B) {
	text := capture(b, 100_000, fixture.Now())
	var linting, decoding time.Duration
	for b.Loop() {
		linting += timeLint(b, text, report.Text)
		start := time.Now()
		for line := range bytes.Lines(text) {
			require.NoError(b, protojson.Unmarshal(line, &monitoringpb.CreateTimeSeriesRequest{}))
		}
		decoding += time.Since(start)
	}
	b.ReportMetric(linting.Seconds()/decoding.Seconds(), "x-protojson")
}

func BenchmarkTenTimesTheFindings(b *testing.B) {
	const usual = 10_000
	few, many := capture(b, usual, tomorrow), capture(b, 10*usual, tomorrow)
	for _, format := range report.Formats() {
		b.Run(fmt.Sprint(format), func(b *testing.B) {
			var small, large time.Duration
			for b.Loop() {
				small += timeLint(b, few, format)
				large += timeLint(b, many, format)
			}
			b.ReportMetric(large.Seconds()/small.Seconds(), "x-usual")
		})
	}
}
