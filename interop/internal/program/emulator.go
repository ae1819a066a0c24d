package program

import (
	"net"

	"github.com/tsgate/tsgate/emulator"
)

// ServeEmulator serves srv over gRPC on a free loopback port until srv is closed, and returns the address.
func ServeEmulator(srv *emulator.Server) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go srv.ServeGRPC(l) //nolint:errcheck // if the server fails, its client reports it
	return l.Addr().String(), nil
}
