package writer

import (
	"sync/atomic"
	"time"
	"weak"

	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/oldest"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

type point = scheduler.Point

// pendingWrite is one Write that is not done, or one record that an earlier writer left
// in the spool. It is the scheduler's sink for its points.
type pendingWrite struct {
	scheduler.Write
	engine *engine
	source string
	// inherited is set for a record that an earlier writer left.
	inherited bool
	// age is how old its oldest point was at Began, by the point's own time.
	age  time.Duration
	done chan struct{}
	// result is weak because losses are not counted against the bounds. They stay in
	// memory only if the caller keeps the Result.
	result weak.Pointer[Result]
	// records counts its records in the spool.
	records atomic.Int32
	// receipt reports the points' outcomes to the pipeline. It is nil for a call of Write.
	receipt *receipt

	// These belong to the ledger.
	counts    Counts
	admitting bool
	project   *projectLedger
	oldest.Entry
}

// setAge must be called before the ledger has the Write.
func (w *pendingWrite) setAge(points []*point) {
	for _, p := range points {
		w.age = max(w.age, time.Duration(w.CheckedAt-p.Checked.End)*time.Microsecond)
	}
}

// Ended gives back the points' room before it reports them. A caller who sees a Result
// done then finds that room free.
func (w *pendingWrite) Ended(outcomes []scheduler.Outcome) {
	w.offerToOwner(outcomes)
	var freed, overflow budget.Load
	written := false
	for _, o := range outcomes {
		if load := (budget.Load{Items: 1, Bytes: int(o.Point.Storage.Memory)}); o.Point.Storage.Overflow {
			overflow = overflow.Plus(load)
		} else {
			freed = freed.Plus(load)
		}
		written = written || o.State == scheduler.Written
	}
	w.engine.memory.Release(w.Project, freed, written)
	if s := w.engine.spooler; s != nil {
		s.overflow.Release(w.Project, overflow, written)
		s.settle(w.Project, outcomes, written)
	}
	w.engine.ledger.record(w, outcomes)
}

func (w *pendingWrite) Retimed(points []scheduler.Retimed) {
	if w.engine.spooler != nil {
		w.engine.spooler.replace(points)
	}
	repairs := make([]Repair, len(points))
	for i, r := range points {
		if owner := w.engine.owner; owner != nil {
			owner.Repaired(w.Project, &r.Point.Checked, repair.Change{Rule: r.Rule, Message: r.Message})
		}
		repairs[i] = Repair{Series: r.Point.Position.Series, Point: r.Point.Position.Point, Rule: validate.Rule(r.Rule), Message: r.Message}
	}
	w.engine.ledger.repaired(w, repairs)
}

func (w *pendingWrite) Called(call scheduler.CallReport) { w.engine.ledger.called(call) }

func (w *pendingWrite) Notify(n scheduler.Notice) {
	switch ledger := w.engine.ledger; n.Kind {
	case scheduler.Warned:
		ledger.log.note(pointsAtRisk, n.Rule, n.Message, n.Points)
	case scheduler.Retrying:
		ledger.log.note(pointsRetried, n.Rule, n.Message, n.Points)
	case scheduler.Paused:
		ledger.paused(w, n)
		w.engine.memory.Paused(w.Project)
		if s := w.engine.spooler; s != nil {
			s.disk.Paused(w.Project)
			s.overflow.Paused(w.Project)
		}
	case scheduler.Resumed:
		ledger.resumed(w)
	}
}

// report adds to the Result, if anyone holds it.
func (w *pendingWrite) report(losses []Loss, repairs []Repair) {
	if len(losses)+len(repairs) == 0 {
		return
	}
	if r := w.result.Value(); r != nil {
		r.add(losses, repairs)
	}
}

func (w *pendingWrite) finish() {
	if r := w.result.Value(); r != nil {
		r.finish(w.counts)
	}
	close(w.done)
	if w.receipt != nil {
		w.receipt.finishWrite()
	}
}

func (w *pendingWrite) loss(p *point, state State, why *scheduler.Cause) Loss {
	loss := Loss{
		Series: p.Position.Series, Point: p.Position.Point, State: state, Rule: validate.Rule(why.Rule), Message: why.Message,
		Redundant: why.Redundant && state == Dropped, Superseded: why.Superseded,
		Project: w.Project, Service: w.Service, Source: w.source, name: w.Name, encoded: p.Encoded, cause: why,
	}
	if w.inherited {
		loss.Series, loss.Point = -1, -1
	}
	return loss
}
