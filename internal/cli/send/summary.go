package send

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer"
)

// Summary is what became of a run's points. Its JSON is a contract.
type Summary struct {
	Points   int64 `json:"points"`
	Written  int64 `json:"written"`
	Rejected int64 `json:"rejected"`
	Dropped  int64 `json:"dropped"`
	Unknown  int64 `json:"unknown"`
	Spooled  int64 `json:"spooled"`
	Requests int64 `json:"requests"`
	Retries  int64 `json:"retries"`
	// OTLP is set if the input had OTLP data points.
	OTLP *DataPoints `json:"otlp,omitempty"`

	// LostData is set if data was lost that no other point holds, or input was left unread.
	LostData bool `json:"-"`
	// CallerRefused is set if points stay in the spool because the service refuses the caller.
	CallerRefused bool `json:"-"`
	// SpoolEnds is set if points stay in a spool whose disk ends with this container.
	SpoolEnds bool `json:"-"`
}

// DataPoints is what became of OTLP data points. The last five fields add up to the
// first. A mapped data point gives one or more of the Summary's points, and a refused
// one counts there as rejected.
type DataPoints struct {
	Points   int `json:"received"`
	Mapped   int `json:"mapped"`
	Baseline int `json:"baseline"`
	Stale    int `json:"stale"`
	Resent   int `json:"resent"`
	Refused  int `json:"rejected"`
}

func newSummary(stats writer.Stats, t *tally) *Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &Summary{
		Points: stats.Points + t.unsentPoints, Written: stats.Written, Rejected: stats.Rejected + t.unsentPoints, Dropped: stats.Dropped,
		Unknown: stats.Unknown, Spooled: stats.Spooled, Requests: stats.Requests, Retries: stats.Retries, LostData: t.lostData,
	}
	// Close does not wait for an OnLoss that is blocked, as on a full pipe.
	s.LostData = s.LostData || stats.Rejected+stats.Dropped+stats.Unknown > t.losses+t.thinned
	if t.dataPoints.Points > 0 {
		s.OTLP = new(DataPoints(t.dataPoints))
	}
	return s
}

// nameProjects says where points went. The project may come from a file, a variable or
// --config, where it is easily overlooked.
func nameProjects(stderr io.Writer, projects map[string]writer.ProjectStats, destination string) {
	written := slices.DeleteFunc(slices.Sorted(maps.Keys(projects)), func(name string) bool { return projects[name].Written == 0 })
	if len(written) == 0 || destination == "" {
		return
	}
	noun := "projects"
	if len(written) == 1 {
		noun = "project"
	}
	fmt.Fprintln(stderr, terminal.Escape(fmt.Sprintf("tsgate: wrote to %s %s at %s", noun, strings.Join(written, ", "), destination)))
}

// nameSiblings names the backlogs that relays have left in a spool's sibling folders. A run
// sends only its own folder's.
func nameSiblings(stderr io.Writer, root string) {
	for _, dir := range spooldir.Family(root)[1:] {
		view, err := spool.Inspect(dir, nil)
		if err != nil {
			continue // `tsgate spool show` says what is wrong with it
		}
		if len(view.Records) > 0 && !view.InUse {
			fmt.Fprintf(stderr, "tsgate: points also wait in %s; give that folder to --spool to send them\n", terminal.Escape(dir))
		}
		_ = view.Close() // it was only read
	}
}

func (s *Summary) String() string {
	states := []string{terminal.Number(s.Written) + " written"}
	for i, n := range []int64{s.Rejected, s.Dropped, s.Unknown, s.Spooled} {
		if n > 0 {
			states = append(states, terminal.Number(n)+" "+(writer.Rejected+writer.State(i)).String())
		}
	}
	return fmt.Sprintf("%s: %s (%s, %s).", terminal.Count(s.Points, "point"), strings.Join(states, ", "),
		terminal.Count(s.Requests, "request"), terminal.Count(s.Retries, "retry"))
}
