package scheduler

import "time"

// flush is a caller who waits for the points to end.
type flush struct {
	// deadline is the zero time if the caller waits for ever.
	deadline time.Time
}

// Flush stops points from lingering or being held, until end is called. If the deadline
// is not zero, no backoff takes more than half of the time that is left before it. The
// service may be back, and a caller who is shutting down has no later chance.
func (s *Scheduler) Flush(deadline time.Time) (end func()) {
	f := &flush{deadline}
	s.events.Post(func() {
		s.flushes[f] = struct{}{}
		for p := range s.holds {
			s.shortenHold(p)
		}
		tooLate := func(due time.Duration) bool { return !deadline.IsZero() && due > s.clock.now+time.Until(deadline)/2 }
		for b := range s.backoffs {
			if tooLate(b.due) {
				s.setBackoff(b, b.earliest)
			}
		}
		for _, l := range s.lanes {
			if tooLate(l.pausedUntil) {
				l.pausedUntil = l.earliestProbe
			}
			s.wake(l)
		}
	})
	return func() { s.events.Post(func() { delete(s.flushes, f) }) }
}
