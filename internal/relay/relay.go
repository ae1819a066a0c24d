// Package relay is the writer behind a listener: it takes points over gRPC, REST and
// OTLP, answers once they are on disk, and delivers them to Cloud Monitoring.
//
// This package is wiring. The protocols are in package input, and the steps in package pipeline.
//
//	access.go       who may call, and for which projects
//	place.go        the default project and location
//	store.go        hands a batch to the pipeline, and decides when to acknowledge it
//	refuse.go       the status of each request that is refused whole
//	descriptors.go  the calls about descriptors that exporters make before they write
//
// Package status shows what has happened.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/api/option"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/input/intake"
	otlpinput "github.com/tsgate/tsgate/internal/input/otlp"
	"github.com/tsgate/tsgate/internal/input/prometheus"
	"github.com/tsgate/tsgate/internal/input/timeseries"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/sender"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/writer"
)

// Config describes a relay.
type Config struct {
	// Writer configures delivery. The relay sets its bounds on memory and Retry.MaxElapsed.
	// Its Logger is required, and gets the relay's own lines too. Neither it nor OnLoss may block.
	Writer writer.Config
	// Client has the options of the connections to the service.
	Client []option.ClientOption
	// OTLP configures the mapping, which must be one that delivers.
	OTLP otlp.Config
	// Sibling is set if another relay may be writing the same resources: see [otlp.Config].
	Sibling bool
	// LastRun is set if the senders or the spool end with this relay. Shutdown then stops waiting
	// for Prometheus' types and for the parts of histograms.
	LastRun bool
	// Transforms may be nil.
	Transforms *transform.Set
	// Memory is the Go heap, in bytes, that the relay fits itself into.
	Memory int

	// AwaitsProject is set if [Relay.SetProject] will give the default project. Until then, a
	// request that needs one is refused, and may be sent again.
	AwaitsProject bool

	Tokens Tokens
	// Projects, if set, are the only projects that callers may use. The backlog of any other
	// stays in the spool.
	Projects []string

	// Version and Destination are shown on the status page.
	Version, Destination string
	// OnSample, if set, is given a snapshot every [status.SampleInterval], on one goroutine.
	OnSample func(*status.Snapshot)
}

const (
	// readTimeout is for headers, and for the body of a call that is not a write.
	readTimeout = 10 * time.Second
	// maxHeaderBytes is ample for a token. The default would let each call hold 16 MiB.
	maxHeaderBytes = 32 << 10
	// A descriptor with 200 described labels fits in maxDescriptorBytes.
	maxDescriptorBytes = 64 << 10

	// replyTime is kept back from a shutdown for the requests in progress.
	replyTime = 500 * time.Millisecond
)

// A Relay serves any number of listeners. It is safe for concurrent use.
type Relay struct {
	cfg Config
	log *slog.Logger

	access      *access
	place       atomic.Pointer[placed]
	gate        *intake.Gate
	sender      *sender.Sender
	descriptors *descriptors
	tracker     *status.Tracker
	server      *server.Server

	// fullAt is how many bytes the writer held when it last had no room. It is 0 once
	// a write has been taken since.
	fullAt atomic.Int64
	// diskRefuses is set while writes are refused because the spool cannot be written.
	diskRefuses atomic.Bool
	lostWrite   atomic.Bool
	// warned holds the time of the last log line on each subject.
	warned sync.Map

	stop       context.CancelFunc
	background sync.WaitGroup
}

// New opens the spool and starts to deliver what it holds. The caller must call Shutdown.
func New(ctx context.Context, cfg Config) (_ *Relay, err error) {
	bounds := boundsFor(cfg.Memory)
	r := &Relay{cfg: cfg, log: cfg.Writer.Logger, access: newAccess(cfg, bounds), gate: intake.NewGate(bounds.intake)}
	shown := status.Config{Version: cfg.Version, Destination: cfg.Destination, Meter: new(cost.Meter)}
	if r.spooling() {
		shown.SpoolLimit = int64(cfg.Writer.MaxSpoolBytes)
	}
	r.tracker = status.NewTracker(shown)

	steps := pipeline.Config{Transforms: cfg.Transforms, MaxStreams: bounds.streams, NeedsID: true, Advise: true, LastRun: cfg.LastRun, Allow: r.access.checkProject, Shed: r.shed, Meter: shown.Meter}
	if r.sender, err = sender.Open(ctx, steps, r.writerConfig(bounds), cfg.Client...); err != nil {
		return nil, err
	}
	inputs, err := r.inputs()
	if err != nil {
		return nil, errors.Join(err, r.closeAtOnce())
	}

	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.descriptors = newDescriptors(ctx, cfg.Client, r.log, bounds.descriptorBytes)
	r.background.Go(func() { r.descriptors.deliverHeld(ctx) })
	r.background.Go(func() { r.sample(ctx) })
	r.server = server.New(server.Config{
		Name: "relay", Inputs: inputs, Metrics: metricService{relay: r}, Routes: r.routes(),
		MaxRequestBytes: maxDescriptorBytes, ReadTimeout: readTimeout, MaxHeaderBytes: maxHeaderBytes,
		Admit: r.admit, OtherSignal: r.refusedSignal, Refused: r.refusedByTransport,
	})
	return r, nil
}

