package writer_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/writer"
)

// observations is what a simulation saw on the wire and heard from the writer. Points
// are known by their values.
type observations struct {
	*testing.T
	plan *scenario

	mu        sync.Mutex
	writes    []issued
	writtenAt map[int64]time.Time
	losses    map[int64]writer.Loss
	// confirmed holds the points of the guarded calls that returned no error.
	confirmed []int64

	inFlight map[batch.Key]bool
	lastSent map[batch.Key]time.Time
	// firstAcceptableAt is when each point was first sent in a call that the quota did not refuse.
	firstAcceptableAt map[int64]time.Time
	// doubtful holds the points that a call or a crash may have stored without saying so.
	doubtful map[int64]bool
}

type issued struct {
	*request
	result *writer.Result
}

func newObservations(t *testing.T, plan *scenario) *observations {
	return &observations{
		T: t, plan: plan, writtenAt: map[int64]time.Time{}, losses: map[int64]writer.Loss{},
		inFlight: map[batch.Key]bool{}, lastSent: map[batch.Key]time.Time{}, firstAcceptableAt: map[int64]time.Time{}, doubtful: map[int64]bool{},
	}
}

func valueOf(p *monitoringpb.Point) int64 { return p.Value.GetInt64Value() }

func valuesOf(req *request) (values []int64) {
	for _, ts := range req.TimeSeries {
		for _, p := range ts.Points {
			values = append(values, valueOf(p))
		}
	}
	return values
}

func (o *observations) wrote(req *request, result *writer.Result) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes = append(o.writes, issued{req, result})
	for _, value := range valuesOf(req) {
		o.writtenAt[value] = time.Now()
	}
}

func (o *observations) guarded(req *request, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		o.confirmed = append(o.confirmed, valuesOf(req)...)
	}
}

func (o *observations) lost(loss writer.Loss) {
	o.mu.Lock()
	defer o.mu.Unlock()
	value := valuesOf(loss.Request())[0]
	assert.NotContains(o, o.losses, value, "a point ended twice")
	o.losses[value] = loss
}

// restarted allows for what a crash does: points that had just ended are still in the
// spool, and the next writer cannot know which points were sent.
func (o *observations) restarted(crash bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !crash {
		return
	}
	clear(o.lastSent)
	clear(o.losses)
	for value := range o.writtenAt {
		o.doubtful[value] = true
	}
}

// wire is the path to the emulator. It fails the calls of stuck projects and those that
// hold the poison series, and checks that a series has one point in flight, oldest first.
func (o *observations) wire(crashed *atomic.Bool) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) (err error) {
		if crashed.Load() {
			return status.Error(codes.Unavailable, "the process is gone")
		}
		req := decoded(in.(*request))
		o.began(req)
		began := time.Now()
		defer func() { o.returned(req, began, err) }()
		switch {
		case strings.Contains(req.Name, "stuck"):
			<-ctx.Done()
			return status.FromContextError(ctx.Err()).Err()
		case holds(req, poisonID):
			return errBareInternal
		}
		return next(ctx, method, in, out, conn, opts...)
	}
}

func (o *observations) began(req *request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, ts := range req.TimeSeries {
		key, end := batch.KeyOf(req.Name, ts), ts.Points[0].Interval.EndTime.AsTime()
		assert.False(o, o.inFlight[key], "two points of a series are in flight")
		assert.False(o, end.Before(o.lastSent[key]) && idOf(ts)%100 != lateID, "a series went out of order")
		o.inFlight[key], o.lastSent[key] = true, end
	}
}

func (o *observations) returned(req *request, began time.Time, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	noAnswer := slices.Contains([]codes.Code{codes.Unavailable, codes.Internal, codes.DeadlineExceeded, codes.Canceled, codes.Unknown}, status.Code(err))
	vague := o.plan.vague && strings.HasPrefix(status.Convert(err).Message(), "One or more TimeSeries")
	for _, ts := range req.TimeSeries {
		o.inFlight[batch.KeyOf(req.Name, ts)] = false
		// A refusal that takes no time leaves no moment in which a late point must wait behind the call.
		refused := status.Code(err) == codes.ResourceExhausted && !vague && time.Since(began) == 0
		if value := valueOf(ts.Points[0]); !refused && o.firstAcceptableAt[value].IsZero() {
			o.firstAcceptableAt[value] = began
		}
		if noAnswer || vague {
			o.doubtful[valueOf(ts.Points[0])] = true
		}
	}
}

func (o *observations) verify(server *emulator.Server) {
	stored := map[int64]bool{}
	for _, project := range server.Projects() {
		for _, value := range valuesOf(to(project, server.Series(project)...)) {
			assert.False(o, stored[value], "a point was stored twice")
			stored[value] = true
		}
	}
	for value, loss := range o.losses {
		if loss.State == writer.Unknown {
			assert.True(o, o.doubtful[value], "a point that no call can have stored was called unknown: %s", loss.Message)
		} else {
			assert.False(o, stored[value], "a stored point was called %s: %s", loss.State, loss.Message)
		}
	}
	for _, value := range o.confirmed {
		assert.True(o, stored[value] || o.losses[value].Superseded, "a written point is not stored")
	}
	for _, w := range o.writes {
		o.verifyReport(w, stored)
	}
	if !o.plan.mild {
		return
	}
	for _, value := range o.plan.savable {
		assert.True(o, stored[value], "a savable point was lost: %s", o.losses[value].Message)
	}
	for older, newer := range o.plan.late {
		// It cannot be saved if a newer point may have been stored before it came.
		at, written := o.writtenAt[older]
		if written && !slices.ContainsFunc(newer, func(value int64) bool { return o.mayBeStoredBy(value, at) }) {
			assert.True(o, stored[older], "a late point did not take its place: %s", o.losses[older].Message)
		}
	}
}

func (o *observations) mayBeStoredBy(value int64, by time.Time) bool {
	at, found := o.firstAcceptableAt[value]
	return found && !at.After(by)
}

func (o *observations) verifyReport(w issued, stored map[int64]bool) {
	report, err := w.result.Wait(ended())
	require.NoError(o, err, "a result is not done after Close")
	require.Len(o, valuesOf(w.request), int(report.Points))
	require.Zero(o, report.Pending())
	require.Len(o, report.Losses, int(report.Rejected+report.Dropped+report.Unknown))
	lost := map[int64]bool{}
	for _, loss := range report.Losses {
		value := valueOf(w.TimeSeries[loss.Series].Points[loss.Point])
		assert.Equal(o, []int64{value}, valuesOf(loss.Request()), "a loss has the wrong indexes")
		lost[value] = true
	}
	missing := slices.DeleteFunc(valuesOf(w.request), func(value int64) bool { return stored[value] || lost[value] })
	assert.LessOrEqual(o, len(missing), int(report.Spooled), "a written point is not stored")
}
