package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// Client describes the caller of a gRPC or HTTP request, as "address (user agent)".
func Client(ctx context.Context) string {
	c, _ := ctx.Value(connectionKey{}).(connection)
	agent := strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " ")
	return fmt.Sprintf("%s (%.200s)", c.name, cmp.Or(agent, "no user agent"))
}

// Disconnect closes the connection of a request, which ends every call on it.
func Disconnect(ctx context.Context) {
	if c, ok := ctx.Value(connectionKey{}).(connection); ok {
		_ = c.Close() // it may be closed already
	}
}

type connectionKey struct{}

type connection struct {
	net.Conn
	name string
}

// withConnection returns the context of the requests on a new connection.
func (s *Server) withConnection(ctx context.Context, c net.Conn) context.Context {
	name := c.RemoteAddr().String()
	if _, isTCP := c.RemoteAddr().(*net.TCPAddr); !isTCP {
		// In-memory connections all have one address, so they are numbered.
		name = "connection " + strconv.FormatInt(s.inMemory.Add(1), 10)
	}
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: c.RemoteAddr()})
	return context.WithValue(ctx, connectionKey{}, connection{c, name})
}
