package totals

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tsgate/tsgate/internal/series"
)

// Counts says how full the table is.
type Counts struct {
	// Streams are tracked, up to Limit. Full is also set if their memory has run out.
	Streams, Limit int
	Full           bool
	// Untracked counts the points that were passed on unchanged for lack of room.
	Untracked int64
	// Held counts the points that wait for their time.
	Held int
	// Merged counts the series that add up several streams.
	Merged int
	// MovedUntil is the latest end time that the table has moved a point to.
	MovedUntil int64
}

// Counts returns the table's counts.
func (t *Table) Counts() Counts {
	c := t.counts
	c.Streams, c.Limit, c.Held, c.Merged = t.tracked(), t.cfg.MaxStreams, t.held.Len(), t.sharing.mergedCount
	c.Full = c.Streams >= c.Limit || t.isOutOfMemory()
	return c
}

// An Example is a series that several streams write.
type Example struct {
	Series string
	// Producer names the one that was heard last.
	Producer string
	// Streams is how many are added up, or 0 if they cannot be told apart.
	Streams  int
	LastSeen time.Time
}

// Merged returns the series that add up the most streams.
func (t *Table) Merged() []Example { return t.sharing.merged.list() }

// Shared returns some series whose writers cannot be told apart.
func (t *Table) Shared() []Example { return t.sharing.writers.list() }

// sharing is what the status page shows. It changes nothing that is stored.
type sharing struct {
	mergedCount     int
	merged, writers examples
}

func (s *sharing) countMerged(key series.Key, isMerged bool) {
	if isMerged {
		s.mergedCount++
	} else {
		s.mergedCount--
		delete(s.merged.byKey, key)
	}
}

func (s *sharing) noteMerged(p *Point, streams int, now int64) { s.merged.note(p, streams, now) }
func (s *sharing) noteWriters(p *Point, now int64)             { s.writers.note(p, 0, now) }

const (
	maxExamples = 10
	// An example that has not been seen for staleAfter gives way to any other.
	staleAfter = 10 * minute
)

// examples keeps the series with the most streams.
type examples struct {
	byKey map[series.Key]*Example
	// Until recheckAt, a series needs more streams than least to get in.
	least     int
	recheckAt int64
}

func (e *examples) note(p *Point, streams int, now int64) {
	if old := e.byKey[p.Sample.Key]; old != nil {
		old.Streams, old.LastSeen = streams, time.UnixMicro(now)
		return
	}
	if len(e.byKey) >= maxExamples && (streams <= e.least && now < e.recheckAt || !e.evict(streams, now)) {
		return
	}
	if e.byKey == nil {
		e.byKey = map[series.Key]*Example{}
	}
	producer := strings.Clone(series.Truncate(cmp.Or(p.Producer.Attributes["service.name"], p.Source), 200))
	e.byKey[p.Sample.Key] = &Example{series.DescribeWithResource(p.Series), producer, streams, time.UnixMicro(now)}
}

// evict removes an example that is stale or has fewer streams, and reports whether there was one.
func (e *examples) evict(streams int, now int64) bool {
	var weakest series.Key
	e.least, e.recheckAt = streams, now+minute
	found := false
	for key, old := range e.byKey {
		if now-old.LastSeen.UnixMicro() > staleAfter {
			delete(e.byKey, key)
			e.recheckAt = 0
			return true
		}
		if old.Streams < e.least {
			weakest, e.least, found = key, old.Streams, true
		}
	}
	if found {
		delete(e.byKey, weakest)
	}
	return found
}

func (e *examples) list() []Example {
	all := make([]Example, 0, len(e.byKey))
	for _, example := range e.byKey {
		all = append(all, *example)
	}
	slices.SortFunc(all, func(a, b Example) int { return cmp.Or(b.Streams-a.Streams, strings.Compare(a.Series, b.Series)) })
	return all
}
