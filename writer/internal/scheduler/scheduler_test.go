package scheduler_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

var (
	errDown   = status.Error(codes.Unavailable, "down")
	errDenied = status.Error(codes.PermissionDenied, "denied")
)

// bench is a scheduler with a Sender and a Sink that record what they are given.
// A point is written as series@seconds, counted from the start of the test.
type bench struct {
	*testing.T
	*scheduler.Scheduler
	ctx      context.Context
	cancel   context.CancelFunc
	preparer *prepare.Preparer
	began    time.Time
	// answer gives the reply to a call, counted from 0.
	answer func(ctx context.Context, call int) error
	// saved, if set, blocks Retimed until it is closed.
	saved chan struct{}

	mu      sync.Mutex
	calls   []string
	ended   []string
	notices []scheduler.NoticeKind
}

func newBench(t *testing.T, policy scheduler.Policy) *bench {
	checker, err := check.New(check.Config{})
	require.NoError(t, err)
	b := &bench{T: t, preparer: prepare.New(checker, repair.Rules{rule.SamplingPeriod: true}), began: time.Now()}
	b.answer = func(context.Context, int) error { return nil }
	b.ctx, b.cancel = context.WithCancel(t.Context())
	policy.Concurrency, policy.LaneConcurrency = 8, cmp.Or(policy.LaneConcurrency, 8)
	b.Scheduler = scheduler.New(scheduler.Config{
		Checker: checker, Preparer: b.preparer, Policy: policy, CallTimeout: 30 * time.Second, Memory: budget.New(budget.Load{}, budget.Load{}),
		Retry: scheduler.Retry{InitialDelay: time.Second, MaxDelay: 32 * time.Second, Multiplier: 2, MaxElapsed: math.MaxInt64},
	})
	t.Cleanup(func() { b.Abort(b.cancel) })
	return b
}

// encoder is a prepare.Sink that makes points.
type encoder struct {
	write  *scheduler.Write
	points []*scheduler.Point
}

func (e *encoder) Accept(at prepare.Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample) {
	wire, span, err := series.Encode(nil, id, ts, at.Point)
	if err != nil {
		panic(err)
	}
	e.points = append(e.points, &scheduler.Point{Checked: *sample, Encoded: span.In(wire), Write: e.write})
}
func (*encoder) Refuse(prepare.Position, *monitoringpb.TimeSeries, *check.Finding) {
	panic("a test's point is invalid")
}
func (*encoder) Repaired(int, repair.Change) {}

// enqueue makes one Write of points given as {series, seconds}, and waits until nothing moves.
func (b *bench) enqueue(record uint64, points ...[2]int) {
	e := encoder{write: &scheduler.Write{Name: fixture.Name, Sender: b, Sink: b, Context: b.ctx, Began: time.Now(), CheckedAt: time.Now().UnixMicro()}}
	var all []*monitoringpb.TimeSeries
	for _, p := range points {
		all = append(all, fixture.Gauge(p[0], b.began.Add(time.Duration(p[1])*time.Second), 1))
	}
	e.write.Project = b.preparer.Read(check.Target{Name: fixture.Name}, all, &e)
	for _, p := range e.points {
		if record != 0 {
			p.Storage.Record = &scheduler.Record{ID: record}
		}
	}
	b.Enqueue(e.write, e.points, false)
	synctest.Wait()
}

func (b *bench) name(ts *monitoringpb.TimeSeries) string {
	return fmt.Sprintf("%s@%.0f", ts.Metric.Labels["id"], ts.Points[0].Interval.EndTime.AsTime().Sub(b.began).Seconds())
}

func (b *bench) Send(ctx context.Context, req scheduler.Request) error {
	var decoded monitoringpb.CreateTimeSeriesRequest
	assert.NoError(b, proto.Unmarshal(req.Series, &decoded))
	var names []string
	for _, ts := range decoded.TimeSeries {
		names = append(names, b.name(ts))
	}
	b.mu.Lock()
	call := len(b.calls)
	b.calls = append(b.calls, fmt.Sprint(time.Since(b.began), " ", names))
	b.mu.Unlock()
	return b.answer(ctx, call)
}

func (b *bench) Ended(outcomes []scheduler.Outcome) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, o := range outcomes {
		ts, err := o.Point.Encoded.Decode()
		assert.NoError(b, err)
		b.ended = append(b.ended, b.name(ts)+" "+[]string{"", "written", "rejected", "dropped", "unknown", "spooled"}[o.State])
	}
}

func (b *bench) Retimed([]scheduler.Retimed) {
	if b.saved != nil {
		<-b.saved
	}
}

func (b *bench) Notify(n scheduler.Notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n.Kind != scheduler.Retrying {
		b.notices = append(b.notices, n.Kind)
	}
}

func (*bench) Called(scheduler.CallReport) {}

// after waits, and returns the calls so far.
func (b *bench) after(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.calls)
}

func failFirst(n int, err error) func(context.Context, int) error {
	return func(_ context.Context, call int) error {
		if call < n {
			return err
		}
		return nil
	}
}

func TestWritesShareARequestAndASeriesGoesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{Linger: time.Second})
		b.enqueue(0, [2]int{0, 10}, [2]int{1, 0})
		b.enqueue(0, [2]int{0, 0})
		assert.Equal(t, []string{"1s [1@0 0@0]", "1s [0@10]"}, b.after(time.Minute))
	})
}

func TestLanePerWriteSharesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{Linger: time.Second, LanePerWrite: true})
		b.enqueue(0, [2]int{0, 0})
		b.enqueue(0, [2]int{1, 0})
		assert.ElementsMatch(t, []string{"1s [0@0]", "1s [1@0]"}, b.after(time.Minute))
	})
}

func TestRetryBacksOffAndKeepsItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{})
		b.answer = failFirst(3, errDown)
		b.enqueue(0, [2]int{0, 0}, [2]int{0, 10})
		assert.Equal(t, []string{"0s [0@0]", "1s [0@0]", "3s [0@0]", "7s [0@0]", "7s [0@10]"}, b.after(time.Minute))
		assert.Equal(t, []scheduler.NoticeKind{scheduler.Paused, scheduler.Resumed}, b.notices)
	})
}

func TestRefusalOfTheCallerIsFinalUnlessDurable(t *testing.T) {
	for durable, want := range map[bool]string{false: "0@0 rejected", true: "0@0 written"} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t, scheduler.Policy{Durable: durable})
			b.answer = failFirst(2, errDenied)
			b.enqueue(1, [2]int{0, 0})
			b.after(time.Minute)
			assert.Equal(t, []string{want}, b.ended)
		})
	}
}

func TestRetimedPointWaitsUntilItIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{})
		b.saved = make(chan struct{})
		b.enqueue(1, [2]int{0, 0}, [2]int{0, 1})
		assert.Equal(t, []string{"0s [0@0]"}, b.after(time.Minute))
		close(b.saved)
		assert.Equal(t, []string{"0s [0@0]", "1m0s [0@5]"}, b.after(time.Second))
	})
}

func TestAbortEndsEveryPointByWhatIsKnownOfIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{})
		b.answer = func(ctx context.Context, _ int) error {
			<-ctx.Done()
			return ctx.Err()
		}
		b.enqueue(0, [2]int{0, 0}, [2]int{0, 10})
		b.enqueue(1, [2]int{1, 0})
		b.Abort(b.cancel)
		b.enqueue(0, [2]int{2, 0})
		assert.ElementsMatch(t, []string{"0@0 unknown", "0@10 dropped", "1@0 spooled", "2@0 dropped"}, b.ended)
	})
}
