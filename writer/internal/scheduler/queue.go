package scheduler

import "cmp"

// enqueue puts each point in its series' list.
func (s *Scheduler) enqueue(w *Write, points []*Point, more bool) {
	l := s.laneOf(w)
	for _, p := range points {
		s.join(l, p)
	}
	s.joined(l, w, points, more)
}

// join gives a point to its lane and its series. A call of joined must follow.
func (s *Scheduler) join(l *lane, p *Point) {
	l.points++
	p.lane, p.queuedAt = l, s.clock.now
	s.link(p)
}

// joined applies a Write's deadline to the points that have just joined. More says that
// further points are waiting for the room that these take.
func (s *Scheduler) joined(l *lane, w *Write, points []*Point, more bool) {
	if len(points) == 0 {
		return
	}
	l.starved = more
	s.watchDeadline(w, points)
	if s.outOfTime(w) {
		s.abandon(points)
	}
}

// link puts a point in its series' list.
func (s *Scheduler) link(p *Point) {
	if tail := s.tails.swap(p); tail == nil {
		s.heads.push(p)
	} else {
		s.insert(p, tail)
	}
}

// insert sorts p into a list that ends in tail. tails must already have p as the new tail.
//
// A point goes before every newer one that is not in use, even one that may have been
// stored. If that one was stored, the older point is lost in either order. If it was
// not, this order saves both. A retimed point keeps its place, which it has by its true time.
func (s *Scheduler) insert(p, tail *Point) {
	before := s.searchFrom(p, tail)
	after := before.next
	for before != nil && before.Checked.End > p.Checked.End && !before.busy() && !before.retimed {
		before, after = before.prev, before
	}
	p.prev, p.next = before, after
	if after != nil {
		after.prev = p
		s.tails.swap(tail)
		s.lastLate[p.Checked.Key] = p
	}
	if before == nil {
		s.demote(after)
		s.heads.push(p)
		return
	}
	before.next = p
	switch {
	case before.stage == held:
		s.endHold(before)
	case before.stage == backingOff && s.cfg.Policy.RetryEarly && before.Write != p.Write:
		// The new point's caller cannot afford to wait out another's backoff.
		s.requeue(before)
	case before.stage == inFlight:
		s.overlapLater(before)
	}
}

// searchFrom returns the point from which to search backwards for p's place. Late
// points come in runs, and to search for each from the tail would take quadratic time.
func (s *Scheduler) searchFrom(p, tail *Point) *Point {
	if tail.Checked.End <= p.Checked.End {
		return tail
	}
	from := cmp.Or(s.lastLate[p.Checked.Key], tail)
	for from.next != nil && from.next.Checked.End <= p.Checked.End {
		from = from.next
	}
	return from
}

// demote takes back the turn of a head that an older point has overtaken.
func (s *Scheduler) demote(p *Point) {
	s.forgetHold(p)
	p.stage = queued
}

// resort moves a head that is no longer in use behind the older points that arrived
// meanwhile. It reports whether there were any.
func (s *Scheduler) resort(p *Point) bool {
	head := p.next
	if head == nil || head.Checked.End >= p.Checked.End || p.retimed {
		return false
	}
	before := head
	for before.next != nil && before.next.Checked.End < p.Checked.End {
		before = before.next
	}
	head.prev, p.prev, p.next = nil, before, before.next
	if before.next = p; p.next != nil {
		p.next.prev = p
	} else {
		s.tails.swap(p)
	}
	s.demote(p)
	s.heads.push(head)
	return true
}

// requeue has a head's turn decided again.
func (s *Scheduler) requeue(p *Point) {
	p.stage = queued
	s.heads.push(p)
}

// end takes a point out of its series for good.
func (s *Scheduler) end(o Outcome) {
	p := o.Point
	switch {
	case o.State == Written:
		if s.history.Store(p.lane.Project, &p.Checked, s.rulesNow) {
			s.learnedAt = s.clock.now
		}
	case o.State == Unknown && (p.sent || p.prev == nil):
		s.history.StoreUnsure(&p.Checked, s.rulesNow)
	}
	if o.State == Unknown {
		s.unknown.add(p)
	}
	if o.Cause != nil && !o.Cause.Redundant && s.countIsHeld(p) {
		o.Cause = o.Cause.superseded()
	}
	p.lane.movedOn++
	s.leave(p)
	s.outcomes = append(s.outcomes, o)
}

// leave takes a point out of its series and its lane.
func (s *Scheduler) leave(p *Point) {
	l := p.lane
	s.forgetHold(p)
	p.stage = ended
	s.passTurn(p)
	s.unlink(p)
	if l.points--; l.points == 0 {
		s.wake(l)
	}
	if l.parked[p.Checked.Key] == p {
		delete(l.parked, p.Checked.Key)
	}
	if l.onDisk > 0 {
		s.want(p.Checked.Key)
		s.wakeReader(l)
	}
}

func (s *Scheduler) unlink(p *Point) {
	if len(s.lastLate) > 0 && s.lastLate[p.Checked.Key] == p {
		delete(s.lastLate, p.Checked.Key)
	}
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
}

// fifo is a queue. The zero value is empty.
type fifo[T any] []T

func (q *fifo[T]) push(v T) { *q = append(*q, v) }

func (q *fifo[T]) pop() T {
	v := (*q)[0]
	clear((*q)[:1])
	*q = (*q)[1:]
	return v
}
