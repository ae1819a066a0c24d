package serve

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/relay"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/internal/state"
)

const (
	// The wait between sweeps doubles while a backlog cannot be delivered, since opening
	// a large spool is costly.
	minSweepWait, maxSweepWait = 5 * time.Second, 2 * time.Minute
	backlogPoll                = 50 * time.Millisecond
	// letGoTime is for the calls that are in flight when a folder is given up.
	letGoTime = 500 * time.Millisecond
)

// backlogs delivers what other relays have left in the family's folders, one folder at a
// time. Each is opened by a relay that listens nowhere, so its totals stay true.
type backlogs struct {
	o      *Options
	family family

	// drained describes the files of each folder that was found with nothing to deliver. To
	// find that out means reading its totals, so it is not done again until they change.
	drained map[string]string

	// stop ends stopping, which asks for a last sweep. cancel ends that sweep.
	stopping     context.Context
	stop, cancel context.CancelFunc
	done         chan struct{}
	// lost counts the points that were lost on the way. It may be read once done is closed.
	lost int64
}

func (o *Options) deliverBacklogs(f family) *backlogs {
	ctx, cancel := context.WithCancel(context.Background())
	b := &backlogs{o: o, family: f, drained: map[string]string{}, done: make(chan struct{}), cancel: cancel}
	b.stopping, b.stop = context.WithCancel(ctx)
	go b.run(ctx)
	return b
}

func (b *backlogs) run(ctx context.Context) {
	defer close(b.done)
	var warning sync.WaitGroup
	warning.Go(func() { b.warnOfOtherDefaults(ctx) })
	defer warning.Wait()
	for wait := minSweepWait; ; {
		stuck := b.sweep(ctx)
		if !stuck {
			wait = minSweepWait
		}
		select {
		case <-time.After(wait):
			wait = min(2*wait, maxSweepWait)
		case <-b.stopping.Done():
			b.sweep(ctx)
			return
		}
	}
}

// finish sweeps once more, for at most timeout, and returns how many points were lost in all.
func (b *backlogs) finish(timeout time.Duration) (lost int64) {
	defer b.cancel()
	defer time.AfterFunc(timeout-letGoTime, b.cancel).Stop()
	b.stop()
	<-b.done
	return b.lost
}

// sweep reports whether some points could not be delivered.
func (b *backlogs) sweep(ctx context.Context) (stuck bool) {
	for _, dir := range b.family.folders() {
		if dir == b.o.Relay.Writer.SpoolDir || ctx.Err() != nil {
			continue
		}
		left, err := b.deliver(ctx, dir)
		if err != nil && !errors.Is(err, spool.ErrInUse) && !errors.Is(err, fs.ErrNotExist) && ctx.Err() == nil {
			b.o.log().Warn("tsgate: another relay's spool cannot be delivered", slog.String("spool", dir), slog.String("error", err.Error()))
			stuck = true
		}
		stuck = stuck || left > 0
	}
	return stuck
}

// deliver works on one folder until it is drained or stuck, or its relay has come back.
func (b *backlogs) deliver(ctx context.Context, dir string) (left int64, err error) {
	claimed, files := spooldir.Watch(dir), describeFolder(dir)
	if files == b.drained[dir] {
		return 0, nil
	}
	store := state.New(false)
	waiting, err := waitingIn(dir, store)
	for project, points := range waiting {
		if b.o.allows(project) {
			left += points
		}
	}
	if err != nil {
		return 0, err
	}
	// Samples that lack a type, or the rest of a histogram, become points when their wait ends.
	if left == 0 && prometheus.Waiting(store) == 0 {
		b.drained[dir] = files
		return 0, nil
	}

	cfg := b.o.Relay
	cfg.Writer.SpoolDir, cfg.Sibling, cfg.OnSample = dir, dir != b.family.root && dir != b.family.shared, nil
	cfg.LastRun = false // the folder's own relay may come back
	// A set of transforms belongs to one pipeline, so this one gets a copy. A file that has gone
	// wrong does not hold the backlog up, since its points have been transformed already.
	cfg.Transforms = nil
	if file, _, err := b.o.Config.Reload(); err == nil {
		cfg.Transforms = file.Transforms
	}
	r, err := relay.New(ctx, cfg)
	if err != nil {
		return left, err
	}
	isBusy := func(s *status.Snapshot) bool {
		return isMoving(s) || s.Totals.WaitingSamples > 0 && b.stopping.Err() == nil
	}
	for isBusy(r.Snapshot()) && !claimed() && ctx.Err() == nil {
		time.Sleep(backlogPoll)
	}
	err = r.Shutdown(letGoTime)
	s := r.Snapshot()
	b.lost += s.Lost
	level, message := slog.LevelInfo, "tsgate: delivered the points that another relay left"
	if s.Pending() > 0 || s.Totals.WaitingSamples > 0 {
		level, message = slog.LevelWarn, "tsgate: points that another relay left are still waiting"
	}
	b.o.log().LogAttrs(ctx, level, message, slog.String("spool", dir), slog.Int64("written", s.Written), slog.Int64("lost", s.Lost), slog.Int64("spooled", s.Pending()))
	return s.Pending(), err
}

func describeFolder(dir string) (files string) {
	entries, _ := os.ReadDir(dir) // one that is missing holds nothing
	for _, entry := range entries {
		files += entry.Name() + describeFile(filepath.Join(dir, entry.Name()))
	}
	return files
}

// warnOfOtherDefaults names the backlogs that this relay will not deliver, such as one that a
// mistyped --project has left.
func (b *backlogs) warnOfOtherDefaults(ctx context.Context) {
	if b.family.shared == "" {
		return
	}
	all, _ := spooldir.Defaults() // this relay's own is among them, so the folder can be read
	own := b.family.folders()
	for _, dir := range all {
		if slices.Contains(own, dir) || ctx.Err() != nil {
			continue
		}
		if waiting, _ := waitingIn(dir, nil); len(waiting) > 0 {
			b.o.log().Warn("tsgate: points wait in the spool of another endpoint or --project, which no relay holds", slog.String("spool", dir),
				slog.String("fix", "Run a relay with those flags again, or see `tsgate spool --help`."))
		}
	}
}

// waitingIn counts the points of each project in a folder that no process holds. If store is
// set, it gets the state, and the points that the totals held back are counted too.
func waitingIn(dir string, store *state.Store) (points map[string]int64, err error) {
	if inUse, err := spool.InUse(dir); inUse || err != nil {
		return nil, cmp.Or(err, spool.ErrInUse)
	}
	var restore func([]byte)
	if store != nil {
		restore = func(record []byte) { _ = store.Restore(record) } // the relay that opens it reports damage
	}
	view, err := spool.Inspect(dir, restore)
	if err != nil {
		return nil, err
	}
	points = map[string]int64{}
	for _, record := range view.Records {
		points[record.Project] += int64(record.Points)
	}
	if store != nil {
		for to := range totals.Held(store) {
			points[to.Project]++
		}
	}
	return points, view.Close()
}

func isMoving(s *status.Snapshot) bool {
	return slices.ContainsFunc(s.Projects, func(p status.Project) bool { return p.Pending > 0 && p.Pause == nil })
}
