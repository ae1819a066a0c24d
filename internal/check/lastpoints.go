package check

import (
	"cmp"
	"slices"

	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/series"
)

// certainty is how well it is known that the service stored a point.
type certainty uint8

const (
	// passed means that the point broke no rule, and no reply was seen.
	passed certainty = iota
	confirmed
	// unsure means that the attempt to write the point had an unknown outcome.
	unsure
)

// lastPoint holds no pointer, so the garbage collector need not scan a large history.
type lastPoint struct {
	start, end int64
	digest     uint64
	resource   uint64
	storedAt   int64
	generation uint32
	certainty  certainty
}

// maxKeptJournal is the size above which a journal's memory is not kept for the next request.
const maxKeptJournal = 4096

// lastPoints holds the last point of each series. When it is full, it forgets the one
// stored longest ago.
type lastPoints struct {
	byKey    lru.Map[series.Key, lastPoint]
	size     int
	lastSlot lru.Hint
	// active counts the series of each Sample.Resource. It is nil if nothing reads the counts.
	active map[uint64]int32

	// Between begin and end, journal has what is needed to undo each put.
	journaling bool
	journal    []replacedPoint
}

type replacedPoint struct {
	key     series.Key
	old     lastPoint
	existed bool
}

func newLastPoints(size int, countActive bool) lastPoints {
	l := lastPoints{size: size}
	if countActive {
		l.active = map[uint64]int32{}
	}
	return l
}

// get returns the last point of the sample's series, or nil. The pointer is valid until the
// next change. It notes in s where the series was found.
func (l *lastPoints) get(s *Sample) *lastPoint {
	// Exporters tend to write their series in the same order each time, which is then
	// the order of their slots.
	s.slot = cmp.Or(s.slot, l.lastSlot+1)
	last := l.byKey.Find(s.Key, &s.slot)
	l.lastSlot = s.slot
	return last
}

func (l *lastPoints) activeOn(resource uint64) int { return int(l.active[resource]) }

// put makes s the last point of its series, which counts against resource.
func (l *lastPoints) put(s *Sample, storedAt int64, resource uint64, generation uint32, how certainty) {
	last, existed := l.byKey.Renew(s.Key, s.slot)
	if l.journaling {
		l.journal = append(l.journal, replacedPoint{s.Key, *last, existed})
	}
	l.move(last.resource, resource)
	last.start, last.end, last.digest = s.Start, s.End, s.Digest
	last.storedAt, last.resource, last.generation, last.certainty = storedAt, resource, generation, how
	l.trim()
}

func (l *lastPoints) restore(key series.Key, old lastPoint) {
	replaced, _ := l.byKey.Put(key, old)
	l.move(replaced.resource, old.resource)
	l.trim()
}

// move counts a series against another resource.
func (l *lastPoints) move(from, to uint64) {
	if from != to {
		l.count(from, -1)
		l.count(to, +1)
	}
}

func (l *lastPoints) trim() {
	if l.byKey.Len() > l.size {
		oldest, _, _ := l.byKey.Oldest()
		l.forget(oldest)
	}
}

func (l *lastPoints) forget(key series.Key) {
	old, _ := l.byKey.Delete(key)
	l.count(old.resource, -1)
}

func (l *lastPoints) count(resource uint64, change int32) {
	if resource == 0 || l.active == nil {
		return
	}
	if l.active[resource] += change; l.active[resource] == 0 {
		delete(l.active, resource)
	}
}

// expire forgets the points that were stored before the cutoff.
func (l *lastPoints) expire(cutoff int64) {
	for {
		key, last, found := l.byKey.Oldest()
		if !found || last.storedAt >= cutoff {
			return
		}
		l.forget(key)
	}
}

func (l *lastPoints) begin() { l.journaling = true }

// end keeps or undoes what was put since begin.
func (l *lastPoints) end(undo bool) {
	if undo {
		for _, change := range slices.Backward(l.journal) {
			if change.existed {
				l.restore(change.key, change.old)
			} else {
				l.forget(change.key)
			}
		}
	}
	l.journaling, l.journal = false, l.journal[:0]
	if cap(l.journal) > maxKeptJournal {
		l.journal = nil
	}
}
