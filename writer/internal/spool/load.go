package spool

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
)

// Contents is what Open found in a spool.
type Contents struct {
	// Records are the live records, oldest first. Read may yet find that one is damaged.
	Records []Header
	// LostPoints counts the points that are known to be lost to damage. They are not in
	// Records. Heavy damage can also lose points that cannot be counted.
	LostPoints int
	// Damaged is set if any damage was seen, even if it cost no point.
	Damaged bool
}

// loader indexes a folder's segments. It reads headers, and few bodies, and writes nothing.
type loader struct {
	*log
	Contents
	records map[uint64]Header
	// projects lets the records of a project share its name.
	projects map[string]string
}

func load(dir string) (*log, Contents, error) {
	l := &loader{
		log:     &log{dir: dir, suffix: segmentSuffix, segmentBytes: defaultSegmentBytes, index: map[uint64]location{}},
		records: map[uint64]Header{}, projects: map[string]string{},
	}
	defer func() { l.lastUsed.closeFile() }()
	numbers, err := listSegments(dir, segmentSuffix)
	if err != nil {
		return nil, Contents{}, err
	}
	for _, number := range numbers {
		s := &segment{path: filepath.Join(dir, segmentName(number, segmentSuffix))}
		l.segments, l.lastSegment = append(l.segments, s), number
		if err := l.withFile(s, func() error { return l.loadSegment(s) }); err != nil {
			return nil, Contents{}, err
		}
	}
	l.Records = slices.AppendSeq(slices.Grow(l.Records, len(l.records)), maps.Values(l.records))
	slices.SortFunc(l.Records, func(a, b Header) int { return cmp.Compare(a.ID, b.ID) })
	return l.log, l.Contents, nil
}

func (l *loader) loadSegment(s *segment) error {
	info, err := s.file.Stat()
	if err != nil || info.Size() == 0 { // a crash can leave a new segment empty
		return err
	}
	size := info.Size()
	stored, err := l.readSummary(s, size)
	if err != nil {
		return err
	}
	s.committed, s.inUse, s.crashed = min(stored.committed, size), stored.inUse, stored.inUse

	// unseen counts down the committed points that the scan has yet to find.
	unseen, gap := stored.points, size < stored.committed
	for next := firstRecord; next < size; {
		h, offset, err := nextHeader(s, next, size)
		if err != nil {
			return err
		}
		gap = gap || offset > next && next < stored.committed
		if h == nil {
			break
		}
		committed := offset < stored.committed
		if committed {
			unseen -= h.live.count()
			l.checkCopies(s, offset, h)
		}
		if err := l.loadRecord(s, offset, h, size, committed); err != nil {
			return err
		}
		next = offset + int64(h.recordLength())
	}
	if gap {
		l.Damaged, l.LostPoints = true, l.LostPoints+max(unseen, 0)
	}
	s.changed = s.changed || s.summary != stored
	return nil
}

// readSummary assumes the worst of a segment that has lost both copies.
func (l *loader) readSummary(s *segment, size int64) (summary, error) {
	b := make([]byte, firstRecord)
	if _, err := s.file.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return summary{}, err
	}
	first, firstOK := parseSummary(b)
	second, secondOK := parseSummary(b[summaryLength:])
	if !firstOK || !secondOK {
		l.Damaged, s.changed = true, true
	}
	switch {
	case firstOK:
		return first, nil
	case secondOK:
		return second, nil
	}
	return summary{committed: size, inUse: true}, nil
}

// nextHeader returns the first sound header at or after from, and its record's offset.
// If there is none, it returns nil and size.
func nextHeader(s *segment, from, size int64) (*recordHeader, int64, error) {
	// Nearly always the header is right there, and one short read finds it.
	const usualHeader = 256
	b, err := s.read(from, int(min(usualHeader, size-from)))
	if err != nil {
		return nil, 0, err
	}
	if h, offset := parseHeader(b, from); h != nil && offset == from {
		return h, offset, nil
	}
	r := bufio.NewReaderSize(io.NewSectionReader(s.file, from, size-from), maxHeader)
	for position := from; position < size; position++ {
		if b, err = r.Peek(headerPrefix); err == nil {
			b, err = r.Peek(headerLength(b))
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		if h, offset := parseHeader(b, position); h != nil && offset >= from {
			return h, offset, nil
		}
		_, _ = r.Discard(1) // Peek has buffered it
	}
	return nil, size, nil
}

// checkCopies has a header rewritten unless both of its copies are sound.
func (l *loader) checkCopies(s *segment, offset int64, h *recordHeader) {
	if b, err := s.read(offset, 2*h.length); err != nil || !bytes.Equal(b, h.appendCopies(nil, offset)) {
		l.Damaged = true
		s.setHeader(offset, h)
	}
}

func (l *loader) loadRecord(s *segment, offset int64, h *recordHeader, size int64, committed bool) error {
	l.lastID = max(l.lastID, h.id)
	record, live := h.public(), h.live.count()
	if live == 0 {
		return nil
	}
	end := offset + int64(h.recordLength())
	sound := end <= size
	// The body is needed to tell whether an append finished, or to measure what is left of it.
	if sound && (!committed || live < h.entries) {
		body, err := s.body(offset, h)
		if err != nil {
			return err
		}
		entries, err := h.liveEntries(body)
		sound, record.Points, record.Bytes = err == nil, len(entries), sizeOf(entries)
	}
	if !sound {
		if committed {
			l.Damaged, l.LostPoints = true, l.LostPoints+live
		}
		clear(h.live)
		s.setHeader(offset, h)
		return nil
	}
	record.Project = cmp.Or(l.projects[h.project], h.project)
	l.projects[h.project], l.records[h.id] = record.Project, record
	s.committed = max(s.committed, end)
	l.insert(s, offset, h)
	return l.open(s) // clearing an older copy may have closed it
}
