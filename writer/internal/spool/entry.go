package spool

import (
	"encoding/binary"
	"slices"
)

// Entry is one point on disk.
type Entry struct {
	// Ordinal is the entry's place in its record when that was appended.
	Ordinal int
	// Series and Point are its indexes in the request that it came in.
	Series, Point int
	// Head and Body together are a TimeSeries in wire format.
	Head, Body []byte

	// These avoid decoding the series; see check.Sample.
	KeyHi, KeyLo    uint64
	Metric          string
	Labels          []string
	Digest          uint64
	Start, End      int64
	Kind, ValueType int32
	Anonymous       bool
	// Resource has its place in the format, but a writer does not check cardinality and leaves it 0.
	Resource uint64

	// Followed is set if the same request held a later point of the series.
	Followed bool
	// ConflictsWithFirst is set if an earlier point of the request gave its metric
	// another kind or type.
	ConflictsWithFirst bool
	// Unsure is set if the point may have been stored already.
	Unsure bool
}

const (
	// entryOverhead covers an entry's numbers and lengths.
	entryOverhead = 68
	// recordOverhead covers a record's headers. It is far larger than they are, so that
	// the spool's size also bounds the memory that a backlog of tiny records takes.
	recordOverhead = 2048
)

// Size returns what the entry counts against the spool's size. That is a little more
// than it takes on disk. The entry with ordinal 0 also carries its record's overhead.
func (e *Entry) Size() int {
	size := entryOverhead + len(e.Head) + len(e.Body) + len(e.Metric) + len(e.Labels)
	for _, key := range e.Labels {
		size += len(key)
	}
	if e.Ordinal == 0 {
		size += recordOverhead
	}
	return size
}

func sizeOf(entries []Entry) (size int) {
	for i := range entries {
		size += entries[i].Size()
	}
	return size
}

// The bits of an entry's first byte. Unsure is in the record's header, since it changes.
const (
	anonymousBit = 1 << iota
	followedBit
	conflictsBit
	sameMetricBit // Metric is left out, and is that of the entry before
	sameLabelsBit // likewise for Labels
)

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// appendEntries encodes a record's body. An entry is its flags, five varints, six 64-bit
// numbers, and then its head, body, metric and label keys, each after its length.
func appendEntries(b []byte, entries []Entry) []byte {
	previous := &Entry{}
	for i := range entries {
		e := &entries[i]
		sameMetric, sameLabels := e.Metric == previous.Metric, slices.Equal(e.Labels, previous.Labels)
		b = append(b, bitIf(e.Anonymous, anonymousBit)|bitIf(e.Followed, followedBit)|bitIf(e.ConflictsWithFirst, conflictsBit)|
			bitIf(sameMetric, sameMetricBit)|bitIf(sameLabels, sameLabelsBit))
		for _, n := range [...]int{e.Ordinal, e.Series, e.Point, int(e.Kind), int(e.ValueType)} {
			b = binary.AppendVarint(b, int64(n))
		}
		for _, n := range [...]uint64{e.KeyHi, e.KeyLo, e.Resource, e.Digest, uint64(e.Start), uint64(e.End)} {
			b = binary.LittleEndian.AppendUint64(b, n)
		}
		b = appendBytes(appendBytes(b, e.Head), e.Body)
		if !sameMetric {
			b = appendBytes(b, e.Metric)
		}
		if !sameLabels {
			b = binary.AppendUvarint(b, uint64(len(e.Labels)))
			for _, key := range e.Labels {
				b = appendBytes(b, key)
			}
		}
		previous = e
	}
	return b
}

func appendBytes[T ~string | ~[]byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

// decodeEntries returns entries whose Head and Body point into body.
func decodeEntries(body []byte, count int) ([]Entry, error) {
	d := decoder{rest: body}
	entries := make([]Entry, count)
	previous := &Entry{}
	for i := range entries {
		e := &entries[i]
		flags := d.uint8()
		e.Anonymous, e.Followed, e.ConflictsWithFirst = flags&anonymousBit != 0, flags&followedBit != 0, flags&conflictsBit != 0
		e.Ordinal, e.Series, e.Point, e.Kind, e.ValueType = d.varint(), d.varint(), d.varint(), int32(d.varint()), int32(d.varint())
		e.KeyHi, e.KeyLo, e.Resource, e.Digest = d.uint64(), d.uint64(), d.uint64(), d.uint64()
		e.Start, e.End = int64(d.uint64()), int64(d.uint64())
		e.Head, e.Body, e.Metric, e.Labels = d.bytes(), d.bytes(), previous.Metric, previous.Labels
		if flags&sameMetricBit == 0 {
			e.Metric = string(d.bytes())
		}
		if flags&sameLabelsBit == 0 {
			e.Labels = d.strings()
		}
		previous = e
	}
	if d.failed || len(d.rest) > 0 {
		return nil, ErrDamaged
	}
	return entries, nil
}

// decoder reads fields from a slice. Past the end it sets failed and returns zeros.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.failed = nil, true
		return make([]byte, n)
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) uint8() uint8   { return d.take(1)[0] }
func (d *decoder) uint16() uint16 { return binary.LittleEndian.Uint16(d.take(2)) }
func (d *decoder) uint32() uint32 { return binary.LittleEndian.Uint32(d.take(4)) }
func (d *decoder) uint64() uint64 { return binary.LittleEndian.Uint64(d.take(8)) }

func (d *decoder) varint() int {
	value, n := binary.Varint(d.rest)
	d.failed = d.failed || n <= 0
	d.take(max(n, 0))
	return int(value)
}

// length never returns more than the bytes that are left, so it is safe to allocate.
func (d *decoder) length() int {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 || value > uint64(len(d.rest)-n) {
		d.rest, d.failed = nil, true
		return 0
	}
	d.take(n)
	return int(value)
}

func (d *decoder) bytes() []byte { return d.take(d.length()) }

func (d *decoder) strings() []string {
	count := d.length()
	list := slices.Grow([]string(nil), count)
	for range count {
		list = append(list, string(d.bytes()))
	}
	return slices.Clip(list)
}
