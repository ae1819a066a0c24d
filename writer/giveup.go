package writer

import (
	"fmt"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

// lonelyFailures is about five minutes of retries.
const lonelyFailures = 14

// expire gives up on a Write whose own deadline has come. Its points in flight
// follow if their calls fail.
func (s *scheduler) expire(t *ticket) {
	t.expired = true
	s.abandon(t.waiting)
	t.waiting = nil
}

func (s *scheduler) forgetIfDone(t *ticket) {
	if t.expiry == nil {
		return
	}
	select {
	case <-t.done:
		s.cancel(t.expiry)
		t.unwatch()
		t.waiting, t.expiry = nil, nil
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
	s.abandon(slices.DeleteFunc(slices.Clone(points), func(p *point) bool { return !s.closed(p) && !p.ticket.expired }))
}

// closed also covers the moment between Close cancelling the calls and its abort.
func (s *scheduler) closed(p *point) bool {
	return s.aborted || !p.ticket.caller.eager && p.ticket.caller.ctx.Err() != nil
}

// failure returns what has kept the point from being written, if anything has.
func (p *point) failure() *cause {
	if p.lastFailure != nil {
		return p.lastFailure
	}
	return p.lane.lastFailure
}

func (p *point) fail(now time.Duration) {
	if !p.failing {
		p.failing, p.failedAt = true, now
	}
	if p.lane.gotThroughAt > p.lastFailedAt {
		p.lonely++
	}
	p.failures, p.lastFailedAt = p.failures+1, now
}

// failingSince returns when the point, or its whole lane, began to fail.
func (p *point) failingSince() (since time.Duration, failing bool) {
	since, failing = p.failedAt, p.failing
	if l := p.lane; l.lastFailure != nil && (!failing || max(p.queuedAt, l.failedAt) < since) {
		return max(p.queuedAt, l.failedAt), true
	}
	return since, failing
}

// spent reports whether the point's budget was used up when a call that has failed began.
func (s *scheduler) spent(p *point, callBegan time.Duration) bool {
	for _, limit := range [...]int{s.cfg.Retry.MaxAttempts, p.ticket.maxAttempts} {
		if limit > 0 && int(p.failures) >= limit {
			return true
		}
	}
	// A spool's budget has no end, but it is for outages. One series that alone keeps
	// failing must not fill the memory that the others need.
	if p.lonely >= lonelyFailures && s.spooler != nil && s.buffer.full() {
		return true
	}
	since, failing := p.failingSince()
	return failing && callBegan-since >= s.cfg.Retry.MaxElapsed
}

// giveUp hands the series' time of failing on to its next point. With a budget each,
// the points of a series that keeps failing would come faster than they go.
func (s *scheduler) giveUp(p *point) {
	if next := p.next; next != nil && p.failing {
		next.failing, next.failedAt, next.lonely = true, max(next.queuedAt, p.failedAt), p.lonely
	}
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
