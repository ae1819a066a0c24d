package writer

import (
	"context"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// The memory that a waiting point takes beside its encoded bytes, and that its Write
// takes. The latter is charged to the Write's last point.
const (
	pointOverhead = 448
	writeOverhead = 512
)

// destination is a project and the method to write to it with.
type destination struct {
	project string
	service bool
}

// caller makes the calls for some points. A Writer has one; a Guard has one for each
// call that it intercepts, whose context and options apply to that call's points alone.
type caller struct {
	ctx    context.Context
	invoke func(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, service bool) error
	// eager is set if someone is blocked until the points end, so they wait for no others.
	eager bool
}

// stage is where a point is on its way.
type stage uint8

const (
	// waiting covers waiting for the series' turn, for a request and for a retry.
	waiting stage = iota
	// held is a too-soon point that repair keeps in case it is the series' last.
	held
	inFlight
	ended
)

// point is one point, encoded once, in Write. Those bytes are the snapshot of the
// caller's message, each attempt's payload and the spool's record.
type point struct {
	sample  check.Sample
	encoded series.Encoded
	at      prepare.Position
	ticket  *ticket
	// memory and disk are what the point was charged, and so what it gives back.
	memory, disk int32
	// record and ordinal are its place in the spool, if record is not 0.
	record  uint64
	ordinal int32
	// followed is set if the same Write has a later point of the series.
	followed bool
	// dissents is set if an earlier point of the Write gave its metric another kind or type.
	dissents bool
	// reusable is set while nothing can refer to the point or its bytes once it is written.
	reusable bool
	// unsure is set once a call may have stored the point.
	unsure bool

	// The rest belongs to the scheduler.
	stage stage
	// Each is set once the point has been: sent, warned about, set apart as a suspect.
	sent, warned, alone bool
	failing             bool
	failures            int32
	lane                *lane
	// prev and next link its series, and sibling its bucket in tails.
	prev, next, sibling *point
	// Times are since the scheduler began. failedAt counts only if failing is set,
	// and may be from an earlier point of the series.
	queuedAt, readyAt, failedAt, lastFailedAt time.Duration
	lastFailure                               *cause
	// lonely counts the series' failures between which its lane got others through.
	lonely int32
}

func (p *point) Sample() *check.Sample { return &p.sample }

// cause is why a point was not written.
type cause struct {
	rule    rule.ID
	message string
	// code and text are how the service put it, or would have.
	code codes.Code
	text string
	// err is the service's own error, if it refused a whole request.
	err error
	// refused is a copy of a point that was refused before it was encoded.
	refused   *monitoringpb.TimeSeries
	redundant bool
}

func causeOf(f *check.Finding) *cause {
	return &cause{rule: f.Rule, message: f.Message, code: f.Reply.Code, text: f.Reply.Text}
}

// ownCause is one of the writer's own reasons. If the point had failed before, an
// exporter that is told of this should see that failure.
func ownCause(id rule.ID, message string, last *cause) *cause {
	if last == nil {
		return &cause{rule: id, message: message, code: id.Rule().Code, text: reply.Wording(id, "")}
	}
	return &cause{rule: id, message: message + "; the last failure was " + last.message, code: last.code, text: last.text, err: last.err}
}

// ending is a point's final state. Its cause is nil if it is Written or Spooled.
type ending struct {
	*point
	state State
	cause *cause
}

// end never calls a point unstored that may have been stored.
func (p *point) end(state State, why *cause) ending {
	if p.unsure && (state == Rejected || state == Dropped) {
		state = Unknown
	}
	return ending{p, state, why}
}

// endBy ends a point for a decision other than to send it.
func (p *point) endBy(d prepare.Decision) ending {
	why := causeOf(d.Finding)
	why.message = p.sample.Metric + ": " + why.message
	why.redundant = d.Action == prepare.DropRedundant
	if d.Action == prepare.Reject {
		return p.end(Rejected, why)
	}
	return p.end(Dropped, why)
}
