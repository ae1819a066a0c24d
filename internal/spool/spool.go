package spool

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"
)

// Spool is safe for concurrent use. It runs no goroutine while it is idle.
type Spool struct {
	// turn holds a token while log or closed is in use. A commit that gets the turn stores
	// all that are waiting, so that they share one sync.
	turn   chan struct{}
	log    *log
	closed bool

	// mu guards the rest. It is never held during I/O.
	mu      sync.Mutex
	waiting []*pendingCommit
	// nextState numbers the next record of state, and trimTo is the latest mark to trim to.
	nextState, trimTo uint64
	// failing is set if the last write failed.
	failing bool
	changes map[uint64]*change
	// timer runs the next maintenance. It is nil if none is due.
	timer *time.Timer
	// timerIsIdle is set if the timer only waits for the spool to stay idle.
	timerIsIdle bool
}

func (s *Spool) takeTurn() { s.turn <- struct{}{} }
func (s *Spool) endTurn()  { <-s.turn }

// SetMaxBytes tells the spool the bound that its user keeps on the live entries' sizes.
// Under a small bound it uses small segments, so that the folder stays near the bound.
func (s *Spool) SetMaxBytes(bound int) {
	s.takeTurn()
	defer s.endTurn()
	s.log.segmentBytes = min(max(int64(bound)/8, 32<<10), defaultSegmentBytes)
}

// Read returns a record's entries that are not settled. Their bytes share one new buffer.
// The error is ErrDamaged if they are lost.
func (s *Spool) Read(id uint64) ([]Entry, error) {
	h, body, err := s.read(id)
	if err != nil {
		return nil, err
	}
	return s.log.codec.entries(h, body)
}

func (s *Spool) read(id uint64) (*recordHeader, []byte, error) {
	s.takeTurn()
	defer s.endTurn()
	if s.closed {
		return nil, nil, fs.ErrClosed
	}
	_ = s.applyChanges() // at worst, a settled entry is returned
	at, found := s.log.index[id]
	if !found {
		return nil, nil, ErrDamaged
	}
	s.log.markInUse(at.segment)
	return s.log.read(at)
}

// Replace durably replaces entries. It ignores those that are settled, and an entry that
// was unsure stays so. It does not keep the entries or their bytes.
func (s *Spool) Replace(changes []Replacement) error {
	s.takeTurn()
	defer s.endTurn()
	if s.closed {
		return fs.ErrClosed
	}
	_ = s.applyChanges() // what fails stays pending, and applies to the new copies too
	s.mu.Lock()
	s.scheduleMaintenance()
	s.mu.Unlock()
	return s.log.replace(changes)
}

// Settle removes entries soon. It does not wait for the disk.
func (s *Spool) Settle(id uint64, ordinals ...int) {
	s.change(id, func(c *change) {
		for _, ordinal := range ordinals {
			c.settled.add(ordinal)
		}
	})
}

// MarkUnsure notes, for the next run, that entries may have been stored. It does not
// wait for the disk.
func (s *Spool) MarkUnsure(id uint64, ordinals ...int) {
	s.change(id, func(c *change) {
		for _, ordinal := range ordinals {
			c.unsure.add(ordinal)
		}
	})
}

// Discard removes a whole record soon. It does not wait for the disk.
func (s *Spool) Discard(id uint64) { s.change(id, func(c *change) { c.discard = true }) }

func (s *Spool) change(id uint64, edit func(*change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(s.changeOf(id))
	s.scheduleMaintenance()
}

// changeOf needs mu.
func (s *Spool) changeOf(id uint64) *change {
	c := s.changes[id]
	if c == nil {
		c = &change{}
		s.changes[id] = c
	}
	return c
}

// applyChanges hands the pending changes to the log. One that fails stays pending.
// It needs the turn.
func (s *Spool) applyChanges() (err error) {
	s.mu.Lock()
	changes := s.changes
	s.changes = map[uint64]*change{}
	s.mu.Unlock()
	// In order of id, each segment is opened about once.
	for _, id := range slices.Sorted(maps.Keys(changes)) {
		if failure := s.log.apply(id, changes[id]); failure != nil {
			err = failure
			s.mu.Lock()
			s.changeOf(id).merge(changes[id])
			s.mu.Unlock()
		}
	}
	return err
}

// flush needs the turn.
func (s *Spool) flush() error { return errors.Join(s.applyChanges(), s.log.flush()) }

// Close writes and syncs what is pending, and releases the folder.
func (s *Spool) Close() error {
	s.takeTurn()
	defer s.endTurn()
	if s.closed {
		return nil
	}
	_ = s.applyTrim() // at worst, the next run replays more
	s.closed = true
	s.mu.Lock()
	s.stopTimer()
	s.mu.Unlock()
	err := s.applyChanges()
	return errors.Join(err, s.log.close(err == nil), s.log.marker.Close())
}
