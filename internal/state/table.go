package state

import (
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/tsgate/tsgate/internal/series"
)

// A row is a key, the length of its value plus one, and the value. The length of a row that
// is not in use is 0.
const (
	keyBytes    = 16
	headerBytes = keyBytes + 4
	minBuckets  = 64
)

// A Table maps keys to values. Rows live in large pages with no pointers, so a million of
// them cost the garbage collector nothing.
type Table struct {
	store *Store
	id    TableID

	// buckets is a hash table with linear probing. At least a third of it is empty.
	buckets []place
	classes []sizeClass
	len     int
	bytes   int
	// last is the row that was last found or put, or 0.
	last place
}

// A place is a row's size class and its slot there, plus one. The zero place is no row.
type place uint32

const slotBits = 25

func placeOf(class, slot int) place { return place(class<<slotBits|slot) + 1 }
func (p place) class() int          { return int(p-1) >> slotBits }
func (p place) slot() int           { return int(p-1) & (1<<slotBits - 1) }

// A sizeClass holds the rows of one size.
type sizeClass struct {
	pages [][]byte
	// used counts the slots that have been handed out, and free lists those that came back.
	used int
	free []int32
	// next is the slot after the one that was last found or put.
	next int
}

// classFor returns the smallest class whose rows hold n bytes. There are four classes to
// each power of two, so a row wastes at most a fifth of its size.
func classFor(n int) int {
	n = max(n, 32) - 1
	shift := bits.Len(uint(n)) - 3
	return 4*(shift-2) + n>>shift - 7
}

func rowBytes(class int) int { return (4 + class%4) << (3 + class/4) }

// pageBits is the logarithm of a page's rows. A page of small rows has 16 to 28 KiB.
func pageBits(class int) int { return max(0, 9-class/4) }

func (t *Table) row(p place) []byte {
	class, slot := p.class(), p.slot()
	size, shift := rowBytes(class), pageBits(class)
	at := slot & (1<<shift - 1) * size
	return t.classes[class].pages[slot>>shift][at : at+size]
}

func keyOf(row []byte) series.Key {
	return series.Key{Hi: binary.LittleEndian.Uint64(row), Lo: binary.LittleEndian.Uint64(row[8:])}
}

// valueOf returns nil for a row that is not in use.
func valueOf(row []byte) []byte {
	n := int(binary.LittleEndian.Uint32(row[keyBytes:]))
	if n == 0 {
		return nil
	}
	return row[headerBytes : headerBytes+n-1 : headerBytes+n-1]
}

// find returns the bucket that has the key, or else the empty one where it belongs.
func (t *Table) find(key series.Key) int {
	for i := key.Bucket(len(t.buckets)); ; i = (i + 1) & (len(t.buckets) - 1) {
		if p := t.buckets[i]; p == 0 || keyOf(t.row(p)) == key {
			return i
		}
	}
}

// locate returns a key's row, or 0.
//
// Rows are handed out in order, and a sender repeats its series in the same order. So the row
// is most often the next of its size class, and reading it there saves the hash table's cache
// misses. A guess is used only if the row is in use and has the key, so it may be stale.
func (t *Table) locate(key series.Key) place {
	if t.len == 0 {
		return 0
	}
	if t.last != 0 && t.holds(t.last, key) {
		return t.last
	}
	for class := range t.classes {
		if c := &t.classes[class]; c.next < c.used && t.holds(placeOf(class, c.next), key) {
			return t.visit(placeOf(class, c.next))
		}
	}
	if p := t.buckets[t.find(key)]; p != 0 {
		return t.visit(p)
	}
	return 0
}

func (t *Table) holds(p place, key series.Key) bool {
	row := t.row(p)
	return keyOf(row) == key && valueOf(row) != nil
}

func (t *Table) visit(p place) place {
	t.last, t.classes[p.class()].next = p, p.slot()+1
	return p
}

// Len returns the number of rows.
func (t *Table) Len() int { return t.len }

// Bytes returns the memory that the rows take.
func (t *Table) Bytes() int { return t.bytes }

// Get returns a key's value, or nil. The bytes are valid until the table is next changed,
// and must not be written to.
func (t *Table) Get(key series.Key) []byte {
	if p := t.locate(key); p != 0 {
		return valueOf(t.row(p))
	}
	return nil
}

