package writer

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/spool"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// These let Config and Writer embed the types under names that are not exported.
type (
	commitSettings = commit.Settings //nolint:unused // Config embeds it
	commitHandle   = commit.Handle
)

// queue is a writer's [commit.Queue]. A commit differs from a Write in that its points are
// checked already, and in that it is never refused: its state has counted them.
type queue struct {
	*engine
	route route
}

func (q queue) Room(ctx context.Context, project string) error {
	if q.ledger.closed() {
		return ErrClosed
	}
	wait := budget.Wait{Context: ctx, Stop: q.ledger.closing}
	if q.spooler == nil {
		return q.memory.Await(wait, project, pointOverhead)
	}
	if err := q.spooler.disk.Await(wait, project, pointOverhead); err != nil {
		return err
	}
	return q.spooler.overflow.Await(wait, project, pointOverhead)
}

func (q queue) SpoolShare() float64 {
	if q.spooler == nil {
		return 0
	}
	held, limit := q.spooler.disk.Held(), q.spooler.disk.Limit()
	return max(float64(held.Bytes)/float64(limit.Bytes), float64(held.Items)/float64(limit.Items))
}

func (q queue) MarkState() commit.StateMark {
	if q.spooler == nil {
		return 0
	}
	return commit.StateMark(q.spooler.spool.MarkState())
}

func (q queue) TrimState(mark commit.StateMark) {
	if q.spooler != nil {
		q.spooler.spool.TrimState(uint64(mark))
	}
}

func (q queue) NeedsState() bool { return q.spooler != nil && q.spooler.spool.NeedsState() }

// pendingCommit is a commit until its caller has waited for it.
type pendingCommit struct {
	*engine
	parts   []commitPart
	receipt *receipt
	// closed is set if the writer sends no more points. A spool keeps them for the next writer.
	closed bool
	// diskErr is why the spool did not store the commit.
	diskErr error
}

// commitPart is one write of a commit. Its points are nil once they are on their way.
type commitPart struct {
	snapshot
	write   *pendingWrite
	thinned int
}

func (q queue) Commit(writes []commit.Write, state []byte) func() commit.Receipt {
	c := &pendingCommit{engine: q.engine, parts: make([]commitPart, len(writes)), receipt: newReceipt(len(writes))}
	for i := range writes {
		in, name := &writes[i], ""
		if in.Project != "" {
			name = "projects/" + in.Project
		}
		w := q.newWrite(name, q.route)
		w.Project, w.Service, w.source, w.receipt = in.Project, in.Service, in.Source, c.receipt
		part := commitPart{q.snapshotOfCommit(in, w), w, in.Thinned}
		w.setAge(part.points)
		open := q.ledger.open(w, len(part.points)+len(part.lost)+part.thinned)
		c.parts[i], c.closed = part, c.closed || !open
	}
	awaitDisk := func() {}
	if q.spooler != nil {
		awaitDisk = q.spooler.spool.Begin(spool.Commit{Records: c.encode, State: state, Stored: c.stored})
	} else {
		c.deliverFromMemory()
	}
	return sync.OnceValue(func() commit.Receipt {
		awaitDisk()
		q.scheduler.CatchUp()
		c.report()
		return c.receipt
	})
}

// snapshotOfCommit copies a write of a commit.
func (e *engine) snapshotOfCommit(in *commit.Write, w *pendingWrite) snapshot {
	s := snapshot{points: make([]*point, len(in.Points))}
	for i := range in.Points {
		given := &in.Points[i]
		p := &point{Checked: given.Sample, Encoded: given.Encoded.CopyTo(nil), Position: given.Position, Write: &w.Write}
		p.Tracked, p.Storage.Memory = given.Tracked, int32(cap(p.Encoded.Head)+pointOverhead)
		s.points[i] = p
	}
	for _, refusal := range in.Refusals {
		why := scheduler.CauseOf(refusal.Finding)
		why.Refused = proto.CloneOf(refusal.Series)
		s.lost = append(s.lost, outcomesOf(slices.Repeat([]*point{{Position: refusal.Position}}, refusal.Points), scheduler.Rejected, why)...)
	}
	for _, repair := range in.Repairs {
		s.addRepair(repair.Series, repair.Change)
	}
	s.order(e.preparer)
	return s
}

