package report

import (
	"bufio"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/rule"
)

// How many characters of source are shown on each side of the caret. If the line
// wrapped, the caret would no longer be under its column.
const (
	reachBefore = 32
	reachAfter  = 56
	ellipsis    = "..."
)

// text is the format for people. Only a finding's first line starts with a file
// name, so editors and grep can find them.
type text struct {
	out     *bufio.Writer
	palette terminal.Palette
}

func (t *text) finding(f *Finding) {
	paint, style := t.palette.Paint, styleOf(f.Severity)
	fmt.Fprintf(t.out, "%s %s %s %s\n",
		paint(terminal.Bold, terminal.Escape(f.place())+":"),
		paint(style, f.Severity.String()+":"),
		terminal.Escape(f.Message),
		paint(terminal.Faint, "("+string(f.Rule)+")"))

	if before, after := shown(tail(f.Before)), shown(head(f.After)); before+after == "" {
		fmt.Fprintf(t.out, "  in %s\n", f.subject())
	} else {
		number := strconv.Itoa(f.Line)
		fmt.Fprintf(t.out, "  %s %s%s\n", paint(terminal.Faint, number+" |"), before, after)
		fmt.Fprintf(t.out, "  %s %*s%s %s\n",
			paint(terminal.Faint, strings.Repeat(" ", len(number))+" |"),
			uniseg.StringWidth(before), "", paint(style, "^"), f.subject())
	}
	fmt.Fprintf(t.out, "  %s %s\n\n", paint(terminal.Cyan, "fix:"), f.fix())
}

// head returns the start of s. It counts an invalid byte as a character, and keeps it.
func head(s string) string {
	if chars := strings.Split(s, ""); len(chars) > reachAfter {
		return strings.Join(chars[:reachAfter-len(ellipsis)], "") + ellipsis
	}
	return s
}

// tail returns the end of s, likewise.
func tail(s string) string {
	if chars := strings.Split(s, ""); len(chars) > reachBefore {
		return ellipsis + strings.Join(chars[len(chars)-reachBefore+len(ellipsis):], "")
	}
	return s
}

// shown makes source safe to print, and of a width that can be known.
func shown(source string) string {
	return terminal.Escape(strings.ReplaceAll(source, "\t", "  "))
}

func styleOf(s rule.Severity) terminal.Style {
	if s == rule.Warning {
		return terminal.Yellow
	}
	return terminal.Red
}

func (t *text) endFile(string, error) {}

func (t *text) end(s *Summary) {
	if slices.ContainsFunc(s.Tallies, func(t Tally) bool { return t.Folded > 0 }) {
		t.tallies(s.Tallies)
	}
	if s.Hint != "" {
		fmt.Fprintf(t.out, "%s %s\n\n", t.palette.Paint(terminal.Cyan, "hint:"), s.Hint)
	}
	if s.Files == 0 && len(s.Tallies) == 0 {
		return // nothing was checked, and "no findings" would read as a pass
	}
	var checked, within []string
	if s.Requests > 0 || s.Exports+s.Pages == 0 {
		checked, within = []string{terminal.Count(s.Series, "series")}, []string{terminal.Count(s.Requests, "request")}
	}
	if s.Exports > 0 {
		checked, within = append(checked, terminal.Count(s.DataPoints.Points, "data point")), append(within, terminal.Count(s.Exports, "export"))
	}
	if s.Pages > 0 {
		checked, within = append(checked, terminal.Count(s.Samples, "sample")), append(within, terminal.Count(s.Pages, "page"))
	}
	if s.DataPoints.Mapped < s.DataPoints.Points {
		fmt.Fprintln(t.out, DataPoints(s.DataPoints))
	}
	fmt.Fprintf(t.out, "%s in %s (%s, %s).", t.totals(s), strings.Join(checked, " and "), strings.Join(within, ", "), terminal.Count(s.Files, "file"))
	if s.Unread > 0 {
		fmt.Fprintf(t.out, " %s", t.palette.Paint(terminal.Red, terminal.Count(s.Unread, "path")+" could not be read."))
	}
	fmt.Fprintln(t.out)
}

// DataPoints says in one sentence what became of the data points of OTLP.
func DataPoints(c otlp.Counts) string {
	outcomes := []string{terminal.Number(c.Mapped) + " mapped to series"}
	add := func(n int, outcome string) {
		if n > 0 {
			outcomes = append(outcomes, terminal.Number(n)+" "+outcome)
		}
	}
	add(c.Refused, "refused")
	add(c.Baseline, "used as a baseline")
	add(c.Stale, "marking a series as stale")
	add(c.Resent, "sent again and counted once")
	return terminal.Count(c.Points, "OTLP data point") + ": " + strings.Join(outcomes, ", ") + "."
}

// tallies lists the broken rules, the most severe and most frequent first.
func (t *text) tallies(tallies []Tally) {
	tallies = slices.SortedStableFunc(slices.Values(tallies), bySeverityAndCount)
	width := 0
	for _, tally := range tallies {
		width = max(width, len(terminal.Number(tally.Found)))
	}
	fmt.Fprintln(t.out, "Findings by rule (--all shows every one):")
	for _, tally := range tallies {
		severity := t.palette.Paint(styleOf(tally.Severity), fmt.Sprintf("%-7s", tally.Severity))
		fmt.Fprintf(t.out, "  %*s  %s  %s", width, terminal.Number(tally.Found), severity, tally.Rule)
		if tally.Folded > 0 {
			fmt.Fprintf(t.out, " (%s not shown)", terminal.Number(tally.Folded))
		}
		fmt.Fprintln(t.out)
	}
	fmt.Fprintln(t.out)
}

func (t *text) totals(s *Summary) string {
	var parts []string
	for _, severity := range []rule.Severity{rule.Error, rule.Warning} {
		if n := s.Count(severity); n > 0 {
			parts = append(parts, t.palette.Paint(styleOf(severity), terminal.Count(n, severity.String())))
		}
	}
	if len(parts) == 0 {
		return t.palette.Paint(terminal.Green, "No findings")
	}
	return strings.Join(parts, " and ")
}
