package scheduler

import (
	"slices"
	"time"
)

// noteCause records why a point's attempt failed.
func (s *Scheduler) noteCause(p *Point, why *Cause) {
	if p.failure == nil {
		p.failure = &failure{since: s.clock.now}
	}
	p.failure.cause = why
}

// retryLater gives each point a time to be sent again, or gives up on it.
func (s *Scheduler) retryLater(c *call, points []*Point) {
	if len(points) == 0 {
		return
	}
	why := points[0].failure.cause
	c.write().Sink.Notify(Notice{Kind: Retrying, Rule: why.Rule, Message: why.Message, Points: len(points)})
	s.abandonOverdue(points)
	suspect := c.failsAmongSuccesses()
	if suspect && len(c.points) == 1 {
		s.culprits.suspect(points[0], s.clock.now)
	}
	// Points that have failed equally often wake together, and so fill a request again.
	byAttempts := map[int][]*Point{}
	for _, p := range points {
		f := p.failure
		if f.attempts++; suspect && c.contentMayBeToBlame() && (len(c.points) == 1 || c.reply.Partial) {
			f.isolated++
		} else {
			f.isolated = 0
		}
		switch {
		case p.stage == ended:
		case s.spent(p, c.began) || s.crowdsOutOthers(p) || c.reply.RetryAfter > s.cfg.Retry.MaxElapsed:
			s.giveUp(p)
		case !s.resort(p):
			byAttempts[f.attempts] = append(byAttempts[f.attempts], p)
		}
	}
	for attempts, points := range byAttempts {
		s.backOff(c, points, attempts)
	}
}

// backOff sets the timer for points that have failed equally often.
func (s *Scheduler) backOff(c *call, points []*Point, attempts int) {
	splits := 0
	if len(points) > 1 {
		splits = c.splitsAfter(attempts)
	}
	if splits > 0 && c.search.progressed() {
		attempts = 1 // the service is up, so there is nothing to back off from
	}
	since, _ := points[0].failingSince()
	budget := max(s.cfg.Retry.MaxElapsed-(s.clock.now-since), s.cfg.Retry.InitialDelay)
	wait := max(min(s.backoff(points[0].Write, attempts), budget), min(c.reply.RetryAfter, maxRetryAfter))

	points = slices.DeleteFunc(points, func(p *Point) bool {
		late := !p.Write.Deadline.IsZero() && time.Until(p.Write.Deadline) <= wait
		if late {
			s.giveUp(p)
		}
		return late
	})
	if len(points) == 0 {
		return
	}
	s.clock.at(s.clock.now+wait, func() {
		g := group{slices.DeleteFunc(points, func(p *Point) bool { return p.stage != backingOff }), c.search}
		switch {
		case splits > 0 && s.halve(c.lane, g, splits):
		case g.search != nil:
			s.isolate(c.lane, g)
		default:
			for _, p := range g.points {
				s.requeue(p)
			}
		}
	})
}

// backoff returns the wait after the given number of failures. If the policy allows, it
// leaves half of the Write's remaining time for the attempt.
func (s *Scheduler) backoff(w *Write, failures int) time.Duration {
	wait := s.cfg.Retry.delay(failures)
	if s.cfg.Policy.RetryEarly && !w.Deadline.IsZero() {
		wait = min(wait, max(time.Until(w.Deadline)/2, s.cfg.Retry.InitialDelay))
	}
	return wait
}
