package writer

import (
	"context"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/reply"
)

// maxRequestBytes stays under gRPC's usual limit of 4 MiB. The service states none.
const maxRequestBytes = 3 << 20

// group is the points of one request.
type group struct {
	points []*point
	// search is set if the group comes from halving a request that was refused.
	search *search
}

// call is one attempt at a group.
type call struct {
	group
	lane  *lane
	epoch int
	began time.Duration
	// retry is set if a point has been sent before, and novel if one has not.
	retry, novel bool

	took  time.Duration
	err   error
	reply reply.Reply
}

// dispatch starts calls, taking lanes in turn, until none may or can.
func (s *scheduler) dispatch() {
	for len(s.runnable) > 0 && s.calls < s.cfg.Concurrency {
		l := s.runnable.pop()
		l.runnable = false
		if l.points == 0 {
			s.retire(l)
		} else if s.maySend(l) {
			if g := s.next(l); len(g.points) > 0 {
				s.start(l, g)
			}
			s.promote()
			s.wake(l)
		}
	}
}

// maySend reports whether the lane may start a call now. If it is only a matter of
// time it sets a timer; otherwise a call's return or a new point wakes the lane.
func (s *scheduler) maySend(l *lane) bool {
	for len(l.ready) > 0 && l.ready[0].stage != waiting {
		l.ready.pop()
	}
	// A lane leaves a slot free for every three that it takes, so that one whose
	// calls hang cannot take them all.
	crowded := l.calls >= 3*(s.cfg.Concurrency-s.calls) || l.window > 0 && l.calls >= l.window+l.stale
	if len(l.ready)+len(l.apart) == 0 || crowded {
		return false
	}
	due := max(s.pausedUntil(l), s.lingerUntil(l))
	if due <= s.now && s.cfg.Quota != nil {
		if !l.reserved {
			l.reserved, l.sendAt = true, s.now+s.cfg.Quota.Reserve(l.project)
		}
		due = l.sendAt
	}
	if due > s.now {
		s.wakeAt(l, due)
	}
	return due <= s.now
}

// pausedUntil ends a pause early for a caller who would otherwise run out of time
// untried, though the service may be back. A wait that the server asked for stands.
func (s *scheduler) pausedUntil(l *lane) time.Duration {
	if len(l.ready) == 0 || !l.ready[0].ticket.caller.eager {
		return l.pausedUntil
	}
	p := l.ready[0]
	halfway := p.readyAt + (p.ticket.deadline.Sub(s.began)-p.readyAt)/2
	return max(min(l.pausedUntil, halfway), l.askedUntil)
}

// lingerUntil returns when to stop waiting for a request to fill. While calls are in
// flight their series' next points are worth waiting for; with none, a point that
// has already waited its turn in its series waits no more.
func (s *scheduler) lingerUntil(l *lane) time.Duration {
	switch {
	case len(l.apart) > 0 || len(l.ready) >= s.checker.Limits().SeriesPerRequest || l.ready[0].ticket.caller.eager:
		return 0
	case l.calls > 0:
		return l.ready[0].readyAt + s.cfg.Linger
	case s.hurries > 0:
		return 0
	}
	return l.ready[0].queuedAt + s.cfg.Linger
}

// next takes the points for the lane's next request.
func (s *scheduler) next(l *lane) group {
	// A lane that is probing prefers ordinary points to those under suspicion.
	if len(l.apart) > 0 && (l.pauses == 0 || len(l.ready) == 0) {
		g := l.apart.pop()
		g.points = slices.DeleteFunc(g.points, func(p *point) bool { return p.stage != waiting || !s.vet(p) })
		return g
	}
	limit := s.checker.Limits().SeriesPerRequest
	points, size := make([]*point, 0, min(limit, len(l.ready))), 0
	for len(l.ready) > 0 && len(points) < limit {
		p := l.ready[0]
		if p.stage == waiting && len(points) > 0 && (p.ticket.caller != points[0].ticket.caller || size+p.encoded.Size() > maxRequestBytes) {
			break
		}
		if l.ready.pop(); p.stage == waiting && (s.stillVetted(p) || s.vet(p)) {
			points, size = append(points, p), size+p.encoded.Size()
		}
	}
	return group{points: points}
}

// stillVetted reports whether a ready point can neither have aged much, nor have been
// overtaken by news of its metric.
func (s *scheduler) stillVetted(p *point) bool {
	return p.readyAt > s.learnedAt && s.now-p.readyAt < time.Second
}

func (s *scheduler) start(l *lane, g group) {
	c := &call{group: g, lane: l, epoch: l.epoch, began: s.now}
	for _, p := range g.points {
		c.retry, c.novel = c.retry || p.sent, c.novel || !p.sent
		p.stage, p.sent, p.reusable = inFlight, true, p.reusable && !p.sent
	}
	l.reserved = false
	l.calls++
	s.calls++
	go func() {
		c.make(s.cfg.CallTimeout)
		s.ledger.called(c)
		s.post(func() { s.returned(c) })
	}()
}

// make runs outside the scheduler, which leaves points in flight alone.
func (c *call) make(timeout time.Duration) {
	size := 0
	for _, p := range c.points {
		size += p.encoded.SizeInRequest()
	}
	buffer := requestBuffers.Get(size)
	defer requestBuffers.Put(buffer)
	series := (*buffer)[:0]
	for _, p := range c.points {
		series = p.encoded.AppendToRequest(series)
	}
	// Protobuf writes unknown fields out as they are, so the series reach the wire
	// as time_series without being encoded again.
	first := c.points[0].ticket
	req := &monitoringpb.CreateTimeSeriesRequest{Name: first.name}
	req.ProtoReflect().SetUnknown(series)

	ctx, cancel := context.WithTimeout(first.caller.ctx, timeout)
	defer cancel()
	began := time.Now()
	c.err = first.caller.invoke(ctx, req, first.service)
	c.took = time.Since(began)
	if c.err != nil {
		c.reply = reply.FromError(c.err, len(c.points))
	}
}
