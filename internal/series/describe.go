package series

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
)

const (
	describedLabels = 4
	quotedBytes     = 64
	typeBytes       = 120
)

// Describe names a series in a message, as type{key="value"}. The result is
// short, valid UTF-8 and free of control characters, whatever ts holds.
func Describe(ts *monitoringpb.TimeSeries) string {
	if ts.GetMetric().GetType() == "" {
		return "series with no metric type"
	}
	var b strings.Builder
	b.WriteString(bare(ts.GetMetric().GetType(), typeBytes))
	labels := ts.GetMetric().GetLabels()
	if len(labels) == 0 {
		return b.String()
	}
	separator := "{"
	for i, key := range slices.Sorted(maps.Keys(labels)) {
		if i == describedLabels {
			b.WriteString(", …")
			break
		}
		b.WriteString(separator + bare(key, quotedBytes/2) + `="` + bare(labels[key], quotedBytes/2) + `"`)
		separator = ", "
	}
	return b.String() + "}"
}

// DescribeWithResource is Describe, followed by the resource in the same form.
func DescribeWithResource(ts *monitoringpb.TimeSeries) string {
	resource := ts.GetResource()
	if resource.GetType() == "" {
		return Describe(ts)
	}
	return Describe(ts) + " on " + Describe(&monitoringpb.TimeSeries{Metric: &metric.Metric{Type: resource.GetType(), Labels: resource.GetLabels()}})
}

// Quote quotes a user's text for a message, and cuts it if it is long.
func Quote(s string) string { return `"` + bare(s, quotedBytes) + `"` }

func bare(s string, limit int) string {
	if len(s) > limit {
		s = Truncate(s, limit) + "…"
	}
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// Truncate cuts s to at most limit bytes, on a character boundary.
func Truncate(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for back := 1; back < utf8.UTFMax && limit > 0 && !utf8.RuneStart(s[limit]); back++ {
		limit--
	}
	return s[:limit]
}
