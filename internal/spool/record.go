package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/bits"
	"time"
)

// ErrDamaged means that stored data fails its checksum. Reading it again will not help.
var ErrDamaged = errors.New("stored data is unreadable")

// Header describes a record.
type Header struct {
	ID uint64
	// Points is the number of entries that are not settled.
	Points int
	// Bytes is what they take on disk, but at least minRecordBytes.
	Bytes   int
	Project string
	// Service is set for CreateServiceTimeSeries.
	Service bool
	// Stored is the wall time of the Append.
	Stored time.Time
	// No entry ends before Oldest or after Newest, which are in microseconds.
	Oldest, Newest int64
}

const (
	// recordMagic starts with a byte that is in no UTF-8 text.
	recordMagic = "\xffREC"
	// headerPrefix is the length of the magic, the copy's number and the header's length.
	headerPrefix = len(recordMagic) + 1 + 2
	maxHeader    = math.MaxUint16
	// maxEntries bounds a record's ordinals, and so the length of its bitmaps.
	maxEntries = 4096
	// stateHeaderLength is the length of a header with no project, bitmaps or end times.
	stateHeaderLength = headerPrefix + 8 + 8 + 4 + 4 + 4 + 2 + 1 + 1 + 1 + crc32.Size
	// minRecordBytes lets a bound on the spool's bytes also bound the memory that a backlog
	// of tiny records takes.
	minRecordBytes = 2048
)

// The flags of a header. Format 2 had only the first.
const (
	serviceBit = 1 << iota
	compressedBit
	stateBit
	continuedBit
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// bitmap is a set of ordinals.
type bitmap []byte

func (b bitmap) has(i int) bool { return i >= 0 && i/8 < len(b) && b[i/8]&(1<<(i%8)) != 0 }

// add ignores an ordinal that no record can have.
func (b *bitmap) add(i int) {
	if i < 0 || i >= maxEntries {
		return
	}
	for i/8 >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[i/8] |= 1 << (i % 8)
}

func (b bitmap) count() (n int) {
	for _, octet := range b {
		n += bits.OnesCount8(octet)
	}
	return n
}

// recordHeader is a record's stored header. Only the bitmaps' bits ever change.
type recordHeader struct {
	id      uint64
	stored  int64 // Unix nanoseconds
	project string
	service bool
	// state is set for a record of state, whose id is its number. It has no entries.
	state bool
	// continued is set if the next record is of the same commit.
	continued bool
	// compressed is set for entries, unless format 2 wrote them. oldest and newest are stored only then.
	compressed     bool
	oldest, newest int64

	bodyLength, plainLength int
	bodyCRC                 uint32
	// entries counts all that the body holds, settled or not.
	entries int
	// live and unsure have the same length.
	live, unsure bitmap

	// length is that of one encoded copy.
	length int
}

func (h *recordHeader) recordLength() int { return 2*h.length + h.bodyLength }

// liveLength estimates the record's length without its settled entries.
func (h *recordHeader) liveLength() int {
	if live := h.live.count(); live > 0 {
		return 2*h.length + int(int64(h.bodyLength)*int64(live)/int64(h.entries))
	}
	return 0
}

func (h *recordHeader) matches(body []byte) bool {
	return crc32.Checksum(body, castagnoli) == h.bodyCRC
}

func (h *recordHeader) public() Header {
	return Header{
		ID: h.id, Points: h.live.count(), Bytes: max(h.liveLength(), minRecordBytes), Project: h.project, Service: h.service,
		Stored: time.Unix(0, h.stored), Oldest: h.oldest, Newest: h.newest,
	}
}

// encodedLength returns the length of one copy.
func (h *recordHeader) encodedLength() int {
	var usual [512]byte
	return len(h.appendCopies(usual[:0], 0)) / 2
}

// appendCopies encodes both copies of the header, for a record at offset.
func (h *recordHeader) appendCopies(b []byte, offset int64) []byte {
	for number := range 2 {
		start := len(b)
		b = append(append(b, recordMagic...), byte(number))
		b = binary.LittleEndian.AppendUint16(b, uint16(h.length))
		b = binary.LittleEndian.AppendUint64(b, h.id)
		b = binary.LittleEndian.AppendUint64(b, uint64(h.stored))
		b = binary.LittleEndian.AppendUint32(b, uint32(h.bodyLength))
		b = binary.LittleEndian.AppendUint32(b, h.bodyCRC)
		b = binary.LittleEndian.AppendUint32(b, uint32(h.plainLength))
		b = binary.LittleEndian.AppendUint16(b, uint16(h.entries))
		b = append(b, bitIf(h.service, serviceBit)|bitIf(h.compressed, compressedBit)|bitIf(h.state, stateBit)|bitIf(h.continued, continuedBit))
		b = appendBytes(b, h.project)
		b = append(appendBytes(b, h.live), h.unsure...)
		if h.compressed {
			b = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, uint64(h.oldest)), uint64(h.newest))
		}
		b = binary.LittleEndian.AppendUint32(b, crc32.Update(uint32(offset), castagnoli, b[start:]))
	}
	return b
}

// headerLength returns the length that the header at the start of b claims, or 0.
func headerLength(b []byte) int {
	if len(b) < headerPrefix || string(b[:len(recordMagic)]) != recordMagic {
		return 0
	}
	return int(binary.LittleEndian.Uint16(b[headerPrefix-2:]))
}

// parseHeader parses the copy of a header that b starts with, which lies at position.
// It returns the header and its record's offset, or nil if the copy is not sound.
func parseHeader(b []byte, position int64) (h *recordHeader, offset int64) {
	length := headerLength(b)
	end := length - crc32.Size
	if end < headerPrefix || length > len(b) {
		return nil, 0
	}
	offset = position - int64(b[len(recordMagic)])*int64(length)
	if crc32.Update(uint32(offset), castagnoli, b[:end]) != binary.LittleEndian.Uint32(b[end:]) {
		return nil, 0
	}
	d := decoder{rest: b[headerPrefix:end]}
	h = &recordHeader{length: length, id: d.uint64(), stored: int64(d.uint64()), bodyLength: int(d.uint32()), bodyCRC: d.uint32()}
	h.plainLength, h.entries = int(d.uint32()), int(d.uint16())
	flags := d.uint8()
	h.service, h.compressed, h.state, h.continued = flags&serviceBit != 0, flags&compressedBit != 0, flags&stateBit != 0, flags&continuedBit != 0
	h.project, h.live = string(d.bytes()), bytes.Clone(d.bytes())
	h.unsure = bytes.Clone(d.take(len(h.live)))
	if h.compressed {
		h.oldest, h.newest = int64(d.uint64()), int64(d.uint64())
	}
	if d.failed || h.bodyLength < 0 || h.plainLength < 0 || h.live.count() > h.entries || h.state && length != stateHeaderLength {
		return nil, 0
	}
	return h, offset
}

// eitherHeader parses the first sound copy of the header of the record that b starts with,
// which lies at offset. Each copy has that length. It returns nil if neither is sound.
func eitherHeader(b []byte, offset int64, length int) *recordHeader {
	for _, at := range [...]int{0, length} {
		if h, _ := parseHeader(b[at:], offset+int64(at)); h != nil {
			return h
		}
	}
	return nil
}
