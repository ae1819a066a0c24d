package scheduler

import (
	"container/list"
	"math"
	"math/big"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/oldest"
)

// A point in the spool is in one of three places:
//
//	loaded     in its series' list in memory, like any other point
//	indexed    on disk, with its time and its record in its series' part of the index
//	unindexed  on disk, because the index is full too; only its record's oldest time is known
//
// A series with no point loaded has its oldest read from disk, and such series take turns. So
// a deep backlog of some series holds up no other. Unindexed records are read oldest first,
// as the index gets room.
//
// The invariant: no point is sent while an older one of its series may be on disk. If an
// older one arrives, the series' loaded points go back to disk, and are read again in order.

// maxStoring is how many records may wait for the scheduler to place their points.
const maxStoring = 32

// Spool is the scheduler's way to the points on disk.
type Spool interface {
	// Read returns a record's points that are not settled. It runs on its own goroutine. An
	// error means that they are lost.
	Read(r *Record) ([]*Point, error)
	// MarkUnsure notes, for the next Read, that a point may have been stored.
	MarkUnsure(p *Point)
	// Left ends some of a record's points as spooled, and Lost as unreadable.
	Left(r *Record, points int)
	Lost(r *Record, points int)
}

// Record is some points of a Write that are read from disk together.
type Record struct {
	ID    uint64
	Write *Write
	// Points and Bytes are what the spool holds of it. Once the scheduler has the record, only
	// the Sink and the Spool may change them, and only on the scheduler's goroutine.
	Points, Bytes int

	// waiting counts its points that are not loaded, and have not ended.
	waiting int
	// unindexed has a bit for the ordinal of each such point that is not in the index.
	unindexed big.Int
	// version rises when a point goes back to disk. A read that began earlier may be stale.
	version int32
	// unread is set for a record of an earlier writer, until its series are known.
	unread, lost bool
	oldest.Entry
}

// Inherited is a record that an earlier writer left. None of its points ends before Oldest.
type Inherited struct {
	*Record
	Oldest int64
}

// backlog is a lane's points that are on disk and not loaded.
type backlog struct {
	// onDisk counts them.
	onDisk int
	// wanted holds the indexed series whose next point is to be read, in turn.
	wanted list.List
	// unindexed holds the records that have such points, by the oldest of those.
	unindexed oldest.Heap[*Record]
	// unread holds those of them whose series are not known yet, oldest first.
	unread fifo[*Record]

	// blocked holds the series whose next point waits for unindexed records to be read, by its end.
	blocked oldest.Heap[*indexedSeries]
	// parked holds the heads that have an older point on disk, and cannot go there themselves.
	parked map[series.Key]*Point

	reader
}

// reader is the state of a lane's reads.
type reader struct {
	// reading is set while a read is in progress, and loading if it is for wanted series.
	reading, loading bool
	// toRead and awaitsRoom are set while the lane is in the scheduler's queue of that name.
	toRead, awaitsRoom bool
	// stall is set while the oldest unindexed record is not read again, since its oldest
	// point found no place. movedOn counts the points that have left memory since.
	stall   *time.Timer
	movedOn int
	// placed counts the unindexed records whose turn had come when the last read returned.
	placed int
}

// Store takes the points of a record that has just been stored, and keeps the slice. They
// have not been charged to the memory. The caller must call CatchUp before it stores much more.
func (s *Scheduler) Store(r *Record, points []*Point) {
	s.storing.Add(1)
	s.events.Post(func() {
		s.storing.Add(-1)
		if s.aborted {
			s.cfg.Spool.Left(r, len(points))
			return
		}
		l := s.laneOf(r.Write)
		r.waiting, l.onDisk = len(points), l.onDisk+len(points)
		s.place(l, r, points)
	})
}

// CatchUp waits for the scheduler if many records are waiting to be placed.
func (s *Scheduler) CatchUp() {
	if s.storing.Load() > maxStoring {
		done := make(chan struct{})
		s.events.Post(func() { close(done) })
		<-done
	}
}

// Inherit takes the records that an earlier writer left, oldest first, and keeps the slice.
func (s *Scheduler) Inherit(records []Inherited) {
	s.events.Post(func() {
		for _, r := range records {
			l := s.laneOf(r.Write)
			r.unread, r.waiting, l.onDisk = true, r.Points, l.onDisk+r.Points
			l.unread.push(r.Record)
			l.unindexed.Add(r.Record, r.Oldest)
			s.wakeReader(l)
		}
	})
}

// place loads each of a record's points that may be loaded now, and indexes the others. They
// must be counted as on disk, and be neither indexed nor marked as unindexed.
func (s *Scheduler) place(l *lane, r *Record, points []*Point) {
	memory, index := s.cfg.Memory.Room(l.Project), s.index.budget.Room(l.Project)
	loaded := points[:0]
	for _, p := range points {
		if !s.olderOnDisk(l, p) && s.findMemory(l, p, &memory) {
			s.load(l, p)
			loaded = append(loaded, p)
		} else {
			s.shelve(l, p, &index)
		}
	}
	s.cfg.Memory.Charge(l.Project, memory.Taken)
	s.index.budget.Charge(l.Project, index.Taken)
	s.joined(l, r.Write, loaded, l.onDisk > 0)
}

