package writer

import (
	"fmt"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

// expire gives up on a Write whose own deadline has come. Its points in flight
// follow if their calls fail.
func (s *scheduler) expire(r *Result) {
	r.expired = true
	s.abandon(r.waiting)
	r.waiting = nil
}

func (s *scheduler) forgetIfDone(r *Result) {
	if r.expiry == nil {
		return
	}
	select {
	case <-r.done:
		s.cancel(r.expiry)
		r.waiting, r.expiry = nil, nil
	default:
	}
}

// abort gives up on every point, now and from now on.
func (s *scheduler) abort() {
	s.aborted = true
	var all []*point
	for tail := range s.tails.all() {
		for p := tail; p != nil; p = p.prev {
			all = append(all, p)
		}
	}
	s.abandon(all)
	for timer := range s.timers {
		s.cancel(timer)
	}
}

// abandon ends the points that are not in flight, for lack of time.
func (s *scheduler) abandon(points []*point) {
	var why, last *cause
	for _, p := range points {
		if p.stage == inFlight || p.stage == ended {
			continue
		}
		if s.closed(p) && p.record != 0 {
			s.end(ending{p, Spooled, nil})
			continue
		}
		if failure := p.failure(); why == nil || failure != last {
			why, last = ownCause(rule.RetriesSpent, "the write's time ran out", failure), failure
			if s.closed(p) {
				why = ownCause(rule.WriterClosed, "the writer was closed before the point was written", failure)
			}
		}
		s.end(p.end(Dropped, why))
	}
}

// abandonOverdue abandons the points whose time ran out while they were in flight.
func (s *scheduler) abandonOverdue(points []*point) {
	s.abandon(slices.DeleteFunc(slices.Clone(points), func(p *point) bool { return !s.closed(p) && !p.result.expired }))
}

// closed also covers the moment between Close cancelling the calls and its abort.
func (s *scheduler) closed(p *point) bool {
	return s.aborted || !p.result.caller.eager && p.result.caller.ctx.Err() != nil
}

// failure returns what has kept the point from being written, if anything has.
func (p *point) failure() *cause {
	if p.lastFailure != nil {
		return p.lastFailure
	}
	return p.lane.lastFailure
}

// failingSince returns when the point, or its whole lane, began to fail.
func (p *point) failingSince() (since time.Duration, failing bool) {
	since, failing = p.failedAt, p.failures > 0
	if l := p.lane; l.lastFailure != nil && (!failing || max(p.queuedAt, l.failedAt) < since) {
		return max(p.queuedAt, l.failedAt), true
	}
	return since, failing
}

// spent reports whether the point's budget was used up when a call that has failed began.
func (s *scheduler) spent(p *point, callBegan time.Duration) bool {
	for _, limit := range [...]int{s.cfg.Retry.MaxAttempts, p.result.maxAttempts} {
		if limit > 0 && int(p.failures) >= limit {
			return true
		}
	}
	since, failing := p.failingSince()
	return failing && callBegan-since >= s.cfg.Retry.MaxElapsed
}

func (s *scheduler) giveUp(p *point) {
	s.end(p.end(Dropped, ownCause(rule.RetriesSpent, fmt.Sprintf("the retry budget ran out after %d attempts", p.failures), p.failure())))
}

// sweep gives up on the points that have waited out their budget behind a lane that
// keeps failing. Otherwise each request's worth would get a budget of its own in turn.
func (s *scheduler) sweep(l *lane, callBegan time.Duration) {
	stays := func(p *point) bool {
		if p.stage == waiting && s.spent(p, callBegan) {
			s.giveUp(p)
			s.promote()
		}
		return p.stage == waiting
	}
	for _, g := range l.apart {
		for _, p := range g.points {
			stays(p)
		}
	}
	var kept fifo[*point]
	for len(l.ready) > 0 {
		if p := l.ready.pop(); stays(p) {
			kept.push(p)
		}
	}
	l.ready = kept
}
