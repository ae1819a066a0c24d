package otlp

import (
	"iter"
	"slices"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Result is a mapped export.
type Result struct {
	// Batch has the series in the order of the export. Each has one point.
	Batch traffic.Batch
	// Origins is parallel to the batch's points. The series of one data point, such as a summary,
	// are adjacent and have equal origins. Those of an info series have no Point.
	Origins []Location
	// Findings are the mapping's own. Their Points add up to Counts.Refused.
	Findings []Finding
	Counts   Counts
	// Refused is set if the Telemetry API refuses the export as a whole. The batch is then
	// empty, and the first finding whose Reply.Scope is rule.WholeRequest says why.
	Refused bool

	mapper *Mapper
	export []*metricspb.ResourceMetrics
	// resources is parallel to export.
	resources []*resource
	walker    walker
}

// Release lets a later export reuse the Result and every message in it, which saves
// nearly all allocations. Without it, the series are the caller's to keep.
func (r *Result) Release() {
	clear(r.Batch.Points)
	clear(r.resources)
	r.Batch, r.Origins = traffic.Batch{Points: r.Batch.Points[:0]}, r.Origins[:0]
	r.walker.end()
	r.Findings, r.Counts, r.Refused = nil, Counts{}, false
	r.export, r.resources = nil, r.resources[:0]
	r.mapper.results.Put(r)
}

// Counts counts data points by outcome. Only Refused is a loss.
type Counts struct {
	// Points is the sum of the others.
	Points int
	// Mapped points gave one series or more.
	Mapped int
	// Baseline points had no start time. Later points are measured from them.
	Baseline int
	// Stale points only mark the end of a series.
	Stale int
	// Resent points had been counted already.
	Resent int
	// Refused points broke a rule.
	Refused int
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Points += other.Points
	c.Mapped += other.Mapped
	c.Baseline += other.Baseline
	c.Stale += other.Stale
	c.Resent += other.Resent
	c.Refused += other.Refused
}

// RefuseAll empties the batch, and counts every data point as refused.
func (r *Result) RefuseAll() {
	r.Batch.Points, r.Origins, r.Counts = r.Batch.Points[:0], r.Origins[:0], Counts{Points: r.Counts.Points, Refused: r.Counts.Points}
}

// ReportUnmapped puts the mapping's own losses into the batch, for the pipeline to count.
func (r *Result) ReportUnmapped() {
	for _, f := range r.Findings {
		if f.Points == 0 {
			continue
		}
		lost := traffic.Unmapped{Points: f.Points, Finding: &check.Finding{Rule: f.Rule, Severity: f.Severity, Message: f.Message, Reply: f.Reply}}
		if f.At.Resource != None && isProject(r.resources[f.At.Resource].project) {
			lost.Project = r.resources[f.At.Resource].project
		}
		r.Batch.Unmapped = append(r.Batch.Unmapped, lost)
	}
}

// Settle counts each mapped data point by what the pipeline made of it. It returns the
// findings of those that were refused, one for each, in OTLP's terms.
func (r *Result) Settle() (refused []Finding) {
	for first, last := range r.dataPoints() {
		points := r.Batch.Points[first:last]
		if i := slices.IndexFunc(points, func(p traffic.Point) bool { return p.Finding != nil }); i >= 0 {
			f := *points[i].Finding
			f.Series = first + i
			refused = append(refused, r.Restate(f))
		}
		if r.Origins[first].Point != None {
			r.Counts.Mapped--
			r.Counts.Count(points)
		}
	}
	return refused
}

// Count counts a data point by the outcomes of its series.
func (c *Counts) Count(series []traffic.Point) {
	all := func(outcome traffic.Outcome) bool {
		return !slices.ContainsFunc(series, func(p traffic.Point) bool { return p.Outcome != outcome })
	}
	switch {
	case slices.ContainsFunc(series, func(p traffic.Point) bool { return p.Finding != nil }):
		c.Refused++
	case all(traffic.Baseline):
		c.Baseline++
	case all(traffic.Resent):
		c.Resent++
	default:
		c.Mapped++
	}
}

// dataPoints yields the range of the batch's points that each data point or info series gave.
func (r *Result) dataPoints() iter.Seq2[int, int] {
	return func(yield func(first, last int) bool) {
		for first, last := 0, 0; first < len(r.Origins); first = last {
			for last++; last < len(r.Origins) && r.Origins[last] == r.Origins[first]; {
				last++
			}
			if !yield(first, last) {
				return
			}
		}
	}
}

// Finding is one broken rule, in OTLP's terms.
type Finding struct {
	Rule     rule.ID
	Severity rule.Severity
	At       Location
	// Field is At as a path of OTLP/JSON field names.
	Field   string
	Message string
	// Points counts the data points that the finding refuses. A point with several
	// faults is counted under the first.
	Points int
	// Reply is how the Telemetry API refuses this, in its own words where they are
	// known. It is zero for a warning.
	Reply check.Reply
}

// CountPoints returns the number of data points in an export.
func CountPoints(export []*metricspb.ResourceMetrics) (points int) {
	for _, rm := range export {
		for _, sm := range rm.GetScopeMetrics() {
			for _, m := range sm.GetMetrics() {
				points += shapeOf(m).points
			}
		}
	}
	return points
}
