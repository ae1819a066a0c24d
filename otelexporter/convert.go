package otelexporter

import (
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
)

// converter turns the SDK's metrics into OTLP, which is what the mapping reads. The
// SDK's own conversion is private to its OTLP exporters.
//
// It reuses the messages of attributes and of number data points, which are most of an
// export. So the result of convert is valid only until the next call.
type converter struct {
	attributes recycled[keyValue]
	numbers    recycled[numberPoint]
	// lists holds the lists of attributes, end to end.
	lists []*commonpb.KeyValue
}

var converters = sync.Pool{New: func() any { return new(converter) }}

type keyValue struct {
	message commonpb.KeyValue
	value   commonpb.AnyValue
	text    commonpb.AnyValue_StringValue
}

type numberPoint struct {
	message metricspb.NumberDataPoint
	integer metricspb.NumberDataPoint_AsInt
	double  metricspb.NumberDataPoint_AsDouble
}

// recycled hands out values that may hold what an earlier export left in them.
type recycled[T any] struct {
	all  []*T
	used int
}

func (r *recycled[T]) next() *T {
	if r.used == len(r.all) {
		r.all = append(r.all, new(T))
	}
	r.used++
	return r.all[r.used-1]
}

func (c *converter) convert(metrics *metricdata.ResourceMetrics) []*metricspb.ResourceMetrics {
	c.attributes.used, c.numbers.used, c.lists = 0, 0, c.lists[:0]
	out := &metricspb.ResourceMetrics{Resource: &resourcepb.Resource{Attributes: c.set(metrics.Resource.Set())}}
	for _, sm := range metrics.ScopeMetrics {
		scope := &metricspb.ScopeMetrics{
			Scope: &commonpb.InstrumentationScope{Name: sm.Scope.Name, Version: sm.Scope.Version, Attributes: c.set(&sm.Scope.Attributes)},
		}
		for _, m := range sm.Metrics {
			scope.Metrics = append(scope.Metrics, c.metric(m))
		}
		out.ScopeMetrics = append(out.ScopeMetrics, scope)
	}
	return []*metricspb.ResourceMetrics{out}
}

func (c *converter) metric(m metricdata.Metrics) *metricspb.Metric {
	out := &metricspb.Metric{Name: m.Name, Unit: m.Unit, Description: m.Description}
	switch data := m.Data.(type) {
	case metricdata.Gauge[int64]:
		out.Data = gauge(c, data)
	case metricdata.Gauge[float64]:
		out.Data = gauge(c, data)
	case metricdata.Sum[int64]:
		out.Data = sum(c, data)
	case metricdata.Sum[float64]:
		out.Data = sum(c, data)
	case metricdata.Histogram[int64]:
		out.Data = histogram(c, data)
	case metricdata.Histogram[float64]:
		out.Data = histogram(c, data)
	case metricdata.ExponentialHistogram[int64]:
		out.Data = exponentialHistogram(c, data)
	case metricdata.ExponentialHistogram[float64]:
		out.Data = exponentialHistogram(c, data)
	case metricdata.Summary:
		out.Data = summary(c, data)
	}
	return out
}

func (c *converter) set(s *attribute.Set) []*commonpb.KeyValue {
	from := len(c.lists)
	for i := range s.Len() {
		kv, _ := s.Get(i)
		c.lists = append(c.lists, c.attribute(kv))
	}
	return c.lists[from:]
}

// attribute gives every value as text, which is what a label holds.
func (c *converter) attribute(kv attribute.KeyValue) *commonpb.KeyValue {
	out := c.attributes.next()
	out.text.StringValue = kv.Value.String()
	out.message.Key, out.message.Value, out.value.Value = string(kv.Key), &out.value, &out.text
	return &out.message
}

func gauge[N int64 | float64](c *converter, data metricdata.Gauge[N]) *metricspb.Metric_Gauge {
	return &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: numbers(c, data.DataPoints)}}
}

func sum[N int64 | float64](c *converter, data metricdata.Sum[N]) *metricspb.Metric_Sum {
	return &metricspb.Metric_Sum{Sum: &metricspb.Sum{
		DataPoints: numbers(c, data.DataPoints), IsMonotonic: data.IsMonotonic, AggregationTemporality: temporality(data.Temporality),
	}}
}

