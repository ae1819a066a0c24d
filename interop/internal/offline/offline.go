// Package offline keeps Google's clients away from the metadata server.
package offline

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
)

// Metadata stands in for the metadata server, and answers every request with 404.
type Metadata struct {
	server *httptest.Server
	asked  atomic.Pointer[string]
}

// Stub points this process, and those it starts, at a new stand-in on loopback.
func Stub() (*Metadata, error) {
	m := &Metadata{}
	m.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.asked.Store(new(r.URL.Path))
		http.NotFound(w, r)
	}))
	if err := os.Setenv("GCE_METADATA_HOST", m.server.Listener.Addr().String()); err != nil {
		m.server.Close()
		return nil, err
	}
	return m, nil
}

// Close stops the stand-in, and fails if anything called it.
func (m *Metadata) Close() error {
	m.server.Close()
	if path := m.asked.Load(); path != nil {
		return fmt.Errorf("a client asked the metadata server for %s", *path)
	}
	return nil
}

// Main is a TestMain that fails the tests if any of them calls the stand-in.
func Main(tests interface{ Run() int }) {
	m, err := Stub()
	if err != nil {
		log.Fatal(err)
	}
	code := tests.Run()
	if err := m.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}
