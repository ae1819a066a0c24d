package emulator

import (
	"context"
	"net"
	"slices"
	"strings"

	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server"
)

const (
	memoryTarget = "passthrough:///tsgate-emulator"
	// memoryBuffer is what an in-memory connection holds in each direction.
	memoryBuffer = 64 << 10
)

// ClientOptions connect any of Google's gRPC clients to the server in memory,
// with no credentials. The client dials for itself, so it can be given more
// dial options and it reconnects after a drop. It never touches the network.
func (s *Server) ClientOptions() []option.ClientOption {
	options := []option.ClientOption{option.WithEndpoint(memoryTarget), option.WithoutAuthentication()}
	for _, o := range s.dialOptions() {
		options = append(options, option.WithGRPCDialOption(o))
	}
	return options
}

// ClientConn returns a new gRPC connection to the server in memory, for a client that
// is not Google's. Give it to an OpenTelemetry exporter with otlpmetricgrpc.WithGRPCConn.
// Closing the server closes it.
func (s *Server) ClientConn() *grpc.ClientConn {
	conn, _ := grpc.NewClient(memoryTarget, s.dialOptions()...) // the target and options are valid
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns = append(s.conns, conn); s.running.Err() != nil {
		s.closeConns()
	}
	return conn
}

// closeConns needs s.mu.
func (s *Server) closeConns() {
	for _, conn := range s.conns {
		_ = conn.Close() // its user may have closed it
	}
	s.conns = nil
}

func (s *Server) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.memory.DialContext(ctx) }),
	}
}

// ServeGRPC serves MetricService and OTLP over gRPC on l. It closes l when it returns,
// and returns nil once the server is closed.
func (s *Server) ServeGRPC(l net.Listener) error { return s.transport.ServeGRPC(l) }

// ServeREST serves HTTP on l: the REST API under /v3/, OTLP at /v1/metrics, the control
// routes under /tsgate/ and the report at /. It also takes gRPC. It closes l when it
// returns, and returns nil once the server is closed.
//
// A web page from another origin cannot change anything. If l is on loopback, a
// request must also name a loopback host, which defeats DNS rebinding.
func (s *Server) ServeREST(l net.Listener) error { return s.transport.ServeREST(l) }

func (s *Server) startTransport() {
	s.transport = server.New(server.Config{
		Name:            "emulator",
		Metrics:         service{Server: s},
		Export:          s.export,
		Routes:          s.controlRoutes(),
		MaxRequestBytes: s.cfg.MaxRequestBytes,
		Refused: func(ctx context.Context, project string, id rule.ID, message string) {
			s.addRefusal(newCall(ctx, "", "projects/"+project), id, message)
		},
	})
	s.memory = bufconn.Listen(memoryBuffer)
	s.serving.Go(func() { _ = s.ServeGRPC(s.memory) }) // only Close ends it
}

// A call is one request, over either protocol.
type call struct {
	method, project, client string
	// otherProjects are those of an OTLP export, which may have several.
	otherProjects []string
	// metricType is one that the request names, for a fault's wording.
	metricType string
	// number counts the writes of points from 0, and is -1 for other calls.
	number int
}

func (c *call) names(project string) bool {
	return project == c.project || slices.Contains(c.otherProjects, project)
}

// newCall describes a request to the resource with that name.
func newCall(ctx context.Context, method, name string) *call {
	c := &call{method: method, client: server.Client(ctx), number: -1}
	if rest, ok := strings.CutPrefix(name, "projects/"); ok {
		c.project, _, _ = strings.Cut(rest, "/")
	}
	return c
}
