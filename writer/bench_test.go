package writer_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

// BenchmarkBundles shows what it buys to assemble a request while its points are encoded. It
// reports the time of Writes that fill a request as a share of that of Writes one series smaller.
func BenchmarkBundles(b *testing.B) {
	w, err := writer.New(b.Context(), writer.Config{Logger: silent}, append(emulator.Start(b, emulator.Config{}).ClientOptions(), answerEveryCall(nil))...)
	require.NoError(b, err)
	all := fixture.Gauges(199*200, time.Now().Add(-24*time.Hour))
	for _, ts := range all {
		ts.Metric.Labels["path"] = strings.Repeat("/orders", 40) // to the size of a pod's series
	}
	flush := func(size int) time.Duration {
		for _, ts := range all {
			ts.Points[0].Interval.EndTime.Seconds += 10
		}
		began := time.Now()
		for part := range slices.Chunk(all, size) {
			_, err := w.Write(b.Context(), fixture.Request(part...))
			require.NoError(b, err)
		}
		require.NoError(b, w.Flush(b.Context()))
		return time.Since(began)
	}
	var separate, bundled time.Duration
	for b.Loop() {
		separate, bundled = separate+flush(199), bundled+flush(200)
	}
	require.NoError(b, w.Close(b.Context()))
	require.Equal(b, w.Stats().Points, w.Stats().Written)
	b.ReportMetric(bundled.Seconds()/separate.Seconds(), "x")
}
