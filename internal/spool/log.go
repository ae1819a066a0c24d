package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// defaultSegmentBytes is large enough that few appends have to create a file.
const defaultSegmentBytes = 16 << 20

// location is all that memory holds of a live record.
type location struct {
	segment      *segment
	offset       int64
	liveLength   uint32
	headerLength uint16
	points       uint16
}

// log is a folder's segments and the index of their records. It is not safe for
// concurrent use.
type log struct {
	dir, suffix string
	codec       codec
	// readOnly is set for a View. Its files stay open and its headers in memory, so that it
	// outlasts a writer's changes.
	readOnly bool
	// marker is spool.db, which is locked. It is nil during a migration, and for a View.
	marker *os.File
	// manifestChanged is set while marker lacks the latest bounds or listings.
	manifestChanged bool
	bounds
	// gap is the highest number of state that is known to be missing, or 0. It may be read
	// concurrently.
	gap atomic.Uint64
	// onDeleted, if set, is called when the folder has been made again.
	onDeleted func()
	// segmentBytes is the length at which a segment takes no more records.
	segmentBytes int64

	segments []*segment
	// newest takes the appends. It is nil until one needs it: a run never appends to an
	// earlier run's segment.
	newest *segment
	// lastUsed is the only other segment with an open file.
	lastUsed *segment
	// freeing counts the deleted segment whose space is not free yet. There is at most one.
	freeing sync.WaitGroup

	index               map[uint64]location
	lastID, lastSegment uint64
	// buffer is for assembling an append.
	buffer []byte
}

func newLog(dir, suffix string) (*log, error) {
	codec, err := newCodec()
	return &log{dir: dir, suffix: suffix, codec: codec, segmentBytes: defaultSegmentBytes, index: map[uint64]location{}}, err
}

// open opens a segment's file, and may close another's. The error is ErrDamaged if the file is gone.
func (l *log) open(s *segment) (err error) {
	if s.file != nil {
		return nil
	}
	mode := os.O_RDONLY
	if !l.readOnly {
		l.lastUsed.closeFile()
		l.lastUsed, mode = s, os.O_RDWR
	}
	if s.file, err = os.OpenFile(s.path, mode, 0); errors.Is(err, fs.ErrNotExist) {
		l.lose(s)
		return ErrDamaged
	}
	return err
}

// seal makes the next append start a new segment.
func (l *log) seal() {
	l.newest.closeFile()
	l.newest = nil
}

func (l *log) isFull() bool { return l.newest != nil && l.newest.committed >= l.segmentBytes }

func (l *log) createSegment() error {
	if err := l.keepFolder(); err != nil {
		return err
	}
	l.lastSegment++
	s := &segment{summary: summary{committed: firstRecord, inUse: true}, number: l.lastSegment, path: filepath.Join(l.dir, segmentName(l.lastSegment, l.suffix))}
	var err error
	if s.file, err = os.OpenFile(s.path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return err
	}
	l.segments, l.newest = append(l.segments, s), s
	// Without its summary, what a power cut left of the first commit would count as committed.
	if err := errors.Join(s.writeSummary(), s.file.Sync()); err != nil {
		return err
	}
	return syncDir(l.dir)
}

// append writes the records and syncs them, all or none. A record with no id gets one.
// A record with an id takes the place of its older copy.
// It first waits for a deleted segment's space, because the disk may have no other room.
func (l *log) append(records []Record) error {
	l.freeing.Wait()
	return l.appendAtOnce(records)
}

// appendAtOnce is append without the wait, for a caller that tries again if it fails.
func (l *log) appendAtOnce(records []Record) error {
	if l.isFull() {
		l.seal()
	}
	if err := l.write(records); err != nil {
		// After a failed sync, the kernel may have dropped pages and marked them clean, so
		// the file is not appended to again. If it cannot be cut back either, the next run
		// may send points that were never acknowledged.
		if s := l.newest; s != nil {
			_ = s.file.Truncate(s.committed)
		}
		l.seal()
		_ = l.flush() // the next flush tries again
		return err
	}
	s := l.newest
	for i := range records {
		h := &records[i].header
		l.insert(s, s.committed, h)
		s.committed += int64(h.recordLength())
	}
	// The records are durable without the summary, so the next flush may write it.
	s.changed = s.writeSummary() != nil || s.changed
	l.listNewest()
	return nil
}

func (l *log) write(records []Record) error {
	if l.newest == nil {
		if err := l.createSegment(); err != nil {
			return err
		}
	}
	b, offset := l.buffer[:0], l.newest.committed
	for i := range records {
		h := &records[i].header
		if h.id == 0 {
			l.lastID++
			h.id = l.lastID
		}
		b = append(h.appendCopies(b, offset+int64(len(b))), records[i].body...)
	}
	if cap(b) <= maxPooledBytes {
		l.buffer = b
	}
	if _, err := l.newest.file.WriteAt(b, offset); err != nil {
		return err
	}
	if err := l.newest.file.Sync(); err != nil {
		return err
	}
	return l.keepFolder()
}

// insert indexes a live record, and clears any older copy of it.
func (l *log) insert(s *segment, offset int64, h *recordHeader) {
	if h.state {
		s.addState(stateRecord{h.id, offset, h.recordLength()})
		s.lastState, l.last = max(s.lastState, h.id), max(l.last, h.id)
		return
	}
	if l.apply(h.id, &change{discard: true}) != nil {
		l.forget(h.id) // the next run sees both copies, and takes the later
	}
	s.ids = append(s.ids, h.id)
	l.remember(s, offset, h)
}

