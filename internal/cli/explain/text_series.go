package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/reply"
)

// How much is shown of each cause.
const (
	maxSeriesShown  = 10
	maxMetricsShown = 5
	maxWidth        = 400 // characters of one piece of the log's own text
)

// metricLines lists the metrics that the cause's replies show most often.
func metricLines(c *cause) []string {
	all := slices.SortedFunc(maps.Keys(c.metrics), func(a, b string) int {
		return cmp.Or(cmp.Compare(c.metrics[b], c.metrics[a]), strings.Compare(a, b))
	})
	var lines []string
	for _, metric := range all[:min(len(all), maxMetricsShown)] {
		if n := c.metrics[metric]; n > 1 {
			metric += " (" + terminal.Count(n, "time") + ")"
		}
		lines = append(lines, metric)
	}
	if more := len(all) - maxMetricsShown; len(all) == maxMetrics {
		lines = append(lines, fmt.Sprintf("and at least %d more", more))
	} else if more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

func exampleLines(c *cause) (lines []string) {
	for _, e := range c.series {
		lines = append(lines, describeSeries(e))
	}
	return lines
}

// seriesLines gives the positions that the first replies name.
func (t *textReport) seriesLines(c *cause) []string {
	var lines []string
	for _, e := range c.examples {
		which := "the whole request"
		if series := named(e.parts); series != nil {
			which = clip(reply.FormatIndexes(series))
		} else if e.found.Partial || e.found.Telemetry || c.call != Write || isAboutOneSeries(c.rule) {
			which = "none named"
		}
		about := codeName(e.found.Code)
		if s := e.found.Summary; s != nil {
			about += fmt.Sprintf(", %d of %d written", s.Written, s.Total)
		}
		where := strings.TrimSpace(fmt.Sprintf("%s line %d", e.found.Path, e.found.Line))
		lines = append(lines, fmt.Sprintf("%s (%s, %s)", which, where, about))
		if t.payload != nil {
			lines = append(lines, t.payloadLines(e)...)
		}
	}
	if more := c.replies - len(c.examples); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; --format json lists every reply", more))
	}
	return lines
}

func (t *textReport) payloadLines(e example) []string {
	m := t.payload.match(e.found.Reply)
	if m.rivals == 0 {
		return []string{"  no request in " + t.payload.name + " fits this reply's size, positions and metric types"}
	}
	var meant []payload.Series
	for _, part := range e.parts {
		meant = append(meant, m.meant(part)...)
	}
	slices.SortFunc(meant, func(a, b payload.Series) int { return cmp.Compare(a.Index, b.Index) })
	meant = slices.CompactFunc(meant, func(a, b payload.Series) bool { return a.Index == b.Index })
	var lines []string
	if m.rivals > 1 && meant != nil {
		lines = append(lines, fmt.Sprintf("  %d requests fit this reply; this is the first, request %d", m.rivals, m.request))
	}
	for _, s := range meant[:min(len(meant), maxSeriesShown)] {
		lines = append(lines, fmt.Sprintf("  [%d] %s: %s", s.Index, t.payload.place(s.Position), clip(describe(s))))
	}
	if more := len(meant) - maxSeriesShown; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	return lines
}

func describe(s payload.Series) string {
	if s.Fault != nil {
		return "unreadable: " + s.Fault.Message
	}
	metric, resource := s.Value.GetMetric(), s.Value.GetResource()
	return describeSeries(reply.Example{
		Metric: metric.GetType(), MetricLabels: metric.GetLabels(), Resource: resource.GetType(), ResourceLabels: resource.GetLabels(),
	})
}

func describeSeries(e reply.Example) string {
	var words []string
	if e.Metric != "" {
		words = append(words, labelled(e.Metric, e.MetricLabels))
	}
	if e.Resource != "" || len(e.ResourceLabels) > 0 {
		words = append(words, "on", labelled(cmp.Or(e.Resource, "resource"), e.ResourceLabels))
	}
	return strings.Join(words, " ")
}

func labelled(name string, labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", clip(key), clip(labels[key])))
	}
	return clip(name) + "{" + strings.Join(pairs, ", ") + "}"
}

// named returns the series that any of the parts names.
func named(parts []reply.Part) []int {
	var series []int
	for _, part := range parts {
		series = append(series, part.Series...)
	}
	return series
}

// clip shortens text in the middle, where a reason echoes the request.
func clip(text string) string {
	if len(text) <= maxWidth {
		return text
	}
	runes := []rune(text)
	if len(runes) <= maxWidth {
		return text
	}
	return string(runes[:maxWidth/2]) + " ... " + string(runes[len(runes)-maxWidth/2:])
}
