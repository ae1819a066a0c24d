// Package emulator is a strict, local Cloud Monitoring for tests.
//
// It serves MetricService over gRPC and REST, and OTLP metrics as Google's Telemetry
// API does. A write goes through the rules of package validate; its good series are
// stored, and the rest are refused with the service's code and wording. Each refusal
// is kept as a [Finding]. A [Fault] makes the server fail as the real one sometimes does.
//
// In a Go test, [Start] gives a server in memory:
//
//	srv := emulator.Start(t, emulator.Config{})
//	client, err := monitoring.NewMetricClient(ctx, srv.ClientOptions()...)
//	// ... run the code under test, and close the client ...
//	srv.AssertAccepted(t, 3) // the points that it should have written
//	srv.AssertTotal(t, "custom.googleapis.com/orders", 68) // what a counter should add up to
//	srv.AssertNothingRefused(t)
//	srv.AssertNothingLost(t)
//
// An OpenTelemetry exporter connects through [Server.ClientConn].
//
// This works inside a [testing/synctest] bubble, where latency and hangs take no
// real time. For other languages, `tsgate emulate` serves the same on loopback.
package emulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/validate"
)

// Config describes a server. The zero value gives the strict profile, the
// service's limits, no request quota and no faults.
type Config struct {
	// Validate chooses the rules. Its Now is the base of the server's clock, its
	// Limits hold the descriptor and cardinality quotas, and its Descriptors exist
	// in every project. Its Service is ignored: each call says which method it is.
	Validate validate.Config

	// RequestsPerMinute is each project's quota of write requests. Zero is no limit.
	RequestsPerMinute int

	// Faults are in force from the start, and again after each Reset.
	Faults []Fault
	// Seed fixes the faults' random choices, given the same order of requests.
	Seed uint64

	// RetainPoints and RetainBytes bound what can be read back. Past either, the
	// oldest points are evicted and counted; no write is refused for it, and the rules
	// still remember each series. The defaults are 1,000,000 points and 256 MiB.
	RetainPoints, RetainBytes int

	// MaxRequestBytes bounds a request, after decompression. The default is 16 MiB.
	MaxRequestBytes int

	// Record, if set, is given each write request that is checked, in one Write, as
	// a line that `tsgate lint` reads. Series that a fault fails before they are
	// committed are left out, so lint finds what the server did. Close reports any error.
	Record io.Writer

	// OTLP says how OTLP metrics become series.
	OTLP OTLPConfig
}

const (
	defaultRetainPoints    = 1_000_000
	defaultRetainBytes     = 256 << 20
	defaultMaxRequestBytes = 16 << 20
)

// Server is a running emulator. It is safe for concurrent use.
type Server struct {
	cfg     Config
	checker *check.Checker
	clock   clock

	transport *server.Server
	memory    *bufconn.Listener
	serving   sync.WaitGroup
	// running ends at Close.
	running context.Context
	stop    context.CancelFunc

	// mu makes checking, storing and recording a request one step.
	mu sync.Mutex
	state
	// counted, if not nil, is closed when points are next counted.
	counted chan struct{}
	// conns are those that ClientConn has returned.
	conns []*grpc.ClientConn
	// recorded is set once the recording has a line.
	recorded  bool
	recordErr error
}

// state is what Reset replaces.
type state struct {
	mapper *otlp.Mapper
	// pipeline adds up deltas and finds start times, as the mapping's exporter would.
	pipeline   *pipeline.Pipeline
	history    *check.History
	store      *store.Store
	faults     []*activeFault
	quota      quota
	unrecorded unrecorded
	lost       lostPoints
	counters
	findingLog
	// writes is scratch space for one request.
	writes []store.Write
}

// New starts a server in memory. The caller must close it.
func New(cfg Config) (*Server, error) {
	if min(cfg.RequestsPerMinute, cfg.RetainPoints, cfg.RetainBytes, cfg.MaxRequestBytes) < 0 {
		return nil, errors.New("emulator: a quota or bound is negative; leave it zero for the default")
	}
	cfg.RetainPoints = cmp.Or(cfg.RetainPoints, defaultRetainPoints)
	cfg.RetainBytes = cmp.Or(cfg.RetainBytes, defaultRetainBytes)
	cfg.MaxRequestBytes = cmp.Or(cfg.MaxRequestBytes, defaultMaxRequestBytes)
	cfg.Faults, cfg.OTLP.Resource = slices.Clone(cfg.Faults), maps.Clone(cfg.OTLP.Resource)
	for _, f := range cfg.Faults {
		if err := f.check(); err != nil {
			return nil, faultError(f, err)
		}
	}

	s := &Server{cfg: cfg, clock: clock{base: cfg.Validate.Now}}
	if s.clock.base == nil {
		s.clock.base = time.Now
	}
	cfg.Validate.Now = s.clock.now
	// The history reads the whole messages later, to answer GetMetricDescriptor.
	cfg.Validate.Descriptors = slices.Clone(cfg.Validate.Descriptors)
	for i, md := range cfg.Validate.Descriptors {
		cfg.Validate.Descriptors[i] = proto.CloneOf(md)
	}
	v, err := validate.New(cfg.Validate)
	if err != nil {
		return nil, fmt.Errorf("emulator: %w", err)
	}
	s.checker = check.Of(v)
	if _, err := cfg.OTLP.newMapper(s.checker); err != nil {
		return nil, fmt.Errorf("emulator: %w", err)
	}
	s.running, s.stop = context.WithCancel(context.Background())
	s.Reset()
	s.startTransport()
	return s, nil
}

func faultError(f Fault, err error) error { return fmt.Errorf("emulator: fault %q: %w", f, err) }

// Reset returns the server to how it began: no points, descriptors, findings or
// counts, and the clock and faults of its [Config]. Connections stay open, and
// a call that a fault is delaying is checked afterwards.
func (s *Server) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock.reset()
	mapper, _ := s.cfg.OTLP.newMapper(s.checker) // New has checked the configuration
	s.state = state{
		mapper:   mapper,
		pipeline: pipeline.New(pipeline.Config{Checker: s.checker, Plain: true}),
		history:  s.checker.NewHistory(check.Live),
		lost:     newLostPoints(),
		store:    store.New(store.Limits{Points: s.cfg.RetainPoints, Bytes: s.cfg.RetainBytes}),
	}
	for _, f := range s.cfg.Faults {
		s.activate(f)
	}
}

// Close ends all calls and connections, and waits for the server's goroutines.
// Points, findings and counts can still be read. The error is the first that
// kept a request out of [Config.Record]. Close may be called again.
func (s *Server) Close() error {
	s.stop()
	s.transport.Close()
	s.serving.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeConns()
	return s.recordErr
}
