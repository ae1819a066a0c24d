package emulator

import (
	"context"
	"net"
	"strings"

	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// serverName is what error messages call the server.
const serverName = "emulator"

// memoryBuffer is what an in-memory connection holds in each direction.
const memoryBuffer = 64 << 10

// ClientOptions connect any of Google's gRPC clients to the server in memory,
// with no credentials. The client dials for itself, so it can be given more
// dial options and it reconnects after a drop. It never touches the network.
func (s *Server) ClientOptions() []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint("passthrough:///tsgate-emulator"),
		option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		option.WithGRPCDialOption(grpc.WithNoProxy()),
		option.WithGRPCDialOption(grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return s.memory.DialContext(ctx)
		})),
	}
}

// ServeGRPC serves gRPC on l, and closes l when it returns. It returns nil once
// the server is closed.
func (s *Server) ServeGRPC(l net.Listener) error { return s.transport.ServeGRPC(l) }

// ServeREST serves HTTP on l: the REST API under /v3/, the control routes under
// /tsgate/ and the report at /. It closes l when it returns, and returns nil once the
// server is closed.
//
// A web page from another origin cannot change anything. If l is on loopback, a
// request must also name a loopback host, which defeats DNS rebinding.
func (s *Server) ServeREST(l net.Listener) error { return s.transport.ServeREST(l) }

func (s *Server) startTransport() {
	s.transport = server.New(server.Config{
		Name:            serverName,
		Metrics:         service{Server: s},
		Routes:          s.controlRoutes(),
		MaxRequestBytes: s.cfg.MaxRequestBytes,
		Refused: func(ctx context.Context, project string, id rule.ID, message string) {
			s.addRefusal(newCall(ctx, "", "projects/"+project), id, message)
		},
	})
	s.memory = bufconn.Listen(memoryBuffer)
	s.serving.Go(func() { _ = s.ServeGRPC(s.memory) }) // only Close ends it
}

func unimplemented(what string) error { return rest.Unimplemented(serverName, what).Err() }

// A call is one request, over either protocol.
type call struct {
	method, project, client string
	// metricType is one that the request names, for a fault's wording.
	metricType string
	// number counts the writes of points from 0, and is -1 for other calls.
	number int
}

// newCall describes a request to the resource with that name.
func newCall(ctx context.Context, method, name string) *call {
	c := &call{method: method, client: server.Client(ctx), number: -1}
	if rest, ok := strings.CutPrefix(name, "projects/"); ok {
		c.project, _, _ = strings.Cut(rest, "/")
	}
	return c
}
