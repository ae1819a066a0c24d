package scheduler

import (
	"container/list"
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/oldest"
)

const (
	// What a point and a series take of the index, in bytes.
	indexedPointBytes  = 32
	indexedSeriesBytes = 176
	// A series' first shallowPoints may use all of the index, and the rest only its spare half.
	shallowPoints = 8
	// maxIndexedPoints bounds one series' part, and so the cost of sorting a late point in.
	maxIndexedPoints = 4096
)

// index finds each series' points on disk.
type index struct {
	budget    *budget.Budget
	series    map[series.Key]*indexedSeries
	unindexed keyCounts
}

// indexedSeries is a series that has points in the index.
type indexedSeries struct {
	key  series.Key
	lane *lane
	// points is never empty while the series is in the index. The oldest is first.
	points []indexedPoint
	// wanted is its place in the lane's list of that name, or nil.
	wanted *list.Element
	// Entry is its place among the lane's blocked series.
	oldest.Entry
	// owed is the flag of that name for its next point.
	owed bool
}

type indexedPoint struct {
	end    int64
	record *Record
	// run is the low bits of the start time, which are enough to tell a series' runs apart.
	run     uint32
	ordinal int32
}

func newIndex(bytes int) index {
	return index{
		budget: budget.New(budget.Load{Items: math.MaxInt, Bytes: bytes}, budget.Load{Items: 200, Bytes: 200 * (indexedPointBytes + indexedSeriesBytes)}),
		series: map[series.Key]*indexedSeries{},
	}
}

// add indexes a point if it fits in room, and reports whether it did.
func (x *index) add(l *lane, p *Point, room *budget.Room) bool {
	q := x.series[p.Checked.Key]
	switch {
	case q == nil && room.Take(indexedPointBytes+indexedSeriesBytes):
		q = &indexedSeries{key: p.Checked.Key, lane: l}
		x.series[q.key] = q
	case q == nil || q.lane != l:
		return false
	case len(q.points) < shallowPoints && room.Take(indexedPointBytes):
	case len(q.points) < maxIndexedPoints && room.TakeSpare(indexedPointBytes):
	default:
		return false
	}
	at := sort.Search(len(q.points), func(i int) bool { return q.points[i].end > p.Checked.End })
	q.points = slices.Insert(q.points, at, indexedPoint{p.Checked.End, p.Storage.Record, uint32(p.Checked.Start), p.Storage.Ordinal})
	return true
}

// isNext reports whether p is the series' oldest indexed point. The series may be nil.
func (q *indexedSeries) isNext(p *Point) bool {
	return q != nil && len(q.points) > 0 && q.points[0].record == p.Storage.Record && q.points[0].ordinal == p.Storage.Ordinal
}

// keep leaves a series only some of its points, and returns the room that this frees.
func (x *index) keep(q *indexedSeries, points []indexedPoint) budget.Load {
	n := len(q.points) - len(points)
	freed := budget.Load{Items: n, Bytes: n * indexedPointBytes}
	if q.points = points; len(points) == 0 {
		q.unwant()
		q.lane.blocked.Remove(q)
		delete(x.series, q.key)
		freed.Bytes += indexedSeriesBytes
	} else if len(points)&(len(points)-1) == 0 {
		q.points = slices.Clone(points) // so that a series that was once deep does not keep that memory
	}
	return freed
}

// forget takes a record's points out.
func (x *index) forget(r *Record) {
	for _, q := range x.series {
		if inRecord := func(at indexedPoint) bool { return at.record == r }; slices.ContainsFunc(q.points, inRecord) {
			x.budget.Release(q.lane.Project, x.keep(q, slices.DeleteFunc(q.points, inRecord)), false)
		}
	}
	// The keys of its unindexed points are not known. They stay counted until there are no others.
	for _, word := range r.unindexed.Bits() {
		x.unindexed.forget(bits.OnesCount(uint(word)))
	}
	r.unindexed.SetInt64(0)
}

func (q *indexedSeries) unwant() {
	if q.wanted != nil {
		q.lane.wanted.Remove(q.wanted)
		q.wanted = nil
	}
}

// keyCounts is a counting Bloom filter of series' keys. The zero value is empty.
type keyCounts struct {
	// counts is nil while total is 0.
	counts *[1 << 16]int32
	total  int
}

func (c *keyCounts) add(key series.Key, n int32) {
	if c.counts == nil {
		c.counts = new([1 << 16]int32)
	}
	c.counts[uint16(key.Hi)] += n
	c.counts[uint16(key.Lo)] += n
	c.forget(int(-n))
}

func (c *keyCounts) forget(n int) {
	if c.total -= n; c.total == 0 {
		c.counts = nil
	}
}

func (c *keyCounts) mayHave(key series.Key) bool {
	return c.counts != nil && c.counts[uint16(key.Hi)] > 0 && c.counts[uint16(key.Lo)] > 0
}
