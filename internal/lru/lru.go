// Package lru is a map that knows its least recently written entry.
//
// Entries live in one slice and link by index. With plain keys and values that
// leaves nothing to allocate per entry and nothing for the collector to scan,
// which is what lets a history hold millions of series.
package lru

import (
	"iter"
	"maps"
)

// Map is not safe for concurrent use. The zero value is empty and ready.
type Map[K comparable, V any] struct {
	index map[K]int32
	// nodes[0] is the ring's sentinel: its next is the oldest entry.
	nodes []node[K, V]
	free  int32
}

type node[K comparable, V any] struct {
	key        K
	value      V
	prev, next int32
}

// freed is the prev of a node that holds no entry.
const freed = -1

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return len(m.index) }

// Keys yields the keys in no particular order.
func (m *Map[K, V]) Keys() iter.Seq[K] { return maps.Keys(m.index) }

// A Hint remembers where a key was, which spares the next lookup. The zero value, or
// one for another key or map, does no harm.
type Hint int32

// Get returns the value for key, and leaves the order as it is.
func (m *Map[K, V]) Get(key K) (value V, ok bool) { return m.GetAt(key, new(Hint)) }

// GetAt is Get with a hint, which it brings up to date.
func (m *Map[K, V]) GetAt(key K, hint *Hint) (value V, ok bool) {
	if *hint = Hint(m.find(key, *hint)); *hint == 0 {
		return value, false
	}
	return m.nodes[*hint].value, true
}

// find returns 0 if key is absent.
func (m *Map[K, V]) find(key K, hint Hint) int32 {
	if hint > 0 && int(hint) < len(m.nodes) && m.nodes[hint].key == key && m.nodes[hint].prev != freed {
		return int32(hint)
	}
	return m.index[key]
}

// Put makes key the newest entry, and returns the value that it replaced.
func (m *Map[K, V]) Put(key K, value V) (old V, replaced bool) { return m.PutAt(key, 0, value) }

// PutAt is Put with a hint.
func (m *Map[K, V]) PutAt(key K, hint Hint, value V) (old V, replaced bool) {
	i := m.find(key, hint)
	if replaced = i != 0; replaced {
		old = m.nodes[i].value
		m.unlink(i)
	} else {
		i = m.allocate()
		m.index[key] = i
	}
	newest := m.nodes[0].prev
	m.nodes[i] = node[K, V]{key: key, value: value, prev: newest}
	m.nodes[newest].next, m.nodes[0].prev = i, i
	return old, replaced
}

// Oldest returns the least recently written entry.
func (m *Map[K, V]) Oldest() (key K, value V, ok bool) {
	if len(m.index) == 0 {
		return key, value, false
	}
	n := &m.nodes[m.nodes[0].next]
	return n.key, n.value, true
}

// Delete removes key, and returns the value that it had.
func (m *Map[K, V]) Delete(key K) (old V, deleted bool) {
	i, deleted := m.index[key]
	if !deleted {
		return old, false
	}
	old = m.nodes[i].value
	delete(m.index, key)
	m.unlink(i)
	m.nodes[i] = node[K, V]{prev: freed, next: m.free}
	m.free = i
	return old, true
}

// Trim removes the oldest entries until at most size are left.
func (m *Map[K, V]) Trim(size int) {
	for len(m.index) > size {
		m.Delete(m.nodes[m.nodes[0].next].key)
	}
}

func (m *Map[K, V]) unlink(i int32) {
	n := &m.nodes[i]
	m.nodes[n.prev].next, m.nodes[n.next].prev = n.next, n.prev
}

func (m *Map[K, V]) allocate() int32 {
	if m.index == nil {
		m.index, m.nodes = map[K]int32{}, make([]node[K, V], 1)
	}
	if i := m.free; i != 0 {
		m.free = m.nodes[i].next
		return i
	}
	m.nodes = append(m.nodes, node[K, V]{})
	return int32(len(m.nodes) - 1)
}
