package stats

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tsgate/tsgate/internal/rule"
)

// A Report is what was measured. Its JSON names are a contract.
type Report struct {
	Files  int `json:"files"`
	Points int `json:"points"`
	// Series counts each distinct series once.
	Series int `json:"series"`
	// From and To are the first and last end time.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Faults counts the syntax errors, and UnparsedSeries the series that had one.
	Faults         int `json:"faults"`
	UnparsedSeries int `json:"unparsed_series"`

	Requests    Requests        `json:"requests"`
	Metrics     List[*Metric]   `json:"metrics"`
	Resources   List[*Resource] `json:"resources"`
	Labels      List[*Label]    `json:"labels"`
	Descriptors List[*Quota]    `json:"descriptors"`

	SharedResources List[*SharedResource] `json:"shared_resources"`
	Cost            Cost                  `json:"cost"`
	// OTLP is nil if the input has none.
	OTLP *OTLP `json:"otlp,omitempty"`
	// Transforms is nil if there are none.
	Transforms *Transforms `json:"transforms,omitempty"`
}

// A List has the largest rows of a table, and says how many there are in all.
type List[T any] struct {
	Count int `json:"count"`
	Top   []T `json:"top"`
}

// Requests says how full the requests are.
type Requests struct {
	Count int `json:"count"`
	// Series is the sum of their sizes, so it counts a series each time that it is sent.
	Series    int `json:"series"`
	Limit     int `json:"limit"`
	Smallest  int `json:"smallest"`
	Largest   int `json:"largest"`
	OverLimit int `json:"over_limit"`
	// Fill is the mean share of the limit that is used, from 0 to 1. A request over the limit counts as full.
	Fill float64 `json:"fill"`

	used int
}

func (r *Requests) add(size, limit int) {
	if r.Count == 0 || size < r.Smallest {
		r.Smallest = size
	}
	if size > limit {
		r.OverLimit++
	}
	r.Count++
	r.Series += size
	r.Largest = max(r.Largest, size)
	r.used += min(size, limit)
	r.Fill = float64(r.used) / float64(r.Count*limit)
}

// A Metric is one metric type, over all projects.
type Metric struct {
	Type   string `json:"type"`
	Series int    `json:"series"`
	Points int    `json:"points"`
}

// A Resource is the series of one domain's metrics on one monitored resource.
type Resource struct {
	Project string            `json:"project"`
	Type    string            `json:"type"`
	Labels  map[string]string `json:"labels"`
	// Metric is set on `global`, where each metric has the limit to itself.
	Metric string `json:"metric,omitempty"`
	Domain string `json:"domain"`
	Series int    `json:"series"`
	Limit  int    `json:"limit"`

	order int // of appearance, which breaks ties
}

// A Quota is a project's descriptors of one kind: "custom", or "other" for the
// workload, external and Prometheus metrics together.
type Quota struct {
	Project string `json:"project"`
	Kind    string `json:"kind"`
	Used    int    `json:"used"`
	Limit   int    `json:"limit"`
}

func share(used, limit int) float64 { return float64(used) / float64(limit) }

func top[T any](rows []T, most int, compare func(a, b T) int) List[T] {
	slices.SortFunc(rows, compare)
	if most == 0 || len(rows) <= most {
		return List[T]{len(rows), rows}
	}
	return List[T]{len(rows), rows[:most]}
}

func (c *counter) report() *Report {
	r := c.totals
	r.Series = len(c.meter.series)
	r.Requests.Limit = c.limits.SeriesPerRequest
	var metrics []*Metric
	for _, m := range c.metrics {
		metrics = append(metrics, &m.Metric)
	}
	r.Metrics = top(metrics, c.Top, func(a, b *Metric) int {
		return cmp.Or(cmp.Compare(b.Series, a.Series), cmp.Compare(a.Type, b.Type))
	})
	r.Resources = top(slices.Collect(maps.Values(c.resources)), c.Top, func(a, b *Resource) int {
		return cmp.Or(cmp.Compare(share(b.Series, b.Limit), share(a.Series, a.Limit)), cmp.Compare(a.order, b.order))
	})
	r.Labels = top(c.labelRows(), c.Top, compareLabels)
	r.Descriptors = top(c.quotas(), c.Top, func(a, b *Quota) int {
		return cmp.Or(cmp.Compare(share(b.Used, b.Limit), share(a.Used, a.Limit)), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Kind, b.Kind))
	})
	r.SharedResources = top(slices.Collect(maps.Values(c.shared)), c.Top, func(a, b *SharedResource) int {
		return cmp.Or(cmp.Compare(b.Series, a.Series), cmp.Compare(a.order, b.order))
	})
	r.Cost, r.OTLP = c.cost(), c.otlpReport()
	return &r
}

func (c *counter) quotas() []*Quota {
	used := map[Quota]int{}
	for d := range c.descriptors {
		domain, kind := rule.DomainOf(d.metricType), "other"
		if domain == rule.Custom {
			kind = "custom"
		}
		used[Quota{Project: d.project, Kind: kind, Limit: c.limits.DescriptorsIn(domain)}]++
	}
	var rows []*Quota
	for q, count := range used {
		q.Used = count
		rows = append(rows, &q)
	}
	return rows
}

// WriteJSON writes the report as one object on one line. Invalid UTF-8 becomes U+FFFD.
func (r *Report) WriteJSON(w io.Writer) error {
	// Two label keys may differ only in their invalid bytes.
	out := jsontext.NewEncoder(w, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return json.MarshalEncode(out, r, json.Deterministic(true))
}
