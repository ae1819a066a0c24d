// Package lru is a map that knows its least recently written entry.
//
// Entries live in large blocks and link by number. With keys and values that hold no
// pointer, an entry needs no allocation and the garbage collector has nothing to scan.
// That is what lets a history hold millions of series.
package lru

import (
	"hash/maphash"
	"iter"
)

// Map is not safe for concurrent use. The zero value is empty and ready.
type Map[K comparable, V any] struct {
	index index
	// blocks holds the nodes, blockSize in each but the last, so that growth copies little.
	// Node 0 is the sentinel of a ring: its next is the oldest entry, and its prev the newest.
	blocks [][]node[K, V]
	// nodes counts them, and free is the first of a list of those that hold no entry.
	nodes, free int32
}

type node[K comparable, V any] struct {
	key        K
	value      V
	prev, next int32
}

const (
	blockSize = 1024
	// freed is the prev of a node that holds no entry.
	freed = -1
)

var seed = maphash.MakeSeed()

func hashOf[K comparable](key K) uint32 { return uint32(maphash.Comparable(seed, key)) }

// A Hint remembers where a key was, which saves the next lookup. The zero value, or
// one for another key or map, does no harm.
type Hint int32

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return m.index.count }

// Keys yields the keys, oldest first. The map must not change meanwhile.
func (m *Map[K, V]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		i := int32(0)
		for range m.Len() {
			if i = m.node(i).next; !yield(m.node(i).key) {
				return
			}
		}
	}
}

// Get returns the value for key, and leaves the order as it is.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	if v := m.Find(key, new(Hint)); v != nil {
		return *v, true
	}
	return value, false
}

// Find is Get with a hint, which it brings up to date. It returns nil, or a pointer that is
// valid until the map next changes.
func (m *Map[K, V]) Find(key K, hint *Hint) *V {
	i, _ := m.find(key, *hint)
	if *hint = Hint(i); i == 0 {
		return nil
	}
	return &m.node(i).value
}

// Put makes key the newest entry, and returns the value that it replaced.
func (m *Map[K, V]) Put(key K, value V) (old V, replaced bool) {
	v, replaced := m.Renew(key, 0)
	old, *v = *v, value
	return old, replaced
}

// Renew makes key the newest entry, with a zero value if it is new. It returns a pointer to
// the value, which is valid until the map next changes.
func (m *Map[K, V]) Renew(key K, hint Hint) (value *V, existed bool) {
	i, hash := m.find(key, hint)
	if existed = i != 0; existed {
		m.unlink(i)
	} else {
		i = m.allocate()
		m.index.add(slot{hash, i})
	}
	n, sentinel := m.node(i), m.node(0)
	n.key, n.prev, n.next = key, sentinel.prev, 0
	m.node(sentinel.prev).next = i
	sentinel.prev = i
	return &n.value, existed
}

// Oldest returns the least recently written entry.
func (m *Map[K, V]) Oldest() (key K, value V, ok bool) {
	if m.Len() == 0 {
		return key, value, false
	}
	n := m.node(m.node(0).next)
	return n.key, n.value, true
}

// Delete removes key, and returns the value that it had.
func (m *Map[K, V]) Delete(key K) (old V, deleted bool) {
	i, hash := m.find(key, 0)
	if i == 0 {
		return old, false
	}
	old = m.node(i).value
	m.index.remove(slot{hash, i})
	m.unlink(i)
	*m.node(i) = node[K, V]{prev: freed, next: m.free}
	m.free = i
	return old, true
}

// Trim removes the oldest entries until at most size are left.
func (m *Map[K, V]) Trim(size int) {
	for m.Len() > size {
		m.Delete(m.node(m.node(0).next).key)
	}
}

func (m *Map[K, V]) node(i int32) *node[K, V] {
	return &m.blocks[uint32(i)/blockSize][uint32(i)%blockSize]
}

// find returns the number of key's node, or 0. It returns key's hash too, unless the hint was right.
func (m *Map[K, V]) find(key K, hint Hint) (i int32, hash uint32) {
	if i = int32(hint); 0 < i && i < m.nodes && m.node(i).key == key && m.node(i).prev != freed {
		return i, 0
	}
	if hash = hashOf(key); m.Len() == 0 {
		return 0, hash
	}
	for at := hash; ; at++ {
		if s := m.index.slots[m.index.wrap(at)]; s.node == 0 || s.hash == hash && m.node(s.node).key == key {
			return s.node, hash
		}
	}
}

func (m *Map[K, V]) unlink(i int32) {
	n := m.node(i)
	m.node(n.prev).next, m.node(n.next).prev = n.next, n.prev
}

func (m *Map[K, V]) allocate() int32 {
	if i := m.free; i != 0 {
		m.free = m.node(i).next
		return i
	}
	switch {
	case m.nodes == 0:
		// The first block starts with the sentinel alone, so that a small map stays small.
		m.blocks, m.nodes = [][]node[K, V]{make([]node[K, V], 1)}, 1
	case m.nodes%blockSize == 0:
		m.blocks = append(m.blocks, make([]node[K, V], 0, blockSize))
	}
	last := &m.blocks[len(m.blocks)-1]
	*last = append(*last, node[K, V]{})
	m.nodes++
	return m.nodes - 1
}
