package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer/internal/budget"
)

const (
	// maxReads is the most lanes that read at once, and readRecords the most records that one
	// reads for each purpose. What is being read is outside the bound on memory.
	maxReads    = 2
	readRecords = 6
	// usualPointBytes stands for the size of a point that has not been read yet.
	usualPointBytes = 1024
	// maxReadAhead is the most points of one series to load, and how many must leave memory
	// before a stalled record is read again. It is about one record.
	maxReadAhead = 200
	// maxStall is how long such a record waits otherwise. Other projects may have made room.
	maxStall = 10 * time.Second
)

// read is one record to be read.
type read struct {
	record  *Record
	version int32
	// wanted is the series whose next point it holds. It is nil if the record is read for its
	// unindexed points.
	wanted *indexedSeries

	points []*Point
	err    error
}

// want has a series' next indexed point read, if the series cannot go on without it.
func (s *Scheduler) want(key series.Key) {
	q := s.index.series[key]
	switch {
	case q == nil:
		return
	case q.lane.parked[key] != nil || q.owed && s.tails.get(key) == nil:
		q.unwant()
		q.wanted = q.lane.wanted.PushFront(q)
	case q.wanted == nil && s.tails.get(key) == nil:
		q.wanted = q.lane.wanted.PushBack(q)
	}
	s.wakeReader(q.lane)
}

// wakeReader has startReads look at the lane.
func (s *Scheduler) wakeReader(l *lane) {
	if !l.toRead && l.onDisk > 0 {
		l.toRead = true
		s.toRead.push(l)
	}
}

// startReads takes lanes in turn. The lanes that found no room all wait for the same room, so
// only the first of them need be asked.
func (s *Scheduler) startReads() {
	for len(s.toRead) > 0 && s.reads < maxReads {
		l := s.toRead.pop()
		if l.toRead = false; !s.startRead(l) && !l.awaitsRoom {
			l.awaitsRoom = true
			s.awaitsRoom.push(l)
		}
	}
	for len(s.awaitsRoom) > 0 && s.reads < maxReads && s.startRead(s.awaitsRoom[0]) {
		s.awaitsRoom.pop().awaitsRoom = false
	}
}

// startRead reads what the lane needs, if anything. It reports false if there is no room for that.
func (s *Scheduler) startRead(l *lane) (hadRoom bool) {
	if l.reading || l.onDisk == 0 {
		return true
	}
	memory := s.cfg.Memory.Room(l.Project)
	reads := s.wantedReads(l, memory)
	l.loading = len(reads) > 0
	records, lacksRoom := s.unindexedReads(l, memory)
	for _, r := range records {
		reads = append(reads, read{record: r, version: r.version})
	}
	if len(reads) == 0 {
		return !lacksRoom && l.wanted.Len() == 0
	}
	l.reading = true
	s.reads++
	go func() {
		for i := range reads {
			reads[i].points, reads[i].err = s.cfg.Spool.Read(reads[i].record)
		}
		s.events.Post(func() { s.finishRead(l, reads) })
	}()
	return true
}

// wantedReads returns the records that hold the next points of the first wanted series.
func (s *Scheduler) wantedReads(l *lane, memory budget.Room) (reads []read) {
	for e := l.wanted.Front(); e != nil; {
		q := e.Value.(*indexedSeries)
		e = e.Next()
		next := q.points[0]
		switch {
		case s.olderUnindexed(l, q.key, next.end):
			q.unwant()
			l.blocked.Add(q, next.end)
		case l.parked[q.key] == nil && !memory.Take(usualPointBytes):
			return reads
		case slices.ContainsFunc(reads, func(r read) bool { return r.record == next.record }):
		case len(reads) == readRecords:
			return reads
		default:
			reads = append(reads, read{record: next.record, version: next.record.version, wanted: q})
		}
	}
	return reads
}

// unindexedReads returns the records whose unindexed points are to be placed now.
func (s *Scheduler) unindexedReads(l *lane, memory budget.Room) (records []*Record, lacksRoom bool) {
	if len(l.unread) > 0 {
		return l.unread[:min(len(l.unread), readRecords)], false
	}
	_, _, found := l.unindexed.Oldest()
	idle := l.wanted.Len() == 0
	if !found || l.stall != nil && l.movedOn < maxReadAhead && (l.movedOn == 0 || !idle || l.calls+len(l.ready) > 0) {
		return nil, false
	}
	if index := s.index.budget.Room(l.Project); index.FitsSpare(indexedSeriesBytes) || idle && (memory.Fits(usualPointBytes) || len(l.parked) > 0) {
		return l.unindexed.Few(min(l.placed+1, readRecords)), false
	}
	return nil, true
}

