package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

// maxIsolatedFailures is about five minutes of retries.
const maxIsolatedFailures = 14

// deadlineWatch ends a Write's points when its deadline passes or its context ends.
type deadlineWatch struct {
	points []*Point
	// left counts the points that the sink has not been given yet.
	left    int
	timer   *time.Timer
	unwatch func() bool
}

func (s *Scheduler) watchDeadline(w *Write, points []*Point) {
	if w.Deadline.IsZero() {
		return
	}
	if w.deadline == nil {
		expire := func() { s.expire(w) }
		w.deadline = &deadlineWatch{
			timer:   s.clock.at(s.clock.of(w.Deadline), expire),
			unwatch: context.AfterFunc(w.Context, func() { s.events.Post(expire) }),
		}
	}
	w.deadline.points = append(w.deadline.points, points...)
	w.deadline.left += len(points)
}

// unwatchDeadline notes that n points of the Write have ended.
func (s *Scheduler) unwatchDeadline(w *Write, n int) {
	if watch := w.deadline; watch != nil {
		if watch.left -= n; watch.left == 0 {
			s.clock.stop(watch.timer)
			watch.unwatch()
			w.deadline = nil
		}
	}
}

// expire gives up on a Write's points. Those in flight follow if their calls fail.
func (s *Scheduler) expire(w *Write) {
	if w.expired = true; w.deadline != nil {
		s.abandon(w.deadline.points)
	}
}

func (s *Scheduler) outOfTime(w *Write) bool {
	return s.aborted || w.expired || !w.Deadline.IsZero() && s.clock.now >= s.clock.of(w.Deadline)
}

// abandon ends the points that are not in use, because there is no time left for them.
func (s *Scheduler) abandon(points []*Point) {
	var why, last *Cause
	for _, p := range points {
		if p.busy() || p.stage == ended {
			continue
		}
		if s.aborted && p.Storage.onDisk() {
			s.end(Outcome{p, Spooled, nil})
			continue
		}
		if failure := p.lastCause(); why == nil || failure != last {
			why, last = OwnCause(rule.RetriesSpent, "the write's time ran out", failure), failure
			if s.aborted {
				why = OwnCause(rule.WriterClosed, "the writer was closed before the point was written", failure)
			}
		}
		s.end(p.lost(Dropped, why))
	}
}

// abandonOverdue abandons the points whose time ran out while they were in use.
func (s *Scheduler) abandonOverdue(points []*Point) {
	s.abandon(slices.DeleteFunc(slices.Clone(points), func(p *Point) bool { return !s.outOfTime(p.Write) }))
}

// lastCause returns what has kept the point from being written, or nil.
func (p *Point) lastCause() *Cause {
	if p.failure != nil && p.failure.cause != nil {
		return p.failure.cause
	}
	return p.lane.lastFailure
}

// failingSince returns when the point or its whole lane began to fail, whichever was first.
func (p *Point) failingSince() (since time.Duration, failing bool) {
	if p.failure != nil {
		since, failing = p.failure.since, true
	}
	if l := p.lane; l.lastFailure != nil && (!failing || max(p.queuedAt, l.failingSince) < since) {
		return max(p.queuedAt, l.failingSince), true
	}
	return since, failing
}

func (p *Point) attempts() int {
	if p.failure == nil {
		return 0
	}
	return p.failure.attempts
}

// spent reports whether the point's retry budget was used up when a failed call began.
func (s *Scheduler) spent(p *Point, callBegan time.Duration) bool {
	return s.outOfAttempts(p) || s.overdue(p, callBegan)
}

func (s *Scheduler) outOfAttempts(p *Point) bool {
	for _, limit := range [...]int{s.cfg.Retry.MaxAttempts, p.Write.MaxAttempts} {
		if limit > 0 && p.attempts() >= limit {
			return true
		}
	}
	return false
}

// overdue reports whether the point had been failing for too long when a failed call began.
func (s *Scheduler) overdue(p *Point, callBegan time.Duration) bool {
	since, failing := p.failingSince()
	return failing && callBegan-since >= s.cfg.Retry.MaxElapsed
}

// crowdsOutOthers reports whether a series that alone keeps failing is in the way of the rest
// of its project: it takes memory that they need, or it has outgrown the index, so that their
// records wait behind its own. A spool's retry budget has no end, so nothing else would stop it.
func (s *Scheduler) crowdsOutOthers(p *Point) bool {
	return s.cfg.Policy.Durable && p.failure.isolated >= maxIsolatedFailures && p.lane.lastFailure == nil &&
		(s.cfg.Memory.Short(p.lane.Project) || s.index.unindexed.mayHave(p.Checked.Key))
}

// giveUp drops a point. The next of its series inherits the time spent failing. With a
// full budget each, the points of a failing series would arrive faster than they end.
//
// If another series may be to blame, the first point that has time left gets a full
// budget. What is left of one can be too short to find the culprit, point after point.
func (s *Scheduler) giveUp(p *Point) {
	if next := p.next; next != nil && next.failure == nil && p.failure != nil {
		f := &failure{since: max(next.queuedAt, p.failure.since), isolated: p.failure.isolated, shared: p.failure.shared}
		if !f.shared || s.clock.now-f.since >= s.cfg.Retry.MaxElapsed {
			next.failure = f
		}
	}
	s.end(p.lost(Dropped, OwnCause(rule.RetriesSpent, fmt.Sprintf("the retry budget ran out after %d attempts", p.attempts()), p.lastCause())))
}

// giveUpOnSpent gives up on the points that have waited out their budget in a lane that
// keeps failing. Otherwise each request's worth would get a new budget in turn.
func (s *Scheduler) giveUpOnSpent(l *lane, callBegan time.Duration) {
	for _, g := range l.isolated {
		for _, p := range g.points {
			if p.stage == isolated && s.spent(p, callBegan) {
				s.giveUp(p)
			}
		}
	}
	// Ending a head adds the next point of its series to the queue.
	var kept fifo[*Point]
	for s.promote(); len(l.ready) > 0; s.promote() {
		p := l.ready.pop()
		if p.stage == ready && s.spent(p, callBegan) {
			s.giveUp(p)
		}
		if p.inReady = p.stage == ready; p.inReady {
			kept.push(p)
		}
	}
	l.ready = kept
}
