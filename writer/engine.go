package writer

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"
	"weak"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// engine is what a Writer and a Guard share. A point goes through it in this order:
//
//	snapshot   checks and encodes it, on the caller's goroutine and under no lock
//	spooler    stores it, if there is a spool, and hands it on in order
//	buffer     makes it wait for room in memory
//	scheduler  keeps its series in order, batches it, sends it and retries it
//	ledger     counts how it ended, and tells whoever is to know
type engine struct {
	cfg       Config
	checker   *check.Checker
	preparer  *prepare.Preparer
	spooler   *spooler // nil without a spool
	buffer    *buffer
	scheduler *scheduler
	ledger    *ledger
}

func newEngine(cfg Config) (*engine, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	validator, err := validate.New(cfg.Validate)
	if err != nil {
		return nil, err
	}
	repairs, err := repair.Choose(cfg.Repair)
	if err != nil {
		return nil, err
	}
	e := &engine{cfg: cfg, checker: check.Of(validator), buffer: newBuffer(cfg.MaxPoints, cfg.MaxBytes)}
	e.preparer = prepare.New(e.checker, repairs)
	e.ledger = newLedger(&e.cfg)
	e.scheduler = newScheduler(e)
	return e, e.ledger.meters.start(cfg.MeterProvider, e.stats)
}

func (e *engine) write(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, by *caller, options writeOptions) (*Result, error) {
	target := check.Target{Name: req.GetName(), Service: options.service}
	result := &Result{done: make(chan struct{})}
	t := &ticket{name: target.Name, caller: by, began: time.Now(), maxAttempts: max(0, options.maxAttempts), done: result.done, result: weak.Make(result)}
	if options.maxElapsed > 0 {
		t.deadline = t.began.Add(options.maxElapsed)
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, t.deadline)
		defer cancel()
	}
	taken := e.snapshot(target, req.GetTimeSeries(), t)
	open := e.ledger.open(t, len(taken.points)+len(taken.lost), taken.repairs)
	// The ticket cannot be done while points remain, so Close waits for all of this.
	e.ledger.record(taken.lost)

	rest, err := taken.points, ErrClosed
	door := admission{ctx: ctx, stop: e.ledger.closing, fail: e.cfg.FailWhenFull}
	switch {
	case !open:
	case e.spooler != nil:
		rest, err = e.spooler.store(door, t, rest)
	default:
		rest, err = e.enqueue(door, t, rest)
	}
	if err != nil {
		e.ledger.recordAll(t, rest, Dropped, turnedAway(err))
	}
	return result, err
}

// enqueue hands points to the scheduler as memory allows, and returns those that
// were not let in.
func (e *engine) enqueue(door admission, t *ticket, points []*point) ([]*point, error) {
	for len(points) > 0 {
		n, err := e.buffer.take(door, t.project, len(points), func(i int) int { return int(points[i].memory) })
		if err != nil {
			return points, err
		}
		e.handOver(t, points[:n])
		points = points[n:]
		if n >= e.checker.Limits().SeriesPerRequest {
			// Let these go out while they are in the processor's cache. Otherwise busy
			// producers fill the buffer first, and each point is then fetched from memory twice more.
			runtime.Gosched()
		}
	}
	return nil, nil
}

// handOver gives the scheduler points that have their room. It leaves none in the slice,
// so that a large Write's early points can go before its late ones are in.
func (e *engine) handOver(t *ticket, points []*point) {
	admitted := slices.Clone(points)
	clear(points)
	e.scheduler.post(func() { e.scheduler.enqueue(t, admitted) })
}

func turnedAway(err error) *cause {
	switch {
	case errors.Is(err, ErrClosed):
		return ownCause(rule.WriterClosed, "the writer was closed before it took the point", nil)
	case errors.Is(err, errSpool):
		return ownCause(rule.SpoolLost, err.Error(), nil)
	case errors.Is(err, ErrBufferFull):
		return ownCause(rule.BufferFull, "the writer had no room for the point", nil)
	}
	return ownCause(rule.BufferFull, "the writer had no room for the point in time: "+err.Error(), nil)
}

func (e *engine) flush(ctx context.Context) error {
	pending := e.ledger.pending()
	if len(pending) == 0 {
		return nil
	}
	e.scheduler.post(func() { e.scheduler.hurry(+1) })
	defer e.scheduler.post(func() { e.scheduler.hurry(-1) })
	for _, t := range pending {
		if err := await(ctx, t.done); err != nil {
			return err
		}
	}
	return nil
}

// close drains until ctx ends, then calls cancel, which must end the callers' context.
func (e *engine) close(ctx context.Context, cancel context.CancelFunc) error {
	e.ledger.refuseMore()
	err := e.flush(ctx)
	cancel()
	aborted := make(chan struct{})
	e.scheduler.post(func() {
		e.scheduler.abort()
		close(aborted)
	})
	<-aborted
	for _, t := range e.ledger.pending() {
		<-t.done
	}
	if e.spooler != nil {
		err = errors.Join(err, e.spooler.close())
	}
	return errors.Join(err, e.ledger.close())
}

func (e *engine) stats() Stats {
	stats := e.ledger.stats()
	stats.BufferedPoints, stats.BufferedBytes = e.buffer.held()
	if e.spooler != nil {
		_, stats.SpoolBytes = e.spooler.disk.held()
	}
	return stats
}