// finishRead gives the points that were read their places.
func (s *Scheduler) finishRead(l *lane, reads []read) {
	s.reads--
	if s.aborted {
		return
	}
	l.reading, l.loading, l.placed = false, false, 0
	for _, read := range reads {
		switch r := read.record; {
		case r.waiting == 0 || r.version != read.version:
		case read.err != nil || len(read.points) < r.waiting || !read.hasWanted():
			s.loseRecord(l, r)
		case read.wanted != nil:
			s.loadIndexed(l, read)
		case r.unread || l.isNext(r):
			l.placed++
			s.placeUnindexed(l, r, read.points)
		}
	}
	s.wakeReader(l)
	s.wake(l)
}

// isNext reports whether it is an unindexed record's turn. The one before it in the same read
// may have found no place for some of its points.
func (l *lane) isNext(r *Record) bool {
	_, oldest, _ := l.unindexed.Oldest()
	return r.Time() <= oldest && (l.placed == 0 || l.stall == nil)
}

// hasWanted reports whether the record holds what the index says, which may have changed since.
func (r *read) hasWanted() bool {
	q := r.wanted
	return q == nil || len(q.points) == 0 || q.points[0].record != r.record ||
		slices.ContainsFunc(r.points, func(p *Point) bool { return q.isNext(p) && p.Checked.Key == q.key })
}

// loadIndexed loads each point of a record that is next in its series, as room allows. Series
// tend to stay in step, so one read serves all that the record holds.
func (s *Scheduler) loadIndexed(l *lane, read read) {
	memory, limit := s.cfg.Memory.Room(l.Project), s.cfg.Memory.Limit()
	// The series share the spare half of the memory.
	ahead := min(max(min(limit.Items, limit.Bytes/usualPointBytes)/2/max(1, len(s.index.series)), 2), maxReadAhead)
	var freed budget.Load
	loaded := read.points[:0]
	for _, p := range read.points {
		q := s.index.series[p.Checked.Key]
		switch {
		case !q.isNext(p) || s.olderUnindexed(l, q.key, p.Checked.End):
			continue
		case q == read.wanted && q.wanted != nil && memory.Fits(usualPointBytes):
			memory.Force(int(p.Storage.Memory)) // or a large point would be read again and again
		case l.parked[q.key] == nil && s.hasLoaded(q.key, ahead) || !s.findMemory(l, p, &memory):
			continue
		}
		p.owed, q.owed = q.owed, false
		freed = freed.Plus(s.index.keep(q, q.points[1:]))
		s.load(l, p)
		loaded = append(loaded, p)
	}
	s.cfg.Memory.Charge(l.Project, memory.Taken)
	s.index.budget.Release(l.Project, freed, s.cfg.Memory.Delivered(l.Project))
	s.joined(l, read.record.Write, loaded, l.onDisk > 0)
}

// hasLoaded reports whether a series has at least n points in memory.
func (s *Scheduler) hasLoaded(key series.Key, n int) bool {
	for p := s.tails.get(key); p != nil && n > 0; p = p.prev {
		n--
	}
	return n == 0
}

// placeUnindexed looks for a better place for a record's unindexed points.
func (s *Scheduler) placeUnindexed(l *lane, r *Record, points []*Point) {
	before, wasUnread := r.Time(), r.unread
	l.unindexed.Remove(r)
	if r.unread {
		r.unread = false
		l.unread.pop() // they are read in order, and none can have changed
	} else {
		points = slices.DeleteFunc(points, func(p *Point) bool { return r.unindexed.Bit(int(p.Storage.Ordinal)) == 0 })
		for _, p := range points {
			s.index.unindexed.add(p.Checked.Key, -1)
		}
		r.unindexed.SetInt64(0)
	}
	// The oldest point holds up the others, so it must have the first claim on the room.
	slices.SortStableFunc(points, func(a, b *Point) int { return cmp.Compare(a.Checked.End, b.Checked.End) })
	s.place(l, r, points)

	s.clock.stop(l.stall)
	l.stall = nil
	if r.unindexed.Sign() != 0 && r.Time() <= before && !wasUnread {
		l.movedOn, l.stall = 0, s.clock.at(s.clock.now+maxStall, func() {
			l.stall = nil
			s.wakeReader(l)
		})
	}
	_, oldest, found := l.unindexed.Oldest()
	if !found || wasUnread && len(l.unread) == 0 {
		oldest = math.MaxInt64
	}
	s.unblock(l, oldest)
}
