package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// maxSpoolWait is how long a spooled point waits before it is too old whatever the
	// host's clock said. The service takes 25 hours and 10 seconds back, and 5 minutes ahead.
	maxSpoolWait = 25*time.Hour + 10*time.Minute
	// refusalCovers is how much newer than a point that the service refused for its age
	// another may be, and still be taken for too old. It is the most that a wrong clock can cost.
	refusalCovers = 10 * time.Minute
	// While a lane is short of quota, a total that a later point holds expires totalsAhead
	// early. The last point of a run then has that long to get its turn.
	totalsAhead = time.Hour
	// rationedFor is how long a lane counts as short of quota after it waited for some.
	rationedFor = 5 * time.Minute
)

// expiry is what the service's refusals have shown of the age at which points are too old.
// Without it, a backlog that has reached that age would spend a whole quota on such points.
type expiry struct {
	// age is the oldest that a point may be by the host's clock. It is 0 until a refusal.
	age time.Duration
	// refusedEnd is the end of the newest point that was refused, less the time on the
	// scheduler's clock then. The service's limit moves on with that clock.
	refusedEnd int64
	// margin is the time that a point needs to reach the service.
	margin time.Duration
}

// refusedForAge notes that the service refused a point as too old, in a call that took so long.
func (s *Scheduler) refusedForAge(p *Point, took time.Duration) {
	e, limit := &s.expiry, s.cfg.Checker.Limits().PointAge
	if observed := limit + rule.ObservedExtraAge; s.rulesNow-p.Checked.End > observed.Microseconds() {
		limit = observed
	}
	end := p.Checked.End - s.clock.now.Microseconds()
	if e.age == 0 || end > e.refusedEnd {
		e.age, e.refusedEnd = limit, end
	}
	e.margin, s.learnedAt = took+time.Second, s.clock.now
}

// expired reports whether both the service's refusals and the host's clock show that a point is too old.
func (s *Scheduler) expired(p *Point) bool {
	e := &s.expiry
	within := func(early time.Duration) bool {
		return p.Checked.End <= e.refusedEnd+(s.clock.now+refusalCovers+early).Microseconds() &&
			s.rulesNow-p.Checked.End > (e.age-e.margin-early).Microseconds()
	}
	return e.age > 0 && (within(0) || s.clock.now < p.lane.rationedUntil && within(totalsAhead) && s.countIsHeld(p))
}

// checkAge returns a finding if a point has grown too old since it was checked.
//
// The host's clock may step, so it never ends a point alone. The service's refusals, or
// the time that the point has waited, must show the same. A spooled point's wait counts
// only once it is longer than any point can wait.
func (s *Scheduler) checkAge(p *Point) *check.Finding {
	if s.expired(p) {
		text := fmt.Sprintf("Data points cannot be written more than %s in the past.", s.expiry.age)
		return &check.Finding{
			Rule: rule.PointPast, Severity: rule.Error, Reply: check.Reply{Code: rule.PointPast.Rule().Code, Text: text},
			Message: "the point has reached the age limit, for which the service has refused others",
		}
	}
	waited := s.clock.now - s.clock.of(p.Write.Began)
	now := min(s.rulesNow, p.Write.CheckedAt+waited.Microseconds())
	if s.cfg.Policy.Durable {
		if waited < maxSpoolWait {
			return nil
		}
		now = p.Checked.End + waited.Microseconds()
	} else if now-p.Write.CheckedAt < time.Second.Microseconds() {
		return nil
	}
	if f := s.cfg.Checker.CheckAge(p.Checked.End, now); f != nil && f.Rule == rule.PointPast {
		return f
	}
	return nil
}

// replaceExpired ends the points of the lane's next request that have grown too old, and gives
// their places to the next points of their series. It reports false if the lane must be looked
// at again first.
//
// When the quota is below the inflow, a series' oldest point is always about to expire. If its
// next one went to the back of the queue, that would expire too, and the series would starve.
func (s *Scheduler) replaceExpired(l *lane) (fresh bool) {
	if s.expiry.age == 0 {
		return true
	}
	if l.refilling = l.refilling && l.loading; l.refilling {
		return false // until the read wakes the lane
	}
	fresh = true
	for _, p := range l.ready[:min(len(l.ready), s.cfg.Checker.Limits().SeriesPerRequest)] {
		if p.stage == ready && s.expired(p) {
			p.owed, fresh = true, false
			s.act(p, s.decide(p))
		}
	}
	if !fresh {
		l.ready = slices.DeleteFunc(l.ready, func(p *Point) bool { return p.stage == ended })
		s.promote()
		s.publish()
		s.startReads()
		l.refilling = l.loading
		s.wake(l)
	}
	return fresh
}

// passTurn gives the turn that a point is owed, if any, to the next of its series.
func (s *Scheduler) passTurn(p *Point) {
	if !p.owed {
		return
	}
	if p.next != nil {
		p.next.owed = true
	} else if q := s.index.series[p.Checked.Key]; q != nil {
		q.owed = true
	}
}

// admitOwed puts the points that are owed a turn at the front of the ready queue.
func (l *lane) admitOwed() {
	if len(l.owed) > 0 {
		l.ready, l.owed = append(l.owed, l.ready...), nil
	}
}
