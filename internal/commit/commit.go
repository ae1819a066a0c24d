// Package commit is the seam between the pipeline and the writer. Through it the pipeline
// stores points together with the state that produced them, and hears of the points that
// could not be delivered.
//
// Package writer implements [Queue] without adding it to its API: see [Attach] and [Of].
package commit

import (
	"context"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// A Queue takes what the pipeline has made of a batch.
type Queue interface {
	// Room waits until a project holds less than its share of the queue. It reserves
	// nothing, so the commits in progress may pass the share. With a context that has
	// ended, it answers at once.
	Room(ctx context.Context, project string) error
	// SpoolShare returns how full the spool is, from 0 to about 1. It has two bounds, and this is
	// the share of the nearer one: its bytes, or the memory that tracks its commits.
	SpoolShare() float64

	// Commit takes writes and a record of state. Either may be empty. After a crash, the
	// spool has all of them or none. Commits are stored and delivered in the order of
	// their calls, which must not be concurrent.
	//
	// Commit copies what it keeps. It never blocks and calls no callback, so the caller
	// may hold a lock. The caller must then call wait, without that lock. Commits that
	// wait together share one sync.
	Commit(writes []Write, state []byte) (wait func() Receipt)

	// MarkState returns a mark after the records of state that have been committed. Once
	// later records hold all that those did, TrimState deletes the ones before the mark.
	MarkState() StateMark
	TrimState(StateMark)
	// NeedsState reports whether the spool has lost a record of state, as when a write failed
	// or its folder was deleted, and can take writes now. The owner should then commit all of
	// its state again, between MarkState and TrimState. It stays true until that TrimState.
	//
	// These three never block, so the caller may hold a lock. A trim is ignored if a record
	// after its mark is lost.
	NeedsState() bool
}

// A StateMark is a place in the sequence of records of state.
type StateMark uint64

// A Write is the part of a commit that is for one project and method.
type Write struct {
	Project string
	// Service is set for CreateServiceTimeSeries.
	Service bool
	// Source names the sender, for reports of loss.
	Source string

	// Points have passed the rules that need no history. They may be in any order.
	Points []Point
	// The rest is only counted, logged and reported, as the writer's own outcomes are.
	Refusals []Refusal
	Repairs  []Repair
	// Thinned counts the points that were left out because another holds their data. They
	// end as dropped under sampling-period, and are not reported one by one.
	Thinned int
}

// A Point is one point that is ready to be sent.
type Point struct {
	Position prepare.Position
	Sample   check.Sample
	Encoded  series.Encoded
	// Tracked is set if the totals table has chosen the point's times. The writer never
	// changes them. It is kept in the spool.
	Tracked bool
}

// A Refusal is some points that break a rule.
type Refusal struct {
	Position prepare.Position
	Finding  *check.Finding
	// Series has the point alone. It is nil for input that gave no series.
	Series *monitoringpb.TimeSeries
	// Points is at least 1.
	Points int
}

// A Repair is a change that was made to a series.
type Repair struct {
	Series int
	repair.Change
}

// A Receipt follows the points of one commit.
type Receipt interface {
	// Durable reports whether the whole commit is on disk. If not, its points are
	// delivered from memory.
	Durable() bool
	// Done is closed when every point has ended.
	Done() <-chan struct{}
	// Delivered reports, once Done is closed, whether the service has answered for every
	// point. It has not if the writer gave up on one, or was closed.
	Delivered() bool
}

// An Owner keeps the state that is committed with the points.
type Owner interface {
	// Restore is given each record of state in the spool, oldest first. The bytes are
	// valid only during the call.
	Restore(state []byte)
	// Restored follows the last Restore. No point is sent before it returns. It is called
	// without a spool too.
	Restored(Opened)
	// Recover is offered each point that is about to end unwritten, unless it is left in
	// the spool. It reports whether a later point holds or will hold that one's data. If
	// so, the point is no loss: it ends as superseded, and is not logged.
	//
	// It may wait for a lock that is held around Commit, but calls no method of the Queue.
	Recover(Undelivered) (held bool)
	// Repaired is told of each change that the writer makes to a committed point, such as to its
	// number type. The sample is as it is after the change. It may wait as Recover does.
	Repaired(project string, sample *check.Sample, change repair.Change)
}

// Opened says how the spool was found.
type Opened struct {
	// StateDamaged is set if a record of state may be missing: one was unreadable, or could
	// not be written. It stays set at later starts until TrimState has passed the gap.
	StateDamaged bool
	// Migrated is set if the spool is of an earlier format, or came from one and has no
	// record of state yet.
	Migrated bool
}

// Undelivered is a point that was not written, or may not have been.
type Undelivered struct {
	Project string
	Service bool
	Sample  *check.Sample
	Encoded series.Encoded
	Tracked bool
	Rule    rule.ID
	// Message is the service's reply, or the writer's own reason.
	Message string
	// MaybeStored is set if a call may have stored the point.
	MaybeStored bool
}