// inputs lists the protocols. Each is one line.
func (r *Relay) inputs() ([]server.Input, error) {
	r.cfg.OTLP.Owner, r.cfg.OTLP.Sibling = r.sender.ID(), r.cfg.Sibling
	r.place.Store(new(placed))
	err := r.setPlace(func(p *input.Place) { p.Project, p.AwaitsProject = r.cfg.OTLP.Project, r.cfg.AwaitsProject })
	mapper := func() *otlp.Mapper { return r.place.Load().mapper }
	host := input.Host{Gate: r.gate, Push: r.push, Allow: r.access.checkProject, Refuse: r.refuseWrite, OTLP: r.cfg.OTLP, Place: r.Place}
	host.AddAssembler, host.AssemblyBytes = r.sender.AddAssembler, boundsFor(r.cfg.Memory).assemblyBytes
	return []server.Input{
		timeseries.New(host),
		otlpinput.New(host, mapper, r.tracker.Mapped),
		prometheus.New(host),
	}, err
}

// closeAtOnce leaves the spool's points where they are.
func (r *Relay) closeAtOnce() error {
	ended, end := context.WithCancel(context.Background())
	end()
	if err := r.sender.Close(ended); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// SetTransforms replaces the transforms, from the next request on.
func (r *Relay) SetTransforms(set *transform.Set) { r.sender.SetTransforms(set) }

// SetReloadError has the status routes show why the last reload failed. Nil clears it.
func (r *Relay) SetReloadError(err error) { r.tracker.Reloaded(err) }

// Connections returns how many clients are connected.
func (r *Relay) Connections() int { return r.server.Connections() }

func (r *Relay) spooling() bool { return r.cfg.Writer.SpoolDir != "" }

func (r *Relay) writerConfig(b bounds) writer.Config {
	cfg := r.cfg.Writer
	cfg.MaxBytes, cfg.Concurrency, cfg.Validate.HistorySize = b.writerBytes, b.calls, b.historySeries
	cfg.OnLoss = r.lost
	commit.Withhold(&cfg, r.withholds)
	// With a spool or without, an acknowledged point is kept until it is too old to be written.
	cfg.Retry.MaxElapsed = math.MaxInt64
	return cfg
}

func (r *Relay) sample(ctx context.Context) {
	ticker := time.NewTicker(status.SampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if s := r.tracker.Sample(r.sender); r.cfg.OnSample != nil {
				r.cfg.OnSample(s)
			}
		case <-ctx.Done():
			return
		}
	}
}

// ServeGRPC serves gRPC on l until Shutdown, and then returns nil.
func (r *Relay) ServeGRPC(l net.Listener) error { return r.server.ServeGRPC(l) }

// ServeREST serves REST, OTLP over HTTP and the status routes on l until Shutdown, and
// then returns nil.
func (r *Relay) ServeREST(l net.Listener) error { return r.server.ServeREST(l) }

// Snapshot returns the relay's counts and state. It may be called after Shutdown.
func (r *Relay) Snapshot() *status.Snapshot { return r.tracker.Snapshot(r.sender, r.ready()) }

// Shutdown delivers what the relay holds, for at most timeout, and leaves the rest in
// the spool. It goes on taking points until the backlog is delivered or the time is nearly up.
func (r *Relay) Shutdown(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	serving, stopServing := context.WithTimeout(ctx, timeout-min(replyTime, timeout/2))
	defer stopServing()
	_ = r.sender.Writer.Flush(serving) // what is left is Close's to deliver or spool

	replying, stopReplying := context.WithTimeout(ctx, replyTime)
	defer stopReplying()
	r.server.Shutdown(replying)
	err := r.sender.Close(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil // the counts say what was left
	}
	r.stop()
	r.background.Wait()
	return errors.Join(err, r.descriptors.close(ctx))
}
