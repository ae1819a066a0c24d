package otlp

import (
	"math"

	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

// form is a metric's type of data, by its field name in OTLP/JSON.
type form string

const (
	gaugeForm       form = "gauge"
	sumForm         form = "sum"
	histogramForm   form = "histogram"
	exponentialForm form = "exponentialHistogram"
	summaryForm     form = "summary"
)

// shape is what the data points of a metric have in common.
type shape struct {
	form   form
	points int
	// delta is false for a temporality that is unset, as in Google's exporters.
	delta bool
	// counter is set if the values only grow between resets.
	counter bool
}

func shapeOf(m *metricspb.Metric) shape {
	const delta = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	switch data := m.GetData().(type) {
	case *metricspb.Metric_Gauge:
		return shape{gaugeForm, len(data.Gauge.GetDataPoints()), false, false}
	case *metricspb.Metric_Sum:
		return shape{sumForm, len(data.Sum.GetDataPoints()), data.Sum.GetAggregationTemporality() == delta, data.Sum.GetIsMonotonic()}
	case *metricspb.Metric_Histogram:
		return shape{histogramForm, len(data.Histogram.GetDataPoints()), data.Histogram.GetAggregationTemporality() == delta, true}
	case *metricspb.Metric_ExponentialHistogram:
		h := data.ExponentialHistogram
		return shape{exponentialForm, len(h.GetDataPoints()), h.GetAggregationTemporality() == delta, true}
	case *metricspb.Metric_Summary:
		return shape{summaryForm, len(data.Summary.GetDataPoints()), false, true}
	}
	return shape{}
}

// point is a data point of any form.
type point struct {
	attributes attributes
	// start and end are in nanoseconds since 1970, and 0 if unset.
	start, end int64
	stale      bool
	value      value
	exemplars  []*metricspb.Exemplar
	quantiles  []*metricspb.SummaryDataPoint_ValueAtQuantile
}

// dataPoint is what OTLP's four messages for a data point share.
type dataPoint interface {
	GetStartTimeUnixNano() uint64
	GetTimeUnixNano() uint64
	GetFlags() uint32
}

// latest leaves room to add to a time. It is in the year 2116.
const latest = math.MaxInt64 / 2

func newPoint(dp dataPoint, a attributes, v value) point {
	return point{
		attributes: a,
		start:      int64(min(dp.GetStartTimeUnixNano(), latest)),
		end:        int64(min(dp.GetTimeUnixNano(), latest)),
		stale:      dp.GetFlags()&uint32(metricspb.DataPointFlags_DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK) != 0,
		value:      v,
	}
}

// point reads data point i of m. It copies a histogram's counts into b.
func (s shape) point(m *metricspb.Metric, i int, b *buckets) point {
	switch s.form {
	case gaugeForm:
		return numberPoint(m.GetGauge().DataPoints[i])
	case sumForm:
		return numberPoint(m.GetSum().DataPoints[i])
	case histogramForm:
		dp := m.GetHistogram().DataPoints[i]
		*b = buckets{bounds: dp.GetExplicitBounds(), counts: appendCounts(b.counts[:0], dp.GetBucketCounts())}
		p := newPoint(dp, dp.GetAttributes(), value{explicitKind, int64(dp.GetCount()), dp.GetSum(), b})
		p.exemplars = dp.GetExemplars()
		return p
	case exponentialForm:
		dp := m.GetExponentialHistogram().DataPoints[i]
		underflow := dp.GetZeroCount()
		for _, n := range dp.GetNegative().GetBucketCounts() {
			underflow += n
		}
		counts := appendCounts(append(b.counts[:0], int64(underflow)), dp.GetPositive().GetBucketCounts())
		*b = buckets{counts: counts, scale: int64(dp.GetScale()), offset: int64(dp.GetPositive().GetOffset())}
		p := newPoint(dp, dp.GetAttributes(), value{exponentialKind, int64(dp.GetCount()), dp.GetSum(), b})
		p.exemplars = dp.GetExemplars()
		return p
	default:
		dp := m.GetSummary().DataPoints[i]
		p := newPoint(dp, dp.GetAttributes(), value{kind: summaryKind, integer: int64(dp.GetCount()), double: dp.GetSum()})
		p.quantiles = dp.GetQuantileValues()
		return p
	}
}

func numberPoint(dp *metricspb.NumberDataPoint) point {
	var v value
	switch number := dp.GetValue().(type) {
	case *metricspb.NumberDataPoint_AsInt:
		v = integerValue(number.AsInt)
	case *metricspb.NumberDataPoint_AsDouble:
		v = doubleValue(number.AsDouble)
	}
	return newPoint(dp, dp.GetAttributes(), v)
}

func appendCounts(counts []int64, more []uint64) []int64 {
	for _, n := range more {
		counts = append(counts, int64(n))
	}
	return counts
}
