package writer

import (
	"context"
	"errors"
	"fmt"
	"sync"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/option"
)

var (
	// ErrClosed is returned by Write once Close has been called.
	ErrClosed = errors.New("writer: closed")
	// ErrBufferFull is returned by Write if there is no room and [Config.FailWhenFull] is set.
	ErrBufferFull = errors.New("writer: buffer full")
)

// Writer writes points in the background. It is safe for concurrent use, and uses no
// CPU while idle. Call [Writer.Close] to deliver what is left and release its connection.
type Writer struct {
	engine *engine
	client *monitoring.MetricClient
	caller *caller
	cancel context.CancelFunc

	closeOnce sync.Once
	closeErr  error
}

// New returns a Writer on Google's client, which gets the options. With none, it uses
// Application Default Credentials. The context is for making the client, and does
// not limit the writer's life.
//
// The client's interceptors run, but see each request's series as unknown fields, in
// memory that is reused once the call returns. One that keeps a request must clone it.
func New(ctx context.Context, cfg Config, opts ...option.ClientOption) (*Writer, error) {
	e, err := newEngine(cfg)
	if err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	// Credentials keep the context that they were made with, for refreshing tokens.
	ctx = context.WithoutCancel(ctx)
	client, err := monitoring.NewMetricClient(ctx, append(connectionDefaults(), opts...)...)
	if err != nil {
		return nil, fmt.Errorf("writer: %w", errors.Join(err, e.ledger.close()))
	}
	ctx, cancel := context.WithCancel(ctx)
	w := &Writer{engine: e, client: client, cancel: cancel}
	w.caller = &caller{ctx: ctx, invoke: w.invoke}
	if cfg.SpoolDir != "" {
		if err := e.openSpool(w.caller); err != nil {
			cancel()
			return nil, fmt.Errorf("writer: %w", errors.Join(err, e.ledger.close(), client.Close()))
		}
	}
	return w, nil
}

func (w *Writer) invoke(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, service bool) error {
	if service {
		return w.client.CreateServiceTimeSeries(ctx, req)
	}
	return w.client.CreateTimeSeries(ctx, req)
}

// Write takes the points of req, which may be of any size and have any number of
// points in a series. It returns once they are held in memory, or with a spool on
// disk, and the caller may then reuse req. While there is no room it waits.
//
// The Result is never nil, and accounts for every point. The error is set if some
// were dropped for not being taken in: it is [ErrClosed], [ErrBufferFull], the
// context's error, or the spool's. A point that breaks a rule is no error here.
//
// The points of one Write are sorted by end time. Those of successive Writes are
// not: one that is older than a point before it is rejected.
func (w *Writer) Write(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, opts ...WriteOption) (*Result, error) {
	options := writeOptions{service: w.engine.cfg.Validate.Service}
	for _, opt := range opts {
		opt(&options)
	}
	return w.engine.write(ctx, req, w.caller, options)
}

// Flush sends waiting points without lingering, and returns when those written
// before it have ended. It fails only if ctx ends first.
func (w *Writer) Flush(ctx context.Context) error { return w.engine.flush(ctx) }

// Stats returns the writer's counts so far. It may be called after Close.
func (w *Writer) Stats() Stats { return w.engine.stats() }

// Close refuses further writes, and delivers what it holds until ctx ends. Then it
// cancels its calls, and the points that are left end as spooled, or without a spool
// as unknown or dropped. When it returns, every Result is done.
//
// It returns the context's error if it was cut short. Further calls wait for the
// first, and return the same.
func (w *Writer) Close(ctx context.Context) error {
	w.closeOnce.Do(func() {
		w.closeErr = errors.Join(w.engine.close(ctx, w.cancel), w.client.Close())
	})
	return w.closeErr
}
