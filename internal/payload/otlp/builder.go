package otlp

import (
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
)

// A part is a resource, scope or metric without what it contains, or a data point.
// Decoders give parts in the order of the file, each container before its content.
type part struct {
	// message is nil for a fault that belongs to no part.
	message proto.Message
	index   int // in its list
	place   input.Place
	// fault, if set, makes the part and all that it contains unusable.
	fault *fault
}

// How deep a part lies in an export.
const (
	resourceLevel = iota
	scopeLevel
	metricLevel
	pointLevel
)

func (p *part) level() int {
	switch p.message.(type) {
	case *metricspb.ResourceMetrics:
		return resourceLevel
	case *metricspb.ScopeMetrics:
		return scopeLevel
	case *metricspb.Metric:
		return metricLevel
	}
	return pointLevel
}

// A builder puts parts together into an export. It copies the containers, so that one
// can appear in several chunks.
type builder struct {
	export chunk.Export
	// open has the containers of the next data point, outermost first. The first
	// attached of them are in export.
	open     [pointLevel]part
	attached int

	resource *metricspb.ResourceMetrics
	scope    *metricspb.ScopeMetrics
	metric   *metricspb.Metric

	// withLayout makes the builder fill export.Layout.
	withLayout bool
	// points counts the data points of the whole export so far, faulty ones included.
	points int
}

// add adds a part that has no fault.
func (b *builder) add(p *part) {
	level := p.level()
	for ; b.attached < level; b.attached++ {
		b.attach(&b.open[b.attached], b.attached)
	}
	b.attach(p, level)
	if level < pointLevel {
		b.open[level], b.attached = *p, level+1
		return
	}
	b.points++
	b.export.Points++
}

// take returns the export so far, and starts its next part.
func (b *builder) take() *chunk.Export {
	export := b.export
	b.export, b.attached = chunk.Export{}, 0
	return &export
}

func (b *builder) attach(p *part, level int) {
	switch m := p.message.(type) {
	case *metricspb.ResourceMetrics:
		b.resource = &metricspb.ResourceMetrics{Resource: m.Resource, SchemaUrl: m.SchemaUrl}
		b.export.Resources = append(b.export.Resources, b.resource)
	case *metricspb.ScopeMetrics:
		b.scope = &metricspb.ScopeMetrics{Scope: m.Scope, SchemaUrl: m.SchemaUrl}
		b.resource.ScopeMetrics = append(b.resource.ScopeMetrics, b.scope)
	case *metricspb.Metric:
		b.metric = withoutPoints(m)
		b.scope.Metrics = append(b.scope.Metrics, b.metric)
	default:
		appendPoint(b.metric, m)
	}
	if !b.withLayout {
		return
	}
	entries := &b.export.Layout
	for range level {
		entries = &(*entries)[len(*entries)-1].Children
	}
	*entries = append(*entries, chunk.Entry{Index: p.index, FirstPoint: b.points, Place: p.place})
}

func withoutPoints(m *metricspb.Metric) *metricspb.Metric {
	empty := &metricspb.Metric{Name: m.Name, Description: m.Description, Unit: m.Unit, Metadata: m.Metadata}
	switch data := m.Data.(type) {
	case *metricspb.Metric_Gauge:
		empty.Data = &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{}}
	case *metricspb.Metric_Sum:
		sum := &metricspb.Sum{AggregationTemporality: data.Sum.AggregationTemporality, IsMonotonic: data.Sum.IsMonotonic}
		empty.Data = &metricspb.Metric_Sum{Sum: sum}
	case *metricspb.Metric_Histogram:
		histogram := &metricspb.Histogram{AggregationTemporality: data.Histogram.AggregationTemporality}
		empty.Data = &metricspb.Metric_Histogram{Histogram: histogram}
	case *metricspb.Metric_ExponentialHistogram:
		histogram := &metricspb.ExponentialHistogram{AggregationTemporality: data.ExponentialHistogram.AggregationTemporality}
		empty.Data = &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: histogram}
	case *metricspb.Metric_Summary:
		empty.Data = &metricspb.Metric_Summary{Summary: &metricspb.Summary{}}
	}
	return empty
}

// appendPoint adds a data point to a metric of the matching type.
func appendPoint(m *metricspb.Metric, point proto.Message) {
	switch p := point.(type) {
	case *metricspb.NumberDataPoint:
		if sum := m.GetSum(); sum != nil {
			sum.DataPoints = append(sum.DataPoints, p)
		} else {
			m.GetGauge().DataPoints = append(m.GetGauge().DataPoints, p)
		}
	case *metricspb.HistogramDataPoint:
		m.GetHistogram().DataPoints = append(m.GetHistogram().DataPoints, p)
	case *metricspb.ExponentialHistogramDataPoint:
		m.GetExponentialHistogram().DataPoints = append(m.GetExponentialHistogram().DataPoints, p)
	case *metricspb.SummaryDataPoint:
		m.GetSummary().DataPoints = append(m.GetSummary().DataPoints, p)
	}
}
