package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/reply"
)

// NewText returns a report for people: a table of causes, the largest loss first,
// and then each cause in full. The payload may be nil.
func NewText(w io.Writer, palette terminal.Palette, p *Payload) Report {
	return &textReport{out: bufio.NewWriter(w), palette: palette, payload: p}
}

type textReport struct {
	tally
	out     *bufio.Writer
	palette terminal.Palette
	payload *Payload
}

func (t *textReport) Add(found Found) error {
	t.add(&found)
	return nil
}

// Flush does nothing, because the table needs every reply.
func (t *textReport) Flush() error { return nil }

func (t *textReport) Close() error {
	if t.replies == 0 {
		return nil
	}
	causes := t.largestFirst()
	t.printTable(causes)
	for _, c := range causes {
		t.printCause(c)
	}
	fmt.Fprintf(t.out, "%s, %s.\n", terminal.Count(t.replies, "reply"), terminal.Count(len(causes), "cause"))
	if t.cut > 0 {
		fmt.Fprintf(t.out, "The text of %s is cut short or ambiguous, and may hide more causes.\n", terminal.Count(t.cut, "reply"))
	}
	return t.out.Flush()
}

// A column of the table. One that has nothing to show is left out.
type column struct {
	heading string
	cell    func(*cause) string
}

var columns = []column{
	{"CAUSE", func(c *cause) string {
		if c.call == Read || c.call == Descriptor {
			return fmt.Sprintf("%s (%s)", c.rule, c.call)
		}
		return string(c.rule)
	}},
	{"POINTS LOST", func(c *cause) string {
		if c.lost.points == (reply.Count{}) && c.lost != (loss{}) {
			return ""
		}
		return formatCount(c.lost.points)
	}},
	{"REQUESTS LOST", func(c *cause) string { return unlessZero(c.lost.requests) }},
	{"REQUESTS UNKNOWN", func(c *cause) string { return unlessZero(c.lost.unknown) }},
	{"REPLIES", func(c *cause) string { return strconv.Itoa(c.replies) }},
	{"EXPORTER", func(c *cause) string { return c.exporter }},
}

func (t *textReport) printTable(rows []*cause) {
	if len(rows) > 1 {
		rows = append(slices.Clone(rows), &cause{causeKey: causeKey{rule: "total"}, lost: t.lost, replies: t.replies})
	}
	lines := make([][]string, 1+len(rows))
	for _, col := range columns {
		if !slices.ContainsFunc(rows, func(c *cause) bool { return col.cell(c) != "" }) {
			continue
		}
		lines[0] = append(lines[0], col.heading)
		for i, c := range rows {
			lines[1+i] = append(lines[1+i], cmp.Or(terminal.Escape(col.cell(c)), "-"))
		}
	}
	table := tabwriter.NewWriter(t.out, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // t.out keeps the error for Close
	fmt.Fprintln(t.out)
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func formatCount(c reply.Count) string {
	switch {
	case c.Open:
		return fmt.Sprintf("at least %d", c.Least)
	case c.Least == c.Most:
		return strconv.Itoa(c.Least)
	case c.Least == 0:
		return fmt.Sprintf("up to %d", c.Most)
	default:
		return fmt.Sprintf("%d to %d", c.Least, c.Most)
	}
}

func (t *textReport) printCause(c *cause) {
	style := terminal.Red
	if c.retryable {
		style = terminal.Yellow
	}
	fmt.Fprintf(t.out, "%s: %s (%s)\n", t.palette.Paint(style, string(c.rule)), t.palette.Paint(terminal.Bold, c.advice.summary), terminal.Count(c.replies, "reply"))
	t.field("said", c.reasons...)
	if c.byCode {
		t.field("note", "tsgate does not know these words and went by the code. Another service may have sent them.")
	}
	t.field("metric", metricLines(c)...)
	t.field("example", exampleLines(c)...)
	t.field("series", t.seriesLines(c)...)
	if c.exporter != "" {
		t.field("from", "the Collector's exporter "+c.exporter)
	}
	if c.first.text != c.last.text {
		t.field("when", c.first.text+" to "+c.last.text)
	} else if c.first.text != "" {
		t.field("when", c.first.text)
	}
	t.field("lost", lossLines(c)...)
	t.field("retry", retryLine(c))
	t.field("cause", c.advice.cause)
	t.field("fix", c.advice.fix)
	if settings := settingsFor(c.rule, c.call, c.exporter); settings != "" {
		if strings.Contains(settings, "processors:") {
			settings += "\nAdd each processor to the metrics pipeline too."
		}
		t.field("config", strings.Split(settings, "\n")...)
	}
	fmt.Fprintln(t.out)
}

// field prints lines under one heading. They may hold the log's own text.
func (t *textReport) field(name string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(t.out, "  %s %s\n", t.palette.Paint(terminal.Faint, fmt.Sprintf("%-7s", name)), terminal.Escape(line))
		name = ""
	}
}

func lossLines(c *cause) (lines []string) {
	switch c.call {
	case Read:
		return []string{"no points: the call was a read"}
	case Descriptor:
		return []string{"no points: the call only declared a metric, and a write that fails has an error of its own"}
	case Write:
	}
	switch points := c.lost.points; {
	case points.Open:
		lines = append(lines, "at least "+terminal.Count(points.Least, "point"))
	case points.Most == 0:
	case points.Least == points.Most:
		lines = append(lines, terminal.Count(points.Most, "point"))
	case points.Least == 0:
		lines = append(lines, "up to "+terminal.Count(points.Most, "point")+"; a call that got no answer may have stored its points")
	default:
		lines = append(lines, fmt.Sprintf("between %s and %s", terminal.Number(points.Least), terminal.Count(points.Most, "point")))
	}
	if c.lost.requests > 0 {
		lines = append(lines, "every point of "+terminal.Count(c.lost.requests, "request"))
	}
	if c.lost.unknown > 0 {
		lines = append(lines, "unknown for "+terminal.Count(c.lost.unknown, "request")+", whose points may have been stored")
	}
	if lines == nil {
		lines = []string{"no points"}
	}
	if c.overNames {
		lines = append(lines, "For this cause the service names a whole group, of which only some need have failed.")
	}
	if !c.lost.points.Open && c.dropped > c.lost.points.Most && c.lost.points.Most > 0 {
		lines = append(lines, fmt.Sprintf("The log counts %s as dropped, but that is the size of the whole batches.", terminal.Count(c.dropped, "point")))
	}
	if c.retried > 0 {
		lines = append(lines, fmt.Sprintf("The program retried after %s. Those points count only if it later gave up.", terminal.Count(c.retried, "reply")))
	}
	return lines
}

func retryLine(c *cause) string {
	switch {
	case c.retryable && c.call == Write:
		return "yes, with backoff; only the series named, if any"
	case c.retryable:
		return "yes, with backoff"
	case c.call == Write:
		return "no: the same points would be refused again"
	default:
		return "no: the same call would be refused again"
	}
}
