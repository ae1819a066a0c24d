package server

import (
	"crypto/tls"
	"fmt"
	"net"
)

// Listeners are the two sockets of a command.
type Listeners struct {
	GRPC, HTTP net.Listener
	// TLS is set if both have TLS.
	TLS bool
}

// Listen opens the addresses of the flags --grpc and --http. An error names the flag.
// If certificate is not nil, both listeners use TLS, and call it for each handshake.
func Listen(grpcAddr, httpAddr string, certificate func() *tls.Certificate) (*Listeners, error) {
	grpcListener, err := listen("--grpc", grpcAddr, certificate, "h2")
	if err != nil {
		return nil, err
	}
	httpListener, err := listen("--http", httpAddr, certificate, "http/1.1", "h2")
	if err != nil {
		_ = grpcListener.Close() // the first error is the one to report
		return nil, err
	}
	return &Listeners{GRPC: grpcListener, HTTP: httpListener, TLS: certificate != nil}, nil
}

func listen(flag, addr string, certificate func() *tls.Certificate, protocols ...string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, &AddressError{flag, addr}
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give another address, or port 0 for a free one", flag, err)
	}
	if certificate != nil {
		current := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil }
		l = tls.NewListener(l, &tls.Config{GetCertificate: current, NextProtos: protocols})
	}
	return l, nil
}

// An AddressError is a flag whose value is not HOST:PORT.
type AddressError struct{ flag, addr string }

func (e *AddressError) Error() string {
	return fmt.Sprintf("%s: want HOST:PORT, such as 127.0.0.1:0, not %q", e.flag, e.addr)
}

// Close closes both listeners. It does nothing to one that a server has closed.
func (l *Listeners) Close() {
	_ = l.GRPC.Close()
	_ = l.HTTP.Close()
}

func (l *Listeners) url(of net.Listener) string {
	if l.TLS {
		return "https://" + localAddress(of)
	}
	return "http://" + localAddress(of)
}

// localAddress returns the address at which this machine reaches l.
func localAddress(l net.Listener) string {
	addr := *l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return addr.String()
}

// IsLoopback reports whether l is a TCP listener that only this machine can reach.
func IsLoopback(l net.Listener) bool {
	addr, ok := l.Addr().(*net.TCPAddr)
	return ok && addr.IP.IsLoopback()
}
