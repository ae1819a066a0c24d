package writer_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

var errUnavailable = status.Error(codes.Unavailable, "connection reset")

// writeEvery writes some series at each period, and returns how many points of each
// Write were written in the end.
func (r *rig) writeEvery(w *writer.Writer, period time.Duration, times, series int) (written []int64) {
	var results []*writer.Result
	for range times {
		results = append(results, r.start(w, fixture.Request(fixture.Gauges(series, time.Now())...)))
		time.Sleep(period)
	}
	for _, result := range results {
		written = append(written, r.wait(result).Written)
	}
	return written
}

func TestSlowPoisonSeriesIsFoundAfterAnOutageLongerThanTheBudget(t *testing.T) {
	if testing.Short() {
		t.Skip("simulates 80 minutes of writes")
	}
	for _, poison := range []error{errBareInternal, errUnavailable} {
		for _, period := range []time.Duration{10 * time.Second, time.Minute} {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.answer = func(call int, req *request) error {
					if time.Since(r.began) < 10*time.Minute {
						return errUnavailable
					}
					return refuses(poison, 0)(call, req)
				}
				perMinute := int(time.Minute / period)
				written := r.writeEvery(r.writer(writer.Config{}), period, 20*perMinute, 16)
				for i, n := range written[10*perMinute:] {
					require.EqualValues(t, 15, n, "write %d after the outage, every %s, %v", i, period, poison)
				}
			})
		}
	}
}

func TestSearchThatMakesProgressOutlastsTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = func(_ int, req *request) error {
			if !holds(req, 7) {
				return nil
			}
			time.Sleep(29 * time.Second)
			return status.Error(codes.DeadlineExceeded, "Deadline expired before operation could complete.")
		}
		for i, n := range r.writeEvery(r.writer(writer.Config{}), time.Minute, 12, 100) {
			assert.EqualValues(t, 99, n, "write %d", i)
		}
	})
}

func TestSuspectsDoNotTakeEveryProbe(t *testing.T) {
	for _, outage := range []time.Duration{20 * time.Second, 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.answer = func(call int, req *request) error {
				time.Sleep(5 * time.Second)
				if since := time.Since(r.began) - 5*time.Minute; since > 0 && since < outage {
					return status.Error(codes.ResourceExhausted, "Quota exceeded for quota metric 'Time series ingestion requests' and limit 'Time series ingestion requests per minute'")
				}
				return refuses(errBareInternal, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)(call, req)
			}
			w := r.writer(writer.Config{SpoolDir: t.TempDir()})
			for range 10 {
				r.start(w, fixture.Request(fixture.Gauges(30, time.Now())...))
				time.Sleep(time.Minute)
			}
			assert.Equal(t, 10*18, r.server.Stats().Stored, outage)
		})
	}
}

func TestHealthyProjectThatWritesEachMinuteFindsRoom(t *testing.T) {
	for _, spool := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r, cfg := newRig(t), writer.Config{MaxPoints: 1000, FailWhenFull: true, Retry: writer.Retry{MaxElapsed: time.Hour}}
			if spool {
				cfg.SpoolDir, cfg.MaxSpoolBytes = t.TempDir(), 20_000
			}
			r.answer = func(_ int, req *request) error {
				if req.Name != "projects/"+fixture.Project {
					return errUnavailable
				}
				return nil
			}
			w := r.writer(cfg)
			for minute := range 6 {
				result, err := w.Write(t.Context(), fixture.Request(fixture.Gauges(50, time.Now())...))
				require.NoError(t, err, "minute %d, spool: %t", minute, spool)
				assert.EqualValues(t, 50, r.wait(result).Written)
				for i := range 20 {
					_, _ = w.Write(t.Context(), to(fmt.Sprint("stuck", i), fixture.Gauges(20, time.Now())...))
				}
				time.Sleep(time.Minute)
			}
			assert.Positive(t, w.Stats().Losses["buffer-full"])
			assert.LessOrEqual(t, w.Stats().BufferedPoints, int64(1250))
		})
	}
}

func TestGuardKeepsWritingASeriesThatComesFasterThanItsRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Latency: 300 * time.Millisecond}, emulator.Fault{Code: codes.Unavailable, For: 30 * time.Second})
		client, _ := r.guarded(writer.GuardConfig{})
		var calls sync.WaitGroup
		var succeeded atomic.Int64
		for i := range 5 * 90 {
			calls.Go(func() {
				if client.CreateTimeSeries(t.Context(), fixture.Request(r.gauge(0, 5*i-3600))) == nil && i >= 5*30 {
					succeeded.Add(1)
				}
			})
			time.Sleep(time.Second / 5)
		}
		calls.Wait()
		assert.EqualValues(t, 5*60, succeeded.Load(), "every call after the outage succeeds, as it would with no guard")
	})
}

func TestSpooledPointsOutlastARefusalOfTheCallerThatNamesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.failFor(30*time.Second, status.Error(codes.PermissionDenied,
			"One or more TimeSeries could not be written: Permission monitoring.timeSeries.create denied (or the resource may not exist).: timeSeries[0-2]"))
		w := r.writer(writer.Config{SpoolDir: t.TempDir()})
		result := r.start(w, fixture.Request(r.gauges(3)...))
		time.Sleep(time.Second / 2)
		assert.EqualValues(t, "permission-denied", w.Projects()[fixture.Project].Pause.Rule)
		assert.Empty(t, losses(r.wait(result)))
	})
}

func TestCloseHoldsNoPointPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.write(r.writer(writer.Config{}), r.gauge(0, 0))
		w := r.writer(writer.Config{Repair: []validate.Rule{"sampling-period"}})
		r.answer = func(int, *request) error {
			time.Sleep(time.Second)
			return status.Error(codes.InvalidArgument, "One or more TimeSeries could not be written: "+
				"One or more points were written more frequently than the maximum sampling period configured for the metric.: timeSeries[0]")
		}
		r.start(w, fixture.Request(r.gauge(0, 2)))
		time.Sleep(time.Second / 2)
		require.Error(t, w.Close(ended()))
		assert.Less(t, time.Since(r.began), 2*time.Second)
	})
}
