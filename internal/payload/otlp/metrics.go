package otlp

import (
	"fmt"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A decoder turns OTLP/JSON into messages. Its methods mirror the messages, field
// for field. A test fills every field by reflection, so it fails when OTLP gains
// one that is missing here.
type decoder struct {
	scanner
	strings        jsonlex.Interner
	attributeCache cache[*commonpb.KeyValue]
	boundsCache    cache[[]float64]

	// parts have been decoded, but not yet built into an export. A resource, scope or
	// metric may give its own fields after its data points, so parts have to wait for them.
	parts []part
	// ready counts the parts at the start that wait for nothing.
	ready int
	// release, if set, is called whenever all parts are ready, and may take them.
	release func()
	// releasedAt is the offset at which parts were last taken.
	releasedAt int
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

// start prepares for the value at the cursor, and lets go of the last one.
func (d *decoder) start(in *input.Window, limit int) {
	d.scanner.start(in, limit)
	d.dropParts()
	d.release = nil
}

func (d *decoder) dropParts() {
	clear(d.parts)
	d.parts, d.ready, d.releasedAt = d.parts[:0], 0, d.offset()
	if cap(d.parts) > 4*chunk.ExportSize {
		d.parts = nil
	}
}

// each decodes an array of resources, scopes, metrics or data points.
func (d *decoder) each(entry func(index int)) {
	for i, more := 0, d.open('[', ']', "an array"); more; i, more = i+1, d.more(']') {
		d.advance()
		switch {
		case len(d.parts) >= input.MaxEntries:
			d.fail(d.next, input.TooMany)
		case d.offset()-d.releasedAt > d.limit:
			d.fail(d.next, tooLarge)
		default:
			entry(i)
		}
	}
}

var tooLarge = fmt.Sprintf("over %d MiB of data points come before the end of their metric, or before their scope or resource, "+
	"which is the limit; split the export", input.MaxValueBytes>>20)

// begin adds the part that starts at the cursor, and returns its index in parts.
func (d *decoder) begin(index int, m proto.Message) int {
	d.parts = append(d.parts, part{index: index, message: m, place: d.in.Here()})
	return len(d.parts) - 1
}

// header reads the resource or the scope of the part at an index.
func (d *decoder) header(at int, read func()) {
	d.advance()
	d.parts[at].fault = d.isolate(read)
	d.parts[at].place = d.in.Here() // only now does its text hold the whole value
}

// markReady follows a metric, scope or resource whose parts wait for nothing.
func (d *decoder) markReady() {
	if d.err != nil {
		return
	}
	if d.invalid != nil { // outside every metric, so it costs no data point that was read
		d.parts, d.invalid = append(d.parts, part{fault: d.invalid}), nil
	}
	if d.ready = len(d.parts); d.release != nil {
		d.release()
	}
}

func (d *decoder) resourceMetrics(index int) {
	r := &metricspb.ResourceMetrics{}
	at := d.begin(index, r)
	for name := range d.fields(resourceMetricsFields) {
		switch {
		case name == "resource" && r.Resource == nil:
			d.header(at, func() { r.Resource = d.resource() })
		case name == "scopeMetrics":
			d.each(func(i int) { d.scopeMetrics(i, r.Resource != nil) })
		case name == "schemaUrl":
			r.SchemaUrl = d.string()
		}
	}
	d.markReady()
}

func (d *decoder) scopeMetrics(index int, hasResource bool) {
	s := &metricspb.ScopeMetrics{}
	at := d.begin(index, s)
	for name := range d.fields(scopeMetricsFields) {
		switch {
		case name == "scope" && s.Scope == nil:
			d.header(at, func() { s.Scope = d.scope() })
		case name == "metrics":
			d.each(func(i int) {
				if d.metric(i); hasResource && s.Scope != nil {
					d.markReady()
				}
			})
		case name == "schemaUrl":
			s.SchemaUrl = d.string()
		}
	}
	if hasResource {
		d.markReady()
	}
}

func (d *decoder) metric(index int) {
	m := &metricspb.Metric{}
	at := d.begin(index, m)
	invalid := d.isolate(func() {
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
			default:
				d.data(m, name)
			}
		}
	})
	d.parts[at].fault = invalid
}

// data decodes the member of a metric that holds its data points.
func (d *decoder) data(m *metricspb.Metric, name string) {
	switch name {
	case "gauge":
		m.Data = &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{}}
		dataPoints(d, gaugeFields, (*decoder).numberPoint)
	case "sum":
		temporality, monotonic := dataPoints(d, sumFields, (*decoder).numberPoint)
		m.Data = &metricspb.Metric_Sum{Sum: &metricspb.Sum{AggregationTemporality: temporality, IsMonotonic: monotonic}}
	case "histogram":
		temporality, _ := dataPoints(d, histogramFields, (*decoder).histogramPoint)
		m.Data = &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{AggregationTemporality: temporality}}
	case "exponentialHistogram":
		temporality, _ := dataPoints(d, exponentialHistogramFields, (*decoder).exponentialPoint)
		m.Data = &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: &metricspb.ExponentialHistogram{AggregationTemporality: temporality}}
	case "summary":
		m.Data = &metricspb.Metric_Summary{Summary: &metricspb.Summary{}}
		dataPoints(d, summaryFields, (*decoder).summaryPoint)
	}
}

// dataPoints decodes a gauge, sum, histogram or summary. It adds each data point as a
// part, and returns the other fields.
func dataPoints[P proto.Message](d *decoder, known []field, decode func(*decoder) P) (temporality metricspb.AggregationTemporality, monotonic bool) {
	for name := range d.fields(known) {
		switch name {
		case "dataPoints":
			d.each(func(i int) {
				var point P
				if invalid := d.isolate(func() { point = decode(d) }); d.err == nil {
					d.parts = append(d.parts, part{index: i, message: point, place: d.in.Here(), fault: invalid})
					d.moveCursor()
				}
			})
		case "aggregationTemporality":
			temporality = d.temporality()
		case "isMonotonic":
			monotonic = d.bool()
		}
	}
	return temporality, monotonic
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
