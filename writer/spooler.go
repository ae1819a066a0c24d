package writer

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
	"github.com/tsgate/tsgate/writer/internal/spool"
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
	store, contents, err := spool.Open(cfg.SpoolDir)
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

	inherit := func(to scheduler.Destination, points int, storedFor time.Duration) *pendingWrite {
		w := e.newWrite("projects/"+to.Project, via)
		w.Destination, w.inherited, w.storedFor = to, true, max(0, storedFor)
		e.ledger.open(w, points)
		e.ledger.admitted(w)
		return w
	}
	if contents.Damaged {
		s.log.note(spoolDamaged, rule.SpoolLost, cfg.SpoolDir+" has bytes that do not match their checksum; the rest is sent", 1)
	}
	if contents.LostPoints > 0 {
		s.backlogs.recordUnreadable(inherit(scheduler.Destination{}, contents.LostPoints, 0), contents.LostPoints)
	}
	for _, h := range contents.Records {
		s.disk.Charge(h.Project, budget.Load{Points: h.Points, Bytes: h.Bytes})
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
		records := entriesOf(next)
		n, err := s.disk.Take(how.Wait, budget.Claim{Project: w.Project, Points: len(next), All: how.all, Size: func(i int) int { return int(next[i].Storage.Disk) }})
		if err != nil {
			return points, true, err
		}
		if n < len(next) {
			next = next[:n]
			records = entriesOf(next)
		}
		headers, err := s.spool.Append(w.Project, w.Service, records)
		if err != nil {
			s.disk.Release(w.Project, loadOf(next, func(p *point) int32 { return p.Storage.Disk }), false)
			rest, err = s.admitUnstored(how, w, points, err)
			return rest, false, err
		}
		for _, h := range headers {
			for _, p := range points[:h.Points] {
				p.Storage.Record = h.ID
			}
			s.backlogs.add(recordOf(h, w), points[:h.Points])
			clear(points[:h.Points])
			points = points[h.Points:]
		}
	}
	return nil, true, nil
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

func loadOf(points []*point, size func(*point) int32) budget.Load {
	load := budget.Load{Points: len(points)}
	for _, p := range points {
		load.Bytes += int(size(p))
	}
	return load
}