// Put sets a key's value to a copy of the given one.
func (t *Table) Put(key series.Key, value []byte) {
	t.store.journal.put(t.id, key, value)
	t.put(key, value)
}

// Delete removes a key, if the table has it.
func (t *Table) Delete(key series.Key) {
	if t.delete(key) {
		t.store.journal.delete(t.id, key)
	}
}

func (t *Table) put(key series.Key, value []byte) {
	old, class := t.locate(key), classFor(headerBytes+len(value))
	p := old
	// A value that shrinks a little keeps its row, since it may soon grow again.
	if old == 0 || old.class() < class || old.class() > class+2 {
		if 3*(t.len+1) > 2*len(t.buckets) {
			t.grow()
		}
		p = t.visit(t.allocate(class))
		t.buckets[t.find(key)] = p
	}
	row := t.row(p)
	copy(row[headerBytes:], value)
	binary.LittleEndian.PutUint64(row, key.Hi)
	binary.LittleEndian.PutUint64(row[8:], key.Lo)
	binary.LittleEndian.PutUint32(row[keyBytes:], uint32(len(value)+1))
	if old != 0 && old != p {
		t.release(old)
	}
}

func (t *Table) delete(key series.Key) (found bool) {
	if t.len == 0 {
		return false
	}
	hole, mask := t.find(key), len(t.buckets)-1
	if t.buckets[hole] == 0 {
		return false
	}
	t.release(t.buckets[hole])
	// Later rows of the same probe sequence move back, so that none is cut off by the hole.
	for i := (hole + 1) & mask; t.buckets[i] != 0; i = (i + 1) & mask {
		if home := keyOf(t.row(t.buckets[i])).Bucket(len(t.buckets)); (i-home)&mask >= (i-hole)&mask {
			t.buckets[hole], hole = t.buckets[i], i
		}
	}
	t.buckets[hole] = 0
	return true
}

func (t *Table) grow() {
	old := t.buckets
	t.buckets = make([]place, max(minBuckets, 2*len(old)))
	for _, p := range old {
		if p != 0 {
			t.buckets[t.find(keyOf(t.row(p)))] = p
		}
	}
}

func (t *Table) allocate(class int) place {
	for len(t.classes) <= class {
		t.classes = append(t.classes, sizeClass{})
	}
	t.len, t.bytes = t.len+1, t.bytes+rowBytes(class)
	c := &t.classes[class]
	if n := len(c.free); n > 0 {
		slot := c.free[n-1]
		c.free = c.free[:n-1]
		return placeOf(class, int(slot))
	}
	if perPage := 1 << pageBits(class); c.used == len(c.pages)*perPage {
		c.pages = append(c.pages, make([]byte, perPage*rowBytes(class)))
	}
	c.used++
	return placeOf(class, c.used-1)
}

func (t *Table) release(p place) {
	binary.LittleEndian.PutUint32(t.row(p)[keyBytes:], 0)
	t.len, t.bytes = t.len-1, t.bytes-rowBytes(p.class())
	if t.last == p {
		t.last = 0
	}
	c := &t.classes[p.class()]
	if c.free = append(c.free, int32(p.slot())); len(c.free) == c.used {
		*c = sizeClass{}
	}
}

// A Cursor is a place in a pass over a table. The zero value is the start.
//
// The table may change during a pass. The pass sees every row that is left alone. It may
// miss one that is put meanwhile, or see it twice.
type Cursor struct{ class, slot int }

// Next returns the next row, as Get would. The value is nil at the end.
func (t *Table) Next(at *Cursor) (series.Key, []byte) {
	for ; at.class < len(t.classes); at.class, at.slot = at.class+1, 0 {
		for at.slot < t.classes[at.class].used {
			row := t.row(placeOf(at.class, at.slot))
			if at.slot++; valueOf(row) != nil {
				return keyOf(row), valueOf(row)
			}
		}
	}
	return series.Key{}, nil
}

// All makes one whole pass.
func (t *Table) All() iter.Seq2[series.Key, []byte] {
	return func(yield func(series.Key, []byte) bool) {
		var at Cursor
		for key, value := t.Next(&at); value != nil && yield(key, value); {
			key, value = t.Next(&at)
		}
	}
}

// Clear removes every row.
func (t *Table) Clear() {
	t.store.journal.clear(t.id)
	t.clear()
}

func (t *Table) clear() { *t = Table{store: t.store, id: t.id} }
