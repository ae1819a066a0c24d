package reply

import (
	"strings"
)

// Example is the series that a part of a reply shows. If the part names several
// series, it is only one of them. Any field may be empty.
type Example struct {
	Metric, Resource             string
	MetricLabels, ResourceLabels map[string]string
}

// shownSeries is the text in which a part shows its series. The writer never
// needs the labels, so they are decoded only on request.
type shownSeries struct {
	quoted           string // ` (metric.type="T", metric.labels={"k": "v"}, ...)`
	metric, resource string // each as `type{k:v,k:v}`
	decoded          *Example
}

// Example returns the series that the part shows. Labels that the service
// printed without quotes are a best guess, since a value may hold a comma.
func (p *Part) Example() Example {
	if p.shown.decoded != nil {
		return *p.shown.decoded
	}
	var e Example
	e.Metric, e.MetricLabels = splitUnquoted(p.shown.metric)
	e.Resource, e.ResourceLabels = splitUnquoted(p.shown.resource)
	var (
		labels map[string]string
		key    string
	)
	walkExample(p.shown.quoted, func(glue, text string) bool {
		switch {
		case strings.HasSuffix(glue, "metric.type="):
			e.Metric = text
		case strings.HasSuffix(glue, "resource.type="):
			e.Resource = text
		case strings.HasSuffix(glue, "metric.labels={"):
			labels, key = map[string]string{}, text
			e.MetricLabels = labels
		case strings.HasSuffix(glue, "resource.labels={"):
			labels, key = map[string]string{}, text
			e.ResourceLabels = labels
		case glue == ": " && labels != nil:
			labels[key] = text
		default:
			key = text
		}
		return true
	})
	if e.Metric == "" {
		e.Metric = p.Metric()
	}
	return e
}

// Metric returns the type of the metric that the part shows or names, or "".
func (p *Part) Metric() string {
	metric, _, _ := strings.Cut(p.shown.metric, "{")
	if p.shown.decoded != nil {
		metric = p.shown.decoded.Metric
	}
	walkExample(p.shown.quoted, func(glue, text string) bool {
		if strings.HasSuffix(glue, "metric.type=") {
			metric = text
		}
		return false
	})
	if metric == "" && len(p.Metrics) > 0 {
		return p.Metrics[0]
	}
	return metric
}

// splitUnquoted reads `type{k:v,k:v}`. It leaves out the labels of a form that
// had no colons, because nothing shows where their keys end.
func splitUnquoted(s string) (name string, labels map[string]string) {
	name, set, _ := strings.Cut(s, "{")
	previous := ""
	for item := range strings.SplitSeq(strings.TrimSuffix(set, "}"), ",") {
		key, value, found := strings.Cut(item, ":")
		key = strings.TrimSpace(key)
		switch {
		case found && key != "" && strings.Trim(key, resourceTypeChars) == "":
			if labels == nil {
				labels = map[string]string{}
			}
			labels[key], previous = value, key
		case previous != "":
			labels[previous] += "," + item
		}
	}
	return name, labels
}
