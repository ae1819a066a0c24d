// Package store keeps the emulator's points.
//
// Points live in one log, in order of arrival, and each links to the one before
// it in its series. Retention cuts the head of the log, and a series goes with
// its last point. The log holds no pointers and a series' labels are one
// string, so the garbage collector has next to nothing to scan.
//
// A Store is not safe for concurrent use.
package store

import (
	"unsafe"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/series"
)

// Limits bound a store. When either is passed, the oldest points are evicted.
type Limits struct{ Points, Bytes int }

// Counts say what became of the points that were added.
type Counts struct {
	// Series and Points are held now.
	Series, Points int
	// Resent points replaced one with the same end time.
	Resent int
	// Erased points were overlapped by a reset, or their metric was deleted.
	Erased int
	// Overlapped are the erased points that a reset overlapped.
	Overlapped int
	Evicted    int
}

// Write is one accepted point. Times are in microseconds since the epoch.
type Write struct {
	Project, Client string
	Key             series.Key
	Kind            metric.MetricDescriptor_MetricKind
	Start, End      int64
	Value           *monitoringpb.TypedValue
	// Series has the types and labels. Its points are not read.
	Series *monitoringpb.TimeSeries
}

// MetricID names a metric in a project.
type MetricID struct{ Project, Type string }

// Metric is how much of a metric is held.
type Metric struct {
	MetricID
	Series, Points int
}

// A position is an index in the log. It is never reused.
type position = int64

// none is the position before a series' first point.
const none position = -1

type point struct {
	start, end int64
	previous   position
	// value is a scalar's bits, or the address of an encoded value in Store.blobs.
	value     uint64
	size      int32 // of an encoded value
	slot      int32
	valueType uint8
	erased    bool
	// continued is set if the series' next point has the same start, and so holds this one's count.
	continued bool
}

// An entry is a series. Its slot in Store.entries is free if metric is nil.
type entry struct {
	key        series.Key
	metric     *Metric
	labels     string
	client     string
	born, last position
	points     int32
	kind       metric.MetricDescriptor_MetricKind
}

const (
	pointBytes = int(unsafe.Sizeof(point{}))
	// entryBytes allows for the index as well.
	entryBytes = int(unsafe.Sizeof(entry{})) + 40
)

// Store holds points within its limits.
type Store struct {
	limits Limits
	counts Counts
	bytes  int

	log   paged[point]
	blobs blobs

	entries paged[entry]
	free    []int32
	slots   map[series.Key]int32
	// lastSlot is that of the series last written.
	lastSlot int32
	metrics  map[MetricID]*Metric
	evicted  evictedTotals
	scratch  []byte
}

// New returns an empty store.
func New(limits Limits) *Store {
	return &Store{
		limits: limits, slots: map[series.Key]int32{}, metrics: map[MetricID]*Metric{},
		evicted: evictedTotals{byMetric: map[MetricID]*float64{}, open: map[series.Key]evictedRun{}},
	}
}

// Counts says what became of the points.
func (s *Store) Counts() Counts {
	c := s.counts
	c.Series = len(s.slots)
	return c
}

// Add stores a point, and reports whether it is new: it is not if it replaces one with
// the same end. The store keeps no reference to the point's messages.
func (s *Store) Add(w *Write) (isNew bool) {
	resent := s.counts.Resent
	slot, known := s.slotOf(w.Key)
	if known {
		s.supersede(s.entry(slot), w)
	} else {
		slot = s.open(w)
		s.evicted.resume(w)
	}
	s.lastSlot = slot
	e := s.entry(slot)
	if last := s.at(e.last); last != nil {
		last.continued = last.start == w.Start
	}
	p := point{start: w.Start, end: w.End, previous: e.last, slot: slot}
	s.encodeValue(&p, w.Value)
	e.last, e.client = s.log.next, w.Client
	s.log.push(p)
	s.bytes += pointBytes + int(p.size)
	s.count(e, 1)

	for s.log.len() > s.limits.Points || s.bytes > s.limits.Bytes && s.log.len() > 0 {
		s.evictOldest()
	}
	return s.counts.Resent == resent
}

