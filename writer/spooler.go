package writer

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

const (
	// appendPoints bounds one append, which is built in memory.
	appendPoints = 20_000
	// Each record in the spool takes about 800 bytes of memory, mostly for its Write. So the
	// spool holds one for each bytesPerRecord of Config.MaxBytes, but at least minRecords.
	bytesPerRecord = 500
	minRecords     = 4096
)

// spooler puts points on disk, and removes them when their outcome is final.
type spooler struct {
	*engine
	spool *spool.Spool
	disk  *budget.Budget
	// overflow bounds the points that the disk did not take, if their project has others that it
	// did. Those others may fill the memory.
	overflow *budget.Budget
	// notDurable counts the pending points that the disk did not take.
	notDurable atomic.Int64
}

// openSpool also queues what an earlier writer left, to be sent by the route.
func (e *engine) openSpool(cfg *Config, via route) error {
	options := spool.Options{OnDeleted: func() {
		e.ledger.log.note(spoolDeleted, rule.SpoolLost, cfg.SpoolDir+" is made again; points that were only in the deleted files are lost", 1)
	}}
	if e.owner != nil {
		options.Restore = e.owner.Restore
	}
	store, contents, err := spool.Open(cfg.SpoolDir, options)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrSpool, err)
	}
	store.SetMaxBytes(cfg.MaxSpoolBytes)
	s := &spooler{
		engine: e, spool: store,
		// A project's first exports may be a few small ones.
		disk:     budget.New(budget.Load{Items: max(minRecords, cfg.MaxBytes/bytesPerRecord), Bytes: cfg.MaxSpoolBytes}, budget.Load{Items: 4, Bytes: 128 << 10}),
		overflow: budget.New(budget.Load{Items: max(1, cfg.MaxPoints/4), Bytes: max(1, cfg.MaxBytes/4)}, budget.Load{}),
	}
	e.spooler = s
	if e.owner != nil {
		e.owner.Restored(commit.Opened{StateDamaged: contents.StateDamaged, Migrated: contents.Migrated})
	}

	inherit := func(to scheduler.Destination, points int, age time.Duration) *pendingWrite {
		w := e.newWrite("projects/"+to.Project, via)
		w.Destination, w.inherited, w.age = to, true, max(0, age)
		e.ledger.open(w, points)
		e.ledger.admitted(w)
		return w
	}
	if contents.Damaged {
		s.ledger.log.note(spoolDamaged, rule.SpoolLost, cfg.SpoolDir+" lacks a file, or has bytes that do not match their checksum; the rest is sent", 1)
	}
	if contents.LostPoints > 0 {
		e.ledger.recordUnreadable(inherit(scheduler.Destination{}, contents.LostPoints, 0), contents.LostPoints)
	}
	var records []scheduler.Inherited
	now := e.checker.Now()
	for _, h := range contents.Records {
		if h.Points == 0 || commit.Withheld(cfg, h.Project) {
			continue
		}
		s.disk.Charge(h.Project, diskLoad(h))
		w := inherit(scheduler.Destination{Project: h.Project, Service: h.Service}, h.Points, max(time.Since(h.Stored), now.Sub(time.UnixMicro(h.Oldest))))
		records = append(records, scheduler.Inherited{Record: recordOf(h, w), Oldest: h.Oldest})
	}
	slices.SortStableFunc(records, func(a, b scheduler.Inherited) int { return cmp.Compare(a.Oldest, b.Oldest) })
	e.scheduler.Inherit(records)
	return nil
}

// store stores points as the spool's size allows, and returns those that it did not take.
// If the disk fails, it takes the points into memory, and durable is false.
func (s *spooler) store(how admission, w *pendingWrite, points []*point) (rest []*point, durable bool, err error) {
	for len(points) > 0 {
		next := points
		if !how.all {
			next = points[:min(len(points), appendPoints)]
		}
		records, diskErr := s.encode(w, next)
		for diskErr == nil && len(records) > 0 {
			// A record is taken whole, since its points are compressed together.
			n, err := s.disk.Take(how.Wait, budget.Claim{Project: w.Project, Items: len(records), All: how.all, Size: func(i int) int { return records[i].Header().Bytes }})
			if err != nil {
				return points, true, err
			}
			var headers []spool.Header
			if headers, diskErr = s.spool.Append(records[:n]...); diskErr != nil {
				for _, r := range records[:n] {
					s.disk.Release(w.Project, diskLoad(r.Header()), false)
				}
			}
			for _, h := range headers {
				s.queue(w, h, points[:h.Points])
				points = points[h.Points:]
			}
			records = records[n:]
			s.scheduler.CatchUp()
		}
		if diskErr != nil {
			rest, err = s.admitUnstored(how, w, points, diskErr)
			return rest, false, err
		}
	}
	return nil, true, nil
}

