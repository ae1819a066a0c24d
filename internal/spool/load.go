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
	// StateDamaged is set if a record of state may be missing, until TrimState passes the gap.
	StateDamaged bool
	// Migrated is set if the spool came from an earlier format, and has no record of state yet.
	Migrated bool
}

// loader indexes a folder's segments. It reads headers, and few bodies, and writes nothing.
type loader struct {
	*log
	Contents
	records map[uint64]Header
	// projects lets the records of a project share its name.
	projects map[string]string
	// copies is for checkCopies.
	copies []byte
}

// restore loads the log and replays its state. found is the damage that was met before.
func (l *log) restore(m manifest, found Contents, restore func([]byte)) (Contents, error) {
	ahead := new(readAhead)
	contents, err := load(l, m, ahead)
	if err == nil {
		err = l.replay(restore, m.found)
	}
	for _, s := range l.segments {
		s.ahead = nil
	}
	contents.LostPoints, contents.Damaged = contents.LostPoints+found.LostPoints, contents.Damaged || found.Damaged
	contents.StateDamaged, contents.Migrated = l.gap.Load() > 0, l.migrated && l.last == 0
	return contents, err
}

// load fills an empty log. m is what its segments should hold. They are left reading through ahead.
func load(into *log, m manifest, ahead *readAhead) (Contents, error) {
	l := &loader{log: into, records: map[uint64]Header{}, projects: map[string]string{}}
	defer func() { l.lastUsed.closeFile() }()
	numbers, err := listSegments(l.dir, l.suffix)
	if err != nil {
		return Contents{}, err
	}
	l.bounds = m.bounds
	for _, listed := range m.listings {
		l.last, l.lastSegment = max(l.last, listed.lastState), max(l.lastSegment, listed.number)
	}
	missing := maps.Clone(m.listings)
	for _, number := range numbers {
		s := &segment{number: number, ahead: ahead, path: filepath.Join(l.dir, segmentName(number, l.suffix))}
		l.segments, l.lastSegment = append(l.segments, s), max(l.lastSegment, number)
		if err := l.withFile(s, func() error { return l.loadSegment(s) }); err != nil {
			return Contents{}, err
		}
		if s.committed >= firstRecord {
			delete(missing, number)
		}
	}
	for _, listed := range missing {
		l.Damaged, l.LostPoints = true, l.LostPoints+listed.points
		// State that is trimmed is not needed. The last segment may have had more than its listing says.
		if listed.lastState >= l.first || listed.number == l.lastSegment {
			l.noteGap(l.last + 1)
		}
	}
	l.Records = slices.AppendSeq(slices.Grow(l.Records, len(l.records)), maps.Values(l.records))
	slices.SortFunc(l.Records, func(a, b Header) int { return cmp.Compare(a.ID, b.ID) })
	return l.Contents, nil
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
	for next := firstRecord; next < s.committed; {
		h, offset, err := nextHeader(s, next, s.committed)
		if err != nil {
			return err
		}
		gap = gap || offset > next
		if h == nil {
			break
		}
		unseen -= h.live.count()
		l.checkCopies(s, offset, h)
		if err := l.loadRecord(s, offset, h); err != nil {
			return err
		}
		next = offset + int64(h.recordLength())
	}
	if gap {
		l.Damaged, l.LostPoints = true, l.LostPoints+max(unseen, 0)
	}
	err = l.loadTail(s, size)
	s.changed = s.changed || s.summary != stored
	return err
}

// loadTail takes the whole commits that lie past the committed length.
func (l *loader) loadTail(s *segment, size int64) error {
	var commit []*recordHeader
	for next := s.committed; next < size; {
		h, offset, err := nextHeader(s, next, size)
		if err != nil || h == nil || offset != next || offset+int64(h.recordLength()) > size {
			return err
		}
		if body, err := s.body(offset, h); err != nil || !h.matches(body) {
			return err
		}
		if commit, next = append(commit, h), offset+int64(h.recordLength()); h.continued {
			continue
		}
		// A killed process may have left the commit in the page cache alone. A disk that
		// cannot be written must not keep the points from being read.
		_ = s.file.Sync()
		for _, h := range commit {
			offset := s.committed
			s.committed += int64(h.recordLength())
			if err := l.loadRecord(s, offset, h); err != nil {
				return err
			}
		}
		commit = nil
	}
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
	l.copies = h.appendCopies(l.copies[:0], offset)
	if b, err := s.read(offset, 2*h.length); err != nil || !bytes.Equal(b, l.copies) {
		l.Damaged = true
		s.setHeader(offset, h)
	}
}

func (l *loader) loadRecord(s *segment, offset int64, h *recordHeader) error {
	if h.state {
		l.insert(s, offset, h) // replay checks its body
		return nil
	}
	l.lastID = max(l.lastID, h.id)
	record := h.public()
	if record.Points == 0 {
		return nil
	}
	if offset+int64(h.recordLength()) > s.committed {
		l.Damaged, l.LostPoints = true, l.LostPoints+record.Points
		clear(h.live)
		s.setHeader(offset, h)
		return nil
	}
	if !h.compressed {
		body, err := s.body(offset, h)
		if err != nil {
			return err
		}
		if entries, _ := l.codec.decode(h, body); len(entries) > 0 { // Read reports damage
			record.Oldest, record.Newest = endTimes(entries)
		}
	}
	if l.readOnly {
		s.setHeader(offset, h)
	}
	record.Project = cmp.Or(l.projects[h.project], h.project)
	l.projects[h.project], l.records[h.id] = record.Project, record
	l.insert(s, offset, h)
	return l.open(s) // clearing an older copy may have closed it
}
