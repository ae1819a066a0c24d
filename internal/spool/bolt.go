package spool

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"slices"
)

// This file reads a bbolt database, for format 1. The bbolt library trusts its pages: a
// damaged one can make it fault, loop or allocate without bound. This reader checks each
// offset and length, and skips what it cannot read.

const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	branchPageFlag   = 0x01
	leafPageFlag     = 0x02
	metaPageFlag     = 0x04
	freelistPageFlag = 0x10
	bucketFlag       = 0x01

	// The encoded sizes of boltPage, of boltLeaf and boltBranch, and of boltBucket.
	boltPageSize, boltElementSize, boltBucketSize = 16, 16, 16

	// maxBoltItem is far above a format 1 record, which was cut after its first MiB.
	maxBoltItem = 64 << 20
)

// These are bbolt's structures, which it stores in the host's byte order.
type (
	boltPage struct {
		ID           uint64
		Flags, Count uint16
		Overflow     uint32
	}
	boltMeta struct {
		Magic, Version, PageSize, Flags        uint32
		Root                                   boltBucket
		Freelist, Pages, Transaction, Checksum uint64
	}
	// boltBucket is followed by its only page if Root is 0.
	boltBucket struct{ Root, Sequence uint64 }
	// Position is the distance from an element to its key. A value follows its key.
	boltLeaf   struct{ Flags, Position, KeySize, ValueSize uint32 }
	boltBranch struct {
		Position, KeySize uint32
		Child             uint64
	}
)

func (m boltMeta) sum() uint64 {
	b, _ := binary.Append(nil, binary.NativeEndian, m)
	hash := fnv.New64a()
	_, _ = hash.Write(b[:len(b)-8])
	return hash.Sum64()
}

// repairBit reports whether ok holds of b as it is, or with one bit flipped. It leaves b
// in the state that passed.
func repairBit(b []byte, ok func() bool) bool {
	if ok() {
		return true
	}
	for bit := range 8 * len(b) {
		b[bit/8] ^= 1 << (bit % 8)
		if ok() {
			return true
		}
		b[bit/8] ^= 1 << (bit % 8)
	}
	return false
}

type boltFile struct {
	file io.ReaderAt
	size int64
	meta boltMeta
	// spent holds the pages that are free or have been read. A damaged pointer to one would
	// bring back settled records, or loop.
	spent map[uint64]bool
	// overflow counts the pages that continue those that have been read.
	overflow uint64
	// damaged is set once anything is skipped or repaired.
	damaged bool
	// err is the first I/O error. What was read after it is incomplete.
	err error
}

// boltItem is a key and its value.
type boltItem struct {
	key, value []byte
	// valueAt and valueEnd are the value's place in the file.
	valueAt, valueEnd int64
	// adjacent is set if the key starts where the page's layout says that it must.
	adjacent bool
}

func openBolt(file io.ReaderAt, size int64) (*boltFile, error) {
	f := &boltFile{file: file, size: size, spent: map[uint64]bool{0: true, 1: true}}
	// The second meta page is one page in, and only a meta page says how far that is.
	metas := 0
	for at := int64(0); at <= 64<<10 && metas < 2; at = max(2*at, markerPageSize) {
		if meta, ok := f.readMeta(at); ok && (at == 0 || at == int64(meta.PageSize)) {
			if metas++; meta.Transaction >= f.meta.Transaction {
				f.meta = meta
			}
		}
	}
	switch {
	case f.err != nil:
		return nil, f.err
	case metas == 0 || f.meta.PageSize < markerPageSize:
		return nil, fmt.Errorf("%w: the file has no valid header", ErrDamaged)
	case f.meta.Pages > uint64(size)/uint64(f.meta.PageSize):
		return nil, fmt.Errorf("%w: the file has %d of its %d bytes", ErrDamaged, size, f.meta.Pages*uint64(f.meta.PageSize))
	}
	f.damaged = metas < 2
	f.readFreelist()
	return f, f.err
}

// readMeta repairs a flipped bit. Falling back on the other meta page would undo the last transaction.
func (f *boltFile) readMeta(at int64) (meta boltMeta, ok bool) {
	b := f.bytes(at+boltPageSize, int64(binary.Size(meta)))
	ok = repairBit(b, func() bool {
		_, err := binary.Decode(b, binary.NativeEndian, &meta)
		return err == nil && meta.Magic == boltMagic && meta.Version == boltVersion && meta.Checksum == meta.sum()
	})
	return meta, ok
}

// bytes returns nil for a range that is not in the file.
func (f *boltFile) bytes(at, length int64) []byte {
	if at < 0 || length > maxBoltItem || at+length > f.size || f.err != nil {
		return nil
	}
	b := make([]byte, length)
	if _, f.err = f.file.ReadAt(b, at); f.err != nil {
		return nil
	}
	return b
}

// decodeAt returns the zero value if the structure is not in the file.
func decodeAt[T boltPage | boltLeaf | boltBranch | uint64](f *boltFile, at int64) (value T) {
	_, _ = binary.Decode(f.bytes(at, int64(binary.Size(value))), binary.NativeEndian, &value)
	return value
}

