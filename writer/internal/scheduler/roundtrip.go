package scheduler

import "time"

// roundTrips holds how long the last two calls took to get a reply.
type roundTrips struct{ last, before time.Duration }

// add notes a call that has returned. One that was cut off has no time of its own. It
// only shows that the last reply's time was no exception.
func (r *roundTrips) add(c *call) {
	w := c.write()
	cutOff := c.err != nil && (w.Context.Err() != nil || !w.Deadline.IsZero() && !time.Now().Before(w.Deadline))
	if r.before = r.last; !cutOff {
		r.last = c.took
	}
}

// tooLateToSend reports whether a head has too little time left for a reply, while a
// newer point of its series has more. To send it would use up that point's time as well,
// and a series that has fallen behind would never be written again.
func (s *Scheduler) tooLateToSend(p *Point) bool {
	if !s.cfg.Policy.RetryEarly || p.next == nil || p.Write.Deadline.IsZero() {
		return false
	}
	newest := *s.tails.link(p.Checked.Key)
	return newest.Write.Deadline.After(p.Write.Deadline) && time.Until(p.Write.Deadline) <= min(s.roundTrips.last, s.roundTrips.before)
}
