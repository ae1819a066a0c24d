package prometheus

import (
	"maps"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

var terms = strings.NewReplacer(
	"the end time", "the timestamp", "label key", "label name", "the distribution", "the histogram", "the point", "the sample",
)

// Restate words a finding on a point in Prometheus' terms.
func Restate(p *traffic.Point, f *check.Finding) check.Finding {
	ts := p.Series
	name := strings.TrimPrefix(ts.GetMetric().GetType(), metricDomain)
	if i := strings.LastIndexByte(name, '/'); i >= 0 {
		name = name[:i]
	}
	s := Series{name: name, target: &target{producer: *p.Producer}}
	for _, key := range slices.Sorted(maps.Keys(ts.GetMetric().GetLabels())) {
		s.labels = append(s.labels, Label{key, ts.Metric.Labels[key]})
	}
	for i, label := range targetLabels {
		s.target.place[i] = ts.GetResource().GetLabels()[label]
	}
	restated := *f
	// Users' own text is in quotes, and stays as it is.
	words, quoted, hasQuote := strings.Cut(strings.TrimPrefix(f.Message, series.Describe(ts)+": "), `"`)
	if restated.Message = s.String() + ": " + terms.Replace(words); hasQuote {
		restated.Message += `"` + quoted
	}
	return restated
}

// Fix returns what the owner of a page can do about a rule, or "" if the rule's own fix says it.
func Fix(id rule.ID) string { return fixes[id] }

const timestampFix = "Leave the timestamp out. If there must be one, it is in milliseconds, or in seconds on a page that ends with `# EOF`."

var fixes = map[rule.ID]string{
	rule.SeriesDuplicate:  "Give each series once on a page. A label that is empty is the same as none.",
	rule.LabelKeyFormat:   "Rename the label, in the exporter or with `metric_relabel_configs`.",
	rule.LabelKeyLength:   "Rename the label, in the exporter or with `metric_relabel_configs`.",
	rule.LabelCount:       "Drop some labels, in the exporter or with the action `labeldrop`.",
	rule.MetricTypeFormat: "Rename the metric, with only letters, digits, `_`, `.` and `:`.",
	rule.ResourceLocation: "The label `location` says where the series is stored, so it must be a Google Cloud region or zone. Rename it if it means something else.",
	rule.RequestName:      "The label `project_id` says which project the series is written to. Rename it if it means something else.",
	rule.BucketCounts:     "Make each bucket count all observations up to its `le`, those of the lower buckets included.",
	rule.SeriesIncomplete: "Give each sample a name, and each counter a finite value.",
	rule.BucketLimit:      "Give the histogram fewer buckets.",
	rule.PointPast:        timestampFix,
	rule.PointFuture:      timestampFix,
}
