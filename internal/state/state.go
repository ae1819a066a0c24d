// Package state holds all that the pipeline knows between requests.
//
// A [Store] is a few tables of bytes in memory. It notes each change in a record, which the
// pipeline commits to the spool with the points that the change produced. Replaying the
// records restores the tables. So that old records can be deleted, a checkpoint copies
// every row into new records, a little at a time.
//
// An embedded database would need a sync of its own, and could not commit together with
// the spool's points.
package state

import (
	"encoding/binary"
	"errors"

	"github.com/tsgate/tsgate/internal/series"
)

// TableID names a table. The numbers are stored, so they never change.
type TableID uint8

// The tables. Each belongs to one step of the pipeline, which defines its rows.
const (
	// Settings has a few single values, such as the relay's id.
	Settings TableID = iota
	// These belong to package totals.
	Counters
	Gauges
	Streams
	Producers
	Resources
	DeltaGroups
	HeldPoints
	// Metrics has what is known of each metric: its kind, its value type and its unit.
	Metrics
	// Caps has the series that each max_series has let in.
	Caps
	// These belong to the assembly of Prometheus' samples.
	PrometheusTypes
	PrometheusSeries
	PrometheusWaiting

	tableCount
)

// A Store is not safe for concurrent use.
type Store struct {
	tables  [tableCount]Table
	journal journal
	// recorded is the size of the records since the last checkpoint began.
	recorded int
}

// New returns an empty store. Unless it is durable, it makes no records.
func New(durable bool) *Store {
	s := &Store{journal: journal{on: durable}}
	for id := range tableCount {
		s.tables[id] = Table{store: s, id: id}
	}
	return s
}

// Table returns one of the tables.
func (s *Store) Table(id TableID) *Table { return &s.tables[id] }

// Bytes returns the memory that all rows take.
func (s *Store) Bytes() (n int) {
	for i := range s.tables {
		n += s.tables[i].bytes
	}
	return n
}

// Changes returns a record of the changes since the last call. It is valid until the next change.
func (s *Store) Changes() []byte {
	record := s.journal.take()
	s.recorded += len(record)
	return record
}

// ErrRecord means that a record is not one that this release wrote.
var ErrRecord = errors.New("a record of state is malformed")

// Restore applies a record.
func (s *Store) Restore(record []byte) error {
	s.recorded += len(record)
	for d := NewDecoder(record); !d.Empty(); {
		id, operation := TableID(d.Byte()), d.Uint()
		if id >= tableCount {
			return ErrRecord
		}
		if operation == clearOperation {
			s.tables[id].clear()
			continue
		}
		key := d.Key()
		if operation == deleteOperation {
			s.tables[id].delete(key)
		} else if value := d.take(operation - putOperation); !d.Failed() {
			s.tables[id].put(key, value)
		}
		if d.Failed() {
			return ErrRecord
		}
	}
	return nil
}

// A record is a list of changes. Each is a table's id, an operation, and for a row its key.
// A put's operation also gives the length of the value that follows.
const (
	clearOperation = iota
	deleteOperation
	putOperation
)

// maxKeptRecord keeps one large commit from pinning its buffer.
const maxKeptRecord = 1 << 20

type journal struct {
	on     bool
	record []byte
}

func (j *journal) clear(id TableID) {
	if j.on {
		j.record = append(j.record, byte(id), clearOperation)
	}
}

func (j *journal) delete(id TableID, key series.Key) {
	if j.on {
		j.record = Encoder(append(j.record, byte(id), deleteOperation)).Key(key)
	}
}

func (j *journal) put(id TableID, key series.Key, value []byte) {
	if j.on {
		header := binary.AppendUvarint(append(j.record, byte(id)), uint64(putOperation+len(value)))
		j.record = append(Encoder(header).Key(key), value...)
	}
}

func (j *journal) take() []byte {
	record := j.record
	if j.record = record[:0]; cap(record) > maxKeptRecord {
		j.record = nil
	}
	return record
}

// minRecorded keeps a small store from making checkpoints all the time.
const minRecorded = 4 << 20

// NeedsCheckpoint reports whether the records have grown to three times the rows. A
// checkpoint is one of those parts, so it adds at most half to what is written.
func (s *Store) NeedsCheckpoint() bool { return s.recorded > minRecorded+3*s.Bytes() }

// A Checkpoint is a pass over all tables. When it is complete, and its changes are
// committed, the records from before it began are no longer needed.
type Checkpoint struct {
	store *Store
	table TableID
	at    Cursor
}

// BeginCheckpoint starts a pass. The changes that have not been taken yet count as part of it.
func (s *Store) BeginCheckpoint() *Checkpoint {
	s.recorded = 0
	return &Checkpoint{store: s}
}

// Step adds about that many bytes of rows to the changes, and reports whether rows are left.
// The pass may miss a row that is put between its steps, but that put is in a record too.
func (c *Checkpoint) Step(bytes int) (more bool) {
	for ; c.table < tableCount; c.table, c.at = c.table+1, (Cursor{}) {
		for bytes > 0 {
			key, value := c.store.tables[c.table].Next(&c.at)
			if value == nil {
				break
			}
			c.store.journal.put(c.table, key, value)
			bytes -= headerBytes + len(value)
		}
		if bytes <= 0 {
			return true
		}
	}
	return false
}
