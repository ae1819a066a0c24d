package writer

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// appendPoints bounds one append, which is built in memory.
const appendPoints = 20_000

// spooler puts points on disk, and removes them when their outcome is final.
type spooler struct {
	spool    *spool.Spool
	disk     *budget.Budget
	backlogs *backlogs
	log      *foldingLog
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
	s := &spooler{spool: store, disk: budget.New(budget.Load{Points: math.MaxInt, Bytes: cfg.MaxSpoolBytes}), log: e.ledger.log}
	s.backlogs = &backlogs{
		spooler: s, memory: e.memory, ledger: e.ledger, queues: map[string][]record{},
		unstored: budget.New(budget.Load{Points: max(1, cfg.MaxPoints/4), Bytes: max(1, cfg.MaxBytes/4)}),
	}
	e.spooler = s
	if e.owner != nil {
		e.owner.Restored(commit.Opened{StateDamaged: contents.StateDamaged, Migrated: contents.Migrated})
	}

	inherit := func(to scheduler.Destination, points int, storedFor time.Duration) *pendingWrite {
		w := e.newWrite("projects/"+to.Project, via)
		w.Destination, w.inherited, w.storedFor = to, true, max(0, storedFor)
		e.ledger.open(w, points)
		e.ledger.admitted(w)
		return w
	}
	if contents.Damaged {
		s.log.note(spoolDamaged, rule.SpoolLost, cfg.SpoolDir+" lacks a file, or has bytes that do not match their checksum; the rest is sent", 1)
	}
	if contents.LostPoints > 0 {
		s.backlogs.recordUnreadable(inherit(scheduler.Destination{}, contents.LostPoints, 0), contents.LostPoints)
	}
	for _, h := range contents.Records {
		if commit.Withheld(cfg, h.Project) {
			continue
		}
		s.disk.Charge(h.Project, diskLoad(h))
		s.backlogs.add(recordOf(h, inherit(scheduler.Destination{Project: h.Project, Service: h.Service}, h.Points, time.Since(h.Stored))), nil)
	}
	return nil
}

// admit stores points as the spool's size allows, and returns those that it did not take.
// If the disk fails, it takes the points into memory, and durable is false.
func (s *spooler) admit(how admission, w *pendingWrite, points []*point) (rest []*point, durable bool, err error) {
	for len(points) > 0 {
		next := points
		if !how.all {
			next = points[:min(len(points), appendPoints)]
		}
		records, diskErr := s.encode(w, next)
		for diskErr == nil && len(records) > 0 {
			n, load, err := s.takeRoom(how, w.Project, records)
			if err != nil {
				return points, true, err
			}
			var headers []spool.Header
			if headers, diskErr = s.spool.Append(records[:n]...); diskErr != nil {
				s.disk.Release(w.Project, load, false)
			}
			for _, h := range headers {
				s.queue(w, h, points[:h.Points])
				points = points[h.Points:]
			}
			records = records[n:]
		}
		if diskErr != nil {
			rest, err = s.admitUnstored(how, w, points, diskErr)
			return rest, false, err
		}
	}
	return nil, true, nil
}

// takeRoom takes room on disk for the first n records, at least one. A record is taken whole,
// since its points are compressed together.
func (s *spooler) takeRoom(how admission, project string, records []spool.Record) (n int, taken budget.Load, err error) {
	step := 1
	if how.all {
		step = len(records)
	}
	for ; n < len(records); n += step {
		var load budget.Load
		for i := range step {
			load = load.Plus(diskLoad(records[n+i].Header()))
		}
		// A project that holds nothing may have room for only a point. It then gets a record.
		claim := budget.Claim{
			Project: project, Points: load.Points, All: how.all || s.disk.HeldBy(project).Points > 0,
			Size: func(i int) int { return (load.Bytes + i) / load.Points },
		}
		var points int
		if points, err = s.disk.Take(how.Wait, claim); err != nil {
			break
		}
		for ; points < load.Points; points++ {
			s.disk.Charge(project, budget.Load{Points: 1, Bytes: claim.Size(points)})
		}
		taken, how.Never = taken.Plus(load), true
	}
	if n > 0 {
		err = nil
	}
	return n, taken, err
}

// queue passes on the points of a record that is stored, and clears the slice. It never blocks.
func (s *spooler) queue(w *pendingWrite, h spool.Header, points []*point) {
	rec := recordOf(h, w)
	rec.place(points)
	s.backlogs.add(rec, points)
	clear(points)
}

// queueUnstored passes on points that the disk did not take, whether or not memory has room.
// It never blocks.
func (s *spooler) queueUnstored(w *pendingWrite, points []*point) {
	if len(points) > 0 {
		load := memoryLoad(points)
		s.notDurable.Add(int64(load.Points))
		s.backlogs.unstored.Charge(w.Project, load)
		s.backlogs.add(record{write: w, load: load, unstored: slices.Clone(points)}, nil)
	}
}

// admitUnstored takes points that the disk did not, and returns those that it had no room for.
func (s *spooler) admitUnstored(how admission, w *pendingWrite, points []*point, diskErr error) ([]*point, error) {
	s.log.note(pointsNotDurable, rule.SpoolLost, diskErr.Error(), len(points))
	s.notDurable.Add(int64(len(points)))
	rest, err := s.backlogs.addUnstored(how, w, points)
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
		if id := r.Point.Storage.Record; id != 0 {
			changes = append(changes, spool.Replacement{ID: id, Entry: entryOf(r.Point)})
		}
	}
	if len(changes) == 0 {
		return
	}
	if err := s.spool.Replace(changes); err != nil {
		s.log.note(pointsNotDurable, rule.SpoolLost, "a repair was not stored: "+err.Error(), len(changes))
	}
}

// settle removes ended points from the spool, except those that are to stay.
func (s *spooler) settle(project string, outcomes []scheduler.Outcome, written bool) {
	var freed budget.Load
	ordinals := make([]int, 0, len(outcomes))
	for i, o := range outcomes {
		switch at := o.Point.Storage; {
		case at.Record == 0:
			s.notDurable.Add(-1)
		case o.State != scheduler.Spooled:
			ordinals = append(ordinals, int(at.Ordinal))
			freed = freed.Plus(budget.Load{Points: 1, Bytes: int(at.Disk)})
		case o.Point.MaybeStored:
			s.spool.MarkUnsure(at.Record, int(at.Ordinal))
		}
		if id := o.Point.Storage.Record; len(ordinals) > 0 && (i+1 == len(outcomes) || outcomes[i+1].Point.Storage.Record != id) {
			s.spool.Settle(id, ordinals...)
			ordinals = ordinals[len(ordinals):]
		}
	}
	s.disk.Release(project, freed, written)
}

func (s *spooler) close() error {
	s.backlogs.feeders.Wait()
	if err := s.spool.Close(); err != nil {
		return fmt.Errorf("%w: %w", ErrSpool, err)
	}
	return nil
}

func memoryLoad(points []*point) budget.Load {
	load := budget.Load{Points: len(points)}
	for _, p := range points {
		load.Bytes += int(p.Storage.Memory)
	}
	return load
}
