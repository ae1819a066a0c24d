package stats

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// WriteText writes the report as tables.
func (r *Report) WriteText(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	r.writeSummary(out)
	writeTable(out, "Series per metric", "SERIES\tPOINTS\tMETRIC", r.Metrics, func(m *Metric) string {
		return fmt.Sprintf("%s\t%s\t%s", terminal.Number(m.Series), terminal.Number(m.Points), name(m.Type))
	})
	writeTable(out, "Series per resource", "SERIES\tOF LIMIT\tMETRICS\tRESOURCE", r.Resources, func(res *Resource) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s", terminal.Number(res.Series), usage(res.Series, res.Limit), name(cmp.Or(res.Metric, res.Domain)), describeResource(res.Project, res.Type, res.Labels))
	})
	writeShared(out, r.SharedResources)
	writeTable(out, "Labels with the most values", "VALUES\tLABEL\tLOOKS LIKE\tEXAMPLE\tOF", r.Labels, func(l *Label) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s %s", terminal.Number(l.Values), name(l.Key), cmp.Or(l.LooksLike, "-"), quoted(l.Example), l.Of, name(l.Type))
	})
	if i := slices.IndexFunc(r.Labels.Top, func(l *Label) bool { return l.LooksLike != "" && l.Values >= fewestToDrop }); i >= 0 {
		fmt.Fprintf(out, "  Each new id, timestamp or address makes a new series. Drop such a label, or group its values. Start with %s.\n", name(r.Labels.Top[i].Key))
	}
	writeTable(out, "Descriptors", "USED\tOF QUOTA\tKIND\tPROJECT", r.Descriptors, func(q *Quota) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s", terminal.Number(q.Used), usage(q.Used, q.Limit), q.Kind, name(q.Project))
	})
	r.Requests.write(out)
	if r.OTLP != nil {
		r.OTLP.writeExports(out)
	}
	if r.Series > 0 {
		r.Cost.write(out)
	}
	if r.OTLP != nil && r.Transforms == nil {
		r.OTLP.write(out)
	}
	if r.Cost.Metrics.Count > 0 || r.OTLP != nil {
		r.Cost.writeAssumptions(out)
	}
	if r.Transforms != nil {
		r.Transforms.write(out)
	}
	return out.Flush()
}

func (r *Report) writeSummary(w io.Writer) {
	fmt.Fprintf(w, "%s series and %s in %s\n", terminal.Number(r.Series), terminal.Count(r.Points, "point"), terminal.Count(r.Files, "file"))
	if r.Transforms != nil {
		fmt.Fprintln(w, "The tables show what the transforms leave; the last one compares that with the input")
	}
	if r.OTLP != nil {
		fmt.Fprintf(w, "OTLP is counted as the series of the %s mapping; --mapping picks another\n", r.OTLP.Mapping)
	}
	if !r.To.IsZero() {
		fmt.Fprintf(w, "Points end from %s to %s\n", r.From.Format(time.RFC3339), r.To.Format(time.RFC3339))
	}
	if r.To.Sub(r.From) > rule.ActiveWindow {
		fmt.Fprintln(w, "That is over 24 hours, so fewer series than these may be active at once")
	}
	if r.Faults > 0 {
		fmt.Fprintf(w, "Incomplete: the input has %s, and %s series could not be parsed; run tsgate lint\n",
			terminal.Count(r.Faults, "syntax fault"), terminal.Number(r.UnparsedSeries))
	}
}

func writeTable[T any](w io.Writer, title, header string, list List[T], row func(T) string) {
	if list.Count == 0 {
		return
	}
	if len(list.Top) < list.Count {
		title += fmt.Sprintf(" (%s of %s)", terminal.Number(len(list.Top)), terminal.Number(list.Count))
	}
	fmt.Fprintf(w, "\n%s\n  %s\n", title, header)
	for _, entry := range list.Top {
		fmt.Fprintf(w, "  %s\n", row(entry))
	}
}

func (r *Requests) write(w io.Writer) {
	if r.Count == 0 {
		return
	}
	fmt.Fprintf(w, "\nRequests\n  %s, %.1f%% full on average; the smallest has %s series and the largest %s, of %d allowed\n",
		terminal.Count(r.Count, "request"), 100*r.Fill, terminal.Number(r.Smallest), terminal.Number(r.Largest), r.Limit)
	if r.OverLimit > 0 {
		fmt.Fprintf(w, "  %s OVER the limit; tsgate batch splits them\n", terminal.Number(r.OverLimit))
	}
}

func describeResource(project, resourceType string, labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, name(key)+"="+quoted(labels[key]))
	}
	text := name(resourceType) + "{" + clip(strings.Join(pairs, ","), 400) + "}"
	if project != "" && labels["project_id"] != project {
		text += " in " + name(project)
	}
	return text
}

func usage(used, limit int) string {
	// Rounding down keeps 100% for a limit that has been reached.
	percent := fmt.Sprintf("%.1f%%", float64(used*1000/limit)/10)
	if used*1000 < limit {
		percent = "<0.1%"
	}
	text := percent + " of " + terminal.Number(limit)
	if used > limit {
		text += " OVER"
	}
	return text
}

// name and quoted make users' text safe for a terminal, and for a table's cell.
func name(text string) string { return cmp.Or(terminal.Escape(clip(text, 200)), "(none)") }

func quoted(text string) string { return fmt.Sprintf("%q", clip(text, 60)) }

func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return series.Truncate(text, most) + "..."
}
