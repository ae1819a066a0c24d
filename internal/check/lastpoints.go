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

// get returns the last point of the sample's series, and notes in s where it was found.
func (l *lastPoints) get(s *Sample) (lastPoint, bool) {
	// Exporters tend to write their series in the same order each time, which is then
	// the order of their slots.
	s.slot = cmp.Or(s.slot, l.lastSlot+1)
	last, found := l.byKey.GetAt(s.Key, &s.slot)
	l.lastSlot = s.slot
	return last, found
}

func (l *lastPoints) activeOn(resource uint64) int { return int(l.active[resource]) }

func (l *lastPoints) put(s *Sample, last lastPoint) {
	old, existed := l.replace(s.Key, s.slot, last)
	if l.journaling {
		l.journal = append(l.journal, replacedPoint{s.Key, old, existed})
	}
}

func (l *lastPoints) replace(key series.Key, slot lru.Hint, last lastPoint) (old lastPoint, existed bool) {
	old, existed = l.byKey.PutAt(key, slot, last)
	if old.resource != last.resource {
		l.count(old.resource, -1)
		l.count(last.resource, +1)
	}
	if l.byKey.Len() > l.size {
		oldest, _, _ := l.byKey.Oldest()
		l.forget(oldest)
	}
	return old, existed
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
				l.replace(change.key, 0, change.old)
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
