package otlp

import (
	"cmp"

	"github.com/tsgate/tsgate/internal/rule"
)

// Fix returns a rule's fix for a user who sends OTLP, and so sets attributes and not labels.
func Fix(id rule.ID) string { return cmp.Or(fixes[id], id.Rule().Fix) }

const setResourceAttribute = "Set the resource attribute in OTEL_RESOURCE_ATTRIBUTES, or with a resource detector. " +
	"To try a value on a file, use --resource KEY=VALUE."

var fixes = map[rule.ID]string{
	rule.RequestSize:           "Split exports, in the SDK's metric reader or in a Collector's batch processor.",
	rule.ResourceLabelMissing:  setResourceAttribute,
	rule.ResourceLocation:      "Give `cloud.region` or `cloud.availability_zone` a value such as `us-central1`. " + setResourceAttribute,
	rule.MetricTypeFormat:      "Give the instrument a name that starts with a letter and has only letters, digits, `_`, `.` and `/`.",
	rule.MetricKindUnsupported: "Export this instrument with cumulative temporality.",
	rule.MetricKindMismatch:    "Keep the instrument's type and temporality. To change it, give it a new name, as the `rename` transform does, or delete the metric and its data with `tsgate descriptors delete`.",
	rule.ValueTypeMismatch:     "Keep the instrument's number type. To change it, give it a new name, as the `rename` transform does, or delete the metric and its data with `tsgate descriptors delete`.",
	rule.LabelKeyFormat:        "Rename the attribute, with `_` in place of other characters.",
	rule.LabelCount:            "Drop attributes, with a view or a Collector's transform processor.",
	rule.SeriesIncomplete:      "Give each data point a value and a `timeUnixNano`.",
	rule.SeriesDuplicate:       "Export each set of attributes once, or add the attribute that tells the two apart.",
	rule.BucketSum:             "Set `count` to the sum of `bucketCounts`.",
	rule.BucketOptions:         "Give the histogram rising `explicitBounds`, one fewer than its `bucketCounts`.",
}
