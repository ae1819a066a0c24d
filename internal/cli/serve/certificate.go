package serve

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// A certificate follows the files of --tls-cert and --tls-key. The programs that renew
// certificates often send no signal, so each handshake looks for a change.
type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu   sync.Mutex
	pair *tls.Certificate
	// seen describes the files as they were when they were last read.
	seen string
}

func openCertificate(certFile, keyFile string, log *slog.Logger) (c *certificate, err error) {
	c = &certificate{certFile: certFile, keyFile: keyFile, log: log, seen: describeFile(certFile) + describeFile(keyFile)}
	c.pair, err = c.read()
	return c, err
}

func (c *certificate) read() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &pair, nil
}

func (c *certificate) set(pair *tls.Certificate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pair = pair
}

// current keeps the old pair while the files do not match, as when only one has been replaced yet.
func (c *certificate) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := describeFile(c.certFile) + describeFile(c.keyFile); now != c.seen {
		c.seen = now
		if pair, err := c.read(); err != nil {
			c.log.Warn("tsgate: the certificate's files have changed and cannot be used; the old certificate stays", slog.String("error", err.Error()))
		} else {
			c.pair = pair
		}
	}
	return c.pair
}

func describeFile(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
}
