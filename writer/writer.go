package writer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/option"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

var (
	// ErrClosed is returned by Write once Close has been called.
	ErrClosed = budget.ErrStopped
	// ErrBufferFull is returned by Write if there is no room and [Config.FailWhenFull] is set.
	ErrBufferFull = budget.ErrFull
	// ErrSpool is wrapped by the error of New if the spool cannot be opened, and of Close
	// if it cannot be updated. Write returns it if the spool could not store some points
	// and there was no room for them in memory either.
	ErrSpool = errors.New("writer: the spool failed")
)

// Writer writes points in the background. It is safe for concurrent use, and uses no
// CPU while idle. Call [Writer.Close] to deliver what is left and release its connection.
type Writer struct {
	commitHandle
	engine  *engine
	client  *monitoring.MetricClient
	route   route
	cancel  context.CancelFunc
	service bool

	closeOnce sync.Once
	closeErr  error
}

// New returns a Writer on Google's client, which gets the options. With none, it uses
// Application Default Credentials. The context is for making the client, and does
// not limit the writer's life.
//
// The client's interceptors run, but see each request's series as unknown fields.
func New(ctx context.Context, cfg Config, opts ...option.ClientOption) (*Writer, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	e, err := newEngine(cfg, func(samplingPeriod time.Duration) scheduler.Policy {
		return scheduler.Policy{
			Concurrency: cfg.Concurrency, LaneConcurrency: cfg.Concurrency,
			Linger: cfg.Linger, Hold: samplingPeriod, Durable: cfg.SpoolDir != "",
		}
	})
	if err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	// Credentials keep the context that they were made with, for refreshing tokens.
	ctx = context.WithoutCancel(ctx)
	client, err := monitoring.NewMetricClient(ctx, append(connectionDefaults(), opts...)...)
	if err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &Writer{engine: e, client: client, route: route{ctx, clientSender{client}}, cancel: cancel, service: cfg.Validate.Service}
	w.commitHandle = commit.HandleOn(queue{e, w.route})
	if cfg.SpoolDir != "" {
		err = e.openSpool(&cfg, w.route)
	} else if e.owner != nil {
		e.owner.Restored(commit.Opened{})
	}
	if err == nil {
		// Only now is the engine complete, so that a reader may ask for its stats.
		err = e.ledger.meters.observe(e.stats)
	}
	if err != nil {
		// A context that has ended leaves the spool's points where they are.
		// It must not be the route's, whose end would make the calls in flight give up on theirs.
		ended, end := context.WithCancel(ctx)
		end()
		_ = w.Close(ended)
		return nil, err
	}
	return w, nil
}

// Write takes the points of req, which may be of any size and have any number of
// points in a series. It returns once they are held in memory, or with a spool on
// disk, and the caller may then reuse req. While there is no room it waits.
//
// The Result is never nil, and accounts for every point. The error is set if some
// were dropped for not being taken in: it is [ErrClosed], [ErrBufferFull], [ErrSpool]
// or the context's error. A point that breaks a rule is no error here.
//
// The waiting points of a series are sorted by end time, whichever Write brought them.
// A point that is older than one that has been written is rejected.
func (w *Writer) Write(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, opts ...WriteOption) (*Result, error) {
	options := writeOptions{service: w.service}
	for _, opt := range opts {
		opt(&options)
	}
	return w.engine.write(ctx, req, w.route, options)
}

// Flush sends waiting points without lingering, and returns when those written
// before it have ended. It fails only if ctx ends first. If ctx has a deadline, a
// backoff that would outlast it is cut short.
func (w *Writer) Flush(ctx context.Context) error {
	err := w.engine.flush(ctx)
	if e := w.engine; e.owner != nil && e.spooler != nil {
		e.spooler.spool.Recheck() // the owner flushes before it stops, and can then still write its state again
	}
	return err
}

// Stats returns the writer's counts so far. It may be called after Close.
func (w *Writer) Stats() Stats { return w.engine.stats() }

// Projects returns the counts of each project by its id, and says which are paused. Of
// the projects with no pending points, it has the 1,000 that were written to last.
func (w *Writer) Projects() map[string]ProjectStats { return w.engine.projects() }

// Close refuses further writes, and delivers what it holds until ctx ends. Then it
// cancels its calls, and the points that are left end as spooled, or without a spool
// as unknown or dropped. When it returns, every Result is done.
//
// Without a spool, if repair has moved an end time ahead of the clock, Close then waits for
// that time or for ctx. A process that started sooner could erase the moved point.
//
// It returns the context's error if delivery was cut short. Further calls wait for the
// first, and return the same.
func (w *Writer) Close(ctx context.Context) error {
	w.closeOnce.Do(func() {
		w.closeErr = errors.Join(w.engine.close(ctx, w.cancel), w.client.Close())
	})
	return w.closeErr
}
