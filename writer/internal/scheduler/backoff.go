package scheduler

import (
	"slices"
	"time"
)

// backoff is some points' wait for their next attempt.
type backoff struct {
	// A flush may move due forward, as far as earliest.
	due, earliest time.Duration
	timer         *time.Timer
	retry         func()
}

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
		f.shared = len(c.points) > 1 && !c.reply.Partial
		if f.attempts++; suspect && c.contentMayBeToBlame() && (len(c.points) == 1 || c.reply.Partial) {
			f.isolated++
		} else {
			f.isolated = 0
		}
		switch {
		case p.stage == ended:
		case s.outOfAttempts(p) || s.overdue(p, c.began) && !c.closingIn(f.attempts) || s.crowdsOutOthers(p) || c.reply.RetryAfter > s.cfg.Retry.MaxElapsed:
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
	if len(points) > 1 || points[0].failure.shared {
		splits = c.splitsAfter(attempts)
	}
	if len(points) > 1 && c.closingIn(attempts) {
		attempts = 1 // the service is up, so there is nothing to back off from
	}
	since, _ := points[0].failingSince()
	budget := s.cfg.Retry.MaxElapsed - (s.clock.now - since)
	wait := max(min(s.delay(points[0].Write, attempts), budget), s.leastDelay(c))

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
	retry := func() {
		g := group{slices.DeleteFunc(points, func(p *Point) bool { return p.stage != backingOff }), c.search}
		switch {
		case splits > 0 && s.halve(c.lane, g, splits):
		case splits > 0 || g.search != nil:
			// A single point goes alone too, or it could share each request with the culprit.
			s.isolate(c.lane, g)
		default:
			for _, p := range g.points {
				s.requeue(p)
			}
		}
	}
	s.setBackoff(&backoff{earliest: s.clock.now + s.leastDelay(c), retry: retry}, s.clock.now+wait)
}

// setBackoff sets or moves a backoff's timer.
func (s *Scheduler) setBackoff(b *backoff, due time.Duration) {
	s.clock.stop(b.timer)
	s.backoffs[b] = struct{}{}
	b.due, b.timer = due, s.clock.at(due, func() {
		delete(s.backoffs, b)
		b.retry()
	})
}

// delay returns the wait after the given number of failures. It leaves half of the time
// before a flush's deadline for the attempt. If the policy says so, it does the same for
// the Write's own deadline.
func (s *Scheduler) delay(w *Write, failures int) time.Duration {
	wait := s.cfg.Retry.delay(failures)
	fitBefore := func(deadline time.Time) {
		if !deadline.IsZero() {
			wait = min(wait, max(time.Until(deadline)/2, s.cfg.Retry.InitialDelay))
		}
	}
	for f := range s.flushes {
		fitBefore(f.deadline)
	}
	if s.cfg.Policy.RetryEarly {
		fitBefore(w.Deadline)
	}
	return wait
}

// leastDelay returns the shortest wait after a call that failed. The server may have asked for one.
func (s *Scheduler) leastDelay(c *call) time.Duration {
	return max(s.cfg.Retry.InitialDelay, min(c.reply.RetryAfter, maxRetryAfter, s.cfg.Retry.MaxElapsed))
}
