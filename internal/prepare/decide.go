package prepare

import (
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// Action is what to do with a point.
type Action int

// The actions.
const (
	Send Action = iota
	// Resend is for a point that is not after one that may have been stored. It is
	// likely the caller's own retry, and only the service can say what it holds.
	Resend
	// DropRedundant is for a copy of a point that is sent, so nothing is lost.
	DropRedundant
	// DropSuperseded is for a point that gave way to another with the same end time.
	DropSuperseded
	// DropTooSoon is for a point within the sampling period of the one before it.
	DropTooSoon
	// Reject is for a point that breaks any other rule.
	Reject
)

// Decision is an action and its reason.
type Decision struct {
	Action Action
	// Finding is an error. For Send it is a warning or nil, and for Resend it is nil.
	Finding *check.Finding
	// NextEnd is the end time to which Retime would move a point that is too soon.
	NextEnd int64
	// newStart, if not 0, is the start time that Retime would give the point.
	newStart int64
}

// ConvertTo returns the value type that a finding or a reply asks for, if the user asked for that
// repair. Otherwise the type is unset. text is in the service's words.
func (pr *Preparer) ConvertTo(id rule.ID, text string) metric.MetricDescriptor_ValueType {
	if id != rule.ValueTypeMismatch || !pr.repairs[id] {
		return metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED
	}
	return reply.WantedValueType(text)
}

// Decide says what to do with a series' next point, given what the history found.
func (pr *Preparer) Decide(s *check.Sample, result check.Result) Decision {
	failure := check.FirstError(result.Findings)
	if d, affected := pr.afterMove(s, result.NextEnd, failure); affected {
		return d
	}
	switch {
	case result.Unsure && (result.Repeat || failure != nil && failure.Rule == rule.PointOrder):
		return Decision{Action: Resend}
	case result.Repeat:
		return duplicate(DropRedundant, "the point is the series' last one again")
	case failure == nil && len(result.Findings) > 0:
		return Decision{Action: Send, Finding: &result.Findings[0]}
	case failure == nil:
		return Decision{Action: Send}
	case failure.Rule == rule.SamplingPeriod:
		return Decision{Action: DropTooSoon, Finding: failure, NextEnd: result.NextEnd}
	default:
		return Decision{Action: Reject, Finding: failure}
	}
}
