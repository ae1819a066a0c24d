package scheduler

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	rpccode "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// maxReasonBytes bounds what is kept of a reply for each point.
const maxReasonBytes = 2048

// State is how a point ended. The values are those of writer.State, which documents them.
type State int

// States.
const (
	Written State = iota + 1
	Rejected
	Dropped
	Unknown
	Spooled
)

// Outcome is how a point ended, and why.
type Outcome struct {
	Point *Point
	State State
	// Cause is nil if the point is Written or Spooled.
	Cause *Cause
}

// Cause is why a point was not written.
type Cause struct {
	Rule    rule.ID
	Message string
	// Code and Text are how the service put it, or would have.
	Code codes.Code
	Text string
	// Err is the service's own error, if it refused a whole request.
	Err error
	// Refused is a copy of a point that was refused before it was encoded.
	Refused *monitoringpb.TimeSeries
	// Redundant is set if the same point was kept, and Superseded if a later one stands in for it.
	Redundant, Superseded bool

	// harmless is the copy that has Superseded set. The points that share a cause share it too.
	harmless *Cause
}

// CauseOf returns the cause for a rule's finding.
func CauseOf(f *check.Finding) *Cause {
	return &Cause{Rule: f.Rule, Message: f.Message, Code: f.Reply.Code, Text: f.Reply.Text}
}

// OwnCause returns one of the writer's own reasons. If last is not nil, it is the
// point's last failure, which is what a guarded exporter should be told.
func OwnCause(id rule.ID, message string, last *Cause) *Cause {
	if last == nil {
		return &Cause{Rule: id, Message: message, Code: id.Rule().Code, Text: reply.Wording(id, "")}
	}
	return &Cause{Rule: id, Message: message + "; the last failure was " + last.Message, Code: last.Code, Text: last.Text, Err: last.Err}
}

func causeOfReply(o reply.Outcome, err error) *Cause {
	text := series.Truncate(o.Part.Reason, maxReasonBytes)
	return &Cause{Rule: o.Part.Rule, Message: rpccode.Code(o.Code).String() + ": " + text, Code: o.Code, Text: text, Err: err}
}

// lost returns the outcome of a point that will not be sent again. If the point may
// have been stored, that is Unknown.
func (p *Point) lost(state State, why *Cause) Outcome {
	if p.MaybeStored {
		state = Unknown
	}
	return Outcome{p, state, why}
}

// Declined returns the outcome of a point for which the decision is not to send it.
func (p *Point) Declined(d prepare.Decision) Outcome {
	why := CauseOf(d.Finding)
	why.Message = p.Checked.Metric + ": " + why.Message
	why.Redundant = d.Action == prepare.DropRedundant
	if d.Action == prepare.Reject {
		return p.lost(Rejected, why)
	}
	return p.lost(Dropped, why)
}
