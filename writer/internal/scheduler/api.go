// Package scheduler decides which points are sent when.
//
// It keeps each series in order, fills requests, retries what can succeed, pauses a
// project that is failing, and isolates a series that makes whole requests fail. It
// sends through a [Sender], reads a [Spool] and reports to a [Sink]. It knows nothing else of the writer.
package scheduler

import (
	"context"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/writer/internal/budget"
)

// Config configures a Scheduler. Every field but Reserve and Spool must be set.
type Config struct {
	Checker  *check.Checker
	Preparer *prepare.Preparer
	Policy   Policy
	Retry    Retry
	// CallTimeout is the deadline of each call.
	CallTimeout time.Duration
	// Memory bounds the points in memory. The scheduler charges those that it takes from the
	// Spool. A Sink releases every point that ends.
	Memory *budget.Budget
	Spool  Spool
	// Reserve takes one request from a project's quota, and returns how long to wait for it.
	Reserve func(project string) time.Duration
}

// Policy holds what differs between a writer, a writer with a spool, and a guard.
type Policy struct {
	// Concurrency is the most calls in flight, and LaneConcurrency the most of one lane.
	Concurrency, LaneConcurrency int
	// Linger is how long a point waits for others to fill its request.
	Linger time.Duration
	// Hold is how long repair keeps a too-soon point, in case a newer one replaces it.
	Hold time.Duration
	// LanePerWrite gives each Write its own lane. Writes then share no request, and one
	// that is failing pauses no other.
	LanePerWrite bool
	// RetryEarly shortens a backoff that would otherwise use up a Write's deadline.
	RetryEarly bool
	// Overlap, if positive, is how long a point waits for another Write's call that has an
	// earlier point of its series. It is then sent while that call is still in flight.
	Overlap time.Duration
	// Durable keeps a point through every failure that is not its own fault.
	Durable bool
}

// Destination is a project, and the method that writes to it.
type Destination struct {
	Project string
	// Service is set for CreateServiceTimeSeries.
	Service bool
}

// Write is what the points of one call of the writer's Write have in common. Its
// exported fields must not change once a point of it is enqueued.
type Write struct {
	Destination
	// Name is the name of the requests.
	Name   string
	Sender Sender
	Sink   Sink
	// Context is the parent of each call's context. Writes that share a lane must share it.
	Context context.Context
	// MaxAttempts and Deadline limit the Write's retries, unless they are zero. With a
	// Deadline, the end of Context also ends the points.
	MaxAttempts int
	Deadline    time.Time
	// CheckedAt is the rules' time, in microseconds, at which the points' age was checked.
	CheckedAt int64
	// Began is when this process got the points.
	Began time.Time

	// deadline is nil unless the Write has a Deadline and points in the scheduler.
	deadline *deadlineWatch
	expired  bool
}

// Sender makes calls. It is called on a new goroutine for each.
type Sender interface {
	Send(ctx context.Context, req Request) error
}

// Request is one call.
type Request struct {
	Name    string
	Service bool
	// Series is the time_series field in wire format. It is never reused.
	Series []byte
}

// Sink learns what becomes of a Write's points. While a method runs on the scheduler's
// goroutine, nothing is scheduled.
type Sink interface {
	// Ended gets each point once. It must keep neither the points nor the slice.
	Ended(outcomes []Outcome)
	// Retimed gets the points whose times repair has moved. They are not sent until it
	// returns. It runs on its own goroutine.
	Retimed(points []Retimed)
	// Called gets each call whose first point is the Write's. It runs on the call's goroutine.
	Called(call CallReport)
	// Notify gets what a user may want to know of points that have not ended.
	Notify(notice Notice)
}

// Retimed is a point whose times repair has moved.
type Retimed struct {
	Point   *Point
	Rule    rule.ID
	Message string
}

// CallReport describes a call that has returned.
type CallReport struct {
	// Retry is set if the call sent a point again.
	Retry bool
	Took  time.Duration
	// Reply is the zero value if the call succeeded.
	Reply *reply.Reply
}

// Notice is an event that ends no point.
type Notice struct {
	Kind    NoticeKind
	Rule    rule.ID
	Message string
	Points  int
}

// NoticeKind says what a Notice is about.
type NoticeKind uint8

const (
	// Warned means that a point breaks a rule, but is sent.
	Warned NoticeKind = iota
	// Retrying means that points failed, and will be sent again.
	Retrying
	// Paused means that the destination gets nothing through. It is repeated after each failure.
	Paused
	// Resumed follows Paused, once a call gets through or no point is left.
	Resumed
)
