package spool

import (
	"cmp"
	"errors"
	"slices"
)

// Records of state are numbered from 1, in the order of their commits. A commit that fails
// uses its number up. The manifest has the first and the last number that count, so one
// rule covers a failed write, damage and a lost segment: the state is whole if every
// number between them can be read.

// stateRecord is where a record of state is in its segment.
type stateRecord struct {
	number uint64
	offset int64
	length int
}

func (s *segment) addState(r stateRecord) {
	s.state, s.stateBytes = append(s.state, r), s.stateBytes+int64(r.length)
}

// dropState forgets the records for which drop is true.
func (s *segment) dropState(drop func(stateRecord) bool) {
	var kept segment
	for _, r := range s.state {
		if !drop(r) {
			kept.addState(r)
		}
	}
	s.state, s.stateBytes = kept.state, kept.stateBytes
}

// readState returns a record of state, or ErrDamaged.
func (l *log) readState(s *segment, r stateRecord) (Record, error) {
	if err := l.open(s); err != nil {
		return Record{}, err
	}
	b, err := s.read(r.offset, r.length)
	if err != nil {
		return Record{}, err
	}
	body := b[2*stateHeaderLength:]
	if h := eitherHeader(b, r.offset, stateHeaderLength); h != nil && h.matches(body) {
		return Record{*h, body}, nil
	}
	return Record{}, ErrDamaged
}

// noteGap notes that a record of state is not on disk.
func (l *log) noteGap(number uint64) {
	l.last, l.manifestChanged = max(l.last, number), true
	l.gap.Store(max(l.gap.Load(), number))
}

// replay gives restore each sound record of state in order, and notes the gaps. If the
// watermark is lost, only the last unbroken run is replayed, since a trim may have
// deleted some of the records before it.
func (l *log) replay(restore func([]byte), watermarkKnown bool) error {
	type placed struct {
		stateRecord
		segment *segment
	}
	defer func() { l.lastUsed.closeFile() }()
	var all []placed
	for _, s := range l.segments {
		for _, r := range s.state {
			all = append(all, placed{r, s})
		}
		s.state, s.stateBytes = nil, 0
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.number, b.number) })
	if !watermarkKnown && len(all) > 0 {
		for i, r := range all {
			if i == 0 || r.number > all[i-1].number+1 {
				l.first = r.number
			}
		}
		l.noteGap(l.last + 1)
	}
	next := l.first
	for _, r := range all {
		if r.number < next {
			continue // it is trimmed, or a second copy
		}
		record, err := l.readState(r.segment, r.stateRecord)
		if errors.Is(err, ErrDamaged) {
			continue
		} else if err != nil {
			return err
		}
		if r.number > next {
			l.noteGap(r.number - 1)
		}
		r.segment.addState(r.stateRecord)
		if next = r.number + 1; restore != nil {
			restore(record.body)
		}
	}
	if next <= l.last {
		l.noteGap(l.last)
	}
	return nil
}

// trim moves the watermark, unless a later record is missing. The records before it are
// deleted only once it is durable.
func (l *log) trim(mark uint64) error {
	if mark <= l.first || l.gap.Load() >= mark {
		return nil
	}
	before := l.first
	l.first = mark
	if err := l.syncManifest(); err != nil {
		l.first = before
		return err
	}
	for _, s := range l.segments {
		s.dropState(func(r stateRecord) bool { return r.number < mark })
	}
	return nil
}

// MarkState returns the number of the next record of state.
func (s *Spool) MarkState() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextState
}

// TrimState deletes the records of state before a mark, all or none, once the commits that
// have begun are stored. It does not wait for the disk.
func (s *Spool) TrimState(mark uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trimTo = max(s.trimTo, mark)
	s.scheduleMaintenance()
}

// NeedsState reports whether a record of state is missing that no TrimState has passed. It
// is false while writes fail, since writing the state again would fail too.
func (s *Spool) NeedsState() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.gap.Load() >= s.trimTo && !s.failing
}

// Recheck brings NeedsState up to date, which otherwise only a write does. Since the last
// one, files may have been deleted, or the disk may have recovered.
func (s *Spool) Recheck() {
	s.takeTurn()
	defer s.endTurn()
	if s.closed {
		return
	}
	err := s.log.keepFolder()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failing = err != nil
}

// applyTrim also stores the waiting commits, which the trim relies on. It needs the turn.
func (s *Spool) applyTrim() error {
	s.mu.Lock()
	mark := s.trimTo
	s.mu.Unlock()
	s.storeWaiting()
	return s.log.trim(mark)
}
