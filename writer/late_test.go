package writer_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

func TestRunsOfLatePointsAreSortedIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const runs, length = 20, 5
		r := newRig(t, emulator.Fault{Rule: "request-quota", For: time.Minute})
		w := r.writer(writer.Config{})
		for _, run := range rand.New(rand.NewPCG(1, 2)).Perm(runs) {
			var series []*timeSeries
			for i := range length {
				series = append(series, r.gauge(0, 10*(run*length+i)-3600))
			}
			r.start(w, fixture.Request(series...))
			time.Sleep(time.Second)
		}
		require.NoError(t, w.Close(t.Context()))
		assert.Len(t, r.values(), runs*length)
		assert.IsIncreasing(t, r.values())
	})
}

// BenchmarkLatePoints queues the newer half of a series' points, and then the older. The
// time for each point must not grow with their number.
func BenchmarkLatePoints(b *testing.B) {
	for _, n := range []int{4000, 64_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			server, began := emulator.Start(b, emulator.Config{Faults: []emulator.Fault{{Hang: true}}}), time.Now().Add(-24*time.Hour)
			series := make([]*timeSeries, n)
			for i := range series {
				series[i] = fixture.Gauge(0, began.Add(time.Duration(i)*time.Second), 1)
			}
			for b.Loop() {
				w, err := writer.New(b.Context(), writer.Config{Logger: silent}, server.ClientOptions()...)
				require.NoError(b, err)
				for _, half := range [][]*timeSeries{series[n/2:], series[:n/2]} {
					_, err = w.Write(b.Context(), fixture.Request(half...))
					require.NoError(b, err)
				}
				require.Error(b, w.Close(ended()))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/point")
		})
	}
}
