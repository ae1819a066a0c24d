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
	// pageBytes is how much memory a size class takes at a time.
	pageBytes  = 32 << 10
	minBuckets = 64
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
}

// classFor returns the smallest class whose rows hold n bytes. There are four classes to
// each power of two, so a row wastes at most a fifth of its size.
func classFor(n int) int {
	n = max(n, 32) - 1
	shift := bits.Len(uint(n)) - 3
	return 4*(shift-2) + n>>shift - 7
}

func rowBytes(class int) int { return (4 + class%4) << (3 + class/4) }

func rowsPerPage(class int) int { return max(1, pageBytes/rowBytes(class)) }

func (t *Table) row(p place) []byte {
	class, slot := p.class(), p.slot()
	size, perPage := rowBytes(class), rowsPerPage(class)
	at := slot % perPage * size
	return t.classes[class].pages[slot/perPage][at : at+size]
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

// Len returns the number of rows.
func (t *Table) Len() int { return t.len }

// Bytes returns the memory that the rows take.
func (t *Table) Bytes() int { return t.bytes }

// Get returns a key's value, or nil. The bytes are valid until the table is next changed,
// and must not be written to.
func (t *Table) Get(key series.Key) []byte {
	if t.len == 0 {
		return nil
	}
	if p := t.buckets[t.find(key)]; p != 0 {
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
	if 3*(t.len+1) > 2*len(t.buckets) {
		t.grow()
	}
	bucket, class := &t.buckets[t.find(key)], classFor(headerBytes+len(value))
	old := *bucket
	// A value that shrinks a little keeps its row, since it may soon grow again.
	if old == 0 || old.class() < class || old.class() > class+2 {
		*bucket = t.allocate(class)
	}
	row := t.row(*bucket)
	copy(row[headerBytes:], value)
	binary.LittleEndian.PutUint64(row, key.Hi)
	binary.LittleEndian.PutUint64(row[8:], key.Lo)
	binary.LittleEndian.PutUint32(row[keyBytes:], uint32(len(value)+1))
	if old != 0 && old != *bucket {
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
	if perPage := rowsPerPage(class); c.used == len(c.pages)*perPage {
		c.pages = append(c.pages, make([]byte, perPage*rowBytes(class)))
	}
	c.used++
	return placeOf(class, c.used-1)
}

func (t *Table) release(p place) {
	binary.LittleEndian.PutUint32(t.row(p)[keyBytes:], 0)
	t.len, t.bytes = t.len-1, t.bytes-rowBytes(p.class())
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
