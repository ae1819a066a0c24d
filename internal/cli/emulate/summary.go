package emulate

import (
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"strconv"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/validate"
)

// examplesPerRule is how many findings of a rule and severity the summary shows.
const examplesPerRule = 3

func printSummary(w io.Writer, srv *emulator.Server) {
	// The totals come first, so that a long list of them does not hide the findings.
	totals := srv.Totals()
	for _, metricType := range slices.Sorted(maps.Keys(totals)) {
		fmt.Fprintf(w, "total of %s: %s\n", terminal.Escape(metricType), strconv.FormatFloat(totals[metricType], 'f', -1, 64))
	}
	shown, total := map[validate.Finding]int{}, 0
	for _, f := range srv.Findings() {
		kind := validate.Finding{Rule: f.Rule, Severity: f.Severity}
		if shown[kind] == examplesPerRule {
			continue
		}
		fmt.Fprintln(w, terminal.Escape(f.String()))
		if shown[kind] == 0 {
			fmt.Fprintln(w, "  fix:", f.Fix())
		}
		shown[kind]++
		total++
	}
	s := srv.Stats()
	if more := s.Errors + s.Warnings - total; more > 0 {
		fmt.Fprintf(w, "... and %d more of these\n", more)
	}
	fmt.Fprintf(w, "requests: %d; points: %d accepted, %d refused, %d failed by a fault", s.Requests, s.Accepted, s.Refused, s.Faulted)
	if s.Faulted > 0 || s.Lost > 0 {
		fmt.Fprintf(w, ", %d lost", s.Lost)
	}
	fmt.Fprintln(w)
	if s.Declared > 0 {
		fmt.Fprintf(w, "descriptors declared: %d\n", s.Declared)
	}
	if s.Evicted > 0 {
		fmt.Fprintf(w, "accepted points evicted to stay within the retention: %d\n", s.Evicted)
	}
}

// reasonsToFail returns nil if the run passed. Without a command, only FailOnLoss fails it.
func (o *Options) reasonsToFail(failure *exec.ExitError, stats emulator.Stats) []string {
	var reasons []string
	if failure != nil {
		reasons = append(reasons, "the command failed ("+failure.Error()+")")
	}
	switch {
	case len(o.Command) == 0:
	case stats.Errors > 0:
		reasons = append(reasons, "Cloud Monitoring would have refused some of what was sent")
	case stats.Accepted > 0:
	case stats.Declared == 0 || stats.Points > 0:
		reasons = append(reasons, "nothing was written")
	case !o.AllowNoPoints:
		reasons = append(reasons, "nothing was written but descriptors (--allow-no-points lets such a run pass)")
	}
	if failed := stats.Lost - stats.Overlapped; o.FailOnLoss && failed > 0 {
		reasons = append(reasons, "no retry stored "+terminal.Count(failed, "point")+" that a fault failed")
	}
	if o.FailOnLoss && stats.Overlapped > 0 {
		reasons = append(reasons, "an overlapping start time erased "+terminal.Count(stats.Overlapped, "point"))
	}
	return reasons
}
