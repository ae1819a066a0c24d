package spool

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
)

// The manifest follows the marker in spool.db. It says what the segments should hold, so
// that a missing one is noticed.
//
//	bounds, in each of two sectors    magic, first and last number of state, migrated flag, CRC
//	a listing for each segment        its number, live points, last number of state, CRC
//
// It is overwritten in place, which needs no free space. A listing is written after what it
// lists is synced, and its removal is synced before the segment is deleted. So a crash never
// makes a segment seem missing.
const (
	boundsMagic   = "state"
	boundsLength  = len(boundsMagic) + 8 + 8 + 1 + crc32.Size
	firstListing  = 3 * markerSector
	listingLength = 3*8 + crc32.Size
	// maxManifest is enough for terabytes of segments. The rest of a format 1 file may be longer.
	maxManifest = 8 << 20
)

// bounds says which records of state the spool must hold.
type bounds struct {
	// first is the watermark: the records before it are trimmed. last is 0 until there is a record.
	first, last uint64
	// migrated is set if the spool came from an earlier format.
	migrated bool
}

// listing is what is known of a segment if its file is lost.
type listing struct {
	number    uint64
	points    int
	lastState uint64
}

func appendCRC(b []byte, from int) []byte {
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b[from:], castagnoli))
}

func (b bounds) encode() []byte {
	encoded := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64([]byte(boundsMagic), b.first), b.last)
	return appendCRC(append(encoded, bitIf(b.migrated, 1)), 0)
}

func (l listing) appendTo(b []byte) []byte {
	from := len(b)
	for _, n := range [...]uint64{l.number, uint64(l.points), l.lastState} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	return appendCRC(b, from)
}

// manifest is what was read of the file.
type manifest struct {
	bounds
	// found is unset if neither copy of the bounds is sound.
	found    bool
	listings map[uint64]listing
}

// readManifest leaves out what fails its checksum.
func readManifest(file *os.File) (manifest, error) {
	m := manifest{bounds: bounds{first: 1}, listings: map[uint64]listing{}}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, maxManifest))
	if err != nil || len(data) < firstListing {
		return m, err
	}
	// If a write was torn, the copies differ. Each number only grows.
	for _, at := range [...]int{markerSector, 2 * markerSector} {
		d := decoder{rest: data[at+len(boundsMagic):]}
		if b := (bounds{d.uint64(), d.uint64(), d.uint8() != 0}); bytes.Equal(data[at:at+boundsLength], b.encode()) {
			m.bounds, m.found = bounds{max(m.first, b.first), max(m.last, b.last), b.migrated}, true
		}
	}
	for rest := data[firstListing:]; len(rest) >= listingLength; rest = rest[listingLength:] {
		d := decoder{rest: rest}
		if l := (listing{d.uint64(), int(d.uint64()), d.uint64()}); l.number > 0 && bytes.HasPrefix(rest, l.appendTo(nil)) {
			m.listings[l.number] = l
		}
	}
	return m, nil
}

// listing is blank until the segment has a record, since a crash may leave its file empty.
func (s *segment) listing() listing {
	if s.committed <= firstRecord {
		return listing{}
	}
	return listing{s.number, s.points, s.lastState}
}

// writeManifest does not sync. After a failure, the next flush tries again.
func (l *log) writeManifest() error {
	if l.marker == nil {
		return nil // a migration's segments are listed once it is committed
	}
	b := make([]byte, firstListing, markerLength)
	copy(b[markerSector:], l.encode())
	copy(b[2*markerSector:], l.encode())
	for _, s := range l.segments {
		b = s.listing().appendTo(b)
	}
	b = append(b, make([]byte, max(0, markerLength-len(b)))...)
	_, err := l.marker.WriteAt(b[markerSector:], markerSector)
	if err == nil {
		err = l.marker.Truncate(int64(len(b)))
	}
	l.manifestChanged = err != nil
	return err
}

func (l *log) syncManifest() error {
	if err := l.writeManifest(); err != nil || l.marker == nil {
		return err
	}
	return l.marker.Sync()
}

// dropManifest is for a disk that takes no write even in place, as when it copies on write and
// is full. A start with no manifest trusts no state. The next flush tries to write it again.
func (l *log) dropManifest() {
	l.manifestChanged = true
	if l.marker.Truncate(markerSector) == nil {
		_ = l.marker.Sync()
	}
}

// listNewest brings the newest segment's listing up to date.
func (l *log) listNewest() {
	if l.marker != nil {
		_, err := l.marker.WriteAt(l.newest.listing().appendTo(nil), int64(firstListing+listingLength*(len(l.segments)-1)))
		l.manifestChanged = l.manifestChanged || err != nil
	}
}
