package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// How much is shown of each cause.
const (
	maxExamples    = 3
	maxSeriesShown = 10
	maxWidth       = 400 // characters of the log's own text on one line
)

// NewText returns a report for people, grouped by cause. The payload may be nil.
func NewText(w io.Writer, palette terminal.Palette, p *Payload) Report {
	return &textReport{out: bufio.NewWriter(w), palette: palette, payload: p}
}

type textReport struct {
	out     *bufio.Writer
	palette terminal.Palette
	payload *Payload

	causes       []*cause // in order of first mention
	replies, cut int
	lost         loss
}

// cause gathers the parts that share a rule and a retry decision.
type cause struct {
	rule      rule.ID
	retryable bool
	replies   int
	lost      loss
	reasons   []string
	examples  []example
	overNames bool // some part named a group, not all of which need have failed
	byCode    bool // some reply's words were unknown, so that its code decided
}

// example is a cause's share of one reply.
type example struct {
	found Found
	parts []reply.Part
}

func (t *textReport) Add(found Found) error {
	total, byRule := losses(found.Reply)
	t.replies++
	t.lost = t.lost.plus(total)
	if found.Cut && found.Partial {
		t.cut++
	}
	shares := map[*cause][]reply.Part{}
	for _, part := range found.Parts {
		c := t.causeOf(part)
		shares[c] = append(shares[c], part)
		if reason := clip(part.Reason); reason != "" && len(c.reasons) < maxExamples && !slices.Contains(c.reasons, reason) {
			c.reasons = append(c.reasons, reason)
		}
	}
	for c, parts := range shares {
		lost := byRule[c.rule]
		c.replies++
		c.lost = c.lost.plus(lost)
		c.overNames = c.overNames || parts[0].Storage && lost.points.least < len(named(parts))
		if len(c.examples) < maxExamples {
			c.examples = append(c.examples, example{found, parts})
			_, known := reply.LikelyCode(found.Message)
			c.byCode = c.byCode || !known
		}
	}
	return nil
}

func (t *textReport) causeOf(part reply.Part) *cause {
	i := slices.IndexFunc(t.causes, func(c *cause) bool { return c.rule == part.Rule && c.retryable == part.Retryable })
	if i < 0 {
		i, t.causes = len(t.causes), append(t.causes, &cause{rule: part.Rule, retryable: part.Retryable})
	}
	return t.causes[i]
}

func (t *textReport) Close() error {
	if t.replies == 0 {
		return nil
	}
	slices.SortStableFunc(t.causes, func(a, b *cause) int { return cmp.Compare(b.replies, a.replies) })
	for _, c := range t.causes {
		t.printCause(c)
	}
	fmt.Fprintf(t.out, "%s, %s. Lost: %s.\n", terminal.Count(t.replies, "reply"), terminal.Count(len(t.causes), "cause"), t.lost)
	if t.cut > 0 {
		fmt.Fprintf(t.out, "The text of %s is cut short or ambiguous, and may hide more causes.\n", terminal.Count(t.cut, "reply"))
	}
	return t.out.Flush()
}

func (t *textReport) printCause(c *cause) {
	r := c.rule.Rule()
	style := terminal.Red
	if c.retryable {
		style = terminal.Yellow
	}
	fmt.Fprintf(t.out, "%s: %s (%s)\n", t.palette.Paint(style, string(r.ID)), t.palette.Paint(terminal.Bold, r.Summary), terminal.Count(c.replies, "reply"))
	t.field("said", c.reasons...)
	if c.byCode {
		t.field("note", "tsgate does not know these words and went by the code. Another service may have sent them.")
	}
	t.field("series", t.seriesLines(c)...)
	lost := []string{c.lost.String()}
	if c.overNames {
		lost = append(lost, "For this cause the service names a whole group, of which only some need have failed.")
	}
	t.field("lost", lost...)
	if c.retryable {
		t.field("retry", "yes, with backoff; only the series named, if any")
	} else {
		t.field("retry", "no: the same points would be refused again")
	}
	t.field("cause", r.Cause)
	t.field("fix", r.Fix)
	fmt.Fprintln(t.out)
}

// field prints lines under one heading. They may hold the log's own text.
func (t *textReport) field(name string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(t.out, "  %s %s\n", t.palette.Paint(terminal.Faint, fmt.Sprintf("%-7s", name)), terminal.Escape(line))
		name = ""
	}
}

func (t *textReport) seriesLines(c *cause) []string {
	var lines []string
	for _, e := range c.examples {
		which := "the whole request"
		if series := named(e.parts); series != nil {
			which = clip(reply.FormatIndexes(series))
		} else if e.found.Partial || c.lost.points.open {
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
	text := labelled(metric.GetType(), metric.GetLabels())
	if resource != nil {
		text += " on " + labelled(resource.GetType(), resource.GetLabels())
	}
	return text
}

func labelled(name string, labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, fmt.Sprintf("%s=%q", key, labels[key]))
	}
	return name + "{" + strings.Join(pairs, ", ") + "}"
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
