package otlp

import (
	"fmt"
	"math"

	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/internal/jsonlex"
)

// A decoder turns the OTLP/JSON of a file into parts, each with its place and its fault.
type decoder struct {
	transcoder
	binary partDecoder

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

// start prepares for the value at the cursor, and lets go of the last one.
func (d *decoder) start(in *input.Window, limit int) {
	d.scanner.start(in, limit)
	d.dropParts()
	d.release, d.maxOut, d.dataPoints = nil, math.MaxInt, d.points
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

// decode fills m from the next object, and returns the first value that it rejects.
func (d *decoder) decode(known *fieldSet, m proto.Message) *fault {
	return d.isolate(func() {
		start := len(d.out)
		d.message(known)
		if err := d.binary.decodeAnyText(d.out[start:], m); err != nil {
			d.reject(d.next, err.Error())
		}
		d.out = d.out[:start]
	})
}

// header reads the resource or the scope of the part at an index.
func (d *decoder) header(at int, f *field, m proto.Message) {
	d.advance()
	d.parts[at].fault = d.decode(f.message, m)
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

var resourceMetricsFields = fieldsOf((&metricspb.ResourceMetrics{}).ProtoReflect().Descriptor())

func (d *decoder) resourceMetrics(index int) {
	r := &metricspb.ResourceMetrics{}
	at := d.begin(index, r)
	for f := range d.fields(resourceMetricsFields) {
		switch {
		case f.jsonName == "resource" && r.Resource == nil:
			r.Resource = &resourcepb.Resource{}
			d.header(at, f, r.Resource)
		case f.jsonName == "scopeMetrics":
			d.each(func(i int) { d.scopeMetrics(i, f.message, r.Resource != nil) })
		case f.jsonName == "schemaUrl":
			r.SchemaUrl = d.string()
		}
	}
	d.markReady()
}

func (d *decoder) scopeMetrics(index int, known *fieldSet, hasResource bool) {
	s := &metricspb.ScopeMetrics{}
	at := d.begin(index, s)
	for f := range d.fields(known) {
		switch {
		case f.jsonName == "scope" && s.Scope == nil:
			s.Scope = &commonpb.InstrumentationScope{}
			d.header(at, f, s.Scope)
		case f.jsonName == "metrics":
			d.each(func(i int) {
				if d.metric(i, f.message); hasResource && s.Scope != nil {
					d.markReady()
				}
			})
		case f.jsonName == "schemaUrl":
			s.SchemaUrl = d.string()
		}
	}
	if hasResource {
		d.markReady()
	}
}

func (d *decoder) metric(index int, known *fieldSet) {
	m := &metricspb.Metric{}
	at := d.begin(index, m)
	invalid := d.decode(known, m) // which adds to d.parts
	d.parts[at].fault = invalid
}

// points adds each data point of an array as a part.
func (d *decoder) points(f *field) {
	d.each(func(i int) {
		point := newPoint(f.parent)
		if invalid := d.decode(f.message, point); d.err == nil {
			d.parts = append(d.parts, part{index: i, message: point, place: d.in.Here(), fault: invalid})
			d.moveCursor()
		}
	})
}

func (d *decoder) string() string {
	raw := d.value()
	if !jsonlex.IsString(raw) {
		d.mismatch(raw, "a string")
	}
	return string(jsonlex.Bare(raw))
}
