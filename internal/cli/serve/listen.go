package serve

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"

	"github.com/tsgate/tsgate/internal/server"
)

// listen opens both addresses. It refuses to lend the relay's credentials to the network
// unless that was asked for. The certificate is nil for plaintext.
func (o *Options) listen(c *certificate) (*server.Listeners, error) {
	var current func() *tls.Certificate
	if c != nil {
		current = c.current
	}
	listeners, err := server.Listen(o.GRPC, o.HTTP, current)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(o.checkExposure("--grpc", listeners.GRPC), o.checkExposure("--http", listeners.HTTP)); err != nil {
		listeners.Close()
		return nil, fmt.Errorf("%w\nAnyone who reaches the relay can write with its credentials. Give --token-file, or --allow-unauthenticated", err)
	}
	return listeners, nil
}

func (o *Options) checkExposure(flag string, l net.Listener) error {
	address, log := slog.String("address", l.Addr().String()), o.log()
	switch {
	case server.IsLoopback(l):
	case o.TokenFile == "" && !o.AllowUnauthenticated:
		return fmt.Errorf("%s %s is open to the network", flag, l.Addr())
	case o.TokenFile == "":
		log.Warn("tsgate: anyone who reaches this address can write with the relay's credentials", address)
	case o.TLSCert == "":
		log.Warn("tsgate: the token crosses the network in plaintext; --tls-cert and --tls-key add TLS", address)
	}
	return nil
}
