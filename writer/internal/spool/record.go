package spool

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash/crc32"
)

// Entry is one point on disk. Its fields are the stored format: gob matches them by
// name, so one may be added, but none renamed or given another meaning.
type Entry struct {
	// Ordinal is the entry's place in its record when that was appended.
	Ordinal int
	// Series and Point are its indexes in the request that it came in.
	Series, Point int
	// Head and Body together are a TimeSeries in wire format.
	Head, Body []byte

	// These spare decoding the series; see check.Sample.
	KeyHi, KeyLo     uint64
	Metric           string
	Labels           []string
	Resource, Digest uint64
	Start, End       int64
	Kind, ValueType  int32
	Anonymous        bool

	// Followed is set if the same request held a later point of the series.
	Followed bool
	// Dissents is set if an earlier point of the request gave its metric another kind or type.
	Dissents bool
	// Unsure is set if the point may have been stored already.
	Unsure bool
}

// Overheads that count against the spool's size. A record's covers the store's own
// pages and what a writer keeps in memory for it, and falls on its first entry.
const (
	entryOverhead  = 200
	recordOverhead = 2048
)

// Size returns what the entry counts against the spool's size.
func (e *Entry) Size() int {
	size := len(e.Head) + len(e.Body) + entryOverhead
	if e.Ordinal == 0 {
		size += recordOverhead
	}
	return size
}

// Header describes a record. It is the record's key, so that a damaged record's
// points can still be counted.
type Header struct {
	ID uint64
	// Points is the number of entries, and Bytes the sum of their sizes.
	Points, Bytes int
	Project       string
	// Service is set for CreateServiceTimeSeries.
	Service bool
}

// fixedKey is a key's layout, up to the project's name.
type fixedKey struct {
	ID            uint64
	Points, Bytes uint32
	Service       bool
}

var errDamaged = errors.New("stored data is unreadable")

func (h Header) key() []byte {
	key, _ := binary.Append(nil, binary.BigEndian, fixedKey{h.ID, uint32(h.Points), uint32(h.Bytes), h.Service})
	return append(key, h.Project...)
}

func parseKey(key []byte) (Header, error) {
	var k fixedKey
	n, err := binary.Decode(key, binary.BigEndian, &k)
	if err != nil {
		return Header{}, errDamaged
	}
	return Header{ID: k.ID, Points: int(k.Points), Bytes: int(k.Bytes), Service: k.Service, Project: string(key[n:])}, nil
}

func (h *Header) measure(entries []Entry) {
	h.Points, h.Bytes = len(entries), 0
	for i := range entries {
		h.Bytes += entries[i].Size()
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encode adds a checksum, because the store has none on values.
func encode(entries []Entry) ([]byte, error) {
	var b bytes.Buffer
	if err := gob.NewEncoder(&b).Encode(entries); err != nil {
		return nil, err
	}
	return binary.BigEndian.AppendUint32(b.Bytes(), crc32.Checksum(b.Bytes(), castagnoli)), nil
}

func decode(value []byte) (entries []Entry, err error) {
	end := len(value) - crc32.Size
	if end < 0 || crc32.Checksum(value[:end], castagnoli) != binary.BigEndian.Uint32(value[end:]) {
		return nil, errDamaged
	}
	return entries, gob.NewDecoder(bytes.NewReader(value[:end])).Decode(&entries)
}
