package scheduler

import (
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
)

// maxDrift is how far repair moves a series ahead of its true time. Past it, each
// point waits one sampling period, even in a flush, so the series drifts no further.
const maxDrift = time.Minute

// hold is a too-soon point's wait to see whether a newer one replaces it.
type hold struct {
	decision prepare.Decision
	timer    *time.Timer
}

// repair makes a repair that only the history could show the need for.
func (s *Scheduler) repair(p *Point, d prepare.Decision) {
	period := s.cfg.Checker.Limits().SamplingPeriod
	switch {
	case d.Action == prepare.DropTooSoon && s.followed(p):
		o := p.Declined(d)
		o.Cause.Redundant = p.next != nil && p.next.Checked.Same(&p.Checked)
		o.Cause.Superseded = p.Checked.Kind != metric.MetricDescriptor_DELTA
		s.end(o)
	case s.canConvert(d):
		s.convertForHistory(p, d)
	case p.Tracked:
		s.end(p.Declined(d))
	case d.Action != prepare.DropTooSoon:
		s.retime(p, d)
	case !s.isLast(p) && drift(p, d) > 2*period:
		// Every point of the series is a reset, and they come too often to keep them all.
		s.end(p.Declined(d))
	case s.isLast(p) && (drift(p, d) > maxDrift || s.mayBeUnindexed(p.lane, p.Checked.Key)):
		s.hold(p, d, period)
	case s.isLast(p) && len(s.flushes) == 0 && s.cfg.Policy.Hold > 0:
		s.hold(p, d, s.cfg.Policy.Hold)
	default:
		s.retime(p, d)
	}
}

// tooSoonForTheService returns the decision to repair a point that the service refused
// for its time, though the history showed no fault. The series' last point then came from
// an earlier process, which may have moved it one period ahead. Or the profile is lenient,
// and the service is not.
//
// A point that may be stored already is moved only if it is a running total that was
// refused as too soon. A second copy of a total changes no count.
func (s *Scheduler) tooSoonForTheService(p *Point, why *Cause) (prepare.Decision, bool) {
	isTotal := p.Checked.Kind == metric.MetricDescriptor_CUMULATIVE
	if p.retimed || p.Tracked || p.MaybeStored && (!isTotal || why.Rule != rule.SamplingPeriod) {
		return prepare.Decision{}, false
	}
	period := s.cfg.Checker.Limits().SamplingPeriod.Microseconds()
	d := prepare.Decision{Action: prepare.DropTooSoon, Finding: &check.Finding{
		Rule: rule.SamplingPeriod, Severity: rule.Error, Message: why.Message, Reply: check.Reply{Code: why.Code, Text: why.Text},
	}}
	isLatestTotal := isTotal && s.rulesNow-p.Checked.End < period
	switch {
	case why.Rule == rule.SamplingPeriod:
		d.NextEnd = p.Checked.End + period
	case why.Rule == rule.PointOrder && isLatestTotal:
		d.NextEnd = p.Checked.End + 2*period
	default:
		return d, false
	}
	return d, s.cfg.Preparer.CanRetime(d)
}

// drift returns how far repair would move a too-soon point.
func drift(p *Point, d prepare.Decision) time.Duration {
	return time.Duration(d.NextEnd-p.Checked.End) * time.Microsecond
}

func (s *Scheduler) hold(p *Point, d prepare.Decision, wait time.Duration) {
	p.stage = held
	s.holds[p] = hold{d, s.clock.at(s.clock.now+wait, func() {
		s.forgetHold(p)
		s.retime(p, d)
	})}
}

// endHold decides again on a held point that a newer one now follows.
func (s *Scheduler) endHold(p *Point) {
	s.forgetHold(p)
	s.requeue(p)
}

// shortenHold sends a held point now, for a flush, unless its series has drifted too far.
func (s *Scheduler) shortenHold(p *Point) {
	if drift(p, s.holds[p].decision) <= maxDrift {
		s.endHold(p)
	}
}

func (s *Scheduler) forgetHold(p *Point) {
	if p.stage == held {
		s.clock.stop(s.holds[p].timer)
		delete(s.holds, p)
		p.stage = queued
	}
}

// retime moves the point's times. It gets its turn again once the sink has stored that.
func (s *Scheduler) retime(p *Point, d prepare.Decision) {
	var rest monitoringpb.TimeSeries
	if proto.Unmarshal(p.Encoded.Body, &rest) != nil {
		s.end(p.Declined(d))
		return
	}
	trueEnd := p.Checked.End
	message := s.cfg.Preparer.Retime(d, &p.Checked, rest.Points[0].Interval)
	body, err := proto.Marshal(&rest)
	if message == "" || err != nil {
		s.end(p.Declined(d))
		return
	}
	// A point that was ahead of the clock already is ahead by no more than the move, by its sender's clock.
	if ahead := time.Duration(p.Checked.End-max(trueEnd, s.rulesNow)) * time.Microsecond; ahead > 0 {
		s.movedUntil = max(s.movedUntil, s.clock.now+ahead+rule.ResetGap)
	}
	p.Encoded.Body, p.stage, p.retimed = body, saving, true
	s.retimed = append(s.retimed, Retimed{p, d.Finding.Rule, message})
}

// saveRetimed gives the step's retimed points to their sinks. Otherwise a restart
// would send a point again at its old time, which the service may then store twice.
func (s *Scheduler) saveRetimed() {
	byWrite := map[*Write][]Retimed{}
	for _, r := range s.retimed {
		byWrite[r.Point.Write] = append(byWrite[r.Point.Write], r)
	}
	s.retimed = nil
	for w, all := range byWrite {
		go func() {
			w.Sink.Retimed(all)
			s.events.Post(func() {
				points := make([]*Point, len(all))
				for i, r := range all {
					points[i] = r.Point
					s.requeue(r.Point)
				}
				s.abandonOverdue(points)
			})
		}()
	}
}

// MovedAhead returns how long it will be until the clock passes every end time that repair
// has moved. It waits for the scheduler, so a Sink must not call it.
func (s *Scheduler) MovedAhead() time.Duration {
	ahead := make(chan time.Duration, 1)
	s.events.Post(func() { ahead <- max(0, s.movedUntil-s.clock.now) })
	return <-ahead
}
