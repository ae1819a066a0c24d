package spooltool

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Export writes the selected points to out, one request a line, and a summary to notes. If
// toProject is set, it addresses them to that project. It reports whether all could be read.
func Export(ctx context.Context, selection Selection, toProject string, out, notes io.Writer) (complete bool, err error) {
	e := &exporter{out: bufio.NewWriter(out), toProject: toProject, inLine: map[series.Key]bool{}, fullRequest: rule.DefaultLimits().SeriesPerRequest}
	complete = true
	waiting := map[string]int{}
	err = selection.forEachFolder(func(f *folder) error {
		maps.Copy(waiting, f.pointsByProject())
		f.noteSamples(notes)
		before := e.points
		unreadable, err := f.forEachPoint(ctx, selection, e.add)
		dir := terminal.Escape(f.dir)
		if f.InUse && e.points > before {
			fmt.Fprintf(notes, "%s is in use, so its points may be changing. For an exact export, stop the relay first.\n", dir)
		}
		if unreadable > 0 {
			complete = false
			fmt.Fprintf(notes, "%s is damaged: %s cannot be read.\n", dir, terminal.Count(unreadable, "point"))
		}
		return err
	})
	if err == nil {
		err = errors.Join(e.endLine(), e.out.Flush())
	}
	if err != nil {
		return false, err
	}
	if selection.Project != "" && waiting[selection.Project] == 0 {
		return false, noPointsError(selection.Project, waiting)
	}
	fmt.Fprintf(notes, "Exported %s. The spool is unchanged.\n", terminal.Count(e.points, "point"))
	return complete, nil
}

// noPointsError is for a project that is likely mistyped.
func noPointsError(project string, waiting map[string]int) error {
	if len(waiting) == 0 {
		return errors.New("no points wait, for any project")
	}
	const mostNamed = 10
	others := slices.Sorted(maps.Keys(waiting))
	if len(others) > mostNamed {
		others = append(others[:mostNamed], "others")
	}
	return fmt.Errorf("no points wait for %s; some wait for %s", project, strings.Join(others, ", "))
}

// An exporter fills requests that the service would take: each has a series at most once.
type exporter struct {
	out         *bufio.Writer
	toProject   string
	fullRequest int
	points      int

	// These describe the line that is being filled.
	to     traffic.Destination
	series []*monitoringpb.TimeSeries
	inLine map[series.Key]bool
}

func (e *exporter) add(p *waitingPoint) error {
	if p.Destination != e.to || e.inLine[p.sample.Key] || len(e.series) == e.fullRequest {
		if err := e.endLine(); err != nil {
			return err
		}
	}
	ts, err := p.encoded.Decode()
	if err != nil {
		return err
	}
	// The service refuses a series whose resource names another project than its request.
	for key := range ts.GetResource().GetLabels() {
		if e.toProject != "" && rule.IsProjectLabel(key) {
			ts.Resource.Labels[key] = e.toProject
		}
	}
	e.to, e.series, e.inLine[p.sample.Key], e.points = p.Destination, append(e.series, ts), true, e.points+1
	return nil
}

func (e *exporter) endLine() (err error) {
	if len(e.series) == 0 {
		return nil
	}
	req := &monitoringpb.CreateTimeSeriesRequest{Name: "projects/" + cmp.Or(e.toProject, e.to.Project), TimeSeries: e.series}
	var line []byte
	if e.to.Service {
		line, err = record.Line(record.Origin{Service: true}, req)
	} else if line, err = record.Canonical(req); err == nil {
		line = append(line, '\n')
	}
	if err == nil {
		_, err = e.out.Write(line)
	}
	e.series = e.series[:0]
	clear(e.inLine)
	return err
}
