package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
)

// settleDelay is how long a settled point may stay on disk. A crash in that time
// only sends it again.
const settleDelay = 100 * time.Millisecond

// Spool is safe for concurrent use.
type Spool struct {
	db         *bolt.DB
	unsureUpTo uint64

	// turn holds a token during a transaction. Whoever gets it commits all that is
	// pending, so that concurrent appends share one sync.
	turn chan struct{}

	mu      sync.Mutex
	appends []*appending
	changes map[uint64]*change
	timer   *time.Timer
}

// appending is one call of Append. Its headers and err are set when done is closed.
type appending struct {
	headers []Header
	values  [][]byte
	err     error
	done    chan struct{}
}

// change is what is to be done to a record's entries, by ordinal.
type change struct {
	settled, unsure []int
	discard         bool
}

// Append stores records, all or none, and returns once they are synced to disk.
func (s *Spool) Append(project string, service bool, records [][]Entry) ([]Header, error) {
	a := &appending{headers: make([]Header, len(records)), values: make([][]byte, len(records)), done: make(chan struct{})}
	for i, entries := range records {
		a.headers[i] = Header{Project: project, Service: service}
		a.headers[i].measure(entries)
		if a.values[i], a.err = encode(entries); a.err != nil {
			return nil, a.err
		}
	}
	s.mu.Lock()
	s.appends = append(s.appends, a)
	s.mu.Unlock()

	select {
	case <-a.done:
	case s.turn <- struct{}{}:
		_ = s.commit(nil) // a.err has the outcome
		<-s.turn
	}
	return a.headers, a.err
}

// Read returns a record's entries.
func (s *Spool) Read(id uint64) (entries []Entry, err error) {
	err = guard(func() error {
		return s.db.View(func(tx *bolt.Tx) (err error) {
			_, value := find(tx.Bucket(recordsBucket), id)
			entries, err = decode(value)
			return err
		})
	})
	for i := range entries {
		entries[i].Unsure = entries[i].Unsure || id <= s.unsureUpTo
	}
	return entries, err
}

func find(records *bolt.Bucket, id uint64) (key, value []byte) {
	prefix := binary.BigEndian.AppendUint64(nil, id)
	if key, value = records.Cursor().Seek(prefix); !bytes.HasPrefix(key, prefix) {
		return nil, nil
	}
	return key, value
}

// Settle removes an entry soon.
func (s *Spool) Settle(id uint64, ordinal int) {
	s.change(id, func(c *change) { c.settled = append(c.settled, ordinal) })
}

// MarkUnsure notes, for the next run, that an entry may have been stored.
func (s *Spool) MarkUnsure(id uint64, ordinal int) {
	s.change(id, func(c *change) { c.unsure = append(c.unsure, ordinal) })
}

// Discard removes a record soon, without reading it.
func (s *Spool) Discard(id uint64) { s.change(id, func(c *change) { c.discard = true }) }

func (s *Spool) change(id uint64, edit func(*change)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.changes[id]
	if c == nil {
		c = &change{}
		s.changes[id] = c
	}
	edit(c)
	if s.timer == nil {
		s.timer = time.AfterFunc(settleDelay, func() {
			s.turn <- struct{}{}
			defer func() { <-s.turn }()
			_ = s.commit(nil) // what fails stays pending, and Close reports it
		})
	}
}

// Close commits what is pending, and closes the file.
func (s *Spool) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	err := s.commit(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Delete(openKey) })
	return errors.Join(err, s.db.Close())
}

// commit needs the turn.
func (s *Spool) commit(last func(*bolt.Tx) error) error {
	s.mu.Lock()
	appends, changes := s.appends, s.changes
	s.appends, s.changes = nil, map[uint64]*change{}
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	s.mu.Unlock()

	if len(appends)+len(changes) == 0 && last == nil {
		return nil
	}
	err := s.update(appends, changes, last)
	for _, a := range appends {
		a.err = err
		close(a.done)
	}
	// A full disk must not hold up the deletions that would free it.
	if err != nil && (len(appends) == 0 || s.update(nil, changes, nil) != nil) {
		for id, failed := range changes {
			s.mu.Lock()
			if c := s.changes[id]; c != nil {
				failed.settled, failed.unsure = append(failed.settled, c.settled...), append(failed.unsure, c.unsure...)
			}
			s.changes[id] = failed
			s.mu.Unlock()
		}
	}
	return err
}

func (s *Spool) update(appends []*appending, changes map[uint64]*change, last func(*bolt.Tx) error) error {
	return guard(func() error {
		return s.db.Update(func(tx *bolt.Tx) (err error) {
			records := tx.Bucket(recordsBucket)
			records.FillPercent = 1 // keys only rise
			for _, id := range slices.Sorted(maps.Keys(changes)) {
				if err = changes[id].apply(records, id); err != nil {
					return err
				}
			}
			for _, a := range appends {
				for i := range a.headers {
					if a.headers[i].ID, err = records.NextSequence(); err != nil {
						return err
					}
					if err = records.Put(a.headers[i].key(), a.values[i]); err != nil {
						return err
					}
				}
			}
			if last != nil {
				return last(tx)
			}
			return nil
		})
	})
}

func (c *change) apply(records *bolt.Bucket, id uint64) error {
	key, value := find(records, id)
	if key == nil {
		return nil
	}
	h, err := parseKey(key)
	if err != nil || c.discard || len(c.settled) == h.Points {
		return records.Delete(key)
	}
	entries, err := decode(value)
	if err != nil {
		return nil //nolint:nilerr // the run that next reads the record counts it as lost
	}
	slices.Sort(c.settled)
	slices.Sort(c.unsure)
	entries = slices.DeleteFunc(entries, func(e Entry) bool {
		_, settled := slices.BinarySearch(c.settled, e.Ordinal)
		return settled
	})
	for i := range entries {
		if _, unsure := slices.BinarySearch(c.unsure, entries[i].Ordinal); unsure {
			entries[i].Unsure = true
		}
	}
	if value, err = encode(entries); err != nil {
		return err
	}
	h.measure(entries)
	return errors.Join(records.Delete(key), records.Put(h.key(), value))
}
