package series

import (
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// reportShare runs ours and theirs in turn, that many times each. It reports the time of ours as a
// share of that of theirs.
func reportShare(b *testing.B, times int, ours, theirs func()) {
	var took [2]time.Duration
	for b.Loop() {
		for i, do := range [...]func(){ours, theirs} {
			began := time.Now()
			for range times {
				do()
			}
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(took[0].Seconds()/took[1].Seconds(), "x")
}

// BenchmarkAppendPoint shows what it buys to encode a point without the library.
func BenchmarkAppendPoint(b *testing.B) {
	end := fixture.Now()
	for name, ts := range map[string]*monitoringpb.TimeSeries{
		"number":       fixture.Counter(0, end.Add(-time.Minute), end, 1),
		"distribution": fixture.Histogram(0, end.Add(-time.Minute), end),
	} {
		b.Run(name, func(b *testing.B) {
			p, reuse := ts.Points[0], make([]byte, 0, 1024)
			reportShare(b, 1000, func() { _, _ = appendPoint(reuse, p) }, func() { _, _ = appendMessage(reuse, pointsField, p) })
		})
	}
}
