package server

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// Client describes the caller of a gRPC or HTTP request, as "address (user agent)".
func Client(ctx context.Context) string {
	agent := strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " ")
	return fmt.Sprintf("%s (%.200s)", peerOf(ctx).name, cmp.Or(agent, "no user agent"))
}

// Disconnect closes the connection of a request, which ends every call on it.
func Disconnect(ctx context.Context) {
	if conn := peerOf(ctx).conn; conn != nil {
		_ = conn.Close() // it may be closed already
	}
}

// A peerAddr is a caller's address together with its connection. gRPC gives a
// handler no other way to reach the connection.
type peerAddr struct {
	net.Addr
	name string
	conn net.Conn
}

func (a *peerAddr) String() string { return a.name }

func peerOf(ctx context.Context) *peerAddr {
	if p, ok := peer.FromContext(ctx); ok {
		if addr, ok := p.Addr.(*peerAddr); ok {
			return addr
		}
	}
	return &peerAddr{}
}

// A peerListener gives each connection a peerAddr.
type peerListener struct {
	net.Listener
	accepted int
	open     *atomic.Int64
}

func (l *peerListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.accepted++
	// In-memory connections all have one address, so they are numbered.
	addr := &peerAddr{Addr: c.RemoteAddr(), name: "connection " + strconv.Itoa(l.accepted), conn: c}
	if _, ok := addr.Addr.(*net.TCPAddr); ok {
		addr.name = addr.Addr.String()
	}
	l.open.Add(1)
	return peerConn{c, addr, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
}

type peerConn struct {
	net.Conn
	addr   *peerAddr
	closed func()
}

func (c peerConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (c peerConn) RemoteAddr() net.Addr { return c.addr }
