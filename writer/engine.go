package writer

import (
	"context"
	"errors"
	"time"
	"weak"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// engine is what a Writer and a Guard share. A point goes through it in this order:
//
//	snapshot   checks and encodes it, on the caller's goroutine and under no lock
//	admit      makes it wait for room: in the spool if there is one, or else in memory
//	scheduler  keeps its series in order, in memory and on disk, batches it, sends it and retries it
//	ledger     counts how it ended, and tells the listeners
type engine struct {
	checker      *check.Checker
	preparer     *prepare.Preparer
	spooler      *spooler // nil without a spool
	memory       *budget.Budget
	scheduler    *scheduler.Scheduler
	ledger       *ledger
	owner        commit.Owner // nil without one
	failWhenFull bool
}

// newEngine takes a Config with its defaults filled in.
func newEngine(cfg Config, policy func(samplingPeriod time.Duration) scheduler.Policy) (*engine, error) {
	validator, err := validate.New(cfg.Validate)
	if err != nil {
		return nil, err
	}
	repairs, err := repair.ChooseWithoutPipeline(cfg.Repair)
	if err != nil {
		return nil, err
	}
	e := &engine{checker: check.Of(validator), ledger: newLedger(&cfg), owner: commit.OwnerOf(&cfg), failWhenFull: cfg.FailWhenFull}
	e.preparer = prepare.New(e.checker, repairs)
	limits := e.checker.Limits()
	e.memory = budget.New(budget.Load{Items: cfg.MaxPoints, Bytes: cfg.MaxBytes}, fullRequest)
	settings := scheduler.Config{
		Checker: e.checker, Preparer: e.preparer, Policy: policy(limits.SamplingPeriod),
		Retry: scheduler.Retry(cfg.Retry), CallTimeout: cfg.CallTimeout, Memory: e.memory, Spool: backlog{e},
	}
	if cfg.Quota != nil {
		settings.Reserve = cfg.Quota.Reserve
	}
	e.scheduler = scheduler.New(settings)
	return e, e.ledger.meters.start(cfg.MeterProvider)
}

// route is how some points are sent: by which sender, and under which context.
type route struct {
	ctx    context.Context
	sender scheduler.Sender
}

func (e *engine) newWrite(name string, via route) *pendingWrite {
	w := &pendingWrite{engine: e, done: make(chan struct{})}
	w.Write = scheduler.Write{Name: name, Sender: via.sender, Sink: w, Context: via.ctx, Began: time.Now(), CheckedAt: e.checker.Now().UnixMicro()}
	return w
}

func (e *engine) write(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, via route, options writeOptions) (*Result, error) {
	w := e.newWrite(req.GetName(), via)
	result := &Result{done: w.done}
	w.result, w.source, w.Service, w.MaxAttempts = weak.Make(result), options.source, options.service, max(0, options.maxAttempts)
	if options.maxElapsed > 0 {
		w.Deadline = w.Began.Add(options.maxElapsed)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, w.Deadline)
		defer cancel()
	}
	taken := e.snapshot(req.GetTimeSeries(), w)
	w.setAge(taken.points)
	open := e.ledger.open(w, len(taken.points)+len(taken.lost))
	defer e.ledger.admitted(w)
	if !options.allOrNothing {
		e.ledger.recordFindings(w, taken)
	}

	how := admission{budget.Wait{Context: ctx, Stop: e.ledger.closing, Never: e.failWhenFull}, options.allOrNothing}
	rest, err := taken.points, ErrClosed
	switch {
	case !open:
	case e.spooler != nil:
		rest, result.durable, err = e.spooler.store(how, w, rest)
	default:
		rest, err = e.admit(e.memory, how, w, rest)
	}

	switch {
	case err != nil && options.allOrNothing:
		e.ledger.withdraw(w, append(taken.lost, outcomesOf(rest, scheduler.Dropped, notAdmitted(err))...))
	case err != nil:
		e.ledger.record(w, outcomesOf(rest, scheduler.Dropped, notAdmitted(err)))
	case options.allOrNothing:
		e.ledger.recordFindings(w, taken)
	}
	return result, err
}

func notAdmitted(err error) *scheduler.Cause {
	switch {
	case errors.Is(err, ErrClosed):
		return scheduler.OwnCause(rule.WriterClosed, "the writer was closed before it took the point", nil)
	case errors.Is(err, ErrSpool):
		return scheduler.OwnCause(rule.SpoolLost, err.Error(), nil)
	case errors.Is(err, ErrBufferFull):
		return scheduler.OwnCause(rule.BufferFull, "the writer had no room for the point", nil)
	}
	return scheduler.OwnCause(rule.BufferFull, "the writer had no room for the point in time: "+err.Error(), nil)
}

func (e *engine) flush(ctx context.Context) error {
	pending := e.ledger.pending()
	if len(pending) == 0 {
		return nil
	}
	deadline, _ := ctx.Deadline()
	defer e.scheduler.Flush(deadline)()
	for _, done := range pending {
		if err := await(ctx, done); err != nil {
			return err
		}
	}
	return nil
}

// close drains until ctx ends. Then it calls cancel, which must end the route's context.
func (e *engine) close(ctx context.Context, cancel context.CancelFunc) error {
	defer e.ledger.callbacks.abandonIfBlocked(ctx)()
	e.ledger.refuseMore()
	err := e.flush(ctx)
	if err == nil && e.spooler == nil {
		e.outwaitMovedEnds(ctx)
	}
	aborted := make(chan struct{})
	e.scheduler.Abort(func() {
		cancel()
		close(aborted)
	})
	<-aborted
	for _, done := range e.ledger.pending() {
		<-done
	}
	if e.spooler != nil {
		err = errors.Join(err, e.spooler.close())
	}
	return errors.Join(err, e.ledger.stop())
}

// outwaitMovedEnds waits until the clock has passed the end times that repair has moved. The
// next process would otherwise start a run inside a moved point's interval, and the service
// would erase that point.
func (e *engine) outwaitMovedEnds(ctx context.Context) {
	passed := time.NewTimer(e.scheduler.MovedAhead())
	defer passed.Stop()
	select {
	case <-passed.C:
	case <-ctx.Done():
	}
}

func (e *engine) stats() Stats {
	stats, held := e.ledger.stats(), e.memory.Held()
	stats.BufferedPoints, stats.BufferedBytes = int64(held.Items), int64(held.Bytes)
	if e.spooler != nil {
		stats.SpoolBytes, stats.NotDurable = int64(e.spooler.disk.Held().Bytes), e.spooler.notDurable.Load()
	}
	return stats
}

func (e *engine) projects() map[string]ProjectStats {
	all := e.ledger.projects()
	if e.spooler != nil {
		for id, stats := range all {
			stats.SpoolBytes = int64(e.spooler.disk.HeldBy(id).Bytes)
			all[id] = stats
		}
	}
	return all
}
