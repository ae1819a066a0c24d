package prepare

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// maxDriftPeriods is how many sampling periods repair may move a point that follows a
// moved one. Without it, a series flushed every second would drift ever further ahead.
// A cumulative point is exempt, because to drop the last one loses counts. The writer
// bounds that drift by waiting.
const maxDriftPeriods = 2

// shift is a time that repair changed, in microseconds.
type shift struct{ from, to int64 }

// move is the last change that the sampling-period repair made to a series' end time,
// and the last that it made to its start time.
type move struct{ end, start shift }

// newStartFor returns the start time that a cumulative point needs, or 0 for its own.
//
// A reset that starts inside the moved point's interval would erase that point, so it
// must start later. Every later point of that run must then have the same start.
func (m move) newStartFor(s *check.Sample) int64 {
	afterMoved := m.end.to + rule.ResetGap.Microseconds()
	switch {
	case s.Start == m.start.to:
		return 0
	case s.Start == m.start.from:
		return m.start.to
	case m.end.from <= s.Start && s.Start < afterMoved:
		return afterMoved
	}
	return 0
}

// afterMove decides on a point whose only fault, if any, is that repair moved an earlier
// point of its series. It reports whether s is such a point.
func (pr *Preparer) afterMove(s *check.Sample, nextEnd int64, failure *check.Finding) (Decision, bool) {
	if !pr.anyMoves.Load() || nextEnd == 0 {
		return Decision{}, false
	}
	pr.mu.Lock()
	m, found := pr.moves.Get(s.Key)
	pr.mu.Unlock()
	if !found || s.End <= m.end.from {
		return Decision{}, false
	}

	period := pr.checker.Limits().SamplingPeriod
	keepsCounts := s.Kind == metric.MetricDescriptor_CUMULATIVE && !pr.offline
	var newStart int64
	if start := m.newStartFor(s); keepsCounts && start < nextEnd {
		newStart = start
	}
	var affected bool
	switch {
	case failure == nil || failure.Rule == rule.StartOrder || failure.Rule == rule.SamplingPeriod:
		affected = newStart != 0
	case failure.Rule == rule.PointOrder:
		lastWasMoved := nextEnd <= rule.NextEnd(m.end.to, period)
		affected = lastWasMoved && (keepsCounts || nextEnd-s.End <= maxDriftPeriods*period.Microseconds())
	}
	switch {
	case !affected:
		return Decision{}, false
	case s.End < nextEnd:
		return Decision{Action: DropTooSoon, NextEnd: nextEnd, newStart: newStart,
			Finding: causedByMove("the point is too soon after the series' last, which repair has moved")}, true
	}
	return Decision{Action: Reject, newStart: newStart,
		Finding: causedByMove("the point starts inside the interval of an earlier one, which repair has moved")}, true
}

// TrueEnd returns the end time that a series' point had before repair moved it to end.
func (pr *Preparer) TrueEnd(key series.Key, end int64) int64 {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	if m, found := pr.moves.Get(key); found && m.end.to >= end {
		return min(end, m.end.from)
	}
	return end
}

func causedByMove(message string) *check.Finding {
	return &check.Finding{
		Rule: rule.SamplingPeriod, Severity: rule.Error, Message: message,
		Reply: check.Reply{Code: rule.SamplingPeriod.Rule().Code, Text: check.TooFrequentReply},
	}
}

// CanRetime reports whether the user asked for the decision's fault to be repaired,
// and moving the point's times might repair it. These are the faults that only a history
// shows: a point too soon, or an interval that is wrong for the descriptor's kind.
func (pr *Preparer) CanRetime(d Decision) bool {
	if d.Action != DropTooSoon && d.Action != Reject {
		return false
	}
	id := d.Finding.Rule
	return pr.repairs[id] && (id == rule.SamplingPeriod || id == rule.GaugeInterval || id == rule.IntervalEmpty)
}

// Retime makes the repair that CanRetime allowed, to both the interval and the sample,
// and says what it did. It returns "" if it cannot make the repair.
func (pr *Preparer) Retime(d Decision, s *check.Sample, interval *monitoringpb.TimeInterval) (message string) {
	if d.Finding.Rule == rule.SamplingPeriod {
		message = pr.postpone(d, s, interval)
	} else {
		message = repair.Interval(d.Finding.Rule, s.Kind, interval)
	}
	s.End = check.Micros(interval.EndTime)
	if s.Start = s.End; interval.StartTime != nil {
		s.Start = check.Micros(interval.StartTime)
	}
	return message
}

func (pr *Preparer) postpone(d Decision, s *check.Sample, interval *monitoringpb.TimeInterval) (message string) {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	m, _ := pr.moves.Get(s.Key)
	if d.Action == DropTooSoon {
		m.end, message = shift{s.End, d.NextEnd}, repair.Postpone(interval, d.NextEnd)
	}
	if d.newStart != 0 {
		if message != "" {
			message += "; "
		}
		m.start = shift{s.Start, d.newStart}
		message += repair.PostponeStart(interval, d.newStart)
	}
	pr.moves.Put(s.Key, m)
	pr.moves.Trim(pr.checker.HistorySize())
	pr.anyMoves.Store(true)
	return message
}