// numbers leaves exemplars out, since Cloud Monitoring keeps them only on distributions.
func numbers[N int64 | float64](c *converter, points []metricdata.DataPoint[N]) []*metricspb.NumberDataPoint {
	_, integers := any(N(0)).(int64)
	all := make([]*metricspb.NumberDataPoint, len(points))
	for i := range points {
		p, out := &points[i], c.numbers.next()
		out.message.Attributes, out.message.StartTimeUnixNano, out.message.TimeUnixNano = c.set(&p.Attributes), nanos(p.StartTime), nanos(p.Time)
		if integers {
			out.integer.AsInt, out.message.Value = int64(p.Value), &out.integer
		} else {
			out.double.AsDouble, out.message.Value = float64(p.Value), &out.double
		}
		all[i] = &out.message
	}
	return all
}

func histogram[N int64 | float64](c *converter, data metricdata.Histogram[N]) *metricspb.Metric_Histogram {
	out := &metricspb.Histogram{AggregationTemporality: temporality(data.Temporality)}
	for i := range data.DataPoints {
		p := &data.DataPoints[i]
		out.DataPoints = append(out.DataPoints, &metricspb.HistogramDataPoint{
			Attributes: c.set(&p.Attributes), StartTimeUnixNano: nanos(p.StartTime), TimeUnixNano: nanos(p.Time),
			Count: p.Count, Sum: new(float64(p.Sum)), ExplicitBounds: p.Bounds, BucketCounts: p.BucketCounts, Exemplars: exemplars(c, p.Exemplars),
		})
	}
	return &metricspb.Metric_Histogram{Histogram: out}
}

func exponentialHistogram[N int64 | float64](c *converter, data metricdata.ExponentialHistogram[N]) *metricspb.Metric_ExponentialHistogram {
	buckets := func(b metricdata.ExponentialBucket) *metricspb.ExponentialHistogramDataPoint_Buckets {
		return &metricspb.ExponentialHistogramDataPoint_Buckets{Offset: b.Offset, BucketCounts: b.Counts}
	}
	out := &metricspb.ExponentialHistogram{AggregationTemporality: temporality(data.Temporality)}
	for i := range data.DataPoints {
		p := &data.DataPoints[i]
		out.DataPoints = append(out.DataPoints, &metricspb.ExponentialHistogramDataPoint{
			Attributes: c.set(&p.Attributes), StartTimeUnixNano: nanos(p.StartTime), TimeUnixNano: nanos(p.Time),
			Count: p.Count, Sum: new(float64(p.Sum)), Scale: p.Scale, ZeroCount: p.ZeroCount,
			Positive: buckets(p.PositiveBucket), Negative: buckets(p.NegativeBucket), Exemplars: exemplars(c, p.Exemplars),
		})
	}
	return &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: out}
}

func summary(c *converter, data metricdata.Summary) *metricspb.Metric_Summary {
	out := new(metricspb.Summary)
	for _, p := range data.DataPoints {
		point := &metricspb.SummaryDataPoint{
			Attributes: c.set(&p.Attributes), StartTimeUnixNano: nanos(p.StartTime), TimeUnixNano: nanos(p.Time), Count: p.Count, Sum: p.Sum,
		}
		for _, q := range p.QuantileValues {
			point.QuantileValues = append(point.QuantileValues, &metricspb.SummaryDataPoint_ValueAtQuantile{Quantile: q.Quantile, Value: q.Value})
		}
		out.DataPoints = append(out.DataPoints, point)
	}
	return &metricspb.Metric_Summary{Summary: out}
}

func exemplars[N int64 | float64](c *converter, all []metricdata.Exemplar[N]) (out []*metricspb.Exemplar) {
	for _, e := range all {
		exemplar := &metricspb.Exemplar{
			TimeUnixNano: nanos(e.Time), TraceId: e.TraceID, SpanId: e.SpanID, Value: &metricspb.Exemplar_AsDouble{AsDouble: float64(e.Value)},
		}
		for _, kv := range e.FilteredAttributes {
			exemplar.FilteredAttributes = append(exemplar.FilteredAttributes, c.attribute(kv))
		}
		out = append(out, exemplar)
	}
	return out
}

func temporality(t metricdata.Temporality) metricspb.AggregationTemporality {
	if t == metricdata.DeltaTemporality {
		return metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	}
	return metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE
}

// nanos returns 0, which OTLP takes as unset, for the zero time.
func nanos(t time.Time) uint64 {
	if t.IsZero() {
		return 0
	}
	return uint64(max(t.UnixNano(), 0))
}
