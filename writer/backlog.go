package writer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// maxReadRetry is how long a record may fail to be read before it counts as damaged.
const maxReadRetry = 5 * time.Minute

// backlogs feeds the spool's records to the scheduler as memory allows.
//
// A project's points reach the scheduler in the order of their records. Once one record
// has to wait on disk, the later ones wait too, so that nothing overtakes it.
type backlogs struct {
	spooler *spooler
	memory  *memory
	ledger  *ledger
	// unstored bounds the points that the disk did not take, while they wait behind
	// records that it did. They cannot use the memory that those records need.
	unstored *budget.Budget

	mu sync.Mutex
	// queues has an entry for a project while its feeder runs. Each project has its own
	// feeder, so one that is stuck holds up no other.
	queues  map[string][]record
	feeders sync.WaitGroup
}

// record is some points that wait for memory.
type record struct {
	write *pendingWrite
	load  budget.Load
	// id is the record in the spool. If it is 0, unstored holds the points.
	id       uint64
	unstored []*point
}

func recordOf(h spool.Header, w *pendingWrite) record {
	return record{write: w, load: diskLoad(h), id: h.ID}
}

// add queues a record. If its points are given, nothing is ahead of them and they all
// fit in memory, they go straight to the scheduler and are never read back.
func (b *backlogs) add(rec record, points []*point) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if points == nil || !b.admitNow(rec.write, points) {
		b.push(rec)
	}
}

// addUnstored queues points that are not on disk, and returns those that it had no room for.
func (b *backlogs) addUnstored(how admission, w *pendingWrite, points []*point) ([]*point, error) {
	b.mu.Lock()
	admitted := b.admitNow(w, points)
	b.mu.Unlock()
	for !admitted && len(points) > 0 {
		n, err := b.unstored.Take(how.Wait, memoryClaim(w, points, how.all))
		if err != nil {
			return points, err
		}
		b.add(record{write: w, load: memoryLoad(points[:n]), unstored: slices.Clone(points[:n])}, nil)
		points = points[n:]
	}
	return nil, nil
}

// admitNow needs b.mu.
func (b *backlogs) admitNow(w *pendingWrite, points []*point) bool {
	if _, waiting := b.queues[w.Project]; waiting {
		return false
	}
	return b.memory.admitAllNow(w, points)
}

// push needs b.mu.
func (b *backlogs) push(rec record) {
	project := rec.write.Project
	queue, running := b.queues[project]
	b.queues[project] = append(queue, rec)
	if !running {
		b.feeders.Go(func() {
			for next, ok := b.pop(project); ok; next, ok = b.pop(project) {
				b.feed(next)
			}
		})
	}
}

func (b *backlogs) pop(project string) (rec record, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	queue := b.queues[project]
	if len(queue) == 0 {
		delete(b.queues, project)
		return record{}, false
	}
	rec, queue[0] = queue[0], record{}
	b.queues[project] = queue[1:]
	return rec, true
}

// feed gives one record to the scheduler. Once the writer has given up, what is not yet
// in memory stays on disk.
func (b *backlogs) feed(rec record) {
	w := rec.write
	untilClosed := admission{Wait: budget.Wait{Context: w.Context}}
	if rec.id == 0 {
		rest, _ := b.memory.admit(untilClosed, w, rec.unstored)
		b.unstored.Release(w.Project, rec.load, false)
		b.spooler.notDurable.Add(-int64(len(rest)))
		w.endUnsent(rest, notAdmitted(ErrClosed))
		return
	}
	entries, err := b.read(w.Context, rec.id)
	if w.Context.Err() != nil {
		b.ledger.recordSpooled(w, rec.load.Points)
		return
	}
	if err != nil || len(entries) != rec.load.Points {
		b.spooler.spool.Discard(rec.id)
		b.spooler.disk.Release(w.Project, rec.load, false)
		b.recordUnreadable(w, rec.load.Points)
		return
	}
	rest, _ := b.memory.admit(untilClosed, w, pointsOf(entries, rec))
	b.ledger.recordSpooled(w, len(rest))
}

// read retries an error of the disk, which may pass. It returns nothing once ctx has ended.
func (b *backlogs) read(ctx context.Context, id uint64) (entries []spool.Entry, err error) {
	for began := time.Now(); ctx.Err() == nil; {
		entries, err = b.spooler.spool.Read(id)
		if err == nil || errors.Is(err, spool.ErrDamaged) || time.Since(began) > maxReadRetry {
			break
		}
		b.ledger.log.note(spoolUnreadable, rule.SpoolLost, err.Error(), 1)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return entries, err
}

// recordUnreadable counts out points whose stored bytes are damaged. An earlier writer may have sent them.
func (b *backlogs) recordUnreadable(w *pendingWrite, n int) {
	nameless := &point{Position: prepare.Position{Series: -1, Point: -1}}
	why := scheduler.OwnCause(rule.SpoolLost, "a record in the spool is damaged or missing", nil)
	for ; n > 0; n -= recordPoints {
		b.ledger.record(w, outcomesOf(slices.Repeat([]*point{nameless}, min(n, recordPoints)), scheduler.Unknown, why))
	}
}
