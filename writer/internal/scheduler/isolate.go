package scheduler

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// A search may split manySplits times, and splitsPerSuccess more for each group that
	// gets through. One culprit in 200 takes 8 splits. A request of nothing but culprits
	// stops at 65 calls instead of 399.
	manySplits       = 32
	splitsPerSuccess = 4
	// fewSplits is the limit where an outage is far more likely than a culprit.
	fewSplits = 3
	// searchPatience is how long a search that may not split waits for a group to get through.
	searchPatience = time.Second
)

// search looks for the series that made a whole request fail, by halving the request.
type search struct{ splits, successes int }

// progressed reports whether a group of the search got through. The search may be nil.
func (h *search) progressed() bool { return h != nil && h.successes > 0 }

// maySplit reports whether the search has a split left.
func (h *search) maySplit(firstSplits int) bool {
	return h.splits < firstSplits+splitsPerSuccess*h.successes
}

// closingIn reports whether the call's points will be halved again by a search that has
// got other groups through. Most of them are then likely to be written soon.
func (c *call) closingIn(attempts int) bool {
	splits := c.splitsAfter(attempts)
	return len(c.points) > 1 && splits > 0 && c.search.progressed() && c.search.maySplit(splits)
}

// splitsAfter returns how often a request may be split before any group gets through,
// now that it has failed so many times with a retryable error. Such an error can hide a
// refusal of one series, which no retry cures.
func (c *call) splitsAfter(attempts int) int {
	switch {
	case c.reply.Code == codes.ResourceExhausted:
		return 0
	case c.contentMayBeToBlame() && attempts >= 3:
		return manySplits
	case attempts >= 6:
		return fewSplits
	}
	return 0
}

// findCulprit saves what it can of a request that the service refused whole, for good.
func (s *Scheduler) findCulprit(c *call, part *reply.Part, why *Cause) {
	blame := part.Rule.Rule().Blame
	var named, others []*Point
	for i, p := range c.points {
		if len(c.points) == 1 || slices.Contains(part.Series, i) || part.Series == nil && slices.Contains(part.Metrics, p.Checked.Metric) {
			named = append(named, p)
		} else {
			others = append(others, p)
		}
	}
	switch {
	case len(c.points) == 1 || len(named) > 0 && (blame == rule.TheMetric || part.Series != nil):
		for _, p := range named {
			s.culprits.remember(p, blame, why, s.clock.now)
			if why.Rule == rule.PointPast {
				s.refusedForAge(p, c.took)
			}
		}
		s.learnedAt = s.clock.now
		s.reject(named, why)
		for _, p := range others {
			// The old replies that name one series do not say what became of the rest.
			p.MaybeStored = p.MaybeStored || part.Series != nil
		}
		s.resend(c.lane, group{others, c.search})
	case len(named) > 0 && len(others) > 0:
		s.resend(c.lane, group{others, c.search})
		s.resend(c.lane, group{named, c.search})
	default:
		s.halveOrReject(c, why)
	}
}

// halveOrReject rejects a group only when its search may not split again, and no other
// group of the search gets through in a while.
func (s *Scheduler) halveOrReject(c *call, why *Cause) {
	c.points = slices.DeleteFunc(c.points, func(p *Point) bool { return p.stage != backingOff })
	if len(c.points) == 1 {
		s.resend(c.lane, c.group)
	}
	if len(c.points) < 2 || s.halve(c.lane, c.group, manySplits) {
		return
	}
	successes := c.search.successes
	s.clock.at(s.clock.now+searchPatience+2*c.took, func() {
		if c.search.successes == successes {
			s.reject(c.points, why)
		} else {
			s.halveOrReject(c, why)
		}
	})
	s.abandonOverdue(c.points)
}

// halve splits a group in two and sends both, unless its search has used up its splits.
func (s *Scheduler) halve(l *lane, g group, firstSplits int) bool {
	if g.search == nil {
		g.search = &search{}
	}
	if len(g.points) < 2 || !g.search.maySplit(firstSplits) {
		return false
	}
	g.search.splits++
	// Culprits often share a metric, and are found sooner together.
	slices.SortStableFunc(g.points, func(a, b *Point) int { return strings.Compare(a.Checked.Metric, b.Checked.Metric) })
	middle := len(g.points) / 2
	s.resend(l, group{g.points[:middle:middle], g.search})
	s.resend(l, group{g.points[middle:], g.search})
	return true
}

// resend sends a group again at once, if there is still time.
func (s *Scheduler) resend(l *lane, g group) {
	s.abandonOverdue(g.points)
	g.points = slices.DeleteFunc(g.points, func(p *Point) bool { return p.stage == ended || s.resort(p) })
	s.isolate(l, g)
}

// isolate queues a group for a request of its own.
func (s *Scheduler) isolate(l *lane, g group) {
	if len(g.points) == 0 {
		return
	}
	for _, p := range g.points {
		p.stage = isolated
	}
	l.isolated.push(g)
	s.wake(l)
}
