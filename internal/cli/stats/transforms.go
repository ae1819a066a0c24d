package stats

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
)

// Transforms compares the input with what the transforms leave of it.
type Transforms struct {
	Before Outcome `json:"before"`
	After  Outcome `json:"after"`
	// Filtered counts the points that the transforms leave out.
	Filtered int `json:"filtered"`
	// Metrics has those that change, with the largest change of cost first.
	Metrics  List[*MetricChange] `json:"metrics"`
	Unused   []Unused            `json:"unused"`
	Warnings []string            `json:"warnings"`
}

// An Outcome is all of the series, before or after the transforms.
type Outcome struct {
	Series int `json:"series"`
	Bill
}

// A MetricChange is one metric type. A metric that is renamed has two.
type MetricChange struct {
	Type   string      `json:"type"`
	Before MetricState `json:"before"`
	After  MetricState `json:"after"`
}

// A MetricState is a metric's series, and their cost at the first paid rate.
type MetricState struct {
	Series  int     `json:"series"`
	Monthly float64 `json:"monthly_usd"`
}

// Unused is an entry that matched nothing or, with a Label, a key that no matching series had.
type Unused struct {
	Line   int    `json:"line"`
	Metric string `json:"metric"`
	Label  string `json:"label,omitempty"`
}

func compareTransforms(before, after *counter) *Transforms {
	changes := map[string]*MetricChange{}
	measure := func(c *counter, side func(*MetricChange) *MetricState) Outcome {
		e := c.estimate(&c.meter)
		for g, sum := range e.groups {
			changes[g.metricType] = cmp.Or(changes[g.metricType], &MetricChange{Type: g.metricType})
			*side(changes[g.metricType]) = MetricState{sum.series, cost.Rounded(sum.AtFirstPaidRate())}
		}
		return Outcome{len(c.meter.series), billOf(e.total)}
	}
	t := &Transforms{
		Before:   measure(before, func(m *MetricChange) *MetricState { return &m.Before }),
		After:    measure(after, func(m *MetricChange) *MetricState { return &m.After }),
		Filtered: after.filtered,
		Warnings: after.Transforms.Warnings(),
	}
	maps.DeleteFunc(changes, func(_ string, m *MetricChange) bool { return m.Before == m.After })
	size := func(m *MetricChange) float64 { return math.Abs(m.Before.Monthly - m.After.Monthly) }
	t.Metrics = top(slices.Collect(maps.Values(changes)), after.Top, func(a, b *MetricChange) int {
		return cmp.Or(cmp.Compare(size(b), size(a)), cmp.Compare(a.Type, b.Type))
	})
	for _, unused := range after.Transforms.Unused() {
		t.Unused = append(t.Unused, Unused(unused))
	}
	return t
}

func (t *Transforms) write(w io.Writer) {
	writeTable(w, "Metrics that the transforms change", "SERIES BEFORE\tAFTER\tA MONTH BEFORE\tAFTER\tMETRIC", t.Metrics, func(m *MetricChange) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", terminal.Number(m.Before.Series), terminal.Number(m.After.Series),
			cost.Dollars(m.Before.Monthly), cost.Dollars(m.After.Monthly), name(m.Type))
	})
	fmt.Fprintln(w, "\nTransforms\n  \tSERIES\tA MONTH\tAT FIRST PAID RATE")
	row := func(title string, o Outcome) {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\n", title, terminal.Number(o.Series), cost.Dollars(o.Monthly), cost.Dollars(o.AtFirstPaidRate))
	}
	row("Before", t.Before)
	row("After", t.After)
	if t.Filtered > 0 {
		fmt.Fprintf(w, "  They filter %s.\n", terminal.Count(t.Filtered, "point"))
	}
	for _, warning := range t.Warnings {
		fmt.Fprintf(w, "  Warning: %s.\n", terminal.Escape(warning))
	}
	for _, u := range t.Unused {
		if u.Label == "" {
			fmt.Fprintf(w, "  The entry on line %d, for %s, matched nothing.\n", u.Line, name(u.Metric))
		} else {
			fmt.Fprintf(w, "  The entry on line %d names the label %s, which no matching series has.\n", u.Line, name(u.Label))
		}
	}
	if slices.ContainsFunc(t.Unused, func(u Unused) bool { return u.Label == "" }) {
		fmt.Fprintln(w, "  A regular expression must match the whole metric type or label value, as the tables show it.")
	}
}