// findMemory takes room for a point that is the oldest of its series on disk. Only a series'
// first point may use all of the room, so that a few series cannot keep the others out.
func (s *Scheduler) findMemory(l *lane, p *Point, memory *budget.Room) bool {
	size := int(p.Storage.Memory)
	switch {
	case l.parked[p.Checked.Key] != nil:
		// The parked points may be what fills the memory.
		memory.Force(size)
		return true
	case s.tails.get(p.Checked.Key) == nil:
		return memory.Take(size)
	}
	return memory.TakeSpare(size)
}

// load puts a point that was on disk in its series' list.
func (s *Scheduler) load(l *lane, p *Point) {
	p.Storage.Record.waiting--
	l.onDisk--
	s.join(l, p)
	if q := s.index.series[p.Checked.Key]; q != nil {
		q.unwant()
	}
	s.unpark(l, p.Checked.Key)
}

// shelve lets go of a point that is counted as on disk. It is indexed if there is room.
func (s *Scheduler) shelve(l *lane, p *Point, index *budget.Room) {
	r, key := p.Storage.Record, p.Checked.Key
	if !s.index.add(l, p, index) {
		r.unindexed.SetBit(&r.unindexed, int(p.Storage.Ordinal), 1)
		l.unindexed.Add(r, p.Checked.End)
		s.index.unindexed.add(key, 1)
		s.wakeReader(l)
	}
	switch tail := s.tails.get(key); {
	case tail == nil || l.parked[key] != nil:
		s.want(key)
	case tail.stage == held:
		s.endHold(tail)
	case tail.Checked.End > p.Checked.End:
		s.learnedAt = s.clock.now // so that a head that is ready is decided again
	}
}

// olderOnDisk reports whether an older point of p's series may be on disk and not loaded.
func (s *Scheduler) olderOnDisk(l *lane, p *Point) bool {
	if l.onDisk == 0 {
		return false
	}
	q := s.index.series[p.Checked.Key]
	return q != nil && q.points[0].end < p.Checked.End || s.olderUnindexed(l, p.Checked.Key, p.Checked.End)
}

// olderUnindexed reports whether the series may have an unindexed point that ends before end.
func (s *Scheduler) olderUnindexed(l *lane, key series.Key, end int64) bool {
	_, oldest, found := l.unindexed.Oldest()
	return found && oldest < end && s.mayBeUnindexed(l, key)
}

func (s *Scheduler) mayBeUnindexed(l *lane, key series.Key) bool {
	return len(l.unread) > 0 || s.index.unindexed.mayHave(key)
}

// giveWay takes a head out of the way of an older point on disk.
func (s *Scheduler) giveWay(p *Point) {
	l, key := p.lane, p.Checked.Key
	if !p.Storage.onDisk() {
		if l.parked == nil {
			l.parked = map[series.Key]*Point{}
		}
		p.stage, l.parked[key] = queued, p
		s.want(key)
		s.wakeReader(l)
		return
	}
	if p.MaybeStored {
		s.cfg.Spool.MarkUnsure(p)
	}
	p.Storage.Record.version++
	p.Storage.Record.waiting++
	l.onDisk++
	if p.stage != queued || p.sent {
		l.movedOn++ // not for a point that has only just been loaded, which could be loaded again for ever
	}
	s.leave(p)
	s.unwatchDeadline(p.Write, 1)
	s.cfg.Memory.Release(l.Project, budget.Load{Items: 1, Bytes: int(p.Storage.Memory)}, false)
	index := s.index.budget.Room(l.Project)
	s.shelve(l, p, &index)
	s.index.budget.Charge(l.Project, index.Taken)
	p.Encoded = series.Encoded{}
}

// unpark has a series' parked head, if it has one, decided again.
func (s *Scheduler) unpark(l *lane, key series.Key) {
	if p := l.parked[key]; p != nil {
		delete(l.parked, key)
		s.heads.push(p)
	}
}

// unblock gives another turn to the parked series, and to the blocked ones whose next point ends by then.
func (s *Scheduler) unblock(l *lane, by int64) {
	for q, end, found := l.blocked.Oldest(); found && end <= by; q, end, found = l.blocked.Oldest() {
		l.blocked.Remove(q)
		s.want(q.key)
	}
	for key := range l.parked {
		s.unpark(l, key)
	}
}

// loseRecord ends the points of an unreadable record that are not loaded.
func (s *Scheduler) loseRecord(l *lane, r *Record) {
	r.lost = true
	l.unindexed.Remove(r)
	l.unread = slices.DeleteFunc(l.unread, func(other *Record) bool { return other == r })
	s.index.forget(r)
	n := r.waiting
	r.waiting, l.onDisk = 0, l.onDisk-n
	s.cfg.Spool.Lost(r, n)
	s.unblock(l, math.MaxInt64)
}

// leaveBacklog ends every point that is not loaded as spooled.
func (s *Scheduler) leaveBacklog() {
	leave := func(r *Record) {
		if n := r.waiting; n > 0 {
			r.waiting = 0
			s.cfg.Spool.Left(r, n)
		}
	}
	for _, q := range s.index.series {
		for _, at := range q.points {
			leave(at.record)
		}
	}
	clear(s.index.series)
	for _, l := range s.lanes {
		for _, r := range l.unindexed.All() {
			leave(r)
		}
		l.backlog = backlog{}
		s.wake(l)
	}
	s.toRead, s.awaitsRoom = nil, nil
}
