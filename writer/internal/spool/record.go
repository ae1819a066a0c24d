package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"
	"time"
)

// ErrDamaged means that stored data fails its checksum. Reading it again will not help.
var ErrDamaged = errors.New("stored data is unreadable")

// Header describes a record.
type Header struct {
	ID uint64
	// Points is the number of entries, and Bytes the sum of their sizes.
	Points, Bytes int
	Project       string
	// Service is set for CreateServiceTimeSeries.
	Service bool
	// Stored is the wall time of the Append.
	Stored time.Time
}

const (
	// recordMagic starts with a byte that is in no UTF-8 text.
	recordMagic = "\xffREC"
	// headerPrefix is the length of the magic, the copy's number and the header's length.
	headerPrefix = len(recordMagic) + 1 + 2
	maxHeader    = math.MaxUint16
	// maxEntries bounds a record's ordinals, and so the length of its bitmaps.
	maxEntries = 4096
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

	bodyLength int
	bodyCRC    uint32
	// entries and entryBytes count all that the body holds, settled or not.
	entries, entryBytes int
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

// public describes a record none of whose entries is settled.
func (h *recordHeader) public() Header {
	return Header{ID: h.id, Points: h.entries, Bytes: h.entryBytes, Project: h.project, Service: h.service, Stored: time.Unix(0, h.stored)}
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
		b = binary.LittleEndian.AppendUint32(b, uint32(h.entryBytes))
		b = binary.LittleEndian.AppendUint16(b, uint16(h.entries))
		b = appendBytes(append(b, bitIf(h.service, 1)), h.project)
		b = append(appendBytes(b, h.live), h.unsure...)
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
	h.entryBytes, h.entries, h.service, h.project = int(d.uint32()), int(d.uint16()), d.uint8() != 0, string(d.bytes())
	h.live = bytes.Clone(d.bytes())
	h.unsure = bytes.Clone(d.take(len(h.live)))
	if d.failed || h.bodyLength < 0 || h.live.count() > h.entries {
		return nil, 0
	}
	return h, offset
}

// liveEntries checks and decodes the record's body, and returns what is not settled.
func (h *recordHeader) liveEntries(body []byte) ([]Entry, error) {
	if crc32.Checksum(body, castagnoli) != h.bodyCRC {
		return nil, ErrDamaged
	}
	entries, err := decodeEntries(body, h.entries)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		entries[i].Unsure = h.unsure.has(entries[i].Ordinal)
	}
	if h.live.count() < h.entries {
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return !h.live.has(e.Ordinal) })
	}
	return entries, nil
}

// batch is records that are encoded, except for their headers. Those depend on where
// the records are written, so data has gaps for them.
type batch struct {
	headers []recordHeader
	data    []byte
}

// add encodes a record. Of h it uses the id, time, project and method.
func (b *batch) add(h recordHeader, entries []Entry) error {
	h.live = nil
	for i := range entries {
		h.live.add(entries[i].Ordinal)
	}
	if len(entries) == 0 || h.live.count() != len(entries) {
		return fmt.Errorf("a record needs entries with distinct ordinals from 0 to %d", maxEntries-1)
	}
	h.unsure = make(bitmap, len(h.live))
	for i := range entries {
		if entries[i].Unsure {
			h.unsure.add(entries[i].Ordinal)
		}
	}
	h.entries, h.entryBytes = len(entries), sizeOf(entries)
	start := len(b.data)
	b.data = h.appendCopies(b.data, 0)
	body := len(b.data)
	if h.length = (body - start) / 2; h.length > maxHeader || h.entryBytes > math.MaxInt32 {
		return errors.New("the record or its project's name is too long")
	}
	b.data = appendEntries(b.data, entries)
	h.bodyLength, h.bodyCRC = len(b.data)-body, crc32.Checksum(b.data[body:], castagnoli)
	b.headers = append(b.headers, h)
	return nil
}

// addDamaged adds a record without its damaged body, so that its points can still be counted.
func (b *batch) addDamaged(h recordHeader) {
	h.bodyLength, h.bodyCRC = 0, 0
	b.data, b.headers = h.appendCopies(b.data, 0), append(b.headers, h)
}

// place fills in the headers for a write at offset.
func (b *batch) place(offset int64) {
	at := 0
	for i := range b.headers {
		b.headers[i].appendCopies(b.data[:at], offset+int64(at))
		at += b.headers[i].recordLength()
	}
}
