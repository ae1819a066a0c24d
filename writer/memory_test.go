package writer_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

// answerEveryCall keeps requests from the server, so that only the writer is measured.
func answerEveryCall(err error) option.ClientOption {
	return option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
		func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
			return err
		}))
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The bound counts estimates, so this weighs the heap itself.
func TestMemoryStaysUnderItsBoundInAnOutage(t *testing.T) {
	const bound = 8 << 20
	unreachable := answerEveryCall(status.Error(codes.Unavailable, "connection refused"))
	for name, c := range map[string]struct {
		size, writes, longLabels int
		spool                    bool
	}{
		"full requests": {200, 50, 0, false}, "single points": {1, 5000, 0, false},
		"with a spool": {200, 30, 0, true}, "large points": {200, 4, 4, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			cfg := writer.Config{MaxBytes: bound, FailWhenFull: true, Logger: silent}
			if c.spool {
				cfg.SpoolDir = t.TempDir()
			}
			w, err := writer.New(t.Context(), cfg, append(r.server.ClientOptions(), unreachable)...)
			require.NoError(t, err)
			before := liveHeap()
			var producers sync.WaitGroup
			for p := range 4 {
				producers.Go(func() {
					for i := range c.writes {
						req := fixture.Request()
						for j := range c.size {
							ts := r.gauge((p*c.writes+i)*c.size+j, 0)
							for k := range c.longLabels {
								ts.Metric.Labels["long"+strconv.Itoa(k)] = strings.Repeat("v", 1000)
							}
							req.TimeSeries = append(req.TimeSeries, ts)
						}
						_, _ = w.Write(t.Context(), req)
					}
				})
			}
			producers.Wait()
			time.Sleep(time.Minute)
			grown := liveHeap() - before
			t.Logf("%s: the heap grew by %.2f of the bound", name, float64(grown)/bound)
			assert.InDelta(t, bound, w.Stats().BufferedBytes, float64(2000+1000*c.longLabels), name)
			if c.spool {
				grown -= 12_000 * 200 // the index of the points that wait on disk
			}
			assert.Less(t, grown, int64(bound), name)
			assert.Error(t, w.Close(ended()))
		})
	}
}

func TestResultThatIsLetGoKeepsNoLosses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, down)
		w := r.writer(writer.Config{})
		before := liveHeap()
		for id := range 50 {
			tooLate := fixture.Gauges(199, r.began.Add(time.Hour))
			r.start(w, fixture.Request(append(tooLate, r.gauge(-id, 0))...))
		}
		synctest.Wait()
		assert.Less(t, liveHeap()-before, int64(2<<20), "the losses alone take over 10 MiB")
	})
}

// An exporter may slice its names out of a page that it scraped.
func TestWrittenPointsDoNotKeepTheCallersBuffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pages, pageBytes = 100, 1 << 19
		r := newRig(t)
		w, err := writer.New(t.Context(), writer.Config{Logger: silent}, append(r.server.ClientOptions(), answerEveryCall(nil))...)
		require.NoError(t, err)
		before := liveHeap()
		for i := range pages {
			names := strings.Fields(fixture.Name + " custom.googleapis.com/m key custom.googleapis.com/_warned " + strings.Repeat("x", pageBytes))
			passed, warned := r.gauge(i, 0), r.gauge(i, 0)
			passed.Metric.Type, warned.Metric.Type = names[1], names[3]
			passed.Metric.Labels[names[2]] = "x"
			require.EqualValues(t, 2, r.wait(r.start(w, &request{Name: names[0], TimeSeries: []*timeSeries{passed, warned}})).Written)
		}
		assert.Less(t, liveHeap()-before, int64(pages*pageBytes/10))
		require.NoError(t, w.Close(t.Context()))
	})
}