// claim returns where a page starts and ends, unless it is spent or is no page.
func (f *boltFile) claim(id uint64) (at, end int64, ok bool) {
	if id >= f.meta.Pages || f.spent[id] {
		f.damaged = true
		return 0, 0, false
	}
	f.spent[id] = true
	at = int64(id) * int64(f.meta.PageSize)
	page := decodeAt[boltPage](f, at)
	f.damaged, f.overflow = f.damaged || page.ID != id, f.overflow+uint64(page.Overflow)
	end = min(at+(1+int64(page.Overflow))*int64(f.meta.PageSize), f.size)
	return at, end, page.ID == id || page.Flags == leafPageFlag || page.Flags == branchPageFlag
}

// missedPages reports, once every bucket has been walked, whether a page is neither free
// nor read. A damaged pointer that leads to another sound page shows in no other way.
func (f *boltFile) missedPages() bool { return uint64(len(f.spent))+f.overflow != f.meta.Pages }

func (f *boltFile) readFreelist() {
	at, end, ok := f.claim(f.meta.Freelist)
	if !ok {
		return
	}
	count := uint64(decodeAt[boltPage](f, at).Count)
	if at += boltPageSize; count == math.MaxUint16 { // the count did not fit, and comes first
		count, at = decodeAt[uint64](f, at), at+8
	}
	b := f.bytes(at, 8*int64(min(count, uint64(end-at)/8)))
	var free []uint64
	for id := range slices.Chunk(b, 8) {
		free = append(free, binary.NativeEndian.Uint64(id))
	}
	if !slices.IsSorted(free) {
		f.damaged = true
		return
	}
	for _, id := range free {
		f.spent[id] = true
	}
}

// walkBucket visits the items of the bucket that item holds, and reports whether its root was readable.
func (f *boltFile) walkBucket(item boltItem, visit func(boltItem)) bool {
	var bucket boltBucket
	if _, err := binary.Decode(item.value, binary.NativeEndian, &bucket); err != nil {
		return false
	}
	if bucket.Root == 0 {
		return len(item.value) >= boltBucketSize+boltPageSize && f.walkPage(item.valueAt+boltBucketSize, item.valueEnd, visit)
	}
	return f.walk(bucket.Root, visit)
}

// walk visits the items under a page in key order, and reports whether the page was readable.
func (f *boltFile) walk(id uint64, visit func(boltItem)) bool {
	at, end, ok := f.claim(id)
	return ok && f.walkPage(at, end, visit)
}

func (f *boltFile) walkPage(at, end int64, visit func(boltItem)) bool {
	page := decodeAt[boltPage](f, at)
	at += boltPageSize
	// The first key follows the last element. Its position therefore repeats the count, and
	// the field that holds it repeats the kind of page.
	count, elements := int64(page.Count), uint32(page.Count)*boltElementSize
	var leafPosition, branchPosition uint32
	if at+boltElementSize <= end {
		leafPosition, branchPosition = decodeAt[boltLeaf](f, at).Position, decodeAt[boltBranch](f, at).Position
	}
	known := page.Flags == leafPageFlag || page.Flags == branchPageFlag
	isLeaf := page.Flags == leafPageFlag || !known && leafPosition == elements
	position := branchPosition
	if isLeaf {
		position = leafPosition
	}
	if !known || position != elements {
		f.damaged = true
		if !known && position != elements {
			return false
		}
		count = min(max(count, int64(position/boltElementSize)), (end-at)/boltElementSize, math.MaxUint16)
	}
	if isLeaf {
		f.walkLeaf(at, end, count, at+int64(elements), visit)
		return true
	}
	for i := range count {
		if !f.walk(decodeAt[boltBranch](f, at+i*boltElementSize).Child, visit) {
			f.damaged = true
		}
	}
	return true
}

// walkLeaf visits count elements, whose first key should be at next.
func (f *boltFile) walkLeaf(at, end, count, next int64, visit func(boltItem)) {
	seen := map[int64]bool{}
	for ; count > 0; count, at = count-1, at+boltElementSize {
		leaf := decodeAt[boltLeaf](f, at)
		keyAt := at + int64(leaf.Position)
		item := boltItem{valueAt: keyAt + int64(leaf.KeySize), adjacent: keyAt == next}
		item.valueEnd = item.valueAt + int64(leaf.ValueSize)
		next = item.valueEnd
		// A damaged position could lead to another item, or to a stale copy on a free page.
		if seen[keyAt] || !item.adjacent && item.valueEnd > end {
			f.damaged = true
			continue
		}
		seen[keyAt] = true
		item.key, item.value = f.bytes(keyAt, min(int64(leaf.KeySize), maxHeader)), f.bytes(item.valueAt, int64(leaf.ValueSize))
		visit(item)
	}
}

// find returns the item with that key, in which one bit may be flipped.
func (f *boltFile) find(items []boltItem, key string) (boltItem, bool) {
	for _, item := range items {
		f.damaged = f.damaged || !item.adjacent
		if b := bytes.Clone(item.key); len(b) == len(key) && repairBit(b, func() bool { return string(b) == key }) {
			return item, true
		}
	}
	return boltItem{}, false
}
