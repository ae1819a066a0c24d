// Package oldest has a heap that gives the oldest of its items, and can remove any.
package oldest

import "container/heap"

// Entry is an item's place in a Heap. An item embeds one.
type Entry struct {
	time int64
	// place counts from 1. It is 0 while the item is in no heap.
	place int
}

// Time returns the time that the item has in its heap.
func (e *Entry) Time() int64 { return e.time }

func (e *Entry) entry() *Entry { return e }

// Item is a pointer to a struct that embeds an Entry.
type Item interface{ entry() *Entry }

// Heap is not safe for concurrent use. The zero value is empty.
type Heap[T Item] struct{ items items[T] }

// All returns the items in no order. The slice is valid until the next change.
func (h *Heap[T]) All() []T { return h.items }

// Oldest returns the item with the least time.
func (h *Heap[T]) Oldest() (item T, time int64, found bool) {
	if len(h.items) == 0 {
		return item, 0, false
	}
	return h.items[0], h.items[0].entry().time, true
}

// Few returns up to n items with the least times, oldest first.
func (h *Heap[T]) Few(n int) (few []T) {
	for len(few) < n && len(h.items) > 0 {
		few = append(few, h.items[0])
		h.Remove(h.items[0])
	}
	for _, item := range few {
		h.Add(item, item.entry().time)
	}
	return few
}

// Add adds an item. One that is there already keeps the earlier of its two times.
func (h *Heap[T]) Add(item T, time int64) {
	if e := item.entry(); e.place == 0 {
		e.time = time
		heap.Push(&h.items, item)
	} else if time < e.time {
		e.time = time
		heap.Fix(&h.items, e.place-1)
	}
}

// Remove removes an item, if it is there.
func (h *Heap[T]) Remove(item T) {
	if e := item.entry(); e.place != 0 {
		heap.Remove(&h.items, e.place-1)
		e.place = 0
	}
}

// items is a [heap.Interface].
type items[T Item] []T

func (s *items[T]) Len() int           { return len(*s) }
func (s *items[T]) Less(i, j int) bool { return (*s)[i].entry().time < (*s)[j].entry().time }

func (s *items[T]) Swap(i, j int) {
	all := *s
	all[i], all[j] = all[j], all[i]
	all[i].entry().place, all[j].entry().place = i+1, j+1
}

func (s *items[T]) Push(item any) {
	*s = append(*s, item.(T))
	item.(T).entry().place = len(*s)
}

func (s *items[T]) Pop() any {
	last := len(*s) - 1
	clear((*s)[last:])
	*s = (*s)[:last]
	return nil
}
