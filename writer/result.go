package writer

import (
	"context"
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
)

// State is how a point ended.
type State int

const (
	// Written means that the service confirmed the point.
	Written State = iota + 1
	// Rejected means that a rule or the service refused it. It was not stored.
	Rejected
	// Dropped means that the writer left it out: as a duplicate, as too soon, for lack
	// of room, or on giving up. It was not stored.
	Dropped
	// Unknown means that it may have been stored.
	Unknown
	// Spooled means that it was on disk at Close, for the next writer to send.
	Spooled
)

// String returns the state's name in lower case.
func (s State) String() string {
	if s < Written || s > Spooled {
		return "invalid"
	}
	return [...]string{"written", "rejected", "dropped", "unknown", "spooled"}[s-Written]
}

// MarshalText gives the state's name, in JSON too.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes a state's name.
func (s *State) UnmarshalText(name []byte) error {
	for *s = Written; *s <= Spooled; *s++ {
		if s.String() == string(name) {
			return nil
		}
	}
	return fmt.Errorf("writer: %q is no state", name)
}

// Counts counts points by state. A series with no points counts as one rejected point.
type Counts struct {
	// Points counts all that were given to the writer.
	Points int64

	Written, Rejected, Dropped, Unknown, Spooled int64
}

// Pending returns how many points have not ended yet.
func (c Counts) Pending() int64 {
	return c.Points - c.Written - c.Rejected - c.Dropped - c.Unknown - c.Spooled
}

func (c *Counts) add(s State, n int) {
	*[...]*int64{&c.Written, &c.Rejected, &c.Dropped, &c.Unknown, &c.Spooled}[s-Written] += int64(n)
}

// Report says what became of the points of one Write.
type Report struct {
	Counts
	// Losses are the rejected, dropped and unknown points, in the order of the request.
	Losses []Loss
	// Repairs are the changes made, in the order of the request.
	Repairs []Repair
}

// Loss is a point that was rejected or dropped, or whose fate is unknown.
type Loss struct {
	// Series and Point are indexes into the request. Point is -1 for a series that has
	// no points. Both are -1 for a point that an earlier writer left in the spool, or
	// that could not be read back from it.
	Series, Point int
	State         State
	Rule          validate.Rule
	// Message is for people, and its words may change.
	Message string
	// Redundant is set if the very same point was kept, so that no data is lost.
	Redundant bool
	// Service is set if the point was for CreateServiceTimeSeries.
	Service bool

	name    string
	encoded series.Encoded
	cause   *cause
}

// Request returns a new request that holds the lost point alone, to inspect, save or
// write again. It has no series if the point could not be read from the spool.
func (l Loss) Request() *monitoringpb.CreateTimeSeriesRequest {
	req := &monitoringpb.CreateTimeSeriesRequest{Name: l.name}
	if l.cause != nil && l.cause.refused != nil {
		req.TimeSeries = append(req.TimeSeries, proto.CloneOf(l.cause.refused))
	} else if ts, err := l.encoded.Decode(); err == nil && l.encoded.Size() > 0 {
		req.TimeSeries = append(req.TimeSeries, ts)
	}
	return req
}

// Repair is a change made to a series before it was sent.
type Repair = batch.Repair

// Result is the outcome of one Write. It always gets done, on failure and on Close
// too. It need not be waited for, and one that is let go keeps no losses in memory.
type Result struct {
	done chan struct{}
	// report belongs to the ledger until done is closed.
	report Report
}

// Done returns a channel that is closed when every point has ended.
func (r *Result) Done() <-chan struct{} { return r.done }

// Wait returns the report once every point has ended. Points that were not written
// are in the report, and are no error: it fails only if ctx ends first, and the
// writer then goes on.
func (r *Result) Wait(ctx context.Context) (Report, error) {
	if err := await(ctx, r.done); err != nil {
		return Report{}, err
	}
	return r.report, nil
}

// await prefers done if ctx has ended too.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}
