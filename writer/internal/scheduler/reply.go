package scheduler

import (
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// handleReply ends each point of a call that has returned, or arranges its retry.
func (s *Scheduler) handleReply(c *call) {
	l := c.lane
	s.calls--
	s.roundTrip = c.took
	if l.calls--; c.epoch != l.epoch {
		l.stale--
	}
	s.wake(l)
	for _, p := range c.points {
		if p.overlapped {
			s.rejoin(p)
		}
		p.stage = backingOff
	}

	switch {
	case c.err == nil:
		s.gotThrough(c)
		for _, p := range c.points {
			s.end(Outcome{p, Written, nil})
		}
	case c.reply.Partial:
		s.handlePartialFailure(c)
	default:
		s.handleFailure(c)
	}
}

// gotThrough notes a call that the service accepted, or of which it refused only some series.
func (s *Scheduler) gotThrough(c *call) {
	c.lane.succeeded(c, s.cfg.Policy.LaneConcurrency)
	c.lane.succeededAt = s.clock.now
	if c.search != nil {
		c.search.successes++
		if len(c.points) == 1 && c.err == nil {
			s.culprits.clear(c.points[0])
		}
	}
}

func (s *Scheduler) handlePartialFailure(c *call) {
	var again []*Point
	var last *Cause
	causes := map[*reply.Part]*Cause{}
	outcomes := c.reply.PerSeries(len(c.points), s.cfg.Retry.allows)
	// If some series of the request were not refused, the caller is not at fault.
	callerRefused := s.cfg.Policy.Durable && !slices.ContainsFunc(outcomes, func(o reply.Outcome) bool {
		return o.Part == nil || o.Part.Rule.Rule().Blame != rule.TheCaller
	})
	conclusive := callerRefused
	for i, o := range outcomes {
		p := c.points[i]
		if o.Part == nil {
			s.end(Outcome{p, Written, nil})
			continue
		}
		why := causes[o.Part]
		if why == nil {
			why = causeOfReply(o, nil)
			causes[o.Part] = why
		}
		o.Retry = o.Retry || callerRefused
		if p.MaybeStored = p.MaybeStored || o.MaybeStored; o.Retry {
			s.noteCause(p, why)
			again, last = append(again, p), why
			conclusive = conclusive || why.Rule == rule.RequestQuota
		} else if d, ok := s.tooSoonForTheService(p, why); ok {
			s.repair(p, d)
			s.abandonOverdue([]*Point{p})
		} else if o.MaybeStored || !s.convertForService(p, why) {
			if why.Rule == rule.PointPast && !o.MaybeStored {
				s.refusedForAge(p, c.took)
			}
			s.end(p.lost(Rejected, why))
		}
	}
	if len(again) < len(c.points) {
		s.gotThrough(c)
	} else {
		s.gotNothingThrough(c, last, conclusive)
	}
	s.retryLater(c, again)
}

// handleFailure handles a call that failed as a whole.
func (s *Scheduler) handleFailure(c *call) {
	o := c.reply.Whole(s.cfg.Retry.allows)
	why := causeOfReply(o, c.err)
	// A call that its own context cut off says nothing about the service.
	cutOff := c.write().Context.Err() != nil && (o.MaybeStored || s.aborted && o.Retry)
	for _, p := range c.points {
		if p.MaybeStored = p.MaybeStored || o.MaybeStored; !cutOff || p.failure == nil {
			s.noteCause(p, why)
		}
	}
	switch {
	case cutOff:
		s.abandon(c.points)
	case o.Retry:
		s.gotNothingThrough(c, why, c.reply.Code == codes.ResourceExhausted && why.Rule != rule.DescriptorRate)
		s.retryLater(c, c.points)
	case o.Part.Retryable:
		// The failure is transient, but the user chose not to retry its code.
		s.reject(c.points, why)
	case s.cfg.Policy.Durable && notThePointsFault(c, o):
		s.gotNothingThrough(c, why, true)
		s.retryLater(c, c.points)
	case o.MaybeStored || why.Rule.Rule().Blame == rule.TheCaller:
		s.reject(c.points, why)
	default:
		c.lane.succeeded(c, s.cfg.Policy.LaneConcurrency)
		s.findCulprit(c, o.Part, why)
	}
}

// notThePointsFault reports whether a final failure of a whole request is the fault of
// the caller or of the path to the service, as far as is known.
func notThePointsFault(c *call, o reply.Outcome) bool {
	switch {
	case o.MaybeStored || o.Part.Rule.Rule().Blame == rule.TheCaller:
		return true
	case o.Part.Rule != rule.Unclassified || o.Part.Series != nil || len(o.Part.Metrics) > 0 || o.Code == codes.InvalidArgument:
		return false
	}
	// Nothing in the reply blames the request. It is to blame only if others get through.
	return o.Code == codes.Unimplemented || !c.failsAmongSuccesses()
}

// failsAmongSuccesses reports whether the call's content is the likely cause of its
// failure: these points keep failing while others of the lane get through.
func (c *call) failsAmongSuccesses() bool {
	if c.search.progressed() {
		return true
	}
	return c.contentMayBeToBlame() && !slices.ContainsFunc(c.points, func(p *Point) bool {
		return p.failure == nil || p.failure.attempts == 0 || c.lane.succeededAt <= p.failure.since
	})
}

// contentMayBeToBlame reports whether the reply is of a kind that one bad series is known
// to cause. A quota, a timeout or a refusal of the caller is not.
func (c *call) contentMayBeToBlame() bool {
	switch c.reply.Code {
	case codes.Internal, codes.Unknown:
		return true
	case codes.ResourceExhausted, codes.Unavailable, codes.DeadlineExceeded, codes.Aborted, codes.Canceled, codes.Unimplemented:
		return false
	default:
		return c.reply.Parts[0].Rule.Rule().Blame != rule.TheCaller
	}
}

// gotNothingThrough counts a failure against the lane, unless the call's content is the
// likely cause. One bad series must not pause its project, or keep it paused.
func (s *Scheduler) gotNothingThrough(c *call, why *Cause, conclusive bool) {
	l, now := c.lane, s.clock.now
	if c.failsAmongSuccesses() && c.reply.Code != codes.ResourceExhausted {
		return
	}
	if why.Rule == rule.RequestQuota {
		l.rationedUntil = now + rationedFor
	}
	pause := l.failed(c, why, conclusive, now)
	if pause || l.failures >= failuresToPause {
		l.tellPaused(c.write().Sink)
		s.index.budget.Paused(l.Project)
	}
	if pause {
		l.pause(now+s.delay(c.write(), l.pauses+1), now+s.leastDelay(c), l.calls)
		s.giveUpOnSpent(l, c.began)
	}
}

func (s *Scheduler) reject(points []*Point, why *Cause) {
	for _, p := range points {
		if p.stage == backingOff {
			s.end(p.lost(Rejected, why))
		}
	}
}