// deliverFromMemory is for a writer with no spool.
func (c *pendingCommit) deliverFromMemory() {
	for i := range c.parts {
		if part := &c.parts[i]; !c.closed && len(part.points) > 0 {
			c.admitAnyway(c.memory, part.write, part.points)
			part.points = nil
		}
	}
}

func (c *pendingCommit) encode() (all []spool.Record, err error) {
	for _, part := range c.parts {
		records, err := c.spooler.encode(part.write, part.points)
		if err != nil {
			return nil, err
		}
		all = append(all, records...)
	}
	return all, nil
}

// stored passes the points on. The spool calls it in the order of the commits.
func (c *pendingCommit) stored(headers []spool.Header, err error) {
	if c.diskErr, c.receipt.durable = err, err == nil; c.closed {
		return
	}
	for i := range c.parts {
		part := &c.parts[i]
		if err != nil {
			c.spooler.queueUnstored(part.write, slices.Clone(part.points))
			continue
		}
		for len(part.points) > 0 {
			h := headers[0]
			c.spooler.disk.Charge(h.Project, diskLoad(h))
			c.spooler.queue(part.write, h, part.points[:h.Points])
			headers, part.points = headers[1:], part.points[h.Points:]
		}
	}
}

// report tells the ledger what Commit could not, since the ledger calls the user's callbacks.
func (c *pendingCommit) report() {
	for _, part := range c.parts {
		w := part.write
		c.ledger.recordFindings(w, part.snapshot)
		c.ledger.recordThinned(w, part.thinned)
		switch {
		case c.closed && c.receipt.durable:
			c.ledger.recordSpooled(w, len(part.points))
		case c.closed:
			w.endUnsent(part.points, notAdmitted(ErrClosed))
		case c.diskErr != nil && len(part.points) > 0:
			c.ledger.log.note(pointsNotDurable, rule.SpoolLost, c.diskErr.Error(), len(part.points))
		}
		c.ledger.admitted(w)
	}
}

// receipt is a [commit.Receipt].
type receipt struct {
	durable bool
	done    chan struct{}
	// pending counts the commit's writes that are not done.
	pending     atomic.Int64
	undelivered atomic.Bool
}

func newReceipt(writes int) *receipt {
	r := &receipt{done: make(chan struct{})}
	if r.pending.Store(int64(writes)); writes == 0 {
		close(r.done)
	}
	return r
}

func (r *receipt) Durable() bool         { return r.durable }
func (r *receipt) Done() <-chan struct{} { return r.done }
func (r *receipt) Delivered() bool       { return !r.undelivered.Load() }

// note takes how some of the commit's points have ended.
func (r *receipt) note(ended Counts, losses []Loss) {
	gaveUp := func(l Loss) bool {
		id := rule.ID(l.Rule)
		return id == rule.RetriesSpent || id == rule.WriterClosed || id == rule.SpoolLost
	}
	if ended.Spooled > 0 || slices.ContainsFunc(losses, gaveUp) {
		r.undelivered.Store(true)
	}
}

func (r *receipt) finishWrite() {
	if r.pending.Add(-1) == 0 {
		close(r.done)
	}
}

// offerToOwner lets the owner recover the points that end unwritten. It marks those whose
// data a later point holds.
func (w *pendingWrite) offerToOwner(outcomes []scheduler.Outcome) {
	owner := w.engine.owner
	if owner == nil {
		return
	}
	// Outcomes share their causes, and the ledger counts a run of one cause at a time.
	var original, superseded *scheduler.Cause
	for i, o := range outcomes {
		p := o.Point
		if o.Cause == nil || !owner.Recover(commit.Undelivered{
			Project: w.Project, Service: w.Service, Sample: &p.Checked, Encoded: p.Encoded, Tracked: p.Tracked,
			Rule: o.Cause.Rule, Message: o.Cause.Message, MaybeStored: p.MaybeStored || o.State == scheduler.Unknown,
		}) {
			continue
		}
		if o.Cause != original {
			original, superseded = o.Cause, new(*o.Cause)
			superseded.Superseded = true
		}
		outcomes[i].Cause = superseded
	}
}

// endUnsent drops points that were taken in, but never reached the scheduler.
func (w *pendingWrite) endUnsent(points []*point, why *scheduler.Cause) {
	outcomes := outcomesOf(points, scheduler.Dropped, why)
	w.offerToOwner(outcomes)
	w.engine.ledger.record(w, outcomes)
}
