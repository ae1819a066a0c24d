package scheduler

import (
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/series"
)

// Point is one point on its way. Once it is enqueued, only the scheduler may change it.
type Point struct {
	Checked check.Sample
	// Encoded is the payload of every attempt.
	Encoded  series.Encoded
	Position prepare.Position
	Write    *Write
	Storage  Storage
	Flags
	queueEntry
	// failure is nil until the point, or the one before it in its series, has failed.
	failure *failure
}

// Sample returns what the rules know of the point.
func (p *Point) Sample() *check.Sample { return &p.Checked }

// Storage is where the writer keeps a point.
type Storage struct {
	// Record is nil if the point is not in the spool.
	Record *Record
	// Ordinal is its place in that record.
	Ordinal int32
	// Memory is the bytes that it takes in memory.
	Memory int32
	// Overflow is set if those are charged to another budget than the scheduler's.
	Overflow bool
}

func (at Storage) onDisk() bool { return at.Record != nil && !at.Record.lost }

// Flags are facts about a point that the writer gives.
type Flags struct {
	// Followed is set if its Write has a later point that can stand in for it.
	Followed bool
	// ConflictsWithFirst is set if an earlier point of its Write gave its metric another
	// kind or value type.
	ConflictsWithFirst bool
	// MaybeStored is set once a call may have stored the point.
	MaybeStored bool
	// Tracked is set if the writer's owner has chosen the point's times. They are never moved.
	Tracked bool
}

// queueEntry is a point's place in the scheduler.
type queueEntry struct {
	stage                 stage
	sent, warned, retimed bool
	// converted is set once a reply has asked for another number type.
	converted bool
	// overlapped is set while the point is in flight and out of its series' list, so that the next may be sent.
	overlapped bool
	// owed is set if the point goes to the front of the ready queue, since the one before it expired there.
	owed bool
	// inReady is set while the lane's ready queue lists the point, whatever its stage.
	inReady bool
	lane    *lane
	// prev and next link its series, and sibling links its bucket in tails.
	prev, next, sibling *Point
	// queuedAt and readyAt are on the scheduler's clock.
	queuedAt, readyAt time.Duration
}

// stage is what a point is waiting for. Only a series' head gets past queued.
//
// A queue or a timer may still list a point that has moved on, so each checks the stage.
type stage uint8

const (
	// queued waits for the points before it, or for its turn to be decided.
	queued stage = iota
	// ready waits for a request that it may share.
	ready
	// isolated waits for a request of its group alone.
	isolated
	// backingOff waits for a timer.
	backingOff
	// held is too soon, and waits to see whether a newer point replaces it.
	held
	// saving waits for the sink to store its repair.
	saving
	inFlight
	ended
)

// busy reports whether another goroutine is using the point.
func (p *Point) busy() bool { return p.stage == saving || p.stage == inFlight }

// failure is the history of a point's failed attempts.
type failure struct {
	// since is when the point began to fail, or its series before it, on the scheduler's clock.
	since    time.Duration
	attempts int
	// isolated counts the series' failures in a row while the rest of its project was succeeding.
	isolated int
	// shared is set if the last failure was of a whole request that held other series too.
	shared bool
	cause  *Cause
}
