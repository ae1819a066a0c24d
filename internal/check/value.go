package check

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
)

// TypeOf returns the type of a value, which is unset if it holds nothing. Unlike
// the generated getters, it survives a nil oneof wrapper.
func TypeOf(value *monitoringpb.TypedValue) metric.MetricDescriptor_ValueType {
	switch v := value.GetValue().(type) {
	case *monitoringpb.TypedValue_Int64Value:
		if v != nil {
			return metric.MetricDescriptor_INT64
		}
	case *monitoringpb.TypedValue_DoubleValue:
		if v != nil {
			return metric.MetricDescriptor_DOUBLE
		}
	case *monitoringpb.TypedValue_DistributionValue:
		if v != nil && v.DistributionValue != nil {
			return metric.MetricDescriptor_DISTRIBUTION
		}
	case *monitoringpb.TypedValue_BoolValue:
		if v != nil {
			return metric.MetricDescriptor_BOOL
		}
	case *monitoringpb.TypedValue_StringValue:
		if v != nil {
			return metric.MetricDescriptor_STRING
		}
	}
	return metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED
}

func (s *Scanner) checkValue(value *monitoringpb.TypedValue) {
	actual := TypeOf(value)
	s.sample.ValueType = actual
	switch actual {
	case metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED:
		s.missing(pointField(s.point, "value"), "The point must have a value.")
		return
	case metric.MetricDescriptor_DISTRIBUTION:
		s.checkDistribution(value.GetDistributionValue())
	case metric.MetricDescriptor_STRING:
		// The service checks the length first, and then gives no other answer.
		if !s.checkString(value.GetStringValue()) {
			return
		}
	}
	if stated := s.ts.ValueType; stated != metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED && stated != actual {
		s.refuse(rule.ValueTypeMismatch, "value_type", fmt.Sprintf("value_type is %s, but the point holds a value of type %s", stated, actual),
			mismatchReply("value type", stated, actual))
		return
	}
	s.checkValueType()
}

func (s *Scanner) checkString(text string) bool {
	before := s.errors
	if !utf8.ValidString(text) {
		s.validUTF8(pointField(s.point, "value.string_value"), text)
	} else if limit := s.limits.StringLength; len(text) > limit {
		s.tooLong(rule.StringLength, pointField(s.point, "value.string_value"), "the string value", text, limit,
			invalid(pointField(s.point, "value"), fmt.Sprintf("The metric value exceeds the maximum string size of %d characters.", limit)))
	}
	return s.errors == before
}

// checkValueType checks that the metric's domain and kind allow its value type.
func (s *Scanner) checkValueType() {
	sample := &s.sample
	accumulates := sample.Kind == metric.MetricDescriptor_CUMULATIVE || sample.Kind == metric.MetricDescriptor_DELTA
	switch sample.ValueType {
	case metric.MetricDescriptor_STRING, metric.MetricDescriptor_MONEY:
		if sample.Domain.UserDefined() {
			s.refuse(rule.ValueTypeUnsupported, pointField(s.point, "value"),
				fmt.Sprintf("the value is a %s; a user-defined metric holds BOOL, INT64, DOUBLE or DISTRIBUTION", sample.ValueType),
				invalidValue("metricDescriptor.valueType", sample.ValueType.String(), whenCreating(sample.Metric, "the value type is not supported for custom metrics.")))
		} else if accumulates {
			s.warn(rule.MetricKindUnsupported, "metric_kind", fmt.Sprintf("the metric kind is %s; a STRING is documented to be a GAUGE", sample.Kind))
		}
	case metric.MetricDescriptor_BOOL:
		if accumulates && !s.found(rule.MetricKindUnsupported, rule.PrometheusDelta) {
			s.unsupportedKind(sample.Kind, "BOOL", fmt.Sprintf("the metric kind is %s; a BOOL must be a GAUGE", sample.Kind)).Scope = rule.OneSeries
		}
	}
}

func mismatchReply(what string, want, got fmt.Stringer) string {
	return fmt.Sprintf("%s for metric must be %s, but is %s", what, want, got)
}

// digest hashes a value that has passed. A number is its own digest.
func (s *Scanner) digest(value *monitoringpb.TypedValue) uint64 {
	switch v := value.Value.(type) {
	case *monitoringpb.TypedValue_Int64Value:
		return uint64(v.Int64Value)
	case *monitoringpb.TypedValue_DoubleValue:
		return math.Float64bits(v.DoubleValue)
	case *monitoringpb.TypedValue_StringValue:
		return xxh3.HashString(v.StringValue)
	case *monitoringpb.TypedValue_DistributionValue:
		s.scratch = appendDistribution(s.scratch[:0], v.DistributionValue)
		return xxh3.Hash(s.scratch)
	}
	if value.GetBoolValue() {
		return 1
	}
	return 0
}

func appendDistribution(b []byte, d *distribution.Distribution) []byte {
	linear, exponential, explicit := BucketsOf(d)
	b = appendInts(b, d.Count, int64(linear.GetNumFiniteBuckets()), int64(exponential.GetNumFiniteBuckets()),
		int64(len(d.BucketCounts)), int64(len(explicit.GetBounds())))
	b = appendFloats(b, d.Mean, d.SumOfSquaredDeviation, d.Range.GetMin(), d.Range.GetMax(),
		linear.GetWidth(), linear.GetOffset(), exponential.GetGrowthFactor(), exponential.GetScale())
	b = appendFloats(appendInts(b, d.BucketCounts...), explicit.GetBounds()...)
	for _, e := range d.Exemplars {
		b = appendInts(appendFloats(b, e.Value), Micros(e.Timestamp))
		for _, attachment := range e.Attachments {
			b = append(append(b, attachment.TypeUrl...), attachment.Value...)
		}
	}
	return b
}

func appendInts(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, uint64(v))
	}
	return b
}

func appendFloats(b []byte, values ...float64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v))
	}
	return b
}
