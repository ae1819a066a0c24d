package writer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tsgate/tsgate/batch"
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

func (c *Counts) addAll(o Counts) {
	*c = Counts{c.Points + o.Points, c.Written + o.Written, c.Rejected + o.Rejected, c.Dropped + o.Dropped, c.Unknown + o.Unknown, c.Spooled + o.Spooled}
}

// Report says what became of the points of one Write.
type Report struct {
	Counts
	// Losses are the rejected, dropped and unknown points, in the order of the request.
	Losses []Loss
	// Repairs are the changes made, in the order of the request.
	Repairs []Repair
}

// Err returns nil if no data was lost: every point was written or spooled, or its loss is
// Redundant or Superseded. Otherwise it says how many points were lost, and why the first was.
// A point whose state is unknown counts as lost.
func (r Report) Err() error {
	lost := r.Rejected + r.Dropped + r.Unknown
	var first *Loss
	for i := range r.Losses {
		if !r.Losses[i].LostData() {
			lost--
		} else if first == nil {
			first = &r.Losses[i]
		}
	}
	switch {
	case first != nil:
		return fmt.Errorf("writer: %d of %d points lost; the first is %s: %s (%s)", lost, r.Points, first.State, first.Message, first.Rule)
	case lost > 0:
		return fmt.Errorf("writer: %d of %d points lost", lost, r.Points)
	}
	return nil
}

// Repair is a change made to a series before it was sent.
type Repair = batch.Repair

// Result is the outcome of one Write. It always gets done, on failure and on Close
// too. It need not be waited for, and one that is let go keeps no losses in memory.
type Result struct {
	done    chan struct{}
	durable bool

	mu sync.Mutex
	// report does not change once done is closed.
	report Report
}

// Durable reports whether Write stored all the points that it took in the spool. It is
// false without a spool, and if the disk failed and the points are held in memory only.
func (r *Result) Durable() bool { return r.durable }

// Losses returns the losses that are known so far, in the order of the request, without
// waiting. When Write returns, they include every point that breaks a rule by itself.
// A point's order and spacing are checked later, when its turn comes.
func (r *Result) Losses() []Loss {
	r.mu.Lock()
	defer r.mu.Unlock()
	losses := slices.Clone(r.report.Losses)
	slices.SortFunc(losses, inRequestOrder)
	return losses
}

func inRequestOrder(a, b Loss) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) }

func (r *Result) add(losses []Loss, repairs []Repair) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Losses, r.report.Repairs = append(r.report.Losses, losses...), append(r.report.Repairs, repairs...)
}

func (r *Result) finish(counts Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Counts = counts
	slices.SortFunc(r.report.Losses, inRequestOrder)
	slices.SortStableFunc(r.report.Repairs, func(a, b Repair) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) })
}

// Done returns a channel that is closed when every point has ended.
func (r *Result) Done() <-chan struct{} { return r.done }

// Wait returns the report once every point has ended. Points that were not written
// are in the report: see [Report.Err]. Wait fails only if ctx ends first, and the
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
