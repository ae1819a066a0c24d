package ruledoc

import (
	_ "embed"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

//go:embed rules.md.tmpl
var pageTemplate string

// A limit is a row of the page's table of limits.
type limit struct {
	Field, Default, Bounds string
	Rule                   rule.ID
}

func limits() []limit {
	l, n := rule.DefaultLimits(), strconv.Itoa
	return []limit{
		{"SeriesPerRequest", n(l.SeriesPerRequest), "series in a request", rule.RequestSize},
		{"MetricTypeLength", n(l.MetricTypeLength), "characters in a metric type", rule.MetricTypeLength},
		{"LabelKeyLength", n(l.LabelKeyLength), "characters in a label key", rule.LabelKeyLength},
		{"LabelValueLength", n(l.LabelValueLength), "characters in a label value", rule.LabelValueLength},
		{"StringLength", n(l.StringLength), "characters in a STRING value", rule.StringLength},
		{"Labels", n(l.Labels), "label keys of a metric", rule.LabelCount},
		{"PrometheusLabels", n(l.PrometheusLabels), "label keys of a Prometheus metric", rule.LabelCount},
		{"Buckets", n(l.Buckets), "buckets, underflow and overflow included", rule.BucketLimit},
		{"SeriesPerResource", n(l.SeriesPerResource), "active series on a resource", rule.SeriesCardinality},
		{"PrometheusSeriesPerResource", n(l.PrometheusSeriesPerResource), "active Prometheus series on a resource", rule.SeriesCardinality},
		{"CustomDescriptors", n(l.CustomDescriptors), "custom descriptors in a project", rule.DescriptorQuota},
		{"OtherDescriptors", n(l.OtherDescriptors), "workload, external and Prometheus descriptors", rule.DescriptorQuota},
		{"DescriptorsPerMinute", n(l.DescriptorsPerMinute), "new descriptors in a minute", rule.DescriptorRate},
		{"PointAge", duration(l.PointAge), "how old a point may be", rule.PointPast},
		{"PointLead", duration(l.PointLead), "how far ahead a point may be", rule.PointFuture},
		{"SamplingPeriod", duration(l.SamplingPeriod), "the least gap between a series' end times", rule.SamplingPeriod},
	}
}

// duration writes 24h0m0s as 24h.
func duration(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// WritePage writes docs/rules.md.
func WritePage(w io.Writer) error {
	page, err := template.New("page").Funcs(template.FuncMap{
		"facts": facts,
		"link":  func(id rule.ID) string { return fmt.Sprintf("[`%s`](#%s)", id, id) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, struct {
		Rules  []rule.Rule
		Limits []limit
		Groups []group
	}{rule.All(), limits(), groups()})
}
