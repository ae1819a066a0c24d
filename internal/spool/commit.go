package spool

import (
	"io/fs"
	"slices"
	"sync"
	"time"
)

// Commit is what is to be stored together. After a crash, the spool has all of it or none.
type Commit struct {
	// Records returns the records of points. It is called once, and not by Begin, so that
	// Begin's caller does not compress under its lock.
	Records func() ([]Record, error)
	// State is a record of state, or empty.
	State []byte
	// Stored gets the records' headers once they are synced, or the failure. Its calls are in
	// the order of the commits. It must not block, or call the spool.
	Stored func([]Header, error)
}

// pendingCommit is a commit that has its place in the order.
type pendingCommit struct {
	Commit
	// stateNumber is 0 if there is no State.
	stateNumber uint64

	encodeOnce sync.Once
	records    []Record
	err        error
	done       chan struct{}
}

// Encode compresses entries into a record, which needs at least one. It keeps nothing of them.
func (s *Spool) Encode(project string, service bool, entries []Entry) (Record, error) {
	return s.log.codec.encode(recordHeader{project: project, service: service, stored: time.Now().UnixNano()}, entries)
}

// Append stores records, all or none, and returns once they are synced to disk.
func (s *Spool) Append(records ...Record) (headers []Header, err error) {
	s.Begin(Commit{
		Records: func() ([]Record, error) { return records, nil },
		Stored:  func(stored []Header, failure error) { headers, err = stored, failure },
	})()
	return headers, err
}

// Begin gives a commit its place in the order, and copies its State. It never blocks. The
// caller must then call wait, which returns after Stored has. Commits that wait together
// share one sync.
func (s *Spool) Begin(commit Commit) (wait func()) {
	c := &pendingCommit{Commit: commit, done: make(chan struct{})}
	c.State = slices.Clone(c.State)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(c.State) > 0 {
		c.stateNumber = s.nextState
		s.nextState++
	}
	s.waiting = append(s.waiting, c)
	return func() {
		c.encodeOnce.Do(c.encode)
		select {
		case <-c.done:
		case s.turn <- struct{}{}:
			s.storeWaiting()
			s.endTurn()
		}
	}
}

func (c *pendingCommit) encode() {
	if c.records, c.err = c.Records(); c.err != nil {
		c.records = nil
		return
	}
	if c.records = slices.Clone(c.records); c.stateNumber > 0 {
		c.records = append(c.records, newRecord(recordHeader{id: c.stateNumber, state: true}, c.State))
	}
	for i := range len(c.records) - 1 {
		c.records[i].header.continued = true
	}
}

// storeWaiting writes the waiting commits. It needs the turn.
func (s *Spool) storeWaiting() {
	s.mu.Lock()
	group := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	var records []Record
	for _, c := range group {
		c.encodeOnce.Do(c.encode)
		records = append(records, c.records...)
	}
	var err error
	if len(records) > 0 {
		err = s.appendOrFreeSpace(records)
		s.mu.Lock()
		s.failing = err != nil
		s.mu.Unlock()
	}
	for _, c := range group {
		var headers []Header
		for i := range c.records {
			if h := &records[i].header; err != nil {
				c.err = err
			} else if !h.state {
				headers = append(headers, h.public())
			}
		}
		records = records[len(c.records):]
		s.noteFailure(c)
		c.Stored(headers, c.err)
		close(c.done)
	}
}

// noteFailure has the next start know if a commit's state was not stored. Its points are
// sent all the same, so the stored state is behind them. It needs the turn.
func (s *Spool) noteFailure(c *pendingCommit) {
	if c.err == nil || c.stateNumber == 0 || s.closed {
		return
	}
	s.log.noteGap(c.stateNumber)
	if s.log.syncManifest() != nil {
		s.log.dropManifest()
	}
}

func (s *Spool) appendOrFreeSpace(records []Record) error {
	if s.closed {
		return fs.ErrClosed
	}
	// Settling before each new segment keeps the folder small however fast points pass through.
	// A settlement that cannot be written stays pending, and Close reports it.
	if s.log.isFull() {
		s.log.seal()
		_ = s.flush()
	}
	if s.log.appendAtOnce(records) == nil {
		return nil
	}
	// The disk may be full of points that are settled by now.
	_ = s.flush()
	return s.log.append(records)
}
