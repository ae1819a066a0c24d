package spool

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// maxPooledBytes keeps one huge Append from pinning its buffer.
const maxPooledBytes = 1 << 20

// Spool is safe for concurrent use. It runs no goroutine while it is idle.
type Spool struct {
	lock *os.File

	// turn holds a token while log or closed is in use. An Append that gets the turn commits
	// all that are waiting, so that they share one sync.
	turn   chan struct{}
	log    *log
	closed bool

	// mu guards the rest. It is never held during I/O.
	mu      sync.Mutex
	appends []*pendingAppend
	changes map[uint64]*change
	// timer runs the next maintenance. It is nil if none is due.
	timer *time.Timer
	// timerIsIdle is set if the timer only waits for the spool to stay idle.
	timerIsIdle bool
}

// pendingAppend is one call of Append. Its ids and err are set when done is closed.
type pendingAppend struct {
	*batch
	err  error
	done chan struct{}
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (s *Spool) takeTurn() { s.turn <- struct{}{} }
func (s *Spool) endTurn()  { <-s.turn }

// SetMaxBytes tells the spool the bound that its user keeps on the live entries' sizes.
// Under a small bound it uses small segments, so that the folder stays near the bound.
func (s *Spool) SetMaxBytes(bound int) {
	s.takeTurn()
	defer s.endTurn()
	s.log.segmentBytes = min(max(int64(bound)/8, 32<<10), defaultSegmentBytes)
}

// Append stores records, all or none, and returns once they are synced to disk. Each
// needs an entry. Append does not keep the entries or their bytes.
func (s *Spool) Append(project string, service bool, records [][]Entry) ([]Header, error) {
	if len(records) == 0 {
		return nil, nil
	}
	a := &pendingAppend{batch: batches.Get().(*batch), done: make(chan struct{})}
	defer func() {
		if cap(a.data) <= maxPooledBytes {
			batches.Put(a.batch)
		}
	}()
	size := 0
	for _, entries := range records {
		size += sizeOf(entries)
	}
	a.headers, a.data = a.headers[:0], slices.Grow(a.data[:0], size)
	for _, entries := range records {
		if err := a.add(recordHeader{project: project, service: service, stored: time.Now().UnixNano()}, entries); err != nil {
			return nil, err
		}
	}

	s.mu.Lock()
	s.appends = append(s.appends, a)
	s.mu.Unlock()
	select {
	case <-a.done:
	case s.turn <- struct{}{}:
		s.commit()
		s.endTurn()
	}
	if a.err != nil {
		return nil, a.err
	}
	headers := make([]Header, len(records))
	for i := range headers {
		headers[i] = a.headers[i].public()
	}
	return headers, nil
}

// commit writes the waiting appends. It needs the turn.
func (s *Spool) commit() {
	s.mu.Lock()
	appends := s.appends
	s.appends = nil
	s.mu.Unlock()
	if len(appends) == 0 {
		return
	}
	group := make([]*batch, len(appends))
	for i, a := range appends {
		group[i] = a.batch
	}
	err := s.appendOrFreeSpace(group)
	for _, a := range appends {
		a.err = err
		close(a.done)
	}
}

func (s *Spool) appendOrFreeSpace(group []*batch) error {
	if s.closed {
		return fs.ErrClosed
	}
	// Settling before each new segment keeps the folder small however fast points pass through.
	// A settlement that cannot be written stays pending, and Close reports it.
	if s.log.isFull() {
		s.log.seal()
		_ = s.flush()
	}
	if s.log.appendAtOnce(group...) == nil {
		return nil
	}
	// The disk may be full of points that are settled by now.
	_ = s.flush()
	return s.log.append(group...)
}

// Read returns a record's entries that are not settled. Their bytes share one new buffer.
// The error is ErrDamaged if they are lost.
func (s *Spool) Read(id uint64) ([]Entry, error) {
	h, body, err := s.read(id)
	if err != nil {
		return nil, err
	}
	return h.liveEntries(body)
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
	s.closed = true
	s.mu.Lock()
	s.stopTimer()
	s.mu.Unlock()
	err := s.applyChanges()
	return errors.Join(err, s.log.close(err == nil), s.lock.Close())
}
