package scheduler

import (
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
)

const (
	// maxRequestBytes stays under gRPC's usual limit of 4 MiB. The service states none.
	maxRequestBytes = 3 << 20
	// maxCallWait is how long a lane with no call in flight waits for other lanes' calls
	// to return. It then makes one call above the limit, since those calls may be hanging.
	maxCallWait = 500 * time.Millisecond
	// maxExtraCalls bounds those calls, each of which takes memory. Lanes that are known to be
	// failing stop at a quarter of them, which leaves the rest for lanes that may work.
	maxExtraCalls = 256
	// pausesToSample is how many pauses in a row make a lane probe with a single point.
	pausesToSample = 6
)

// dispatch starts calls, taking lanes in turn, until no lane can start another.
func (s *Scheduler) dispatch() {
	for len(s.runnable) > 0 && s.calls < s.cfg.Policy.Concurrency {
		s.run(s.runnable.pop())
		s.hadFreeCallAt = s.clock.now
	}
	if len(s.runnable) == 0 || s.aborted {
		return
	}
	if s.clock.now-s.hadFreeCallAt >= maxCallWait {
		s.runAboveLimit(s.clock.now)
	}
	if s.callWait == nil {
		s.callWait = s.clock.at(s.clock.now+maxCallWait/2, func() {
			s.callWait = nil
			s.runAboveLimit(s.clock.now - maxCallWait)
		})
	}
}

// runAboveLimit runs each lane that has been waiting since the given time, and has no
// call in flight. A paused lane is no exception, or hanging calls could keep it from probing.
func (s *Scheduler) runAboveLimit(since time.Duration) {
	waiting := s.runnable
	s.runnable = nil
	for _, l := range waiting {
		extra := maxExtraCalls
		if l.lastFailure != nil {
			extra /= 4
		}
		if l.calls == 0 && l.wokenAt <= since && s.calls-s.cfg.Policy.Concurrency < extra {
			s.run(l)
		} else {
			s.runnable.push(l)
		}
	}
}

// run starts the lane's next call if it is due.
func (s *Scheduler) run(l *lane) {
	l.runnable = false
	if l.points+l.onDisk == 0 {
		s.retire(l)
	} else if s.maySend(l) {
		if g := s.nextGroup(l); len(g.points) > 0 {
			s.start(l, g)
		}
		s.promote()
		s.wake(l)
	}
}

// maySend reports whether the lane may start a call now. If it only has to wait, a
// timer wakes it. Otherwise a new point or a returning call does.
func (s *Scheduler) maySend(l *lane) bool {
	l.admitOwed()
	for len(l.ready) > 0 && l.ready[0].stage != ready {
		l.popReady()
	}
	if len(l.ready)+len(l.isolated) == 0 || s.atCallLimit(l) {
		return false
	}
	now := s.clock.now
	due := max(l.pausedUntil, s.lingerUntil(l))
	if due <= now && s.cfg.Reserve != nil {
		if !l.reserved {
			l.reserved, l.sendAt = true, now+s.cfg.Reserve(l.Project)
		}
		if due = l.sendAt; due > now {
			l.rationedUntil = due + rationedFor
		}
	}
	if due > now {
		s.wakeAt(l, due)
	}
	return due <= now && s.replaceExpired(l)
}

// atCallLimit leaves one call free for every three that a lane makes, so that a lane
// whose calls hang cannot take them all.
func (s *Scheduler) atCallLimit(l *lane) bool {
	free := s.cfg.Policy.Concurrency - s.calls
	return l.calls > 0 && l.calls/3 >= free || l.calls >= s.cfg.Policy.LaneConcurrency || l.window > 0 && l.calls >= l.window+l.stale
}

// lingerUntil returns when to stop waiting for a request to fill. While calls or reads are
// in progress, the points that they will bring are worth waiting for. Otherwise
// the time that a point spent behind others of its series counts too.
func (s *Scheduler) lingerUntil(l *lane) time.Duration {
	switch {
	case len(l.isolated) > 0 || len(l.ready) >= s.cfg.Checker.Limits().SeriesPerRequest:
		return 0
	case l.calls > 0 || l.loading:
		return l.ready[0].readyAt + s.cfg.Policy.Linger
	case len(s.flushes) > 0 || l.starved:
		return 0
	}
	return l.ready[0].queuedAt + s.cfg.Policy.Linger
}

// nextGroup takes the points for the lane's next request. A paused lane probes with its
// ready and its isolated points by turns, since either may be what makes calls fail.
func (s *Scheduler) nextGroup(l *lane) group {
	l.sentIsolated = len(l.isolated) > 0 && (l.pauses == 0 || !l.sentIsolated || len(l.ready) == 0)
	if l.sentIsolated {
		g := l.isolated.pop()
		g.points = slices.DeleteFunc(g.points, func(p *Point) bool { return p.stage != isolated || !s.confirm(p, sendAlone) })
		return g
	}
	limit := s.cfg.Checker.Limits().SeriesPerRequest
	if l.pauses >= pausesToSample && l.lastFailure != nil && l.lastFailure.Code != codes.ResourceExhausted {
		// Every full request may hold a culprit, and a long pause leaves too few calls to search for it.
		i := rand.IntN(len(l.ready))
		l.ready[0], l.ready[i], limit = l.ready[i], l.ready[0], 1
	}
	points, size := make([]*Point, 0, min(limit, len(l.ready))), 0
	for len(l.ready) > 0 && len(points) < limit {
		if p := l.ready[0]; p.stage == ready && len(points) > 0 && size+p.Encoded.Size() > maxRequestBytes {
			break
		}
		if p := l.popReady(); p.stage == ready && (s.recentlyDecided(p) || s.confirm(p, send)) {
			points, size = append(points, p), size+p.Encoded.Size()
		}
	}
	return group{points: points}
}

// recentlyDecided reports whether a ready point was checked in the last second, and
// nothing has been learned about any metric since.
func (s *Scheduler) recentlyDecided(p *Point) bool {
	return p.readyAt > s.learnedAt && s.clock.now-p.readyAt < time.Second
}

// confirm decides again on a point that is about to be sent. It reports whether the
// decision is still send or the expected one. If not, it acts on the new decision.
func (s *Scheduler) confirm(p *Point, expected action) bool {
	t := s.decide(p)
	if t.action != send && t.action != expected {
		s.act(p, t)
		return false
	}
	s.approve(p, t.rules)
	return true
}
