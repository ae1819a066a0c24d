package emulator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // lets clients compress
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/rest"
)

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

// ServeGRPC serves plaintext gRPC on l, and closes it when it returns. It
// returns nil once the server is closed.
func (s *Server) ServeGRPC(l net.Listener) error {
	if err := s.grpc.Serve(&listener{Listener: l}); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func (s *Server) startGRPC() {
	s.grpc = grpc.NewServer(
		grpc.MaxRecvMsgSize(s.cfg.MaxRequestBytes),
		grpc.WaitForHandlers(true),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return rest.Unimplemented(method).Err()
		}),
	)
	desc := monitoringpb.MetricService_ServiceDesc
	desc.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		if strings.HasPrefix(m.MethodName, "Create") {
			desc.Methods[i].Handler = s.notingUndecodable(m.MethodName, m.Handler)
		}
	}
	s.grpc.RegisterService(&desc, service{Server: s})

	s.memory = bufconn.Listen(memoryBuffer)
	s.serving.Go(func() { _ = s.ServeGRPC(s.memory) }) // only Close ends it
}

// notingUndecodable makes a finding of a message that gRPC itself refuses.
func (s *Server) notingUndecodable(method string, handler grpc.MethodHandler) grpc.MethodHandler {
	return func(srv any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		return handler(srv, ctx, func(req any) error {
			err := decode(req)
			switch st := status.Convert(err); {
			case st.Code() == codes.ResourceExhausted:
				s.turnAway(newCall(ctx, method, ""), rule.RequestSize, st.Message())
			case strings.Contains(st.Message(), "invalid UTF-8"):
				s.turnAway(newCall(ctx, method, ""), rule.InvalidUTF8, st.Message())
			case st.Code() == codes.Internal && strings.Contains(st.Message(), "unmarshal"):
				s.turnAway(newCall(ctx, method, ""), rule.PayloadSyntax, st.Message())
			}
			return err
		}, interceptor)
	}
}

// A remote is a peer's address that leads back to its connection, which is the
// one way for a handler to reach it.
type remote struct {
	net.Addr
	name string
	conn net.Conn
}

func (r *remote) String() string { return r.name }

type listener struct {
	net.Listener
	accepted int
}

func (l *listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.accepted++
	r := &remote{Addr: c.RemoteAddr(), name: "connection " + strconv.Itoa(l.accepted), conn: c}
	if _, ok := r.Addr.(*net.TCPAddr); ok {
		r.name = r.Addr.String()
	}
	return conn{c, r}, nil
}

type conn struct {
	net.Conn
	remote *remote
}

func (c conn) RemoteAddr() net.Addr { return c.remote }

// A call is one request, over either protocol.
type call struct {
	method, project, client string
	// metricType is one that the request names, for a fault's wording.
	metricType string
	remote     *remote
	// number counts the writes of points from 0, and is -1 for other calls.
	number int
	points int
}

// newCall describes a request to the resource with that name.
func newCall(ctx context.Context, method, name string) *call {
	c := &call{method: method, remote: &remote{}, number: -1}
	if rest, ok := strings.CutPrefix(name, "projects/"); ok {
		c.project, _, _ = strings.Cut(rest, "/")
	}
	if p, ok := peer.FromContext(ctx); ok {
		if r, ok := p.Addr.(*remote); ok {
			c.remote = r
		}
	}
	agent := strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " ")
	c.client = fmt.Sprintf("%s (%.200s)", c.remote.name, cmp.Or(agent, "no user agent"))
	return c
}

func (c *call) hangUp() {
	if c.remote.conn != nil {
		_ = c.remote.conn.Close() // it may be closed already
	}
}
