package scheduler

import "time"

// minOverlapGap is the least time between two Writes whose points may be in flight together.
// Calls that start closer than that would race.
const minOverlapGap = time.Millisecond

// overlapLater has the point after p stop waiting for p's call, if the policy allows that.
//
// A series whose points come faster than the service replies would otherwise fall ever
// further behind. The calls start in order, and at least half as far apart as their Writes
// came. So they reach the service in order, and a series that is behind catches up.
func (s *Scheduler) overlapLater(p *Point) {
	due, ok := s.overlapAt(p)
	if !ok {
		return
	}
	due = max(due, s.clock.now)
	if s.overlaps[due] = append(s.overlaps[due], p); len(s.overlaps[due]) > 1 {
		return
	}
	s.clock.at(due, func() {
		for _, p := range s.overlaps[due] {
			if at, ok := s.overlapAt(p); ok && at <= s.clock.now {
				s.history.StoreUnsure(&p.Checked, s.rulesNow)
				s.unlink(p)
				p.overlapped = true
			} else {
				s.overlapLater(p) // its time may have moved
			}
		}
		delete(s.overlaps, due)
	})
}

// overlapAt returns when the point after p stops waiting for p's call, if it ever does.
func (s *Scheduler) overlapAt(p *Point) (when time.Duration, ok bool) {
	next, patience := p.next, s.cfg.Policy.Overlap
	if patience == 0 || next == nil || p.stage != inFlight || next.Checked.End <= p.Checked.End {
		return 0, false
	}
	if deadline := next.Write.Deadline; !deadline.IsZero() {
		// The wait may use only a little of the time that the point's own call will not need.
		patience = min(patience, max(0, deadline.Sub(next.Write.Began)-s.roundTrip)/8)
	}
	gap := next.Write.Began.Sub(p.Write.Began)
	return max(next.queuedAt+patience, p.readyAt+gap/2), gap >= minOverlapGap
}

// rejoin puts a point whose call has returned back in its series.
func (s *Scheduler) rejoin(p *Point) {
	p.overlapped = false
	s.link(p)
}
