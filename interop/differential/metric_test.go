package differential

import (
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

func (s sample) count() (n uint64) {
	for _, count := range s.counts {
		n += count
	}
	return n
}

// metric writes points in the instrument's form.
func (in *instrument) metric(temporality metricspb.AggregationTemporality, points []point) *metricspb.Metric {
	m := &metricspb.Metric{Name: in.name, Unit: in.unit, Description: in.description}
	switch in.form {
	case untyped:
		m.Metadata = []*commonpb.KeyValue{text("prometheus.type", "unknown")}
		fallthrough
	case gauge:
		m.Data = &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: each(points, in.number)}}
	case upDown, counter:
		m.Data = &metricspb.Metric_Sum{Sum: &metricspb.Sum{AggregationTemporality: temporality, IsMonotonic: in.form == counter, DataPoints: each(points, in.number)}}
	case histogram:
		m.Data = &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{AggregationTemporality: temporality, DataPoints: each(points, histogramPoint)}}
	case exponential:
		m.Data = &metricspb.Metric_ExponentialHistogram{
			ExponentialHistogram: &metricspb.ExponentialHistogram{AggregationTemporality: temporality, DataPoints: each(points, in.exponentialPoint)},
		}
	default:
		m.Data = &metricspb.Metric_Summary{Summary: &metricspb.Summary{DataPoints: each(points, summaryPoint)}}
	}
	return m
}

func each[T any](points []point, convert func(point) T) (all []T) {
	for _, p := range points {
		all = append(all, convert(p))
	}
	return all
}

func (in *instrument) number(p point) *metricspb.NumberDataPoint {
	dp := &metricspb.NumberDataPoint{
		Attributes: p.attributes, StartTimeUnixNano: p.start, TimeUnixNano: p.end, Flags: p.flags, Exemplars: p.exemplars,
		Value: &metricspb.NumberDataPoint_AsDouble{AsDouble: p.sum},
	}
	if in.integers {
		dp.Value = &metricspb.NumberDataPoint_AsInt{AsInt: int64(p.sum)}
	}
	return dp
}

func histogramPoint(p point) *metricspb.HistogramDataPoint {
	return &metricspb.HistogramDataPoint{
		Attributes: p.attributes, StartTimeUnixNano: p.start, TimeUnixNano: p.end, Flags: p.flags, Exemplars: p.exemplars,
		Count: p.count(), Sum: &p.sum, ExplicitBounds: []float64{-1, 0.5, 10, 250}, BucketCounts: p.counts[:],
	}
}

func (in *instrument) exponentialPoint(p point) *metricspb.ExponentialHistogramDataPoint {
	// Some instruments have no positive bucket.
	split := 2 + int(in.offset&3)
	return &metricspb.ExponentialHistogramDataPoint{
		Attributes: p.attributes, StartTimeUnixNano: p.start, TimeUnixNano: p.end, Flags: p.flags, Exemplars: p.exemplars,
		Count: p.count(), Sum: &p.sum, Scale: in.scale, ZeroCount: p.counts[0],
		Negative: &metricspb.ExponentialHistogramDataPoint_Buckets{BucketCounts: p.counts[1:split]},
		Positive: &metricspb.ExponentialHistogramDataPoint_Buckets{Offset: in.offset, BucketCounts: p.counts[split:]},
	}
}

func summaryPoint(p point) *metricspb.SummaryDataPoint {
	return &metricspb.SummaryDataPoint{
		Attributes: p.attributes, StartTimeUnixNano: p.start, TimeUnixNano: p.end, Flags: p.flags, Count: p.count(), Sum: p.sum,
		QuantileValues: []*metricspb.SummaryDataPoint_ValueAtQuantile{{Quantile: 0, Value: 1}, {Quantile: 1e-7, Value: 2}, {Quantile: 0.99, Value: p.sum}},
	}
}
