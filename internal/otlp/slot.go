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
)

// slot holds every message of a series with one point, in one allocation.
//
// A released Result keeps its slots, with their label maps, for the next export. That
// makes a series cost no allocation whether or not it has been seen before, and unlike a
// cache of series it takes no memory between exports. Whoever fills a slot must set
// every field, so that nothing of the slot's last series shows.
type slot struct {
	series     monitoringpb.TimeSeries
	metric     metric.Metric
	points     [1]*monitoringpb.Point
	point      monitoringpb.Point
	interval   monitoringpb.TimeInterval
	start, end timestamppb.Timestamp
	value      monitoringpb.TypedValue
	integer    monitoringpb.TypedValue_Int64Value
	double     monitoringpb.TypedValue_DoubleValue
	// histogram is made on first use.
	histogram *histogramSlot
}

type histogramSlot struct {
	buckets      buckets
	wrapper      monitoringpb.TypedValue_DistributionValue
	distribution distribution.Distribution
	options      distribution.Distribution_BucketOptions
	explicit     distribution.Distribution_BucketOptions_Explicit
	asExplicit   distribution.Distribution_BucketOptions_ExplicitBuckets
	exponential  distribution.Distribution_BucketOptions_Exponential
	asExponent   distribution.Distribution_BucketOptions_ExponentialBuckets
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
	s.series.Metric, s.series.Points, s.points[0] = &s.metric, s.points[:], &s.point
	s.point.Interval, s.point.Value, s.interval.EndTime = &s.interval, &s.value, &s.end
	s.metric.Labels = map[string]string{}
	return s
}

// buckets returns the memory for a histogram's counts.
func (s *slot) buckets() *buckets {
	if s.histogram == nil {
		h := new(histogramSlot)
		h.wrapper.DistributionValue, h.distribution.BucketOptions = &h.distribution, &h.options
		h.asExplicit.ExplicitBuckets, h.asExponent.ExponentialBuckets = &h.explicit, &h.exponential
		s.histogram = h
	}
	return &s.histogram.buckets
}

// setInterval leaves the start out of a gauge, and if it is 0.
func (s *slot) setInterval(start, end int64) {
	setTime(&s.end, end)
	s.interval.StartTime = nil
	if start != 0 && s.series.MetricKind != metric.MetricDescriptor_GAUGE {
		setTime(&s.start, start)
		s.interval.StartTime = &s.start
	}
}

func setTime(t *timestamppb.Timestamp, nanos int64) {
	at := time.Unix(0, nanos)
	t.Seconds, t.Nanos = at.Unix(), int32(at.Nanosecond())
}

// setValue takes a histogram only if its buckets are the slot's own.
func (s *slot) setValue(v value) {
	switch v.kind {
	case integerKind:
		s.integer.Int64Value = v.integer
		s.series.ValueType, s.value.Value = metric.MetricDescriptor_INT64, &s.integer
	case doubleKind:
		s.double.DoubleValue = v.double
		s.series.ValueType, s.value.Value = metric.MetricDescriptor_DOUBLE, &s.double
	case boolKind:
		s.series.ValueType, s.value.Value = metric.MetricDescriptor_BOOL, &monitoringpb.TypedValue_BoolValue{BoolValue: v.integer != 0}
	default:
		s.histogram.set(v)
		s.series.ValueType, s.value.Value = metric.MetricDescriptor_DISTRIBUTION, &s.histogram.wrapper
	}
}

// zeroBound is for a histogram that has no bounds, since a distribution needs one.
var zeroBound = []float64{0}

func (h *histogramSlot) set(v value) {
	d, b := &h.distribution, &h.buckets
	d.Count, d.Mean, d.SumOfSquaredDeviation, d.Exemplars = v.integer, 0, 0, nil
	if v.integer > 0 && !math.IsNaN(v.double) {
		d.Mean = v.double / float64(v.integer)
	}
	h.options.Options, h.explicit.Bounds = &h.asExplicit, zeroBound
	switch {
	case v.kind == exponentialKind:
		if finite := b.finite(); finite > 0 {
			growth := math.Exp2(math.Exp2(-float64(b.scale)))
			h.exponential.NumFiniteBuckets, h.exponential.GrowthFactor = int32(finite), growth
			h.exponential.Scale = math.Pow(growth, float64(b.offset))
			h.options.Options = &h.asExponent
		}
		b.counts = append(b.counts, 0) // the overflow bucket
	case len(b.bounds) > 0:
		h.explicit.Bounds = b.bounds
	case len(b.counts) > 1:
		// Counts without bounds are a fault, which the rules report.
		h.explicit.Bounds = nil
	case d.Mean < 0:
		b.counts = append(b.counts[:0], d.Count, 0)
	default:
		b.counts = append(b.counts[:0], 0, d.Count)
	}
	d.BucketCounts = b.counts
}

func (h *histogramSlot) setExemplars(exemplars []*metricspb.Exemplar, project string) {
	d := &h.distribution
	for _, e := range exemplars {
		d.Exemplars = append(d.Exemplars, mapExemplar(e, project))
	}
	slices.SortStableFunc(d.Exemplars, func(a, b *distribution.Distribution_Exemplar) int { return cmp.Compare(a.Value, b.Value) })
}

func mapExemplar(e *metricspb.Exemplar, project string) *distribution.Distribution_Exemplar {
	out := &distribution.Distribution_Exemplar{Value: e.GetAsDouble() + float64(e.GetAsInt()), Timestamp: new(timestamppb.Timestamp)}
	setTime(out.Timestamp, int64(min(e.GetTimeUnixNano(), latest)))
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
