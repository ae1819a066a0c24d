package series

import (
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A Slot holds the messages of a series with one point, so that filling it again allocates
// nothing. Whoever fills it must set every field, or the slot's last series shows. The zero
// value is ready, and must not be copied once it is filled.
type Slot struct {
	Series monitoringpb.TimeSeries

	points       [1]*monitoringpb.Point
	point        monitoringpb.Point
	interval     monitoringpb.TimeInterval
	start, end   timestamppb.Timestamp
	value        monitoringpb.TypedValue
	integer      monitoringpb.TypedValue_Int64Value
	double       monitoringpb.TypedValue_DoubleValue
	distribution monitoringpb.TypedValue_DistributionValue
}

// SetEnd gives the series its point, with an end time and no start time.
func (s *Slot) SetEnd(end time.Time) {
	s.Series.Points, s.points[0] = s.points[:], &s.point
	s.point.Interval, s.point.Value = &s.interval, &s.value
	s.end.Seconds, s.end.Nanos = end.Unix(), int32(end.Nanosecond())
	s.interval.StartTime, s.interval.EndTime = nil, &s.end
}

// SetStart must follow SetEnd.
func (s *Slot) SetStart(start time.Time) {
	s.start.Seconds, s.start.Nanos = start.Unix(), int32(start.Nanosecond())
	s.interval.StartTime = &s.start
}

// SetInt sets the point's value and the series' value type, as the next three do.
func (s *Slot) SetInt(v int64) {
	s.integer.Int64Value = v
	s.Series.ValueType, s.value.Value = metric.MetricDescriptor_INT64, &s.integer
}

// SetDouble sets a DOUBLE value.
func (s *Slot) SetDouble(v float64) {
	s.double.DoubleValue = v
	s.Series.ValueType, s.value.Value = metric.MetricDescriptor_DOUBLE, &s.double
}

// SetBool sets a BOOL value. Those are rare, so it allocates.
func (s *Slot) SetBool(v bool) {
	s.Series.ValueType, s.value.Value = metric.MetricDescriptor_BOOL, &monitoringpb.TypedValue_BoolValue{BoolValue: v}
}

// SetDistribution sets a DISTRIBUTION value, which it does not copy.
func (s *Slot) SetDistribution(d *distribution.Distribution) {
	s.distribution.DistributionValue = d
	s.Series.ValueType, s.value.Value = metric.MetricDescriptor_DISTRIBUTION, &s.distribution
}

// A DistributionSlot is to a distribution what a [Slot] is to a series.
type DistributionSlot struct {
	Message distribution.Distribution

	options       distribution.Distribution_BucketOptions
	explicit      distribution.Distribution_BucketOptions_Explicit
	asExplicit    distribution.Distribution_BucketOptions_ExplicitBuckets
	exponential   distribution.Distribution_BucketOptions_Exponential
	asExponential distribution.Distribution_BucketOptions_ExponentialBuckets
}

// SetBounds gives the distribution explicit buckets. It does not copy bounds.
func (d *DistributionSlot) SetBounds(bounds []float64) {
	d.explicit.Bounds, d.asExplicit.ExplicitBuckets = bounds, &d.explicit
	d.Message.BucketOptions, d.options.Options = &d.options, &d.asExplicit
}

// Bounds returns what SetBounds was last given.
func (d *DistributionSlot) Bounds() []float64 { return d.explicit.Bounds }

// SetExponential gives the distribution exponential buckets.
func (d *DistributionSlot) SetExponential(finite int, growth, scale float64) {
	d.exponential.NumFiniteBuckets, d.exponential.GrowthFactor, d.exponential.Scale = int32(finite), growth, scale
	d.asExponential.ExponentialBuckets = &d.exponential
	d.Message.BucketOptions, d.options.Options = &d.options, &d.asExponential
}
