package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"
	"strings"
)

const (
	segmentPrefix = "spool-"
	segmentSuffix = ".log"
	// segmentMagic names the format that brought the layout of a segment.
	segmentMagic  = "tsgate\x002"
	summaryLength = len(segmentMagic) + 8 + 8 + 1 + crc32.Size
	// firstRecord is the offset of a segment's first record.
	firstRecord = int64(2 * summaryLength)
)

func segmentName(number uint64, suffix string) string {
	return fmt.Sprintf("%s%010d%s", segmentPrefix, number, suffix)
}

// listSegments returns the numbers of the folder's segments with that suffix, in order.
func listSegments(dir, suffix string) (numbers []uint64, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		digits := strings.TrimSuffix(strings.TrimPrefix(file.Name(), segmentPrefix), suffix)
		if number, err := strconv.ParseUint(digits, 10, 64); err == nil && file.Name() == segmentName(number, suffix) {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// summary is what a segment says of itself.
type summary struct {
	// committed is the length that is known to be synced.
	committed int64
	// points counts the live entries. It is written before the headers that it reflects,
	// so it is never above the truth, and it can count the points of lost headers.
	points int
	// inUse is set while the segment's points may be sent, and for good after a crash.
	inUse bool
}

func (s summary) encode() []byte {
	b := binary.LittleEndian.AppendUint64([]byte(segmentMagic), uint64(s.committed))
	b = append(binary.LittleEndian.AppendUint64(b, uint64(s.points)), bitIf(s.inUse, 1))
	return bytes.Repeat(binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)), 2)
}

// parseSummary parses one copy.
func parseSummary(b []byte) (s summary, ok bool) {
	d := decoder{rest: b}
	d.take(len(segmentMagic))
	s = summary{committed: int64(d.uint64()), points: int(d.uint64()), inUse: d.uint8() != 0}
	return s, bytes.HasPrefix(b, s.encode()[:summaryLength])
}

// segment is one file of records.
type segment struct {
	summary
	number uint64
	path   string
	// file is nil unless the segment is the log's newest or its last used.
	file *os.File
	// crashed is set if an earlier run left the segment in use.
	crashed bool
	// ahead is set while the file is read from start to end.
	ahead *readAhead
	// lost is set if the file was deleted under the spool.
	lost bool
	// liveBytes estimates how much of the file the live points take.
	liveBytes int64
	// ids lists the records that were written here. Some are settled or have moved.
	ids []uint64
	// state lists the records of state that are live, and stateBytes is their length.
	state      []stateRecord
	stateBytes int64
	// lastState is the highest number of state that was written here, or 0.
	lastState uint64

	// changed is set while the file lacks the latest summary or headers.
	changed bool
	// unwritten holds the headers that are newer than the file's, by offset.
	unwritten map[int64]*recordHeader
}

func (s *segment) drained() bool { return s.points == 0 && len(s.state) == 0 }

func (s *segment) setHeader(offset int64, h *recordHeader) {
	if s.unwritten == nil {
		s.unwritten = map[int64]*recordHeader{}
	}
	s.unwritten[offset], s.changed = h, true
}

// The methods below need the file to be open.

// read returns new memory, unless ahead is set. The bytes are then valid until the next read.
func (s *segment) read(offset int64, length int) ([]byte, error) {
	if s.ahead != nil && length <= readAheadBytes {
		return s.ahead.read(s.file, offset, length)
	}
	b := make([]byte, length)
	_, err := s.file.ReadAt(b, offset)
	if errors.Is(err, io.EOF) {
		return nil, ErrDamaged
	}
	return b, err
}

const readAheadBytes = 64 << 10

// readAhead saves a system call for each record when a spool is opened. One with the state of
// a million series may have a million small records.
type readAhead struct {
	// data is a part of file, which begins at offset.
	file   *os.File
	offset int64
	data   []byte
	buffer [readAheadBytes]byte
}

func (r *readAhead) read(file *os.File, offset int64, length int) ([]byte, error) {
	if file != r.file || offset < r.offset || offset+int64(length) > r.offset+int64(len(r.data)) {
		n, err := file.ReadAt(r.buffer[:], offset)
		r.file, r.offset, r.data = file, offset, r.buffer[:n]
		if n < length && errors.Is(err, io.EOF) {
			return nil, ErrDamaged
		} else if n < length {
			return nil, err
		}
	}
	return r.data[offset-r.offset:][:length], nil
}

// header returns a record's header, of which each copy has that length.
func (s *segment) header(offset int64, length int) (*recordHeader, error) {
	if h := s.unwritten[offset]; h != nil {
		return h, nil
	}
	b, err := s.read(offset, 2*length)
	if err != nil {
		return nil, err
	}
	if h := eitherHeader(b, offset, length); h != nil {
		return h, nil
	}
	return nil, ErrDamaged
}

func (s *segment) body(offset int64, h *recordHeader) ([]byte, error) {
	return s.read(offset+int64(2*h.length), h.bodyLength)
}

func (s *segment) writeSummary() error {
	_, err := s.file.WriteAt(s.encode(), 0)
	return err
}

// writeChanges brings the file up to date, but does not sync it.
func (s *segment) writeChanges() error {
	if err := s.writeSummary(); err != nil {
		return err
	}
	var b []byte
	for offset, h := range s.unwritten {
		b = h.appendCopies(b[:0], offset)
		if _, err := s.file.WriteAt(b, offset); err != nil {
			return err
		}
	}
	s.unwritten, s.changed = nil, false
	return nil
}

// closeFile ignores errors. What had to be durable was synced before.
func (s *segment) closeFile() {
	if s != nil && s.file != nil {
		_ = s.file.Close()
		s.file = nil
	}
}
