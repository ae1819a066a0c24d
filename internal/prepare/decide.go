package prepare

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
)

// Fate is what is to become of a point.
type Fate int

// Fates.
const (
	Send Fate = iota
	// SendAgain is for a point that is not after one that may have been stored. It is
	// likely the caller's own retry, and only the service can say what it holds.
	SendAgain
	// Redundant is for a point whose identical twin is sent, so nothing is lost.
	Redundant
	// Superseded is for a point that gave way to another with the same end.
	Superseded
	TooSoon
	Refused
)

// Decision is a fate and its reason.
type Decision struct {
	Fate Fate
	// Why is an error, or for Send a warning or nil.
	Why *check.Finding
	// nextEnd is where a TooSoon point could be moved.
	nextEnd int64
}

// Decide says what to do with a series' next point, given the history's verdict.
func (pr *Preparer) Decide(s *check.Sample, v check.Verdict) Decision {
	switch why := check.FirstError(v.Findings); {
	case why != nil && why.Rule == rule.PointOrder && pr.overtaken(s, v.NextEnd):
		soon := *why
		soon.Rule, soon.Message = rule.SamplingPeriod, "the point is too soon after the series' last, which repair has moved"
		return Decision{Fate: TooSoon, Why: &soon, nextEnd: v.NextEnd}
	case v.Unsure && (v.Repeat || why != nil && why.Rule == rule.PointOrder):
		return Decision{Fate: SendAgain}
	case v.Repeat:
		return duplicate(Redundant, "the point is the series' last one again")
	case why == nil && len(v.Findings) > 0:
		return Decision{Fate: Send, Why: &v.Findings[0]}
	case why == nil:
		return Decision{Fate: Send}
	case why.Rule == rule.SamplingPeriod:
		return Decision{Fate: TooSoon, Why: why, nextEnd: v.NextEnd}
	default:
		return Decision{Fate: Refused, Why: why}
	}
}

// move is what repair did to a series' last too-soon point.
type move struct{ from, to int64 }

// overtaken reports whether a point is out of order only because repair moved the one
// before it. It is then too soon, and may be moved in turn, but by at most two periods:
// a series that is flushed every second must not drift ever further ahead.
func (pr *Preparer) overtaken(s *check.Sample, nextEnd int64) bool {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	m, found := pr.moves.Get(s.Key)
	period := pr.checker.Limits().SamplingPeriod.Microseconds()
	return found && m.to+period == nextEnd && s.End > m.from && nextEnd-s.End <= 2*period
}

// CanRetime reports whether the user asked for the decision's fault to be repaired,
// and moving the point's times might. These are the faults that only a history
// shows: a point too soon, or an interval under a kind that the series left unset.
func (pr *Preparer) CanRetime(d Decision) bool {
	if d.Fate != TooSoon && d.Fate != Refused {
		return false
	}
	id := d.Why.Rule
	return pr.repairs[id] && (id == rule.SamplingPeriod || id == rule.GaugeInterval || id == rule.IntervalEmpty)
}

// Retime makes the repair that CanRetime allowed, to the interval and the sample
// alike, and says what it did. It returns "" if it cannot.
func (pr *Preparer) Retime(d Decision, s *check.Sample, interval *monitoringpb.TimeInterval) (message string) {
	if d.Fate == TooSoon {
		message = repair.Postpone(interval, d.nextEnd)
		pr.mu.Lock()
		pr.moves.Put(s.Key, move{s.End, d.nextEnd})
		pr.moves.Trim(pr.checker.HistorySize())
		pr.mu.Unlock()
	} else {
		message = repair.Interval(d.Why.Rule, s.Kind, interval)
	}
	s.End = check.Micros(interval.EndTime)
	if s.Start = s.End; interval.StartTime != nil {
		s.Start = check.Micros(interval.StartTime)
	}
	return message
}
