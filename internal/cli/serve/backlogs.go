package serve

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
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

	// stopping is closed to ask for a last sweep. cancel ends that.
	stopping, done chan struct{}
	cancel         context.CancelFunc
	// lost counts the points that were lost on the way. It may be read once done is closed.
	lost int64
}

func (o *Options) deliverBacklogs(f family) *backlogs {
	ctx, cancel := context.WithCancel(context.Background())
	b := &backlogs{o: o, family: f, stopping: make(chan struct{}), done: make(chan struct{}), cancel: cancel}
	go b.run(ctx)
	return b
}

func (b *backlogs) run(ctx context.Context) {
	defer close(b.done)
	for wait := minSweepWait; ; {
		stuck := b.sweep(ctx)
		if !stuck {
			wait = minSweepWait
		}
		select {
		case <-time.After(wait):
			wait = min(2*wait, maxSweepWait)
		case <-b.stopping:
			b.sweep(ctx)
			return
		}
	}
}

// finish sweeps once more, for at most timeout, and returns how many points were lost in all.
func (b *backlogs) finish(timeout time.Duration) (lost int64) {
	defer b.cancel()
	defer time.AfterFunc(timeout-letGoTime, b.cancel).Stop()
	close(b.stopping)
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
	claimed := spooldir.Watch(dir)
	waiting, err := waitingIn(dir)
	for project, points := range waiting {
		if b.o.allows(project) {
			left += points
		}
	}
	if err != nil || left == 0 {
		return 0, err
	}

	cfg := b.o.Relay
	cfg.Writer.SpoolDir, cfg.Sibling, cfg.OnSample = dir, dir != b.family.root && dir != b.family.shared, nil
	r, err := relay.New(ctx, cfg)
	if err != nil {
		return left, err
	}
	for isMoving(r.Snapshot()) && !claimed() && ctx.Err() == nil {
		time.Sleep(backlogPoll)
	}
	err = r.Shutdown(letGoTime)
	s := r.Snapshot()
	b.lost += s.Lost
	level, message := slog.LevelInfo, "tsgate: delivered the points that another relay left"
	if s.Pending() > 0 {
		level, message = slog.LevelWarn, "tsgate: points that another relay left are still waiting"
	}
	b.o.log().LogAttrs(ctx, level, message, slog.String("spool", dir), slog.Int64("written", s.Written), slog.Int64("lost", s.Lost), slog.Int64("spooled", s.Pending()))
	return s.Pending(), err
}

// waitingIn counts the points of each project in a folder that no process holds. They include
// those that the totals held back when their relay was killed.
func waitingIn(dir string) (points map[string]int64, err error) {
	if inUse, err := spool.InUse(dir); inUse || err != nil {
		return nil, cmp.Or(err, spool.ErrInUse)
	}
	store := state.New(false)
	view, err := spool.Inspect(dir, func(record []byte) { _ = store.Restore(record) }) // the relay that opens it reports damage
	if err != nil {
		return nil, err
	}
	points = map[string]int64{}
	for _, record := range view.Records {
		points[record.Project] += int64(record.Points)
	}
	for to := range totals.Held(store) {
		points[to.Project]++
	}
	return points, view.Close()
}

func isMoving(s *status.Snapshot) bool {
	return slices.ContainsFunc(s.Projects, func(p status.Project) bool { return p.Pending > 0 && p.Pause == nil })
}
