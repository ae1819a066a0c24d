package prepare

import (
	"slices"
	"sync"
)

// maxPooledScratch is the length above which scratch space is not kept for the next request.
const maxPooledScratch = 1 << 15

var scratches = sync.Pool{New: func() any { return new([]int32) }}

// groupBySeries brings each series' points together, in place. The series stay in the order
// that they first appear, and their points in the order given. It reports whether any series
// has more than one point.
//
// It is a counting sort, which needs 12 bytes a point, since a request may have millions.
func groupBySeries[P Point](points []P) (repeats bool) {
	n := len(points)
	if n < 2 {
		return false
	}
	scratch := scratches.Get().(*[]int32)
	if *scratch = slices.Grow((*scratch)[:0], 3*n)[:3*n]; cap(*scratch) <= maxPooledScratch {
		defer scratches.Put(scratch)
	}
	place, table := (*scratch)[:n], (*scratch)[n:]

	// For now, a point's place is the index of its series' first point.
	if !findFirsts(points, place, table) {
		return false
	}
	next := table[:n]
	clear(next)
	for _, first := range place {
		next[first]++
	}
	var total int32
	for first, count := range next {
		next[first], total = total, total+count
	}
	for i, first := range place {
		place[i] = next[first]
		next[first]++
	}

	// Each swap puts one point in its place.
	for i := range points {
		for to := place[i]; int(to) != i; to = place[i] {
			points[i], points[to] = points[to], points[i]
			place[i], place[to] = place[to], to
		}
	}
	return true
}

// findFirsts sets firsts[i] to the index of the first point of the series of points[i], and
// reports whether any series repeats. It uses table, which must be longer than points, as a
// hash table of those indexes plus one.
func findFirsts[P Point](points []P, firsts, table []int32) (repeats bool) {
	clear(table)
	for i, p := range points {
		key := p.Sample().Key
		at := key.Bucket(len(table))
		for table[at] != 0 && points[table[at]-1].Sample().Key != key {
			if at++; at == len(table) {
				at = 0
			}
		}
		if table[at] == 0 {
			table[at] = int32(i + 1)
		} else {
			repeats = true
		}
		firsts[i] = table[at] - 1
	}
	return repeats
}
