package scheduler

import (
	"iter"

	"github.com/tsgate/tsgate/internal/series"
)

const minBuckets = 1 << 10

// tails finds the newest waiting point of each series.
//
// It is a hash table chained through the points. A map of the same keys is several
// times the size and takes three dependent loads to search, and missing the cache
// there was a tenth of all that a write costs.
type tails struct {
	buckets []*Point
	count   int
}

func newTails() tails { return tails{buckets: make([]*Point, minBuckets)} }

func (t *tails) bucket(key series.Key) **Point { return &t.buckets[key.Bucket(len(t.buckets))] }

// link returns the pointer to the series' tail, or the nil one at the end of its chain.
func (t *tails) link(key series.Key) **Point {
	at := t.bucket(key)
	for *at != nil && (*at).Checked.Key != key {
		at = &(*at).sibling
	}
	return at
}

// get returns the series' tail, or nil.
func (t *tails) get(key series.Key) *Point { return *t.link(key) }

// swap makes p its series' tail, and returns the one before, or nil.
func (t *tails) swap(p *Point) *Point {
	at := t.link(p.Checked.Key)
	old := *at
	if *at = p; old != nil {
		p.sibling, old.sibling = old.sibling, nil
	} else if t.count++; t.count > len(t.buckets)/4 {
		t.resize(2 * len(t.buckets))
	}
	return old
}

// remove takes out a tail whose series has no other point.
func (t *tails) remove(p *Point) {
	*t.link(p.Checked.Key), p.sibling = p.sibling, nil
	t.count--
}

func (t *tails) resize(size int) {
	old := t.buckets
	t.buckets = make([]*Point, size)
	for _, p := range old {
		for p != nil {
			at, next := t.bucket(p.Checked.Key), p.sibling
			p.sibling, *at = *at, p
			p = next
		}
	}
}

func (t *tails) all() iter.Seq[*Point] {
	return func(yield func(*Point) bool) {
		for _, p := range t.buckets {
			for ; p != nil; p = p.sibling {
				if !yield(p) {
					return
				}
			}
		}
	}
}
