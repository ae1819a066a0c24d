package send

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/writer"
)

const (
	refusalPoll = 200 * time.Millisecond
	// While the caller is refused, input is still read into the spool. That ends after
	// a stallPeriod without progress, as when the spool is full. For a pipe, which may
	// never end, it also ends once the input is no longer a bulk copy.
	stallPeriod     = 5 * time.Second
	minPipeProgress = 10_000
)

// A refusalWatch ends a run with a spool when the service refuses the caller: for its
// credentials, its permission, billing or the project. The writer would keep the points
// and try again for as long as it runs, but the fix needs a person. The run goes on as
// long as any project that is not refused has points to send.
type refusalWatch struct {
	writer   *writer.Writer
	input    *stream
	spoolDir string
	stderr   io.Writer
	// inputEnded is set when all the input has been given to the writer.
	inputEnded atomic.Bool

	done     chan struct{}
	watching sync.WaitGroup
	// refused holds the latest refusal of each project that is refused.
	refused map[string]writer.Pause
}

func (r *refusalWatch) start(reading, sending phase) {
	r.done, r.refused = make(chan struct{}), map[string]writer.Pause{}
	if r.spoolDir != "" {
		r.watching.Go(func() { r.watch(reading, sending) })
	}
}

func (r *refusalWatch) stop() {
	close(r.done)
	r.watching.Wait()
}

func (r *refusalWatch) watch(reading, sending phase) {
	poll := time.NewTicker(refusalPoll)
	defer poll.Stop()
	periodStart, progress := time.Now(), r.input.progress.Load()
	for {
		select {
		case <-r.done:
			return
		case <-poll.C:
		}
		inputEnded := r.inputEnded.Load() // before the projects are read, so that they hold all of it
		projects := r.writer.Projects()
		if sending.Err() != nil {
			return // closing the writer ends its pauses, which must not be taken for a fix
		}
		switch allRefused := r.update(projects); {
		case allRefused && inputEnded:
			sending.stop()
			return
		case allRefused && time.Since(periodStart) < stallPeriod:
			continue
		case allRefused && r.isStalled(progress):
			reading.stop()
		}
		periodStart, progress = time.Now(), r.input.progress.Load()
	}
}

func (r *refusalWatch) isStalled(earlierProgress int64) bool {
	progress := r.input.progress.Load() - earlierProgress
	return progress == 0 || r.input.piped.Load() && progress < minPipeProgress
}

// update reports whether points are waiting, and only for projects that refuse the caller.
func (r *refusalWatch) update(projects map[string]writer.ProjectStats) (allRefused bool) {
	othersWait := false
	for project, stats := range projects {
		switch id := rule.ID(stats.Pause.Rule); {
		case stats.Pending() == 0:
		case id != "" && id.Rule().Blame == rule.TheCaller:
			r.refused[project], allRefused = stats.Pause, true
		default:
			delete(r.refused, project)
			othersWait = true
		}
	}
	return allRefused && !othersWait
}

// summarize names each refusal that left points in the spool, with its fix, and reports
// whether there is any. The writer must be closed.
func (r *refusalWatch) summarize() (refused bool) {
	projects := r.writer.Projects()
	for _, project := range slices.Sorted(maps.Keys(r.refused)) {
		pause, spooled := r.refused[project], projects[project].Spooled
		if spooled == 0 {
			continue
		}
		refused = true
		fmt.Fprintf(r.stderr, "tsgate: project %s refuses the caller, with %s waiting: %s (%s)\n  fix: %s\n", terminal.Escape(project),
			terminal.Count(spooled, "point"), terminal.Escape(pause.Message), pause.Rule, rule.ID(pause.Rule).Rule().Fix)
	}
	if refused {
		fmt.Fprintf(r.stderr, "tsgate: the points are kept. After the fix, send them with --spool %s and no PATH.\n", terminal.Escape(r.spoolDir))
	}
	return refused
}
