package spool

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// compressors is how many records are compressed or decompressed at once. Each has its own memory.
	compressors = 2
	// window is how far back compression looks. It covers a usual record.
	window = 128 << 10
	// maxPooledBytes keeps one huge record from pinning its buffer.
	maxPooledBytes = 1 << 20
)

// Record is a record that is encoded, and not yet stored.
type Record struct {
	header recordHeader
	body   []byte
}

// Header describes the record. Its ID is 0.
func (r *Record) Header() Header { return r.header.public() }

// codec turns entries into records and back. It is safe for concurrent use, and has no goroutine.
type codec struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

// newCodec leaves out zstd's checksum, because the header has a CRC of the compressed bytes.
func newCodec() (codec, error) {
	encoder, err1 := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(compressors),
		zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	decoder, err2 := zstd.NewReader(nil, zstd.WithDecoderConcurrency(compressors), zstd.WithDecodeAllCapLimit(true))
	return codec{encoder, decoder}, errors.Join(err1, err2)
}

// scratch holds a record's entries before and after compression.
type scratch struct{ plain, compressed []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// encode returns a record of the entries. Of h it uses the id, time, project and method.
func (c codec) encode(h recordHeader, entries []Entry) (Record, error) {
	h = recordHeader{id: h.id, stored: h.stored, project: h.project, service: h.service, compressed: true, entries: len(entries)}
	for i := range entries {
		h.live.add(entries[i].Ordinal)
	}
	if len(entries) == 0 || h.live.count() != len(entries) {
		return Record{}, fmt.Errorf("a record needs entries with distinct ordinals from 0 to %d", maxEntries-1)
	}
	h.unsure = make(bitmap, len(h.live))
	for i := range entries {
		if entries[i].Unsure {
			h.unsure.add(entries[i].Ordinal)
		}
	}
	h.oldest, h.newest = endTimes(entries)

	s := scratches.Get().(*scratch)
	s.plain = appendEntries(s.plain[:0], entries)
	s.compressed = c.encoder.EncodeAll(s.plain, s.compressed[:0])
	h.plainLength = len(s.plain)
	r := newRecord(h, slices.Clone(s.compressed))
	if cap(s.plain) <= maxPooledBytes {
		scratches.Put(s)
	}
	if r.header.length > maxHeader || h.plainLength > math.MaxInt32 {
		return Record{}, errors.New("the record or its project's name is too long")
	}
	return r, nil
}

// newRecord completes a header for its body.
func newRecord(h recordHeader, body []byte) Record {
	h.bodyLength, h.bodyCRC, h.length = len(body), crc32.Checksum(body, castagnoli), h.encodedLength()
	return Record{h, body}
}

// decode checks a record's body, and returns the entries that are not settled. They
// have no samples.
func (c codec) decode(h *recordHeader, body []byte) (entries []Entry, err error) {
	switch {
	case !h.matches(body):
		return nil, ErrDamaged
	case h.compressed:
		if body, err = c.decoder.DecodeAll(body, make([]byte, 0, h.plainLength)); err != nil {
			return nil, ErrDamaged
		}
		entries, err = decodeEntries(body, h.entries)
	default:
		entries, err = decodeFormat2(body, h.entries)
	}
	for i := range entries {
		entries[i].Unsure = h.unsure.has(entries[i].Ordinal)
	}
	if h.live.count() < h.entries {
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return !h.live.has(e.Ordinal) })
	}
	return entries, err
}

// entries is decode with samples.
func (c codec) entries(h *recordHeader, body []byte) ([]Entry, error) {
	entries, err := c.decode(h, body)
	if err == nil {
		err = addSamples(h.project, entries)
	}
	if err != nil {
		return nil, err
	}
	return entries, nil
}
