package scheduler

import (
	"slices"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
)

// Replaces reports whether a point can stand in for an earlier one of its series. A
// cumulative point cannot if it starts anew, since it lacks the earlier one's count.
func Replaces(later, earlier *check.Sample) bool {
	return later.End >= earlier.End && (isInstant(earlier) || later.Start == earlier.Start)
}

// isInstant reports whether a point is a gauge's, as far as is known.
func isInstant(s *check.Sample) bool {
	return s.Kind == metric.MetricDescriptor_GAUGE || s.Kind == metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED && s.Start == s.End
}

// followed reports whether a waiting point can stand in for p.
func (s *Scheduler) followed(p *Point) bool {
	if p.Followed || p.next != nil {
		return p.Followed || Replaces(&p.next.Checked, &p.Checked)
	}
	q := s.index.series[p.Checked.Key]
	return q != nil && q.points[0].end >= p.Checked.End && (isInstant(&p.Checked) || q.points[0].run == uint32(p.Checked.Start))
}

// isLast reports whether no later point of p's series is known to wait, in memory or on disk.
func (s *Scheduler) isLast(p *Point) bool {
	return p.next == nil && s.index.series[p.Checked.Key] == nil
}

// countIsHeld reports whether p is cumulative, and a copy or a later point of its run is waiting
// or written. Whatever becomes of p, no count is lost with it. If that point is lost too, it is
// the one that is reported.
func (s *Scheduler) countIsHeld(p *Point) bool {
	if p.Checked.Kind != metric.MetricDescriptor_CUMULATIVE {
		return false
	}
	holds := func(start, end int64) bool { return start == p.Checked.Start && end > p.Checked.End }
	if p.Followed || p.next != nil && (holds(p.next.Checked.Start, p.next.Checked.End) || p.next.Checked.Same(&p.Checked)) {
		return true
	}
	if newest := s.tails.get(p.Checked.Key); holds(newest.Checked.Start, newest.Checked.End) && !newest.retimed {
		return true
	}
	if q := s.index.series[p.Checked.Key]; q != nil && slices.ContainsFunc(q.points[:min(len(q.points), shallowPoints)], func(at indexedPoint) bool {
		return at.run == uint32(p.Checked.Start) && at.end > p.Checked.End
	}) {
		return true
	}
	// A written point whose end was moved may be older than p by its true time.
	start, end, written := s.history.LastWritten(&p.Checked)
	return written && !p.Tracked && holds(start, s.cfg.Preparer.TrueEnd(p.Checked.Key, end))
}

// superseded returns the same cause for a point whose data a later one holds.
func (c *Cause) superseded() *Cause {
	if c.Superseded {
		return c
	}
	if c.harmless == nil {
		harmless := *c
		harmless.Superseded = true
		c.harmless = &harmless
	}
	return c.harmless
}
