package check

import (
	"fmt"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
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
		// The service checks the length first, and reports nothing else if that fails.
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

func (s *Scanner) checkKind(kind metric.MetricDescriptor_MetricKind) {
	const field = "metric_kind"
	switch domain := s.sample.Domain; {
	case kind < 0 || kind > metric.MetricDescriptor_CUMULATIVE:
		s.unsupportedKind(kind, domain.String(), fmt.Sprintf("the metric kind %d is not GAUGE, DELTA or CUMULATIVE", kind))
	case kind != metric.MetricDescriptor_DELTA, domain == rule.Prometheus && s.target.Telemetry:
	case domain == rule.Prometheus:
		s.refuse(rule.PrometheusDelta, field, "the metric kind is DELTA; a Prometheus metric is GAUGE or CUMULATIVE",
			"ingestion of prometheus delta metrics is not supported in this API")
	case domain == rule.External:
		s.unsupportedKind(kind, "external", "the metric kind is DELTA; an external metric is GAUGE or CUMULATIVE")
	case domain.UserDefined():
		s.unsupportedKind(kind, "custom", "the metric kind is DELTA; a user-defined metric is GAUGE or CUMULATIVE")
	}
}

func (s *Scanner) unsupportedKind(kind metric.MetricDescriptor_MetricKind, class, message string) *Reply {
	return s.refuse(rule.MetricKindUnsupported, "metric_kind", message, invalidValue("metricDescriptor.metricKind", kind.String(),
		whenCreating(s.sample.Metric, fmt.Sprintf("the %s metric kind is not supported for %s metrics.", kind, class))))
}
