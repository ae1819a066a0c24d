package writer

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

// returned acts on the reply to a call.
func (s *scheduler) returned(c *call) {
	l := c.lane
	s.calls--
	if l.calls--; c.epoch != l.epoch {
		l.stale--
	}
	s.wake(l)
	s.tails.warm(c.points)
	for _, p := range c.points {
		p.stage = waiting
	}

	switch {
	case c.err == nil:
		s.gotThrough(c)
		for _, p := range c.points {
			s.end(ending{p, Written, nil})
		}
	case c.reply.Partial:
		s.partlyRefused(c)
	default:
		s.whollyRefused(c)
	}
}

func (s *scheduler) gotThrough(c *call) {
	c.lane.succeeded(c, s.cfg.Concurrency)
	c.lane.gotThroughAt = s.now
	if c.search.saved(); len(c.points) == 1 && c.points[0].alone && c.err == nil {
		s.culprits.Delete(seriesOf(c.points[0]))
	}
}

func (s *scheduler) partlyRefused(c *call) {
	var again []*point
	overQuota := false
	for i, v := range s.cfg.Retry.verdicts(&c.reply, len(c.points)) {
		p := c.points[i]
		p.unsure = p.unsure || v.unsure
		switch {
		case v.cause == nil:
			s.end(ending{p, Written, nil})
		case v.retry:
			p.lastFailure, again = v.cause, append(again, p)
			overQuota = overQuota || v.cause.rule == rule.RequestQuota
		default:
			s.end(p.end(Rejected, v.cause))
		}
	}
	if len(again) < len(c.points) {
		s.gotThrough(c)
	} else {
		s.gotNothingThrough(c, again[0].lastFailure, overQuota)
	}
	s.retryLater(c, again)
}

func (s *scheduler) whollyRefused(c *call) {
	v, part := s.cfg.Retry.verdictOnAll(&c.reply, c.err)
	// A call that its own caller cut off says nothing about the service.
	cutOff := v.unsure && c.points[0].ticket.caller.ctx.Err() != nil
	for _, p := range c.points {
		if p.unsure = p.unsure || v.unsure; !cutOff || p.lastFailure == nil {
			p.lastFailure = v.cause
		}
	}
	switch {
	case cutOff:
		s.abandon(c.points)
	case v.retry:
		s.gotNothingThrough(c, v.cause, c.reply.Code == codes.ResourceExhausted && part.Rule != rule.DescriptorRate)
		s.retryLater(c, c.points)
	case v.unsure || part.Rule == rule.ServiceTransient || part.Rule.Rule().Retryable:
		// It is a passing fault that the user chose not to retry, or no verdict at all.
		s.reject(c.points, v.cause)
	default:
		c.lane.succeeded(c, s.cfg.Concurrency)
		s.isolate(c, part, v.cause)
	}
}

func (s *scheduler) gotNothingThrough(c *call, why *cause, overQuota bool) {
	l := c.lane
	if l.failed(c, why, overQuota, s.now) {
		asked := min(c.reply.RetryAfter, longestRetryInfo, s.cfg.Retry.MaxElapsed)
		l.pause(s.now+s.cfg.Retry.delay(l.pauses+1), s.now+asked, l.calls)
		s.sweep(l, c.began)
	}
}

// retryLater gives each point a time to be ready again, or gives up on it.
func (s *scheduler) retryLater(c *call, points []*point) {
	if len(points) == 0 {
		return
	}
	s.ledger.log.note(pointsRetried, points[0].lastFailure.rule, points[0].lastFailure.message, len(points))
	s.abandonOverdue(points)
	// Points that have failed equally often wake together, and so fill a request again.
	alike := map[int32][]*point{}
	for _, p := range points {
		p.fail(s.now)
		switch {
		case p.stage == ended:
		case s.spent(p, c.began) || c.reply.RetryAfter > s.cfg.Retry.MaxElapsed:
			s.giveUp(p)
		default:
			alike[p.failures] = append(alike[p.failures], p)
		}
	}
	for _, points := range alike {
		s.schedule(c, points)
	}
}

func (s *scheduler) schedule(c *call, points []*point) {
	failures := int(points[0].failures)
	halve := suspectsItsContent(c, failures, len(points))
	if halve && c.search.progressed() {
		failures = 1 // the service is up, so there is nothing to back off from
	}
	since, _ := points[0].failingSince()
	left := s.cfg.Retry.MaxElapsed - (s.now - since)
	wait := max(min(s.cfg.Retry.delay(failures), max(left, s.cfg.Retry.InitialDelay)), min(c.reply.RetryAfter, longestRetryInfo))

	points = slices.DeleteFunc(points, func(p *point) bool {
		late := !p.ticket.deadline.IsZero() && time.Until(p.ticket.deadline) <= wait
		if late {
			s.giveUp(p)
		}
		return late
	})
	if len(points) == 0 {
		return
	}
	s.at(s.now+wait, func() {
		points = slices.DeleteFunc(points, func(p *point) bool { return p.stage != waiting })
		switch g := (group{points, c.search}); {
		case halve && s.halve(c.lane, g):
		case c.search != nil:
			s.setApart(c.lane, g)
		default:
			s.heads = append(s.heads, points...)
		}
	})
}
