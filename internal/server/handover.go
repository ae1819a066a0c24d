package server

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
)

// The HTTP listener serves gRPC too. An OpenTelemetry SDK has one variable for its
// endpoint, but its program may have chosen either protocol in code. Every HTTP/2
// connection is handed to the gRPC server; other HTTP clients use HTTP/1.1.

// http2Method and http2Request are the start of HTTP/2's preface, which net/http
// reads as a request.
const http2Method, http2Request = "PRI", "PRI * HTTP/2.0\r\n\r\n"

// handOverPlaintext serves gRPC on a connection that begins with HTTP/2's preface.
func (s *Server) handOverPlaintext(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http2Method || r.ProtoMajor != 2 {
			next.ServeHTTP(w, r)
		} else if conn, buffered, err := http.NewResponseController(w).Hijack(); err == nil {
			s.serveGRPCConn(conn, io.MultiReader(strings.NewReader(http2Request), buffered))
		}
	})
}

// handOverTLS serves gRPC on a connection that has negotiated HTTP/2.
func (s *Server) handOverTLS(_ *http.Server, conn *tls.Conn, _ http.Handler) {
	s.connections.Add(-1) // gRPC counts it too
	defer s.connections.Add(1)
	s.serveGRPCConn(conn, conn)
}

// serveGRPCConn returns when the connection or the server is closed.
func (s *Server) serveGRPCConn(conn net.Conn, input io.Reader) {
	defer conn.Close() //nolint:errcheck // gRPC has closed it, unless the server had stopped
	ended := make(chan struct{})
	end := sync.OnceFunc(func() { close(ended) })
	_ = s.ServeGRPC(&singleListener{conn: &handedConn{conn, input, end}, ended: ended}) // the error only says that it has ended
}

// A singleListener accepts one connection, and then waits until that or the listener is closed.
type singleListener struct {
	conn     *handedConn
	accepted bool
	ended    <-chan struct{}
}

func (l *singleListener) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.ended
	return nil, net.ErrClosed
}

func (l *singleListener) Addr() net.Addr { return l.conn.LocalAddr() }

func (l *singleListener) Close() error {
	l.conn.end()
	return nil
}

type handedConn struct {
	net.Conn
	input io.Reader
	end   func()
}

func (c *handedConn) Read(b []byte) (int, error) { return c.input.Read(b) }

func (c *handedConn) Close() error {
	defer c.end()
	return c.Conn.Close()
}
