package writer_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func TestPassingFaultsLoseNothing(t *testing.T) {
	for _, spec := range []string{
		"unavailable,every=5", "internal,fraction=0.05", "request-quota,for=2s", "request-quota,for=61s", "aborted,rate=0.5",
		"deadline-exceeded,count=14", "descriptor-rate,for=1m", "drop,count=3", "hang,every=7", "unavailable,for=4m",
	} {
		synctest.Test(t, func(t *testing.T) {
			fault, err := emulator.ParseFault(spec)
			require.NoError(t, err)
			r := newRig(t, fault)
			w := r.writer(writer.Config{})
			report := r.write(w, r.gauges(2000)...)
			assert.Equal(t, 2000, r.server.Stats().Stored, spec)
			assert.EqualValues(t, 2000, report.Written+report.Unknown, spec)
			assert.Positive(t, w.Stats().Retries, spec)
			if !fault.Drop {
				assert.Zero(t, report.Unknown, spec)
			}
		})
	}
}

func TestLastingFaultsAreNotRetried(t *testing.T) {
	for _, id := range []validate.Rule{"permission-denied", "unauthenticated", "billing-disabled", "api-disabled", "project-not-found"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, emulator.Fault{Rule: id})
			w := r.writer(writer.Config{})
			assert.EqualValues(t, 400, r.write(w, r.gauges(400)...).Rejected)
			assert.Equal(t, map[validate.Rule]int64{id: 400}, w.Stats().Losses)
			assert.Len(t, r.sent(), 2, "neither retried nor split")
		})
	}
}

func gaps(calls []sent) (all []time.Duration) {
	for i := 1; i < len(calls); i++ {
		all = append(all, calls[i].at-calls[i-1].at)
	}
	return all
}

func TestBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 8})
		r.write(r.writer(writer.Config{}), r.gauge(0, 0))
		jittered := false
		for i, gap := range gaps(r.sent()) {
			base := min(time.Second<<i, 32*time.Second)
			assert.GreaterOrEqual(t, gap, max(time.Second, base*4/5))
			assert.LessOrEqual(t, gap, min(32*time.Second, base*5/4))
			jittered = jittered || gap != base
		}
		assert.True(t, jittered)
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 3}, emulator.Fault{Code: codes.Unavailable, Count: 1, RetryAfter: time.Minute})
		r.write(r.writer(writer.Config{Retry: writer.Retry{InitialDelay: 2 * time.Second, Multiplier: 3, MaxDelay: 10 * time.Second, Jitter: -1}}), r.gauge(0, 0))
		assert.Equal(t, []time.Duration{2 * time.Second, 6 * time.Second, 10 * time.Second, time.Minute}, gaps(r.sent()))
	})
}

func TestRetryableCodesCanBeSet(t *testing.T) {
	for _, c := range []struct {
		fault emulator.Fault
		want  []string
	}{
		{emulator.Fault{Rule: "unauthenticated", Count: 1}, nil},
		{emulator.Fault{Code: codes.Unavailable, Count: 1}, []string{"0 unknown service-transient"}},
		{emulator.Fault{Code: codes.Aborted, Count: 1}, []string{"0 rejected service-transient"}},
		{emulator.Fault{Code: codes.ResourceExhausted, Message: "Your metric descriptor quota has been exhausted.", Count: 1}, []string{"0 rejected descriptor-quota"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, c.fault)
			w := r.writer(writer.Config{Retry: writer.Retry{Codes: []codes.Code{codes.Unauthenticated, codes.ResourceExhausted}}})
			assert.Equal(t, c.want, losses(r.write(w, r.gauge(0, 0))))
		})
	}
}

func TestRetryKeepsItsPlaceAndHoldsUpNoOtherSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 1, RetryAfter: time.Minute})
		w := r.writer(writer.Config{})
		r.start(w, fixture.Request(r.gauge(0, 0)))
		time.Sleep(time.Second)
		next := r.start(w, fixture.Request(r.gauge(0, 10)))
		r.wait(r.start(w, to("other", r.gauge(0, 0))))
		r.write(w, fixture.Counter(1, r.began.Add(-time.Hour), r.began, 1))
		assert.Less(t, time.Since(r.began), 2*time.Second)

		r.wait(next)
		calls := r.sent()
		assert.True(t, proto.Equal(calls[0].request, calls[3].request), "sent again unchanged, before the next")
		assert.EqualValues(t, 4, w.Stats().Written)
	})
}

func TestPointThatMayBeStoredIsNeverCalledUnstored(t *testing.T) {
	lostReply := emulator.Fault{Code: codes.DeadlineExceeded, AfterCommit: true, Count: 1}
	for name, c := range map[string]struct {
		lenient bool
		then    []emulator.Fault
		want    []string
	}{
		"the resend is out of order": {false, nil, []string{"0 unknown point-order"}},
		"the resend is taken":        {true, nil, nil},
		"the caller is then refused": {true, []emulator.Fault{{Rule: "permission-denied"}}, []string{"0 unknown permission-denied"}},
		"the writer gives up":        {true, []emulator.Fault{{Rule: "request-quota"}}, []string{"0 unknown retries-spent"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.server = emulator.Start(t, emulator.Config{Validate: validate.Config{Lenient: c.lenient}, Faults: append([]emulator.Fault{lostReply}, c.then...)})
			assert.Equal(t, c.want, losses(r.write(r.writer(writer.Config{}), r.gauge(0, 0))), name)
		})
	}
}

func TestUnknownPointCanBeWrittenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 1})
		w := r.writer(writer.Config{Retry: writer.Retry{MaxAttempts: 1}})
		lost := r.write(w, r.gauge(0, 0)).Losses[0]
		assert.EqualValues(t, 1, r.wait(r.start(w, lost.Request())).Written)
	})
}

func TestOutageMakesNoStormAndEndsInOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, down)
		w := r.writer(writer.Config{Concurrency: 4})
		report := r.write(w, r.gauges(10_000)...)
		assert.Equal(t, map[validate.Rule]int64{"retries-spent": 10_000}, w.Stats().Losses)
		assert.Positive(t, report.Dropped, "what was never sent is not unknown")
		assert.Less(t, len(r.sent()), 25)
		assert.InDelta(t, 5.5, time.Since(r.began).Minutes(), 0.7)
		assert.Contains(t, report.Losses[9999].Message, "UNAVAILABLE")
	})
}

func TestQuotaSlowsOneProjectWhichThenSpeedsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Latency: 100 * time.Millisecond}, emulator.Fault{Rule: "request-quota", Project: "busy", For: 10 * time.Second})
		w := r.writer(writer.Config{Validate: validate.Config{Limits: validate.Limits{SeriesPerRequest: 10}}})
		busy := r.start(w, to("busy", r.gauges(3000)...))
		time.Sleep(time.Second / 2)
		assert.EqualValues(t, 500, r.write(w, r.gauges(500)...).Written)
		assert.Less(t, time.Since(r.began), time.Second)

		assert.EqualValues(t, 3000, r.wait(busy).Written)
		assert.LessOrEqual(t, r.server.Stats().Faulted/10, 75+4, "one probe at a time after the first refusal")
		assert.Less(t, time.Since(r.began), 22*time.Second, "one call at a time would take 30s more")
	})
}

func TestFailingSeriesStarvesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sick := func(r *rig, seconds int) *timeSeries {
			return fixture.Counter(0, r.began.Add(-time.Hour), time.Now(), int64(seconds))
		}
		r := newRig(t, emulator.Fault{Code: codes.Internal, MetricType: "custom.googleapis.com/shop/total"})
		w := r.writer(writer.Config{})
		for seconds := 0; seconds < 200; seconds += 10 {
			r.start(w, fixture.Request(sick(r, seconds)))
			asked := time.Now()
			require.EqualValues(t, 1, r.write(w, r.gauge(1, seconds)).Written)
			require.Less(t, time.Since(asked), time.Second)
			time.Sleep(10 * time.Second)
		}
	})
}

func TestPointThatAgesIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "request-quota", For: time.Minute})
		report := r.write(r.writer(writer.Config{}), r.gauge(0, -24*3600+10), r.gauge(0, 0))
		assert.Equal(t, []string{"0 rejected point-past"}, losses(report))
		r.server.AssertNothingRefused(t)
	})
}

func TestOneWriteCanFailFast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.answer = func(int, *request) error { return status.Error(codes.Aborted, "try again") }
		w := r.writer(writer.Config{})
		assert.Equal(t, []string{"0 dropped retries-spent"}, losses(r.wait(r.start(w, fixture.Request(r.gauge(0, 0)), writer.WithMaxAttempts(2)))))
		assert.Len(t, r.sent(), 2)

		patient := r.start(w, fixture.Request(r.gauge(1, 0)))
		asked := time.Now()
		behind := r.wait(r.start(w, fixture.Request(r.gauge(1, 10)), writer.WithMaxElapsed(3*time.Second)))
		assert.Equal(t, []string{"0 dropped retries-spent"}, losses(behind))
		assert.Equal(t, 3*time.Second, time.Since(asked))
		_, err := patient.Wait(ended())
		assert.Error(t, err, "the other write goes on")
	})
}

func TestFailingSeriesDoesNotFillTheBuffer(t *testing.T) {
	for _, spool := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, emulator.Fault{Code: codes.Internal, MetricType: "custom.googleapis.com/shop/total"})
			cfg := writer.Config{MaxPoints: 100, FailWhenFull: true}
			if spool {
				cfg.SpoolDir = t.TempDir()
			}
			w := r.writer(cfg)
			for seconds := 0; seconds < 2000; seconds += 10 {
				r.start(w, fixture.Request(fixture.Counter(0, r.began.Add(-time.Hour), time.Now(), 1), r.gauge(1, seconds)))
				time.Sleep(10 * time.Second)
			}
			time.Sleep(time.Minute)
			assert.Len(t, r.values(), 200, "spool: %t", spool)
		})
	}
}

func TestFastWriteDoesNotWaitForRoomPastItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, down)
		w := r.writer(writer.Config{MaxPoints: 1})
		r.start(w, fixture.Request(r.gauge(0, 0)))
		_, err := w.Write(t.Context(), fixture.Request(r.gauge(1, 0)), writer.WithMaxElapsed(time.Second))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(r.began))
	})
}

func TestCloseDoesNotWaitOutABackoff(t *testing.T) {
	for _, series := range []int{1, 1000} {
		for _, backAfter := range []time.Duration{0, 6 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, down)
				w := r.writer(writer.Config{Retry: writer.Retry{Jitter: -1}})
				r.start(w, fixture.Request(r.gauges(series)...))
				time.Sleep(130 * time.Second)
				time.AfterFunc(backAfter, r.server.ClearFaults)
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				assert.NoError(t, w.Close(ctx))
				assert.EqualValues(t, series, w.Stats().Written)
			})
		}
	}
}
