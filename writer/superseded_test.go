package writer_test

import (
	"context"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

// counter returns a point of series id, whose times are in seconds since the test began.
func (r *rig) counter(id, start, end int, value int64) *timeSeries {
	return fixture.Counter(id, r.began.Add(time.Duration(start)*time.Second), r.began.Add(time.Duration(end)*time.Second), value)
}

// storedTotal returns what a query adds up from the stored counters.
func (r *rig) storedTotal() int { return int(r.server.Total(r.counter(0, 0, 0, 0).Metric.Type)) }

func TestTotalThatALaterPointHoldsIsNoLoss(t *testing.T) {
	t.Run("written", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			w := r.writer(writer.Config{})
			r.write(w, r.counter(0, -100, 0, 9), r.gauge(1, 0))
			late := r.write(w, r.counter(0, -100, -50, 4))
			assert.Equal(t, []string{"0 rejected point-order"}, losses(late))
			assert.NoError(t, late.Err())
			assert.Error(t, r.write(w, r.counter(0, -200, -150, 4)).Err(), "a point of an earlier run")
			assert.Error(t, r.write(w, r.gauge(1, -50)).Err(), "a gauge")
		})
	})
	t.Run("in the same request", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			const day = 24 * 3600
			r := newRig(t)
			report := r.write(r.writer(writer.Config{}), r.counter(0, -3*day, -2*day, 4), r.counter(1, -3*day, -2*day, 4), r.counter(0, -3*day, 0, 9))
			require.Equal(t, []string{"0 rejected point-past", "1 rejected point-past"}, losses(report))
			assert.Equal(t, []bool{false, true}, []bool{report.Losses[0].LostData(), report.Losses[1].LostData()})
		})
	})
	for _, fault := range []emulator.Fault{{Rule: "point-late", Fraction: 1, Count: 1}, {Code: codes.Unavailable, Count: 1}} {
		t.Run("waiting", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, fault)
				w := r.writer(writer.Config{Retry: writer.Retry{MaxAttempts: 1}})
				first, second := r.start(w, fixture.Request(r.counter(0, -100, -50, 4))), r.start(w, fixture.Request(r.counter(0, -100, 0, 9)))
				assert.Len(t, r.wait(first).Losses, 1)
				assert.NoError(t, r.wait(first).Err())
				assert.NoError(t, r.wait(second).Err())
				assert.Equal(t, 9, r.storedTotal())
			})
		})
	}
}

func TestOnlyTheLastPointOfEachRunIsLostAtClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, down)
		var lost []int64
		w := r.writer(writer.Config{OnLoss: func(l writer.Loss) {
			if l.LostData() {
				lost = append(lost, valuesOf(l.Request())...)
			}
		}})
		for i, start := range []int{-100, -100, -100, -65, -65} {
			r.start(w, fixture.Request(r.counter(0, start, -90+10*i, int64(i))))
		}
		time.Sleep(time.Second / 2)
		require.Error(t, w.Close(ended()))
		assert.Equal(t, []int64{2, 4}, lost)
	})
}

func TestMovedPointHoldsNoLaterCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{})
		r.write(w, r.counter(0, -100, 0, 1))
		r.write(w, r.counter(0, -100, 1, 2)) // stored at 5 s
		last := r.start(w, fixture.Request(r.counter(0, -100, 2, 3)))
		synctest.Wait()
		require.NoError(t, r.server.AddFault(down))
		require.Error(t, w.Close(ended()))
		assert.Error(t, r.wait(last).Err())
	})
}

func TestCloseOutwaitsAMovedEndUnlessItsContextEnds(t *testing.T) {
	for timeout, want := range map[time.Duration]int{time.Minute: 3 * 10, 2 * time.Second: 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			for range 3 {
				w, start := r.writer(writer.Config{}), time.Now()
				for _, value := range []int64{4, 10} {
					time.Sleep(time.Second)
					r.start(w, fixture.Request(fixture.Counter(0, start, time.Now(), value)))
				}
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				began := time.Now()
				require.NoError(t, w.Close(ctx))
				cancel()
				assert.LessOrEqual(t, time.Since(began), min(timeout, 10*time.Second))
			}
			if want > 0 {
				assert.Equal(t, want, r.storedTotal())
				r.server.AssertNothingLost(t)
			}
		})
	}
}

func TestTotalsThatACrashLeftUnknownAreNoLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, dir, crashed := newRig(t, down), t.TempDir(), t.TempDir()
		w, _ := r.spooling(writer.Config{SpoolDir: dir})
		for i := range 20 {
			r.start(w, fixture.Request(r.counter(0, -1000, 10*i-500, int64(i))))
		}
		synctest.Wait()
		require.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
		r.server.ClearFaults()
		require.NoError(t, w.Flush(t.Context())) // which the copy of the spool does not know

		require.NoError(t, r.server.AddFault(emulator.Fault{Code: codes.Unavailable, Count: 1}))
		w, lost := r.spooling(writer.Config{SpoolDir: crashed, MaxPoints: 2})
		r.start(w, fixture.Request(r.counter(0, -1000, 0, 30)))
		require.NoError(t, w.Close(t.Context()))
		assert.Positive(t, w.Stats().Unknown)
		assert.Zero(t, lost.Load())
		assert.Equal(t, 30, r.storedTotal())
	})
}

func TestTrackedPointIsNeverMoved(t *testing.T) {
	for name, sameWriter := range map[string]bool{"the history": true, "the service": false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			w, q, o := r.owned(writer.Config{})
			if !sameWriter {
				w = r.writer(writer.Config{})
			}
			r.write(w, r.counter(0, -100, 0, 1))
			tooSoon := r.commitOf(fixture.Project, r.counter(0, -100, 1, 2))
			tooSoon[0].Points[0].Tracked = true
			<-q.Commit(tooSoon, nil)().Done()
			assert.Equal(t, []rule.ID{rule.SamplingPeriod}, o.offered, name)
			assert.Equal(t, []int64{1}, r.values(), name)
		})
	}
}
