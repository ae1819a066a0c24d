package series

import (
	"math/bits"
	"math/rand/v2"
)

// scramble is odd and random, so that nobody can choose labels whose keys share a bucket.
var scramble = rand.Uint64() | 1

// Bucket returns the key's place in a hash table of the given size. It differs from
// one process to the next.
func (k Key) Bucket(size int) int {
	place, _ := bits.Mul64(k.Lo*scramble, uint64(size))
	return int(place)
}

// Index finds the series that repeat within one request. A key is a hash already,
// so this costs a third of a map. The zero value is empty and ready.
type Index struct {
	// buckets holds places in entries, from 1. At least half of it is 0.
	buckets []int32
	entries []indexEntry
}

type indexEntry struct {
	key   Key
	first int
}

const (
	smallIndex = 1024
	// largeIndex is the size above which Reset does not keep the memory.
	largeIndex = 16 * smallIndex
)

// Reset empties the index.
func (x *Index) Reset() {
	switch {
	case len(x.buckets) > largeIndex:
		*x = Index{}
	case len(x.entries) > 0:
		clear(x.buckets)
		x.entries = x.entries[:0]
	}
}

// Find returns the position that key was first added with.
func (x *Index) Find(key Key) (first int, found bool) {
	if len(x.entries) == 0 {
		return 0, false
	}
	if entry := *x.bucket(key); entry != 0 {
		return x.entries[entry-1].first, true
	}
	return 0, false
}

// Add returns the position that key was first added with, which is this one if it is new.
func (x *Index) Add(key Key, position int) (first int) {
	if 2*len(x.entries) >= len(x.buckets) {
		x.buckets = make([]int32, max(smallIndex, 2*len(x.buckets)))
		for i, e := range x.entries {
			*x.bucket(e.key) = int32(i + 1)
		}
	}
	entry := x.bucket(key)
	if *entry == 0 {
		x.entries = append(x.entries, indexEntry{key, position})
		*entry = int32(len(x.entries))
	}
	return x.entries[*entry-1].first
}

func (x *Index) bucket(key Key) *int32 {
	for i := key.Bucket(len(x.buckets)); ; i = (i + 1) & (len(x.buckets) - 1) {
		if entry := &x.buckets[i]; *entry == 0 || x.entries[*entry-1].key == key {
			return entry
		}
	}
}
