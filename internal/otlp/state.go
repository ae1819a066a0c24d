package otlp

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Times are in nanoseconds.
const (
	// tick is the least difference in time that the service keeps.
	tick = int64(time.Microsecond)
	// resetGap is the least time from a series' last end to its next start.
	resetGap = int64(rule.ResetGap)
)

// state is what a Mapper keeps from one export to the next.
type state struct {
	mu      sync.Mutex
	entries lru.Map[series.Key, *entry]
	// weight is the sum of the entries' weights, and is kept within limit.
	weight, limit int
	// groups holds the fingerprints of the latest groups of deltas. See addDeltas.
	groups lru.Map[uint64, struct{}]
	// after is the horizon of an earlier mapper, and horizon is this one's, which includes it.
	after, horizon Horizon
	// hasBaselines is set once a series has needed a baseline. Until then, a cumulative
	// point with a start time is not looked up at all.
	hasBaselines atomic.Bool
}

// entry is the state of one series: a total of deltas, a baseline, or for an info
// series only the time of its last point.
type entry struct {
	start, end int64
	// value is the total or the baseline.
	value value
	// recent holds the fingerprints of the latest deltas, newest first.
	recent [recentDeltas]uint32
	// run is set for a baseline.
	run *run
	// used is when the entry was last put, by the mapper's clock.
	used   int64
	weight int32
	// moved is set once StartRefused has moved a total's start.
	moved bool
}

// numbersPerEntry is how many of a histogram's counts and bounds take as much memory
// as an entry for a number.
const numbersPerEntry = 24

// get returns nil for a series that has no entry. It needs the lock.
func (s *state) get(key series.Key) *entry {
	e, _ := s.entries.Get(key)
	return e
}

// put makes e the series' entry and the newest one. It then forgets the entries that
// are over the limit, or have not been used for a day. It needs the lock.
func (s *state) put(key series.Key, e *entry, now int64) {
	if old, replaced := s.entries.Put(key, e); replaced {
		s.weight -= int(old.weight)
	}
	e.used, e.weight = now, 1
	if b := e.value.buckets; b != nil {
		e.weight += 1 + int32((cap(b.counts)+len(b.bounds))/numbersPerEntry)
	}
	s.weight += int(e.weight)
	for {
		oldestKey, oldest, _ := s.entries.Oldest()
		if oldest == e || s.weight <= s.limit && now-oldest.used <= int64(rule.ActiveWindow) {
			return
		}
		s.forget(oldestKey)
	}
}

// forget needs the lock.
func (s *state) forget(key series.Key) {
	if old, deleted := s.entries.Delete(key); deleted {
		s.weight -= int(old.weight)
	}
}
