package writer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func TestLatePointTakesItsPlace(t *testing.T) {
	for name, c := range map[string]struct {
		faults []emulator.Fault
		gap    time.Duration
	}{
		"while the newer one lingers":          {nil, time.Millisecond},
		"while it waits for a retry":           {[]emulator.Fault{{Code: codes.Unavailable, For: 10 * time.Second}}, time.Second / 2},
		"while it is in a call that will fail": {[]emulator.Fault{{Code: codes.Unavailable, Latency: 10 * time.Second, Count: 1}}, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, c.faults...)
			w := r.writer(writer.Config{})
			for _, seconds := range []int{30, 10, 40, 0, 20} {
				r.start(w, fixture.Request(r.gauge(0, seconds)))
				time.Sleep(c.gap)
			}
			require.NoError(t, w.Close(t.Context()))
			assert.Equal(t, []int64{0, 10, 20, 30, 40}, r.values(), name)
		})
	}
}

func TestLargeWriteFillsItsRequests(t *testing.T) {
	for _, spool := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			cfg := writer.Config{MaxPoints: 100, Validate: validate.Config{Limits: validate.Limits{SeriesPerRequest: 20}}}
			if spool {
				cfg.SpoolDir = t.TempDir()
			}
			all := r.gauges(20)
			for _, ts := range all {
				for i := 1; i < 50; i++ {
					ts.Points = append(ts.Points, r.gauge(0, -10*i).Points[0])
				}
			}
			assert.EqualValues(t, 1000, r.write(r.writer(cfg), all...).Written)
			assert.Len(t, r.sent(), 50)
		})
	}
}

// total adds up the last value of each run of the project's first series.
func (r *rig) total() (sum int64) {
	lastOfRun := map[time.Time]int64{}
	for _, p := range r.server.Series(fixture.Project)[0].Points {
		lastOfRun[p.Interval.StartTime.AsTime()] = valueOf(p)
	}
	for _, value := range lastOfRun {
		sum += value
	}
	return sum
}

func TestRepairLosesNoCount(t *testing.T) {
	for _, flush := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			w := r.writer(writer.Config{Repair: []validate.Rule{"sampling-period"}})
			var results []*writer.Result
			// The program runs twice, and exports five times a second.
			for range 2 {
				start := time.Now()
				for count := range int64(60) {
					time.Sleep(time.Second / 5)
					results = append(results, r.start(w, fixture.Request(fixture.Counter(0, start, time.Now(), count+1))))
					if flush {
						require.NoError(t, w.Flush(t.Context()))
					}
				}
				time.Sleep(time.Second / 10)
			}
			require.NoError(t, w.Close(t.Context()))
			assert.EqualValues(t, 120, r.total(), "flush: %t", flush)
			for _, result := range results {
				assert.NoError(t, r.wait(result).Err())
			}
			r.server.AssertNothingRefused(t)
		})
	}
}

func TestRepairKeepsACountThatAnEarlierProcessCrowdedOut(t *testing.T) {
	for name, lastEnd := range map[string]time.Duration{"too soon": -2 * time.Second, "moved ahead": 3 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			cfg, start := writer.Config{Repair: []validate.Rule{"sampling-period"}}, r.began.Add(-time.Hour)
			r.write(r.writer(cfg), fixture.Counter(0, start, r.began.Add(lastEnd), 1))
			assert.NoError(t, r.write(r.writer(cfg), fixture.Counter(0, start, r.began, 2)).Err(), name)
			assert.Equal(t, []int64{1, 2}, r.values(), name)
		})
	}
}

// The lenient profile sends a point 3 s after the last, and a strict service refuses it.
func TestRepairKeepsACountThatIsRefusedAsTooSoonOnItsRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		cfg := writer.Config{Validate: validate.Config{Lenient: true}, Repair: []validate.Rule{"sampling-period"}}
		w, start := r.writer(cfg), r.began.Add(-time.Hour)
		r.write(w, fixture.Counter(0, start, r.began.Add(-3*time.Second), 1))
		assert.NoError(t, r.server.AddFault(emulator.Fault{Code: codes.Unavailable, Count: 1}))
		assert.NoError(t, r.write(w, fixture.Counter(0, start, r.began, 2)).Err())
		assert.Equal(t, []int64{1, 2}, r.values())
	})
}
