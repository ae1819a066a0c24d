package writer

import (
	"context"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
)

// dissentDelay gives the first points of a metric that may be new time to create its
// descriptor, before those that disagree with them are sent or found to be refused.
const dissentDelay = time.Second

// scheduler decides what is sent when. Its methods run only as events of its
// mailbox, so its state needs no lock.
//
// The invariant: the points of a series form a list, oldest first, and only the head
// is ever ready, waiting for a retry or in flight. The next becomes the head when
// that one has ended. A point is judged against the history only then, so one that
// was refused leaves no trace for the next to be measured against.
//
// Sharding series over workers would keep order too, but a worker that backs off
// stalls every series of its shard. Here nothing sleeps: a wait is a timer.
type scheduler struct {
	mailbox
	*engine
	history  *check.History
	culprits culprits

	began time.Time
	// now is the time since began, and clock the rules' time in microseconds.
	now   time.Duration
	clock int64
	// learnedAt is when a reply last showed something that bears on other series.
	learnedAt time.Duration

	tails tails
	// heads are the points whose turn has just come.
	heads fifo[*point]
	// kept are the held points, with the repair that awaits each.
	kept map[*point]holding

	lanes    map[destination]*lane
	runnable fifo[*lane]
	calls    int

	timers map[*time.Timer]struct{}
	// hurries counts the flushes under way.
	hurries int
	aborted bool
	endings []ending
	spares  spares
}

func newScheduler(e *engine) *scheduler {
	s := &scheduler{
		engine: e, history: e.checker.NewHistory(check.Confirmed), began: time.Now(),
		tails: newTails(), kept: map[*point]holding{}, lanes: map[destination]*lane{}, timers: map[*time.Timer]struct{}{},
	}
	s.run = s.step
	return s
}

// step handles events, sends what they made possible, and reports what ended.
func (s *scheduler) step(events []func()) {
	s.now, s.clock = time.Since(s.began), s.checker.Now().UnixMicro()
	for _, event := range events {
		event()
		s.promote()
	}
	s.dispatch()
	s.publish()
}

// at runs an event at a time on the scheduler's clock.
func (s *scheduler) at(when time.Duration, event func()) *time.Timer {
	var timer *time.Timer
	timer = time.AfterFunc(when-s.now, func() {
		s.post(func() {
			if _, wanted := s.timers[timer]; wanted {
				delete(s.timers, timer)
				s.now = max(s.now, when)
				event()
			}
		})
	})
	s.timers[timer] = struct{}{}
	return timer
}

// cancel takes a timer of at, or nil.
func (s *scheduler) cancel(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
		delete(s.timers, timer)
	}
}

// enqueue puts each point of a Write at the end of its series.
func (s *scheduler) enqueue(t *ticket, points []*point) {
	l := s.laneTo(t.destination)
	l.points += len(points)
	s.tails.warm(points)
	for _, p := range points {
		p.lane, p.queuedAt = l, s.now
		tail := s.tails.swap(p)
		if tail == nil {
			s.heads.push(p)
			continue
		}
		if tail.next, p.prev = p, tail; tail.stage == held {
			s.unhold(tail, p.sample.End >= tail.sample.End)
		}
	}
	switch {
	case s.aborted || t.expired:
		s.abandon(points)
	case !t.deadline.IsZero():
		t.waiting = append(t.waiting, points...)
		if t.expiry == nil {
			t.expiry = s.at(t.deadline.Sub(s.began), func() { s.expire(t) })
			t.unwatch = context.AfterFunc(t.caller.ctx, func() { s.post(func() { s.expire(t) }) })
		}
	}
}

// promote readies each point whose turn has come, or ends it and goes on to the next.
func (s *scheduler) promote() {
	for len(s.heads) > 0 {
		if p := s.heads.pop(); p.stage == waiting && s.vet(p) {
			s.ready(p)
		}
	}
}

// vet reports whether a series' head is to be sent with others. If not, it has ended
// the point, put it off, or set it apart.
func (s *scheduler) vet(p *point) bool {
	d := s.preparer.Decide(&p.sample, s.history.Judge(p.lane.project, &p.sample, s.clock))
	if f := s.checker.CheckAge(p.sample.End, s.clock); f != nil {
		d = prepare.Decision{Action: prepare.Reject, Finding: f}
	}
	switch {
	case d.Action == prepare.Resend:
		p.unsure = true
	case d.Action == prepare.Send:
	case p.sent && p.unsure && d.Finding.Rule != rule.PointPast:
		// It may be stored already, so only the service can say.
	case !p.sent && s.preparer.CanRetime(d):
		s.mend(p, d)
		return false
	default:
		s.end(p.endBy(d))
		return false
	}
	if p.sent {
		return true
	}
	if turn := p.queuedAt + dissentDelay; p.dissents && s.now < turn {
		s.at(turn, func() { s.heads.push(p) })
		return false
	}
	if d.Finding != nil && !p.warned {
		p.warned = true
		s.ledger.log.note(pointsAtRisk, d.Finding.Rule, p.sample.Metric+": "+d.Finding.Message, 1)
	}
	return s.clearOfCulprits(p)
}

// end takes a point out of its series for good.
func (s *scheduler) end(e ending) {
	p := e.point
	switch {
	case e.state == Written:
		if s.history.Store(p.lane.project, &p.sample, s.clock) {
			s.learnedAt = s.now
		}
	case e.state == Unknown && (p.sent || p.prev == nil):
		s.history.StoreUnsure(&p.sample, s.clock)
	}
	if p.stage == held {
		s.dropHold(p)
	}
	p.stage = ended

	switch {
	case p.next != nil:
		if p.next.prev = p.prev; p.prev == nil {
			s.heads.push(p.next)
		}
	case p.prev != nil:
		s.tails.swap(p.prev)
	default:
		s.tails.remove(p)
	}
	if p.prev != nil {
		p.prev.next = p.next
	}
	p.prev, p.next = nil, nil

	if p.lane.points--; p.lane.points == 0 {
		s.wake(p.lane)
	}
	s.endings = append(s.endings, e)
}

// publish gives back the room that ended points took, and only then reports them, so
// that a caller who sees a result done finds that room free.
func (s *scheduler) publish() {
	for rest := s.endings; len(rest) > 0; {
		t, n, memory := rest[0].ticket, 0, 0
		for ; n < len(rest) && rest[n].ticket == t; n++ {
			memory += int(rest[n].memory)
		}
		s.buffer.adjust(t.project, -n, -memory)
		if s.spooler != nil {
			s.spooler.settle(t, rest[:n])
		}
		s.ledger.record(rest[:n])
		s.forgetIfDone(t)
		rest = rest[n:]
	}
	for _, e := range s.endings {
		s.spares.release(e)
	}
	clear(s.endings)
	s.endings = s.endings[:0]
}

// hurry counts a flush in or out. During one, no point lingers or is held.
func (s *scheduler) hurry(change int) {
	if s.hurries += change; change < 0 {
		return
	}
	for p := range s.kept {
		s.unhold(p, false)
	}
	for _, l := range s.lanes {
		s.wake(l)
	}
}
