package reply

import (
	"regexp"

	"google.golang.org/genproto/googleapis/api/metric"
)

// wantedPattern matches both wordings of a mismatch: "must be INT64, but is DOUBLE", and
// "conflicts with the existing value type (INT64)".
var wantedPattern = regexp.MustCompile(`(?:must be |existing [a-z ]+ \()([A-Z0-9]+)`)

func wanted(reason string) string {
	if match := wantedPattern.FindStringSubmatch(reason); match != nil {
		return match[1]
	}
	return ""
}

// WantedValueType returns the type that a value-type-mismatch says the metric has, if it does.
func WantedValueType(reason string) metric.MetricDescriptor_ValueType {
	return metric.MetricDescriptor_ValueType(metric.MetricDescriptor_ValueType_value[wanted(reason)])
}

// WantedKind returns the kind that a metric-kind-mismatch says the metric has, if it does.
func WantedKind(reason string) metric.MetricDescriptor_MetricKind {
	return metric.MetricDescriptor_MetricKind(metric.MetricDescriptor_MetricKind_value[wanted(reason)])
}
