// Package server holds the transports that the emulator and the relay share.
//
// It serves one MetricService over gRPC and REST, and one OTLP Export method over
// gRPC and HTTP. A transport decodes a request, calls the method and encodes its
// reply. An [Input] adds a protocol, and reads its own requests. What becomes of the
// points is up to the caller's [Config].
package server

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"

	"github.com/tsgate/tsgate/internal/rule"
)

// Config describes a server. Name, Metrics and MaxRequestBytes are required.
type Config struct {
	// Name is "emulator" or "relay". Error messages use it.
	Name string
	// Metrics is served over gRPC, and over REST under /v3/.
	Metrics monitoringpb.MetricServiceServer
	// Export is served over gRPC, and at POST /v1/metrics. Without it, OTLP is unimplemented.
	Export ExportFunc
	// Inputs are served in place of any method or route of Metrics and Export that they
	// name. MaxRequestBytes does not apply to them.
	Inputs []Input
	// Routes has the program's own pages, such as "GET /{$}". It also gets every
	// path under /tsgate/.
	Routes *http.ServeMux

	// MaxRequestBytes bounds a request, both as sent and after decompression.
	MaxRequestBytes int
	// MaxHeaderBytes bounds a request's headers. The default is 1 MiB.
	MaxHeaderBytes int
	// ReadTimeout bounds how long a request may take to arrive. The default is 2 minutes.
	ReadTimeout time.Duration

	// Admit runs before the body of a call to Metrics or Export is read, over either
	// protocol. Its error is the reply. Otherwise release is called when the handler
	// has returned. The context's incoming metadata has "authorization" and "user-agent".
	// isInput is set if the call is for one of Inputs.
	Admit func(ctx context.Context, isInput bool) (release func(), err error)

	// OtherSignal is told of each export of "traces", "logs" or "profiles", which is refused.
	OtherSignal func(ctx context.Context, signal string)
	// Refused is told of each write that a transport refuses before it reaches a
	// method: one that is too large, cannot be decoded, or has a wrong URL. The
	// project is empty if it is not known.
	Refused func(ctx context.Context, project string, id rule.ID, message string)
}

const (
	defaultReadTimeout = 2 * time.Minute
	// idleTimeout is longer than that of Go's HTTP client, so that the client is the
	// one to close a connection, and never sends a request into a closing one.
	idleTimeout = 2 * time.Minute
)

// Server serves any number of listeners. It is safe for concurrent use.
type Server struct {
	cfg Config
	// grpc serves only gRPC. http serves everything.
	grpc, http *http.Server

	// inputMethods are looked up before methods.
	methods, inputMethods map[string]Method
	inputRoutes           map[string]Route
	inputMux              http.ServeMux

	// connections counts those that are open. inMemory numbers those with no address.
	connections, inMemory atomic.Int64

	// open ends at Close, and with it the context of each request.
	open  context.Context
	close context.CancelFunc
	// mu orders handlers.Add before the Wait in Close.
	mu       sync.Mutex
	handlers sync.WaitGroup
}

// New returns a server with no listener yet. The caller must close it.
func New(cfg Config) *Server {
	cfg.ReadTimeout = cmp.Or(cfg.ReadTimeout, defaultReadTimeout)
	cfg.MaxHeaderBytes = cmp.Or(cfg.MaxHeaderBytes, http.DefaultMaxHeaderBytes)
	if cfg.Routes == nil {
		cfg.Routes = http.NewServeMux()
	}
	if cfg.Refused == nil {
		cfg.Refused = func(context.Context, string, rule.ID, string) {}
	}
	if cfg.Admit == nil {
		cfg.Admit = func(context.Context, bool) (func(), error) { return func() {}, nil }
	}
	if cfg.Export == nil {
		cfg.Export = colmetricspb.UnimplementedMetricsServiceServer{}.Export
	}
	s := &Server{cfg: cfg, inputMethods: map[string]Method{}, inputRoutes: map[string]Route{}}
	for _, input := range cfg.Inputs {
		s.addInput(input)
	}
	s.open, s.close = context.WithCancel(context.Background())
	s.methods = s.decodedMethods()
	s.grpc, s.http = s.newHTTP(s.serveGRPC), s.newHTTP(s.routes())
	s.grpc.Protocols.SetHTTP1(false)
	s.grpc.IdleTimeout = -1 // a gRPC client keeps its connection for as long as it runs
	return s
}

// Connections returns how many clients' connections are open, idle or not.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Shutdown stops taking requests, and waits for those in progress. When ctx ends
// first, it cancels them. Either way the server is then closed.
func (s *Server) Shutdown(ctx context.Context) {
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	var stopping sync.WaitGroup
	for _, server := range []*http.Server{s.grpc, s.http} {
		stopping.Go(func() { _ = server.Shutdown(ctx) }) // Close ends what is left
	}
	stopping.Wait()
}

// Close ends all calls and connections, and waits for the handlers to return.
// It may be called again.
func (s *Server) Close() {
	s.mu.Lock()
	_, _ = s.grpc.Close(), s.http.Close() // the error is that of closing a listener
	s.close()
	s.mu.Unlock()
	s.handlers.Wait()
}

// addHandler counts a handler that Close must wait for. It returns false
// if the server is closed. Otherwise the caller must call s.handlers.Done.
func (s *Server) addHandler() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return false
	}
	s.handlers.Add(1)
	return true
}