func (l *log) remember(s *segment, offset int64, h *recordHeader) {
	l.keep(h.id, location{s, offset, uint32(h.liveLength()), uint16(h.length), uint16(h.live.count())})
}

func (l *log) keep(id uint64, at location) {
	if s := at.segment; at.points > 0 {
		l.index[id] = at
		s.points, s.liveBytes = s.points+int(at.points), s.liveBytes+int64(at.liveLength)
	}
}

func (l *log) forget(id uint64) {
	if at, found := l.index[id]; found {
		s := at.segment
		s.points, s.liveBytes, s.changed = s.points-int(at.points), s.liveBytes-int64(at.liveLength), true
		delete(l.index, id)
	}
}

func (l *log) header(at location) (*recordHeader, error) {
	if err := l.open(at.segment); err != nil {
		return nil, err
	}
	return at.segment.header(at.offset, int(at.headerLength))
}

// read returns a copy of a record's header, and its body, which is not checked yet.
func (l *log) read(at location) (*recordHeader, []byte, error) {
	stored, err := l.header(at)
	if err != nil {
		return nil, nil, err
	}
	h := *stored
	h.live, h.unsure = slices.Clone(h.live), slices.Clone(h.unsure)
	if at.segment.crashed {
		copy(h.unsure, h.live)
	}
	body, err := at.segment.body(at.offset, &h)
	return &h, body, err
}

// markInUse durably notes that a segment's points may be sent. A disk that cannot be
// written must not stop delivery, so a failure is only tried again on the next call.
func (l *log) markInUse(s *segment) {
	if !s.inUse && l.open(s) == nil {
		s.inUse = true
		s.inUse = s.writeSummary() == nil && s.file.Sync() == nil
	}
}

// change is what is to be done to a record's entries.
type change struct {
	settled, unsure bitmap
	discard         bool
}

func (c *change) merge(other *change) {
	c.discard = c.discard || other.discard
	for ordinal := range 8 * max(len(other.settled), len(other.unsure)) {
		if other.settled.has(ordinal) {
			c.settled.add(ordinal)
		}
		if other.unsure.has(ordinal) {
			c.unsure.add(ordinal)
		}
	}
}

// apply changes a record in memory. The next flush writes the change.
func (l *log) apply(id uint64, c *change) error {
	at, found := l.index[id]
	if !found {
		return nil
	}
	h, err := l.header(at)
	if errors.Is(err, ErrDamaged) {
		l.forget(id) // no later run can read it either
		// The points of a lost file stay in its listing, so that the next run counts them.
		if left := int(at.points) - c.settled.count(); at.segment.lost && !c.discard && left > 0 {
			at.points = uint16(left)
			l.keep(id, at)
		}
		return nil
	} else if err != nil {
		return err
	}
	if c.discard {
		clear(h.live)
	}
	for i := range min(len(h.live), len(c.settled)) {
		h.live[i] &^= c.settled[i]
	}
	for i := range min(len(h.unsure), len(c.unsure)) {
		h.unsure[i] |= c.unsure[i]
	}
	l.forget(id)
	l.remember(at.segment, at.offset, h)
	at.segment.setHeader(at.offset, h)
	return nil
}

// flush deletes the sealed segments that are drained, and writes the changes to the rest.
func (l *log) flush() (err error) {
	var drained []*segment
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool {
		if s.drained() && s != l.newest {
			drained = append(drained, s)
			return true
		}
		if s.changed {
			err, l.manifestChanged = errors.Join(err, l.withFile(s, s.writeChanges)), true
		}
		return false
	})
	// A manifest that cannot be written must not keep a full disk from draining.
	if len(drained) > 0 {
		_ = l.syncManifest()
	}
	for _, s := range drained {
		if !l.remove(s) {
			// It goes first, so that the newest stays last.
			l.segments, l.manifestChanged = slices.Insert(l.segments, 0, s), true
			err = errors.Join(err, l.withFile(s, s.writeChanges))
		}
	}
	if l.manifestChanged {
		_ = l.writeManifest()
	}
	return err
}

// remove deletes a segment's file, and reports whether it is gone. Its space is freed in
// the background, because that takes as long as ten appends.
func (l *log) remove(s *segment) bool {
	s.closeFile()
	l.freeing.Wait()
	free, err := unlink(s.path)
	l.freeing.Go(free)
	return err == nil || errors.Is(err, fs.ErrNotExist)
}

// withFile does nothing for a segment whose file is gone.
func (l *log) withFile(s *segment, f func() error) error {
	if err := l.open(s); errors.Is(err, ErrDamaged) {
		return nil
	} else if err != nil {
		return err
	}
	return f()
}

// close writes all changes. If clean is set, every entry that may have been stored is
// marked as unsure by now, so the segments' in-use flags are cleared.
func (l *log) close(clean bool) (err error) {
	if slices.ContainsFunc(l.segments, func(s *segment) bool { return !s.drained() }) {
		err = l.keepFolder()
	}
	l.seal()
	err = errors.Join(err, l.flush())
	for _, s := range l.segments {
		if !s.inUse || s.changed {
			continue
		}
		err = errors.Join(err, l.withFile(s, func() error {
			// The flag must not reach the disk before the marks do.
			if err := s.file.Sync(); err != nil || s.crashed || !clean {
				return err
			}
			s.inUse = false
			return errors.Join(s.writeSummary(), s.file.Sync())
		}))
	}
	l.lastUsed.closeFile()
	l.freeing.Wait()
	if !exists(l.dir) {
		return err
	}
	return errors.Join(err, syncDir(l.dir))
}
