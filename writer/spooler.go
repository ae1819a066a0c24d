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

	// What waits on disk takes memory too, so the spool's budget also counts that, in items of
	// about 200 bytes. A record takes one, and its Write takes writeItems. There is an item for
	// each bytesPerItem of Config.MaxBytes, and at least minItems.
	writeItems   = 3
	bytesPerItem = 125
	minItems     = 1 << 14

	// inheritedRecords is the most records of an earlier writer that are counted as one Write.
	inheritedRecords = 50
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
		disk:     budget.New(budget.Load{Items: max(minItems, cfg.MaxBytes/bytesPerItem), Bytes: cfg.MaxSpoolBytes}, budget.Load{Items: 4 * (1 + writeItems), Bytes: 128 << 10}),
		overflow: budget.New(budget.Load{Items: max(1, cfg.MaxPoints/4), Bytes: max(1, cfg.MaxBytes/4)}, budget.Load{}),
	}
	e.spooler = s
	if e.owner != nil {
		e.owner.Restored(commit.Opened{StateDamaged: contents.StateDamaged, Migrated: contents.Migrated})
	}

	if contents.Damaged {
		s.ledger.log.note(spoolDamaged, rule.SpoolLost, cfg.SpoolDir+" lacks a file, or has bytes that do not match their checksum; the rest is sent", 1)
	}
	if contents.LostPoints > 0 {
		e.ledger.recordUnreadable(s.inheritWrite(via, spool.Header{Points: contents.LostPoints}, 0), contents.LostPoints)
	}
	s.inherit(via, slices.DeleteFunc(contents.Records, func(h spool.Header) bool { return h.Points == 0 || commit.Withheld(cfg, h.Project) }))
	return nil
}

// inherit gives the scheduler the records that an earlier writer left. A Write's records are
// full but for its last, so those that follow a full one are counted with it.
func (s *spooler) inherit(via route, headers []spool.Header) {
	records, now := make([]scheduler.Inherited, 0, len(headers)), s.checker.Now()
	for len(headers) > 0 {
		all, n, age := headers[0], 1, time.Duration(0)
		for ; n < min(len(headers), inheritedRecords) && headers[n-1].Points == recordPoints && headers[n].Project == all.Project && headers[n].Service == all.Service; n++ {
			all.Points += headers[n].Points
		}
		for _, h := range headers[:n] {
			age = max(age, time.Since(h.Stored), now.Sub(time.UnixMicro(h.Oldest)))
		}
		w := s.inheritWrite(via, all, age)
		for _, h := range headers[:n] {
			s.disk.Charge(h.Project, diskLoad(h))
			records = append(records, scheduler.Inherited{Record: s.recordOf(h, w), Oldest: h.Oldest})
		}
		headers = headers[n:]
	}
	slices.SortStableFunc(records, func(a, b scheduler.Inherited) int { return cmp.Compare(a.Oldest, b.Oldest) })
	s.scheduler.Inherit(records)
}

// inheritWrite counts in the points that h describes.
func (s *spooler) inheritWrite(via route, h spool.Header, age time.Duration) *pendingWrite {
	w := s.newWrite("projects/"+h.Project, via)
	w.Project, w.Service, w.inherited, w.age = h.Project, h.Service, true, age
	s.ledger.open(w, h.Points)
	s.ledger.admitted(w)
	return w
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
	r := s.recordOf(h, w)
	for _, p := range points {
		p.Storage.Record = r
	}
	s.scheduler.Store(r, slices.Clone(points))
	clear(points)
}

// recordOf returns a new record of a Write, and charges for the Write if it has no other.
func (s *spooler) recordOf(h spool.Header, w *pendingWrite) *scheduler.Record {
	if w.records.Add(1) == 1 {
		s.disk.Charge(w.Project, budget.Load{Items: writeItems})
	}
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
		if freed.Items = 1; r.Write.Sink.(*pendingWrite).records.Add(-1) == 0 {
			freed.Items += writeItems
		}
	}
	return freed
}

func (s *spooler) close() error {
	if err := s.spool.Close(); err != nil {
		return fmt.Errorf("%w: %w", ErrSpool, err)
	}
	return nil
}
