package writer_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/ratelimit"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

var (
	down = emulator.Fault{Code: codes.Unavailable}
	hang = emulator.Fault{Hang: true}
)

func TestMessyRequestGoesOutLegal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{})
		several := r.gauge(0, 20)
		several.Points = append(several.Points, r.gauge(0, 0).Points[0], r.gauge(0, 3).Points[0], r.gauge(0, 10).Points[0])
		garbled := r.gauge(1, 0)
		garbled.Metric.Labels["name"] = "caf\xe9"
		req := fixture.Request(several, garbled, r.gauge(0, 20), nil)
		before := proto.CloneOf(req)

		result := r.start(w, req)
		require.True(t, proto.Equal(before, req))
		several.Metric.Labels["id"], several.Points[1].Value, garbled.Metric = "reused", nil, nil
		report := r.wait(result)

		assert.Equal(t, writer.Counts{Points: 7, Written: 3, Rejected: 2, Dropped: 2}, report.Counts)
		assert.Equal(t, []string{"0 dropped series-duplicate", "0 dropped sampling-period", "1 rejected invalid-utf8", "3 rejected series-incomplete"}, losses(report))
		assert.True(t, report.Losses[0].Redundant)
		assert.True(t, proto.Equal(fixture.Request(r.gauge(0, 3)), report.Losses[1].Request()))
		assert.True(t, proto.Equal(fixture.Request(before.TimeSeries[1]), report.Losses[2].Request()))
		assert.Equal(t, []int64{0, 10, 20}, r.values())
		assert.Equal(t, 20*time.Millisecond, time.Since(r.began), "one linger, and no sleep for spacing")
		assert.Equal(t, 30*time.Second, r.sent()[0].deadline)
		r.server.AssertNothingRefused(t)
	})
}

func TestHistorySpansWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Repair: noRepairs})
		r.write(w, r.gauge(0, 10))
		double := r.gauge(1, 0)
		double.Points[0].Value = fixture.Double(1)
		assert.Equal(t, []string{"0 rejected point-order"}, losses(r.write(w, r.gauge(0, 0))))
		assert.Equal(t, []string{"0 dropped series-duplicate"}, losses(r.write(w, r.gauge(0, 10))))
		assert.Equal(t, []string{"0 dropped sampling-period"}, losses(r.write(w, r.gauge(0, 14))))
		assert.Equal(t, []string{"0 rejected value-type-mismatch"}, losses(r.write(w, double)))
		assert.Len(t, r.sent(), 1)

		time.Sleep(31 * time.Second)
		r.write(w, double)
		assert.Len(t, r.sent(), 2, "the descriptor may have been replaced since")
	})
}

func TestLenientSpacing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lenient := validate.Config{Lenient: true}
		r := newRig(t)
		r.server = emulator.Start(t, emulator.Config{Validate: lenient})
		r.write(r.writer(writer.Config{Validate: lenient}), r.gauge(0, 0), r.gauge(0, 2), r.gauge(0, 3))
		assert.Equal(t, []int64{0, 3}, r.values())
	})
}

func TestRefusedPointLeavesNoTrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "point-late", Count: 1})
		second := r.gauge(0, 1)
		second.Points[0].Value = fixture.Double(1)
		assert.Equal(t, []string{"0 rejected point-late"}, losses(r.write(r.writer(writer.Config{}), r.gauge(0, 0), second)))
	})
}

func TestUnsetKindIsNotRefusedOnAGuess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		counter := fixture.Counter(0, r.began.Add(-time.Hour), r.began, 1)
		r.server = emulator.Start(t, emulator.Config{Validate: validate.Config{Lenient: true, Descriptors: []*metric.MetricDescriptor{
			{Type: counter.Metric.Type, MetricKind: counter.MetricKind},
		}}})
		counter.MetricKind = 0
		assert.EqualValues(t, 1, r.write(r.writer(writer.Config{}), counter).Written)
	})
}

func TestServiceMethod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		builtIn := func(id int) *request {
			ts := r.gauge(id, 0)
			ts.Metric.Type = "spanner.googleapis.com/client/calls"
			return fixture.Request(ts)
		}
		plain := r.writer(writer.Config{})
		assert.EqualValues(t, 1, r.wait(r.start(plain, builtIn(0))).Rejected)
		assert.EqualValues(t, 1, r.wait(r.start(plain, builtIn(1), writer.WithService())).Written)
		assert.EqualValues(t, 1, r.wait(r.start(r.writer(writer.Config{Validate: validate.Config{Service: true}}), builtIn(2))).Written)
		for _, c := range r.sent() {
			assert.Contains(t, c.method, "CreateServiceTimeSeries")
		}
	})
}

func TestSmallWritesShareFullRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Linger: time.Hour})
		for _, ts := range r.gauges(450) {
			r.start(w, fixture.Request(ts))
		}
		synctest.Wait()
		assert.Equal(t, []int{200, 200}, r.sizes())
		require.NoError(t, w.Flush(t.Context()))
		assert.Equal(t, []int{200, 200, 50}, r.sizes())
		assert.Zero(t, time.Since(r.began))
	})
}

func TestRequestStaysUnderGRPCsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		large := r.gauges(200)
		for _, ts := range large {
			ts.Description = strings.Repeat("x", 30_000)
		}
		assert.EqualValues(t, 200, r.write(r.writer(writer.Config{}), large...).Written)
		for _, c := range r.sent() {
			assert.Less(t, proto.Size(c.request), 4<<20)
		}
	})
}

func TestWritersShareAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		quota, err := ratelimit.NewQuota(ratelimit.QuotaConfig{RequestsPerMinute: 60})
		require.NoError(t, err)
		all := r.gauges(2000)
		first := r.start(r.writer(writer.Config{Quota: quota}), fixture.Request(all[:1000]...))
		r.write(r.writer(writer.Config{Quota: quota}), all[1000:]...)
		r.wait(first)
		assert.Equal(t, 9*time.Second, time.Since(r.began))
	})
}

func TestFullBufferBlocksOrFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hang)
		w := r.writer(writer.Config{MaxPoints: 3})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		blocked, err := w.Write(ctx, fixture.Request(r.gauges(5)...))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 3, w.Stats().BufferedPoints)

		failing := r.writer(writer.Config{MaxPoints: 3, FailWhenFull: true})
		_, err = failing.Write(t.Context(), to("other", r.gauges(5)...))
		assert.ErrorIs(t, err, writer.ErrBufferFull)
		assert.Equal(t, map[validate.Rule]int64{"buffer-full": 2}, failing.Stats().Losses)

		r.server.ClearFaults()
		assert.Equal(t, []string{"3 dropped buffer-full", "4 dropped buffer-full"}, losses(r.wait(blocked)))
	})
}

func TestWriteLargerThanTheBufferStreamsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		assert.EqualValues(t, 1000, r.write(r.writer(writer.Config{MaxPoints: 70}), r.gauges(1000)...).Written)
		assert.EqualValues(t, 2, r.wait(r.start(r.writer(writer.Config{MaxBytes: 1}), to("other", r.gauges(2)...))).Written)
	})
}

func TestStuckProjectLeavesRoomForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Hang: true, Project: "stuck"})
		w := r.writer(writer.Config{MaxPoints: 2000, Concurrency: 4})
		r.write(w, r.gauge(0, -10))
		go func() { _, _ = w.Write(t.Context(), to("stuck", r.gauges(5000)...)) }()
		synctest.Wait()
		assert.EqualValues(t, 3000, r.write(w, r.gauges(3000)...).Written)
		assert.Less(t, time.Since(r.began), time.Second)
	})
}

func TestCloseDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 2})
		w := r.writer(writer.Config{})
		r.start(w, fixture.Request(r.gauges(10)...))
		require.NoError(t, w.Close(t.Context()))
		assert.EqualValues(t, 10, w.Stats().Written)

		late, err := w.Write(t.Context(), fixture.Request(r.gauge(0, 10)))
		assert.ErrorIs(t, err, writer.ErrClosed)
		assert.Equal(t, []string{"0 dropped writer-closed"}, losses(r.wait(late)))
		assert.NoError(t, w.Flush(t.Context()))
		assert.NoError(t, w.Close(t.Context()))
	})
}

func TestCloseCutShortAccountsForEveryPoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hang)
		w := r.writer(writer.Config{MaxPoints: 2})
		results := make(chan *writer.Result)
		go func() {
			result, err := w.Write(t.Context(), fixture.Request(r.gauge(0, 0), r.gauge(0, 10), r.gauge(0, 20)))
			assert.ErrorIs(t, err, writer.ErrClosed)
			results <- result
		}()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, w.Close(ctx), context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(r.began))
		assert.Equal(t, []string{"0 unknown writer-closed", "1 dropped writer-closed", "2 dropped writer-closed"}, losses(r.wait(<-results)))
		assert.Zero(t, w.Stats().BufferedBytes)
	})
}

func TestFinalPointIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{})
		r.write(w, r.gauge(0, 0))
		replaced := r.start(w, fixture.Request(r.gauge(0, 1)))
		time.Sleep(time.Second)
		heldAt := time.Now()
		kept := r.write(w, r.gauge(0, 2))
		assert.Equal(t, 5*time.Second, time.Since(heldAt))
		assert.Equal(t, []string{"0 dropped sampling-period"}, losses(r.wait(replaced)))
		assert.NoError(t, r.wait(replaced).Err(), "thinning is no loss")
		assert.Len(t, kept.Repairs, 1)

		r.start(w, fixture.Request(r.gauge(0, 6), r.gauge(0, 7)))
		closedAt := time.Since(r.began)
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, closedAt, r.sent()[2].at, "Close holds no point")
		assert.Equal(t, []int64{0, 2, 7}, r.values())
		assert.True(t, r.began.Add(10*time.Second).Equal(r.server.Series(fixture.Project)[0].Points[2].Interval.EndTime.AsTime()))
		r.server.AssertNothingRefused(t)
	})
}

func TestRepairIsReportedAndLeavesTheCallersMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Repair: []validate.Rule{"label-key-format", "gauge-interval"}})
		dotted := r.gauge(0, 0)
		dotted.Metric.Labels["a.b"] = "v"
		assert.Equal(t, []writer.Repair{{Point: -1, Rule: "label-key-format", Message: `renamed label "a.b" to "a_b"`}}, r.write(w, dotted).Repairs)
		assert.Contains(t, dotted.Metric.Labels, "a.b")

		spanning := r.gauge(1, 0)
		spanning.MetricKind, spanning.Points[0] = 0, fixture.Point(r.began.Add(-time.Minute), r.began, fixture.Int(1))
		assert.Len(t, r.write(w, spanning).Repairs, 1, "the first write showed the metric to be a gauge")
		assert.EqualValues(t, 2, w.Stats().Written)
	})
}

func TestConfigIsChecked(t *testing.T) {
	r := newRig(t)
	for want, cfg := range map[string]writer.Config{
		"at least 15s":  {CallTimeout: 12 * time.Second},
		"negative":      {MaxPoints: -1},
		"InitialDelay":  {Retry: writer.Retry{InitialDelay: time.Minute, MaxDelay: time.Second}},
		"Multiplier":    {Retry: writer.Retry{Multiplier: 0.5}},
		"MaxAttempts":   {Retry: writer.Retry{MaxAttempts: -1}},
		"has no repair": {Repair: []validate.Rule{"point-past"}},
		"no rule":       {Validate: validate.Config{Disable: []validate.Rule{"x"}}},
	} {
		_, err := writer.New(t.Context(), cfg, r.options()...)
		assert.ErrorContains(t, err, want)
	}
}

func TestStrayTypeDoesNotCreateTheDescriptor(t *testing.T) {
	for exists, want := range map[bool]writer.Counts{false: {Points: 302, Written: 300, Rejected: 2}, true: {Points: 302, Written: 2, Rejected: 300}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, emulator.Fault{Latency: time.Second / 2, Count: 2})
			double := func(id int) *timeSeries {
				ts := r.gauge(id, -10)
				ts.Points[0].Value = fixture.Double(1)
				return ts
			}
			if exists {
				r.write(r.writer(writer.Config{}), double(-2))
			}
			assert.Equal(t, want, r.write(r.writer(writer.Config{}), append(r.gauges(300), double(0), double(-1))...).Counts)
		})
	}
}

func TestFinalPointIsKeptAfterOneThatWasMoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		w := r.writer(writer.Config{Repair: []validate.Rule{"sampling-period"}})
		for _, seconds := range []int{0, 1, 2, 3} {
			r.start(w, fixture.Request(r.gauge(0, seconds)))
			require.NoError(t, w.Flush(t.Context()))
		}
		assert.Equal(t, []int64{0, 1, 2}, r.values(), "the fourth would move by 12s")
	})
}

func TestStateReadsBackFromJSON(t *testing.T) {
	type pair struct {
		State    writer.State
		Severity validate.Severity
	}
	text, err := json.Marshal(pair{writer.Unknown, validate.Warning})
	require.NoError(t, err)
	assert.JSONEq(t, `{"State":"unknown","Severity":"warning"}`, string(text))
	var got pair
	require.NoError(t, json.Unmarshal(text, &got))
	assert.Equal(t, pair{writer.Unknown, validate.Warning}, got)
	assert.Error(t, json.Unmarshal([]byte(`{"State":"lost"}`), &got))
}
