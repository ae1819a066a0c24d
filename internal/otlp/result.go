package otlp

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// Result is a mapped export.
type Result struct {
	// Batches has one entry for each project, in order of first appearance.
	Batches []Batch
	// Findings are the mapping's own. Their Points add up to Counts.Refused.
	Findings []Finding
	Counts   Counts
	// Refused is set if the Telemetry API refuses the export as a whole. There are then
	// no Batches, and the first finding whose Reply.Scope is rule.WholeRequest says why.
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
	r.walker.end()
	clear(r.resources)
	r.Batches, r.Findings, r.Counts, r.Refused = nil, nil, Counts{}, false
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
	// Resent points are deltas that had been counted already.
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

// Batch holds the series of one project, in the order of the export. Each has one
// point. Series share messages with each other, so they must not be changed.
type Batch struct {
	Project string
	Series  []*monitoringpb.TimeSeries
	// Origins is parallel to Series.
	Origins []Origin
}

// Request returns the batch as one request of any size. It has no name if the batch
// has no project.
func (b *Batch) Request() *monitoringpb.CreateTimeSeriesRequest {
	return &monitoringpb.CreateTimeSeriesRequest{Name: b.name(), TimeSeries: b.Series}
}

func (b *Batch) name() string {
	if b.Project == "" {
		return ""
	}
	return "projects/" + b.Project
}

// Origin says where a series came from. The series of one data point, such as a
// summary, are adjacent and have equal Locations.
type Origin struct {
	// Location has no Point for target_info and otel_scope_info.
	Location
	// Total is set if the value is a running total of deltas. A later point of the
	// series then holds this one's count too.
	Total bool
	// Resent is set if the data point had been counted already. The series repeats the
	// latest total.
	Resent bool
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
