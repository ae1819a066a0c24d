package otlp

import (
	"cmp"
	"encoding/hex"
	"math"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/series"
)

// A slot is the memory of one series.
//
// A released Result keeps its slots, with their label maps, for the next export. That
// makes a series cost no allocation whether or not it has been seen before, and unlike a
// cache of series it takes no memory between exports.
type slot struct {
	series.Slot
	metric metric.Metric
	// histogram is made on first use.
	histogram *histogramSlot
}

type histogramSlot struct {
	series.DistributionSlot
	buckets buckets
}

// slots hands out slots in order.
type slots struct {
	all  []*slot
	used int
}

// peek returns the first slot that is not taken.
func (s *slots) peek() *slot {
	if s.used == len(s.all) {
		s.all = append(s.all, newSlot())
	}
	return s.all[s.used]
}

// take keeps the slot that peek returned.
func (s *slots) take() { s.used++ }

func newSlot() *slot {
	s := new(slot)
	s.Series.Metric, s.metric.Labels = &s.metric, map[string]string{}
	return s
}

// buckets returns the memory for a histogram's counts.
func (s *slot) buckets() *buckets {
	if s.histogram == nil {
		s.histogram = new(histogramSlot)
	}
	return &s.histogram.buckets
}

// setInterval leaves the start out of a gauge, and if it is 0.
func (s *slot) setInterval(start, end int64) {
	s.SetEnd(time.Unix(0, end))
	if start != 0 && s.Series.MetricKind != metric.MetricDescriptor_GAUGE {
		s.SetStart(time.Unix(0, start))
	}
}

// setValue takes a histogram only if its buckets are the slot's own.
func (s *slot) setValue(v value) {
	switch v.kind {
	case integerKind:
		s.SetInt(v.integer)
	case doubleKind:
		s.SetDouble(v.double)
	case boolKind:
		s.SetBool(v.integer != 0)
	default:
		s.histogram.set(v)
		s.SetDistribution(&s.histogram.Message)
	}
}

// zeroBound is for a histogram that has no bounds, since a distribution needs one.
var zeroBound = []float64{0}

func (h *histogramSlot) set(v value) {
	d, b := &h.Message, &h.buckets
	d.Count, d.Mean, d.SumOfSquaredDeviation, d.Exemplars = v.integer, 0, 0, nil
	if v.integer > 0 && !math.IsNaN(v.double) {
		d.Mean = v.double / float64(v.integer)
	}
	h.SetBounds(zeroBound)
	switch {
	case v.kind == exponentialKind:
		if finite := b.finite(); finite > 0 {
			growth := math.Exp2(math.Exp2(-float64(b.scale)))
			h.SetExponential(int(finite), growth, math.Pow(growth, float64(b.offset)))
		}
		b.counts = append(b.counts, 0) // the overflow bucket
	case len(b.bounds) > 0:
		h.SetBounds(b.bounds)
	case len(b.counts) > 1:
		// Counts without bounds are a fault, which the rules report.
		h.SetBounds(nil)
	case d.Mean < 0:
		b.counts = append(b.counts[:0], d.Count, 0)
	default:
		b.counts = append(b.counts[:0], 0, d.Count)
	}
	d.BucketCounts = b.counts
}

func (h *histogramSlot) setExemplars(exemplars []*metricspb.Exemplar, project string) {
	d := &h.Message
	for _, e := range exemplars {
		d.Exemplars = append(d.Exemplars, mapExemplar(e, project))
	}
	slices.SortStableFunc(d.Exemplars, func(a, b *distribution.Distribution_Exemplar) int { return cmp.Compare(a.Value, b.Value) })
}

func mapExemplar(e *metricspb.Exemplar, project string) *distribution.Distribution_Exemplar {
	out := &distribution.Distribution_Exemplar{Value: e.GetAsDouble() + float64(e.GetAsInt())}
	out.Timestamp = timestamppb.New(time.Unix(0, int64(min(e.GetTimeUnixNano(), latest))))
	attach := func(m proto.Message) {
		// Marshalling fails only on invalid UTF-8, and these messages have none. It is
		// deterministic so that a resent point is equal to the first.
		attachment := new(anypb.Any)
		_ = anypb.MarshalFrom(attachment, m, proto.MarshalOptions{Deterministic: true})
		out.Attachments = append(out.Attachments, attachment)
	}
	if isID(e.GetTraceId()) && isID(e.GetSpanId()) {
		attach(&monitoringpb.SpanContext{
			SpanName: "projects/" + project + "/traces/" + hex.EncodeToString(e.GetTraceId()) + "/spans/" + hex.EncodeToString(e.GetSpanId()),
		})
	}
	if dropped := e.GetFilteredAttributes(); len(dropped) > 0 {
		labels := make(map[string]string, len(dropped))
		setAllLabels(labels, dropped)
		attach(&monitoringpb.DroppedLabels{Label: labels})
	}
	return out
}

// isID reports whether a trace or span id is set. An id of zeros is not.
func isID(id []byte) bool { return slices.ContainsFunc(id, func(b byte) bool { return b != 0 }) }