// slotOf tries the slot after the last one written before it asks the index. Exporters tend
// to write their series in the same order each time, which is then the order of their slots.
func (s *Store) slotOf(key series.Key) (slot int32, known bool) {
	if next := s.lastSlot + 1; int(next) < s.entries.len() {
		if e := s.entry(next); e.key == key && e.metric != nil {
			return next, true
		}
	}
	slot, known = s.slots[key]
	return slot, known
}

// Has reports whether the series holds a point with that end.
func (s *Store) Has(key series.Key, end int64) bool {
	slot, known := s.slots[key]
	if !known {
		return false
	}
	p := s.at(s.entry(slot).last)
	for p != nil && p.end > end {
		p = s.at(p.previous)
	}
	return p != nil && p.end == end
}

// LastClient returns who wrote the series' newest point, or "" if none is held.
func (s *Store) LastClient(key series.Key) string {
	if slot, ok := s.slots[key]; ok {
		return s.entry(slot).client
	}
	return ""
}

// Delete erases a metric's series.
func (s *Store) Delete(id MetricID) {
	delete(s.evicted.byMetric, id)
	m := s.metrics[id]
	for slot := int32(0); m != nil && m.Series > 0; slot++ {
		if e := s.entry(slot); e.metric == m {
			s.counts.Erased += int(e.points)
			s.count(e, -int(e.points))
			s.release(slot)
		}
	}
}

func (s *Store) entry(slot int32) *entry { return s.entries.at(int64(slot)) }

// at returns nil for a point that was evicted, and for none.
func (s *Store) at(pos position) *point {
	if pos < s.log.first {
		return nil
	}
	return s.log.at(pos)
}

func (s *Store) count(e *entry, n int) {
	e.points += int32(n)
	e.metric.Points += n
	s.counts.Points += n
}

// supersede erases the points that the service forgets when it takes w: one
// with the same end, and those whose interval a new start falls inside.
func (s *Store) supersede(e *entry, w *Write) {
	for p := s.at(e.last); p != nil; p = s.at(e.last) {
		switch {
		case p.end == w.End:
			s.counts.Resent++
		case p.start < w.Start && w.Start < p.end:
			s.counts.Erased++
			s.counts.Overlapped++
		default:
			return
		}
		p.erased = true
		e.last = p.previous
		s.count(e, -1)
	}
}

func (s *Store) open(w *Write) int32 {
	id := MetricID{w.Project, w.Series.GetMetric().GetType()}
	m := s.metrics[id]
	if m == nil {
		m = &Metric{MetricID: id}
		s.metrics[id] = m
		s.bytes += m.bytes()
	}
	m.Series++
	s.scratch = appendLabels(s.scratch[:0], w.Series)
	e := entry{key: w.Key, metric: m, labels: string(s.scratch), born: s.log.next, last: none, kind: w.Kind}
	if e.kind == metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED {
		// Neither the series nor a descriptor gave the kind, so the interval tells.
		if e.kind = metric.MetricDescriptor_GAUGE; w.Start < w.End {
			e.kind = metric.MetricDescriptor_CUMULATIVE
		}
	}
	s.bytes += entryBytes + len(e.labels)

	slot := int32(s.entries.len())
	if n := len(s.free); n > 0 {
		slot, s.free = s.free[n-1], s.free[:n-1]
		*s.entry(slot) = e
	} else {
		s.entries.push(e)
	}
	s.slots[w.Key] = slot
	return slot
}

func (s *Store) release(slot int32) {
	e := s.entry(slot)
	if e.metric.Series--; e.metric.Series == 0 {
		delete(s.metrics, e.metric.MetricID)
		s.bytes -= e.metric.bytes()
	}
	delete(s.slots, e.key)
	s.bytes -= entryBytes + len(e.labels)
	*e = entry{}
	s.free = append(s.free, slot)
}

func (s *Store) evictOldest() {
	pos := s.log.first
	p := s.log.pop()
	if p.size > 0 {
		s.blobs.freeBefore(p.value)
	}
	s.bytes -= pointBytes + int(p.size)

	e := s.entry(p.slot)
	if p.erased || e.metric == nil || pos < e.born {
		return // already counted as resent or erased
	}
	s.keepTotal(e, &p)
	s.counts.Evicted++
	s.count(e, -1)
	if e.points == 0 {
		s.release(p.slot)
	}
}

func (m *Metric) bytes() int { return 2*int(unsafe.Sizeof(*m)) + len(m.Project) + len(m.Type) }
