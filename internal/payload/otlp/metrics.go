package otlp

import (
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"

	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A decoder turns OTLP/JSON into messages. Its methods mirror the messages, field
// for field. A test fills every field by reflection, so it fails when OTLP gains
// one that is missing here.
type decoder struct {
	scanner
	strings jsonlex.Interner
	cache   attributeCache
}

var (
	resourceMetricsFields      = fieldsOf(&metricspb.ResourceMetrics{})
	resourceFields             = fieldsOf(&resourcepb.Resource{})
	entityRefFields            = fieldsOf(&commonpb.EntityRef{})
	scopeMetricsFields         = fieldsOf(&metricspb.ScopeMetrics{})
	scopeFields                = fieldsOf(&commonpb.InstrumentationScope{})
	metricFields               = fieldsOf(&metricspb.Metric{})
	sumFields                  = fieldsOf(&metricspb.Sum{})
	histogramFields            = fieldsOf(&metricspb.Histogram{})
	exponentialHistogramFields = fieldsOf(&metricspb.ExponentialHistogram{})
	gaugeFields                = fieldsOf(&metricspb.Gauge{})
	summaryFields              = fieldsOf(&metricspb.Summary{})
)

func (d *decoder) resourceMetrics() *metricspb.ResourceMetrics {
	r := &metricspb.ResourceMetrics{}
	for name := range d.fields(resourceMetricsFields) {
		switch name {
		case "resource":
			r.Resource = d.resource()
		case "scopeMetrics":
			r.ScopeMetrics = list(d, (*decoder).scopeMetrics)
		case "schemaUrl":
			r.SchemaUrl = d.string()
		}
	}
	return r
}

func (d *decoder) resource() *resourcepb.Resource {
	r := &resourcepb.Resource{}
	for name := range d.fields(resourceFields) {
		switch name {
		case "attributes":
			r.Attributes = d.attributes()
		case "droppedAttributesCount":
			r.DroppedAttributesCount = d.uint32()
		case "entityRefs":
			r.EntityRefs = list(d, (*decoder).entityRef)
		}
	}
	return r
}

func (d *decoder) entityRef() *commonpb.EntityRef {
	e := &commonpb.EntityRef{}
	for name := range d.fields(entityRefFields) {
		switch name {
		case "schemaUrl":
			e.SchemaUrl = d.string()
		case "type":
			e.Type = d.string()
		case "idKeys":
			e.IdKeys = list(d, (*decoder).string)
		case "descriptionKeys":
			e.DescriptionKeys = list(d, (*decoder).string)
		}
	}
	return e
}

func (d *decoder) scopeMetrics() *metricspb.ScopeMetrics {
	s := &metricspb.ScopeMetrics{}
	for name := range d.fields(scopeMetricsFields) {
		switch name {
		case "scope":
			s.Scope = d.scope()
		case "metrics":
			s.Metrics = list(d, (*decoder).metric)
		case "schemaUrl":
			s.SchemaUrl = d.string()
		}
	}
	return s
}

func (d *decoder) scope() *commonpb.InstrumentationScope {
	s := &commonpb.InstrumentationScope{}
	for name := range d.fields(scopeFields) {
		switch name {
		case "name":
			s.Name = d.string()
		case "version":
			s.Version = d.string()
		case "attributes":
			s.Attributes = d.attributes()
		case "droppedAttributesCount":
			s.DroppedAttributesCount = d.uint32()
		}
	}
	return s
}

func (d *decoder) metric() *metricspb.Metric {
	m := &metricspb.Metric{}
	for name := range d.fields(metricFields) {
		switch name {
		case "name":
			m.Name = d.string()
		case "description":
			m.Description = d.string()
		case "unit":
			m.Unit = d.string()
		case "metadata":
			m.Metadata = d.attributes()
		case "gauge":
			m.Data = &metricspb.Metric_Gauge{Gauge: d.gauge()}
		case "sum":
			m.Data = &metricspb.Metric_Sum{Sum: d.sum()}
		case "histogram":
			m.Data = &metricspb.Metric_Histogram{Histogram: d.histogram()}
		case "exponentialHistogram":
			m.Data = &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: d.exponentialHistogram()}
		case "summary":
			m.Data = &metricspb.Metric_Summary{Summary: d.summary()}
		}
	}
	return m
}

func (d *decoder) sum() *metricspb.Sum {
	s := &metricspb.Sum{}
	for name := range d.fields(sumFields) {
		switch name {
		case "dataPoints":
			s.DataPoints = list(d, (*decoder).numberPoint)
		case "aggregationTemporality":
			s.AggregationTemporality = d.temporality()
		case "isMonotonic":
			s.IsMonotonic = d.bool()
		}
	}
	return s
}

func (d *decoder) histogram() *metricspb.Histogram {
	h := &metricspb.Histogram{}
	for name := range d.fields(histogramFields) {
		switch name {
		case "dataPoints":
			h.DataPoints = list(d, (*decoder).histogramPoint)
		case "aggregationTemporality":
			h.AggregationTemporality = d.temporality()
		}
	}
	return h
}

func (d *decoder) exponentialHistogram() *metricspb.ExponentialHistogram {
	h := &metricspb.ExponentialHistogram{}
	for name := range d.fields(exponentialHistogramFields) {
		switch name {
		case "dataPoints":
			h.DataPoints = list(d, (*decoder).exponentialPoint)
		case "aggregationTemporality":
			h.AggregationTemporality = d.temporality()
		}
	}
	return h
}

func (d *decoder) gauge() *metricspb.Gauge {
	g := &metricspb.Gauge{}
	for range d.fields(gaugeFields) {
		g.DataPoints = list(d, (*decoder).numberPoint)
	}
	return g
}

func (d *decoder) summary() *metricspb.Summary {
	s := &metricspb.Summary{}
	for range d.fields(summaryFields) {
		s.DataPoints = list(d, (*decoder).summaryPoint)
	}
	return s
}
