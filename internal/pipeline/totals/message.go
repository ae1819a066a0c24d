package totals

import (
	"math"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/genproto/googleapis/api/distribution"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// maxBuckets bounds the work on a histogram when the rule on its size is turned off.
const maxBuckets = 10_000

func isAddable(v *monitoringpb.TypedValue) bool {
	switch v := v.GetValue().(type) {
	case *monitoringpb.TypedValue_Int64Value, *monitoringpb.TypedValue_DoubleValue:
		return true
	case *monitoringpb.TypedValue_DistributionValue:
		linear, exponential, explicit := check.BucketsOf(v.DistributionValue)
		return max(int(linear.GetNumFiniteBuckets()), int(exponential.GetNumFiniteBuckets()), len(explicit.GetBounds())) <= maxBuckets
	}
	return false
}

// read sets v to an addable value.
func (v *value) read(typed *monitoringpb.TypedValue, isBase2 bool) {
	switch typed := typed.GetValue().(type) {
	case *monitoringpb.TypedValue_Int64Value:
		v.reset(integer)
		v.count = typed.Int64Value
	case *monitoringpb.TypedValue_DoubleValue:
		v.reset(double)
		v.sum = typed.DoubleValue
	case *monitoringpb.TypedValue_DistributionValue:
		v.readHistogram(typed.DistributionValue, isBase2)
	}
}

func (v *value) readHistogram(d *distribution.Distribution, isBase2 bool) {
	v.reset(bucketless)
	v.count, v.sum, v.deviation = d.Count, d.Mean*float64(d.Count), d.SumOfSquaredDeviation
	v.counts = append(v.counts, d.BucketCounts...)
	switch even, growing, listed := check.BucketsOf(d); {
	case isBase2 && (growing != nil || len(listed.GetBounds()) == 1 && listed.Bounds[0] == 0):
		v.form = base2
		// The overflow bucket is always empty.
		v.extend(1 + int(growing.GetNumFiniteBuckets()))
		v.counts = v.counts[:1+growing.GetNumFiniteBuckets()]
		if growing != nil {
			step := math.Log2(growing.GrowthFactor)
			v.scale, v.offset = int64(math.Round(-math.Log2(step))), int64(math.Round(math.Log2(growing.Scale)/step))
		}
	case len(v.counts) == 0 && d.Count > 0:
	case even != nil:
		v.form, v.layout = linear, append(v.layout, float64(even.NumFiniteBuckets), even.Width, even.Offset)
	case growing != nil:
		v.form, v.layout = exponential, append(v.layout, float64(growing.NumFiniteBuckets), growing.GrowthFactor, growing.Scale)
	case len(listed.GetBounds()) > 0:
		v.form, v.layout = explicit, append(v.layout, listed.Bounds...)
	default:
		v.counts = v.counts[:0]
	}
	if v.form != bucketless && v.form != base2 {
		v.counts = v.counts[:min(len(v.counts), v.bounds()+1)]
	}
}

// rewrite gives a point other times and another value. A gauge has the start 0.
func (t *Table) rewrite(p *Point, start, end int64, v *value) {
	m, from := &t.message, p.Series
	ts := &m.Series
	ts.Metadata, ts.MetricKind, ts.Unit, ts.Description = from.Metadata, from.MetricKind, from.Unit, from.Description
	m.SetEnd(time.UnixMicro(end))
	if p.Sample.Start, p.Sample.End = end, end; start != 0 {
		m.SetStart(time.UnixMicro(start))
		p.Sample.Start = start
	}
	switch v.form {
	case integer:
		m.SetInt(v.count)
	case double:
		m.SetDouble(v.sum)
	default:
		d := v.distribution()
		d.Exemplars = from.Points[0].Value.GetDistributionValue().GetExemplars()
		if v.form == explicit && rule.DomainOf(from.Metric.Type) == rule.Prometheus {
			d.SumOfSquaredDeviation = series.EstimateDeviation(d, v.layout)
		}
		m.SetDistribution(d)
	}

	bodies, span, _ := series.Encode(t.bodies, nil, ts, 0) // every string in it has been encoded before
	t.bodies, p.Encoded.Body, p.Rewritten, p.Total = bodies, span.In(bodies).Body, true, ts.Points[0]
	p.Sample.ValueType, p.Sample.Digest = ts.ValueType, xxh3.Hash(p.Encoded.Body)
}

// distribution returns a message that shares v's slices.
func (v *value) distribution() *distribution.Distribution {
	d := &distribution.Distribution{Count: v.count, BucketCounts: v.counts}
	if v.count > 0 {
		d.Mean, d.SumOfSquaredDeviation = v.sum/float64(v.count), v.deviation
	}
	growing := func(finite int, growth, scale float64) *distribution.Distribution_BucketOptions {
		return &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_ExponentialBuckets{
			ExponentialBuckets: &distribution.Distribution_BucketOptions_Exponential{NumFiniteBuckets: int32(finite), GrowthFactor: growth, Scale: scale},
		}}
	}
	listed := func(bounds ...float64) *distribution.Distribution_BucketOptions {
		return &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_ExplicitBuckets{
			ExplicitBuckets: &distribution.Distribution_BucketOptions_Explicit{Bounds: bounds},
		}}
	}
	switch v.form {
	case explicit:
		d.BucketOptions = listed(v.layout...)
	case linear:
		d.BucketOptions = &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_LinearBuckets{
			LinearBuckets: &distribution.Distribution_BucketOptions_Linear{NumFiniteBuckets: int32(v.layout[0]), Width: v.layout[1], Offset: v.layout[2]},
		}}
	case exponential:
		d.BucketOptions = growing(int(v.layout[0]), v.layout[1], v.layout[2])
	case base2:
		// A distribution needs a bound, and ends with an overflow bucket.
		d.BucketOptions, d.BucketCounts = listed(0), slices.Concat(v.counts, []int64{0})
		if finite := len(v.counts) - 1; finite > 0 {
			d.BucketOptions = growing(finite, growthAt(v.scale), v.bound(0))
		}
	}
	return d
}
