package serve

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tsgate/tsgate/internal/server"
)

// listen reads the token and the certificate, and opens both addresses. It refuses to
// lend the relay's credentials to the network unless that was asked for.
func (o *Options) listen() (_ *server.Listeners, err error) {
	if o.TokenFile != "" {
		if o.Relay.Token, err = readToken(o.TokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	var certificate func() *tls.Certificate
	if o.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(o.TLSCert, o.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		certificate = func() *tls.Certificate { return &pair }
	}
	listeners, err := server.Listen(o.GRPC, o.HTTP, certificate)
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
	address, log := slog.String("address", l.Addr().String()), o.Relay.Writer.Logger
	switch {
	case server.IsLoopback(l):
	case o.Relay.Token == "" && !o.AllowUnauthenticated:
		return fmt.Errorf("%s %s is open to the network", flag, l.Addr())
	case o.Relay.Token == "":
		log.Warn("tsgate: anyone who reaches this address can write with the relay's credentials", address)
	case o.TLSCert == "":
		log.Warn("tsgate: the token crosses the network in plaintext; --tls-cert and --tls-key add TLS", address)
	}
	return nil
}

// readToken never puts the file's content in an error.
func readToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	// Windows tools save text with a byte order mark, and some as UTF-16.
	if content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content); err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(content))
	if token == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one token of printable ASCII with no spaces, such as the output of `openssl rand -hex 32`", path)
	}
	return token, nil
}
