package relay

import (
	"hash/maphash"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/series"
)

// sharing looks at a sample of the series, so that its cost does not grow with the traffic.
const (
	watchedSeries   = 4096
	seriesPerExport = 200
	seriesPerSecond = 400
	// A series that has not been written for watchTime gives up its slot.
	watchTime = 5 * time.Minute
)

// sharing notices two OTLP clients that write one series. That happens when their
// resources do not differ in any attribute that the mapping keeps.
type sharing struct {
	limiter *rate.Limiter
	seed    maphash.Seed

	mu       sync.Mutex
	identity series.Identity
	// slots is a map so that a relay with few series pays for few.
	slots map[uint64]watched
}

type watched struct {
	key  series.Key
	seen time.Time
	// last wrote the series most recently, and other before it.
	last, other author
	end         int64
}

// An author is one run of a program, as far as its points show.
type author struct {
	name     string
	resource uint64
	// start is that of a cumulative point, and otherwise 0.
	start int64
}

func newSharing() *sharing {
	return &sharing{limiter: rate.NewLimiter(seriesPerSecond, 10*seriesPerSecond), seed: maphash.MakeSeed(), slots: map[uint64]watched{}}
}

// observe calls report for the first series of the batch that another client writes too.
func (s *sharing) observe(batch *otlp.Batch, clients []client, report func(described, client, other string)) {
	sample, now := batch.Series[:min(len(batch.Series), seriesPerExport)], time.Now()
	if !s.limiter.AllowN(now, len(sample)) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	reported := false
	for i, ts := range sample {
		s.identity.Load(batch.Project, ts)
		key := s.identity.Key()
		c, interval := clients[batch.Origins[i].Resource], ts.GetPoints()[0].GetInterval()
		by, end := author{name: c.name, resource: c.resource}, check.Micros(interval.GetEndTime())
		if interval.GetStartTime() != nil {
			by.start = check.Micros(interval.GetStartTime())
		}

		slot := maphash.Comparable(s.seed, key) % watchedSeries
		switch w := s.slots[slot]; {
		case now.Sub(w.seen) > watchTime:
			s.slots[slot] = watched{key: key, seen: now, last: by, end: end}
		case w.key == key:
			if w.conflictsWith(by) && !reported {
				report(describe(ts), by.name, w.last.name)
				reported = true
			}
			if by != w.last {
				w.last, w.other = by, w.last
			}
			w.seen, w.end = now, end
			s.slots[slot] = w
		}
	}
}

// conflictsWith tells a second client from a restart of the first. A restart keeps its
// name, starts after the last point of the run before, and never gives the series back.
func (w *watched) conflictsWith(by author) bool {
	if by == w.last {
		return false
	}
	overlaps := by.start != 0 && by.start != w.last.start && by.start < w.end
	return by == w.other || by.name != w.last.name || overlaps
}

var attributeSeed = maphash.MakeSeed()

// hashAttributes does not depend on the order of the attributes.
func hashAttributes(attributes map[string]string) (sum uint64) {
	for key, value := range attributes {
		sum += maphash.Comparable(attributeSeed, [2]string{key, value})
	}
	return sum
}