// queue passes on the points of a record that is stored, and clears the slice. It never blocks.
func (s *spooler) queue(w *pendingWrite, h spool.Header, points []*point) {
	r := recordOf(h, w)
	for _, p := range points {
		p.Storage.Record = r
	}
	s.scheduler.Store(r, slices.Clone(points))
	clear(points)
}

func recordOf(h spool.Header, w *pendingWrite) *scheduler.Record {
	return &scheduler.Record{ID: h.ID, Write: &w.Write, Points: h.Points, Bytes: h.Bytes}
}

// roomForUnstored returns the budget for a project's points that the disk did not take.
func (s *spooler) roomForUnstored(project string) *budget.Budget {
	if s.disk.HeldBy(project).Items > 0 {
		return s.overflow
	}
	return s.memory
}

// queueUnstored passes on points that the disk did not take, whether or not memory has room.
// It keeps the slice, and never blocks.
func (s *spooler) queueUnstored(w *pendingWrite, points []*point) {
	if len(points) > 0 {
		s.notDurable.Add(int64(len(points)))
		s.admitAnyway(s.overflow, w, points)
	}
}

// admitUnstored takes points that the disk did not, and returns those that it had no room for.
func (s *spooler) admitUnstored(how admission, w *pendingWrite, points []*point, diskErr error) ([]*point, error) {
	s.ledger.log.note(pointsNotDurable, rule.SpoolLost, diskErr.Error(), len(points))
	s.notDurable.Add(int64(len(points)))
	rest, err := s.admit(s.roomForUnstored(w.Project), how, w, points)
	if err != nil {
		s.notDurable.Add(-int64(len(rest)))
		return rest, fmt.Errorf("%w: %w, and memory has no room: %w", ErrSpool, diskErr, err)
	}
	return nil, nil
}

// replace stores retimed points in place of the originals. If the disk fails, they are
// sent even so, since holding them back would lose more than a crash could.
func (s *spooler) replace(points []scheduler.Retimed) {
	var changes []spool.Replacement
	for _, r := range points {
		if in := r.Point.Storage.Record; in != nil {
			changes = append(changes, spool.Replacement{ID: in.ID, Entry: entryOf(r.Point)})
		}
	}
	if len(changes) == 0 {
		return
	}
	if err := s.spool.Replace(changes); err != nil {
		s.ledger.log.note(pointsNotDurable, rule.SpoolLost, "a repair was not stored: "+err.Error(), len(changes))
	}
}

// settle removes ended points from the spool, except those that are to stay.
func (s *spooler) settle(project string, outcomes []scheduler.Outcome, written bool) {
	var freed budget.Load
	ordinals := make([]int, 0, len(outcomes))
	for i, o := range outcomes {
		switch at := o.Point.Storage; {
		case at.Record == nil:
			s.notDurable.Add(-1)
		case o.State != scheduler.Spooled:
			ordinals = append(ordinals, int(at.Ordinal))
		case o.Point.MaybeStored:
			s.spool.MarkUnsure(at.Record.ID, int(at.Ordinal))
		}
		if r := o.Point.Storage.Record; len(ordinals) > 0 && (i+1 == len(outcomes) || outcomes[i+1].Point.Storage.Record != r) {
			s.spool.Settle(r.ID, ordinals...)
			freed, ordinals = freed.Plus(takeOut(r, len(ordinals))), ordinals[len(ordinals):]
		}
	}
	s.disk.Release(project, freed, written)
}

// takeOut counts some points out of a record, and returns the room that this frees. They are
// compressed together, so each has an equal part of the record's bytes.
func takeOut(r *scheduler.Record, points int) (freed budget.Load) {
	freed.Bytes = r.Bytes * points / max(1, r.Points)
	if r.Points, r.Bytes = r.Points-points, r.Bytes-freed.Bytes; r.Points == 0 && points > 0 {
		freed.Items = 1
	}
	return freed
}

func (s *spooler) close() error {
	if err := s.spool.Close(); err != nil {
		return fmt.Errorf("%w: %w", ErrSpool, err)
	}
	return nil
}
