package writer

import (
	"cmp"
	"container/list"
	"slices"
	"time"
	"weak"
)

// ticket is the writer's side of one Write, or of a record that an earlier writer left.
type ticket struct {
	// These are set before the ticket is shared.
	destination
	name   string
	caller *caller
	began  time.Time
	// maxAttempts and deadline are the Write's own budget, or zero.
	maxAttempts int
	deadline    time.Time
	// inherited is set for what an earlier writer left in the spool.
	inherited bool
	done      chan struct{}
	// result is weak because losses are not counted against the buffer: only a caller
	// who keeps the Result makes them stay.
	result weak.Pointer[Result]

	// These belong to the ledger.
	counts Counts
	entry  *list.Element

	// These belong to the scheduler, and are kept only if there is a deadline.
	waiting []*point
	expiry  *time.Timer
	// unwatch stops the watch on the caller's context, whose end expires the ticket too.
	unwatch func() bool
	expired bool
}

// report adds to the result, if anyone holds it.
func (t *ticket) report(losses []Loss, repairs []Repair) {
	if len(losses)+len(repairs) == 0 {
		return
	}
	if r := t.result.Value(); r != nil {
		r.report.Losses, r.report.Repairs = append(r.report.Losses, losses...), append(r.report.Repairs, repairs...)
	}
}

func (t *ticket) finish() {
	if r := t.result.Value(); r != nil {
		r.report.Counts = t.counts
		slices.SortFunc(r.report.Losses, func(a, b Loss) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) })
		slices.SortStableFunc(r.report.Repairs, func(a, b Repair) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) })
	}
	close(t.done)
}
