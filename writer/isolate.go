package writer

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// A search may halve firstSplits times, and splitsPerSuccess more for each part
	// that gets through. One culprit in 200 takes 8; a request of nothing but
	// culprits stops at 65 calls instead of 399.
	firstSplits      = 32
	splitsPerSuccess = 4
	searchPatience   = time.Second
	// suspectAfter is how often a request must fail as INTERNAL to be halved.
	suspectAfter = 3
)

// search is the hunt for what made the service refuse one whole request.
type search struct{ splits, successes int }

// saved notes that a part got through. Like progressed, it takes a nil search.
func (h *search) saved() {
	if h != nil {
		h.successes++
	}
}

func (h *search) progressed() bool { return h != nil && h.successes > 0 }

// suspectsItsContent reports whether a request that keeps failing is worth halving.
// A bare INTERNAL can hide a refusal of one series, which no retry will cure.
func suspectsItsContent(c *call, failures, size int) bool {
	return !c.reply.Partial && c.reply.Code == codes.Internal && failures >= suspectAfter && size > 1
}

// isolate saves what it can of a request that was refused whole, for good.
func (s *scheduler) isolate(c *call, part *reply.Part, why *cause) {
	blame := part.Rule.Rule().Culprit
	var named, others []*point
	for i, p := range c.points {
		if slices.Contains(part.Series, i) || part.Series == nil && slices.Contains(part.Metrics, p.sample.Metric) {
			named = append(named, p)
		} else {
			others = append(others, p)
		}
	}
	switch {
	case blame == rule.TheCaller:
		s.reject(c.points, why)
	case len(c.points) == 1:
		named, others = c.points, nil
		fallthrough
	case len(named) > 0 && (blame == rule.TheMetric || part.Series != nil):
		for _, p := range named {
			s.culprits.remember(p, blame, why, s.now)
		}
		s.learnedAt = s.now
		s.reject(named, why)
		for _, p := range others {
			// The old replies that name one series do not say what became of the rest.
			p.unsure = p.unsure || part.Series != nil
		}
		s.sendApart(c.lane, group{others, c.search})
	case len(named) > 0 && len(others) > 0:
		s.sendApart(c.lane, group{others, c.search})
		s.sendApart(c.lane, group{named, c.search})
	default:
		s.halveOrReject(c, why)
	}
}

func (s *scheduler) reject(points []*point, why *cause) {
	for _, p := range points {
		if p.stage == waiting {
			s.end(p.end(Rejected, why))
		}
	}
}

// halveOrReject gives a search that is out of splits time for its other parts to get
// through, and goes on for as long as some do.
func (s *scheduler) halveOrReject(c *call, why *cause) {
	if s.halve(c.lane, c.group) {
		return
	}
	successes := c.search.successes
	s.at(s.now+searchPatience+2*c.took, func() {
		if c.search.successes == successes {
			s.reject(c.points, why)
		} else {
			s.halveOrReject(c, why)
		}
	})
	s.abandonOverdue(c.points)
}

// halve splits a group in two, unless its search has gone on long enough.
func (s *scheduler) halve(l *lane, g group) bool {
	if g.search == nil {
		g.search = &search{}
	}
	if len(g.points) < 2 || g.search.splits >= firstSplits+splitsPerSuccess*g.search.successes {
		return false
	}
	g.search.splits++
	// Culprits often share a metric, and are found sooner together.
	slices.SortStableFunc(g.points, func(a, b *point) int { return strings.Compare(a.sample.Metric, b.sample.Metric) })
	middle := len(g.points) / 2
	s.sendApart(l, group{g.points[:middle:middle], g.search})
	s.sendApart(l, group{g.points[middle:], g.search})
	return true
}

// sendApart sends a group again at once, if there is still time.
func (s *scheduler) sendApart(l *lane, g group) {
	s.abandonOverdue(g.points)
	s.setApart(l, g)
}
