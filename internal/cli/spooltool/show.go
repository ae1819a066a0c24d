package spooltool

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// A Report says what waits in some spools.
type Report struct {
	Spools []spoolReport `json:"spools"`
}

type spoolReport struct {
	Dir   string `json:"dir"`
	InUse bool   `json:"in_use"`
	// The totals table has only the hashes of its series and streams, so they cannot be
	// counted by project or metric.
	Series       int  `json:"tracked_series"`
	Streams      int  `json:"tracked_streams"`
	StateDamaged bool `json:"state_damaged"`
	Unreadable   int  `json:"unreadable_points"`
	// Unassembled counts Prometheus' samples that wait for a type, and its histograms that wait for parts.
	Unassembled int             `json:"unassembled"`
	Projects    []projectReport `json:"projects"`
}

type projectReport struct {
	Project string `json:"project"`
	backlog
	Metrics []metricReport `json:"metrics"`
}

type metricReport struct {
	Metric string `json:"type"`
	backlog
}

// A backlog describes some waiting points.
type backlog struct {
	Points int `json:"points"`
	// Held counts those of the points that the totals table holds back.
	Held   int       `json:"held_points"`
	Series int       `json:"series"`
	Bytes  int       `json:"bytes"`
	Oldest time.Time `json:"oldest"`
	Newest time.Time `json:"newest"`
}

func (b *backlog) add(p *waitingPoint, isNewSeries bool) {
	end := time.UnixMicro(p.sample.End).UTC()
	if b.Points == 0 || end.Before(b.Oldest) {
		b.Oldest = end
	}
	if b.Points == 0 || end.After(b.Newest) {
		b.Newest = end
	}
	if isNewSeries {
		b.Series++
	}
	if p.isHeld {
		b.Held++
	}
	b.Points, b.Bytes = b.Points+1, b.Bytes+p.bytes
}

// Show reads the selected points.
func Show(ctx context.Context, selection Selection) (*Report, error) {
	report := &Report{}
	return report, selection.forEachFolder(func(f *folder) error {
		one, err := f.report(ctx, selection)
		report.Spools = append(report.Spools, one)
		return err
	})
}

func (f *folder) report(ctx context.Context, selection Selection) (spoolReport, error) {
	type tally struct {
		backlog
		metrics map[string]*backlog
	}
	projects, seen := map[string]*tally{}, map[series.Key]bool{}
	unreadable, err := f.forEachPoint(ctx, selection, func(p *waitingPoint) error {
		project := projects[p.Project]
		if project == nil {
			project = &tally{metrics: map[string]*backlog{}}
			projects[p.Project] = project
		}
		metric := project.metrics[p.sample.Metric]
		if metric == nil {
			metric = &backlog{}
			project.metrics[p.sample.Metric] = metric
		}
		isNew := !seen[p.sample.Key]
		seen[p.sample.Key] = true
		project.add(p, isNew)
		metric.add(p, isNew)
		return nil
	})
	report := spoolReport{
		Dir: f.dir, InUse: f.InUse, StateDamaged: f.StateDamaged, Unreadable: unreadable, Projects: []projectReport{},
		Series: f.store.Table(state.Counters).Len() + f.store.Table(state.Gauges).Len(), Streams: totals.Tracked(f.store),
		Unassembled: prometheus.Waiting(f.store),
	}
	for _, id := range slices.Sorted(maps.Keys(projects)) {
		project := projectReport{Project: id, backlog: projects[id].backlog}
		for metric, b := range projects[id].metrics {
			project.Metrics = append(project.Metrics, metricReport{metric, *b})
		}
		slices.SortFunc(project.Metrics, func(a, b metricReport) int { return cmp.Or(b.Points-a.Points, cmp.Compare(a.Metric, b.Metric)) })
		report.Projects = append(report.Projects, project)
	}
	return report, err
}

// Damaged reports whether some points or totals cannot be read.
func (r *Report) Damaged() bool {
	return slices.ContainsFunc(r.Spools, func(s spoolReport) bool { return s.StateDamaged || s.Unreadable > 0 })
}

// WriteJSON writes the report as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// WriteText writes a table for each spool.
func (r *Report) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, s := range r.Spools {
		if i > 0 {
			fmt.Fprintln(table)
		}
		s.writeText(table)
	}
	return table.Flush()
}

func (s *spoolReport) writeText(w io.Writer) {
	points, held := 0, 0
	for _, p := range s.Projects {
		points, held = points+p.Points, held+p.Held
	}
	fmt.Fprintf(w, "%s: %s waiting, %s tracked, from %s\n", terminal.Escape(s.Dir), terminal.Count(points, "point"),
		terminal.Count(s.Series, "series"), terminal.Count(s.Streams, "stream"))
	if s.InUse {
		fmt.Fprintln(w, "The spool is in use, so these counts are changing.")
	}
	if held > 0 {
		fmt.Fprintf(w, "Held back for coming too soon, and counted with no bytes: %s.\n", terminal.Count(held, "point"))
	}
	if s.Unassembled > 0 {
		fmt.Fprintf(w, "Not listed, because they are not yet points: %s from Prometheus. The next relay sends them.\n", terminal.Count(s.Unassembled, "sample"))
	}
	if s.Unreadable > 0 {
		fmt.Fprintf(w, "The spool is damaged: %s more cannot be read.\n", terminal.Count(s.Unreadable, "point"))
	}
	if s.StateDamaged {
		fmt.Fprintln(w, "The totals are damaged. The next relay starts its series again from their next points.")
	}
	if points > 0 {
		fmt.Fprintln(w, "\nPROJECT AND METRIC\tPOINTS\tSERIES\tBYTES\tOLDEST\tNEWEST")
	}
	for _, p := range s.Projects {
		p.writeRow(w, p.Project)
		for _, m := range p.Metrics {
			m.writeRow(w, "  "+m.Metric)
		}
	}
}

func (b *backlog) writeRow(w io.Writer, name string) {
	fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", terminal.Escape(name), terminal.Number(b.Points), terminal.Number(b.Series),
		humanize.IBytes(uint64(b.Bytes)), b.Oldest.Format(time.RFC3339), b.Newest.Format(time.RFC3339))
}
