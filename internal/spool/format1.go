package spool

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Format 1 is one bbolt file with two buckets:
//
//	meta     version  the format, in decimal
//	         open     present from Open until Close
//	         unsure   the last record id that a crashed run may have sent
//	records  format1Key, project -> gob of []format1Entry, CRC-32C
//
// Only the records' values have a checksum.
const (
	metaBucket    = "meta"
	recordsBucket = "records"
	versionKey    = "version"
	openKey       = "open"
	unsureKey     = "unsure"

	format1MaxPoints     = 200
	format1EntryOverhead = 200
)

// format1Key is big-endian.
type format1Key struct {
	ID            uint64
	Points, Bytes uint32
	Service       uint8
}

// format1Entry has the field names that gob stored.
type format1Entry struct {
	Ordinal, Series, Point int
	Head, Body             []byte
	KeyHi, KeyLo           uint64
	Metric                 string
	Labels                 []string
	Resource, Digest       uint64
	Start, End             int64
	Kind, ValueType        int32
	// Gob matches fields by name, so Entry.ConflictsWithFirst keeps its old name here.
	Anonymous, Followed, Dissents, Unsure bool
}

type format1 struct {
	*boltFile
	buckets    []boltItem
	version    string
	unsureUpTo uint64
	lostPoints int
}

func openFormat1(file io.ReaderAt, size int64) (*format1, error) {
	bolt, err := openBolt(file, size)
	if err != nil {
		return nil, err
	}
	f := &format1{boltFile: bolt, version: "1", unsureUpTo: math.MaxUint64}
	// Damage can make a small bucket seem to hold every record, so only a few items are kept.
	collect := func(items *[]boltItem) func(boltItem) {
		return func(item boltItem) {
			if len(*items) < 8 {
				*items = append(*items, item)
			}
		}
	}
	if !f.walk(f.meta.Root.Root, collect(&f.buckets)) {
		return nil, cmp.Or(f.err, fmt.Errorf("%w: the file's root page is lost", ErrDamaged))
	}
	var meta []boltItem
	if bucket, found := f.find(f.buckets, metaBucket); found {
		f.walkBucket(bucket, collect(&meta))
	}
	if item, found := f.find(meta, versionKey); found {
		// Anything but a number is damage, and not a newer format.
		if number, err := strconv.Atoi(string(item.value)); err == nil && number > 0 {
			f.version = string(item.value)
		}
	}
	_, crashed := f.find(meta, openKey)
	if item, found := f.find(meta, unsureKey); found && !crashed && !f.damaged {
		if id, err := strconv.ParseUint(string(item.value), 10, 64); err == nil {
			f.unsureUpTo = id
		}
	}
	return f, f.err
}

// forEachRecord visits the sound records, oldest first, and counts the points of the rest.
func (f *format1) forEachRecord(visit func(recordHeader, []Entry) error) (err error) {
	if len(f.buckets) == 0 && !f.damaged {
		return nil // a crash came before the first transaction
	}
	bucket, found := f.find(f.buckets, recordsBucket)
	if !found || !f.walkBucket(bucket, func(item boltItem) {
		if h, entries := f.record(item); entries != nil && err == nil {
			err = visit(h, entries)
		}
	}) {
		err = fmt.Errorf("%w: the list of records is lost", ErrDamaged)
	}
	f.damaged = f.damaged || f.missedPages()
	return cmp.Or(f.err, err)
}

// record returns no entries if the item is damaged.
func (f *format1) record(item boltItem) (recordHeader, []Entry) {
	var key format1Key
	n, err := binary.Decode(item.key, binary.BigEndian, &key)
	if err != nil {
		f.damaged = true
		return recordHeader{}, nil
	}
	project := bytes.Clone(item.key[n:])
	entries := decodeFormat1(item.value)
	if len(entries) == 0 {
		f.damaged = true
		// The key is unchecked, so its count is used only if it is in its place and adds up.
		if item.adjacent && key.Points <= format1MaxPoints && key.Bytes > key.Points*format1EntryOverhead {
			f.lostPoints += int(key.Points)
		}
		return recordHeader{}, nil
	}
	if !recoverProject(project, entries) {
		f.damaged, f.lostPoints = true, f.lostPoints+len(entries)
		return recordHeader{}, nil
	}
	f.damaged = f.damaged || !bytes.Equal(project, item.key[n:]) || int(key.Points) != len(entries)
	for i := range entries {
		entries[i].Unsure = entries[i].Unsure || key.ID <= f.unsureUpTo
	}
	return recordHeader{project: string(project), service: key.Service&1 != 0}, entries
}

func decodeFormat1(value []byte) (entries []Entry) {
	end := len(value) - crc32.Size
	if end < 0 || crc32.Checksum(value[:end], castagnoli) != binary.BigEndian.Uint32(value[end:]) {
		return nil
	}
	var stored []format1Entry
	if gob.NewDecoder(bytes.NewReader(value[:end])).Decode(&stored) != nil {
		return nil
	}
	for _, e := range stored {
		entries = append(entries, Entry{
			Ordinal: e.Ordinal, Position: prepare.Position{Series: e.Series, Point: e.Point}, Encoded: series.Encoded{Head: e.Head, Body: e.Body},
			Sample:   check.Sample{Key: series.Key{Hi: e.KeyHi, Lo: e.KeyLo}, End: e.End},
			Followed: e.Followed, ConflictsWithFirst: e.Dissents, Unsure: e.Unsure,
		})
	}
	return entries
}

// recoverProject checks a record's project against its entries' series keys, which are
// hashes of it, and repairs a flipped bit. One entry that matches proves the project.
func recoverProject(project []byte, entries []Entry) bool {
	// A longer name is damage, and trying each of its bits would take long.
	const maxRepaired = 256
	if slices.ContainsFunc(entries, func(e Entry) bool { return isOfProject(&e, project) }) {
		return true
	}
	return len(project) <= maxRepaired && repairBit(project, func() bool { return isOfProject(&entries[0], project) })
}

func isOfProject(e *Entry, project []byte) bool {
	ts, err := series.Encoded{Head: e.Encoded.Head}.Decode()
	if err != nil {
		return false
	}
	want := e.Sample.Key
	if series.KeyOf(string(project), ts) == want {
		return true
	}
	// Format 1 keys left out a project label that might be the project's number. Keys now hold it.
	maps.DeleteFunc(ts.GetResource().GetLabels(), func(key, _ string) bool { return rule.IsProjectLabel(key) })
	return series.KeyOf(string(project), ts) == want
}
