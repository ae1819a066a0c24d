package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/server/rest"
)

// ServeREST serves every HTTP route on l, and gRPC too. It closes l when it returns,
// and returns nil once the server is closed.
//
// A web page of another origin cannot call the API or change anything. If l is on
// loopback without TLS, a request must also name a loopback host, which defeats DNS
// rebinding.
func (s *Server) ServeREST(l net.Listener) error { return serve(s.http, l) }

// ServeGRPC serves gRPC on l, and closes l when it returns. It returns nil once
// the server is closed.
func (s *Server) ServeGRPC(l net.Listener) error { return serve(s.grpc, l) }

func serve(server *http.Server, l net.Listener) error {
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// onLoopback is the key of a context value: whether the listener is on loopback.
type onLoopback struct{}

const (
	// streamWindow is what an HTTP/2 stream buffers before its handler reads it.
	streamWindow = 64 << 10
	maxStreams   = 1000
)

func (s *Server) newHTTP(handler http.HandlerFunc) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:   s.whileOpen(handler),
		Protocols: &protocols,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:      maxStreams,
			MaxReadFrameSize:          streamWindow,
			MaxReceiveBufferPerStream: streamWindow,
			// Streams that wait for memory must not use up the window of the one that will free it.
			MaxReceiveBufferPerConnection: maxStreams * streamWindow,
		},
		ReadTimeout:    s.cfg.ReadTimeout,
		MaxHeaderBytes: s.cfg.MaxHeaderBytes,
		IdleTimeout:    idleTimeout,
		BaseContext: func(l net.Listener) context.Context {
			return context.WithValue(s.open, onLoopback{}, IsLoopback(l))
		},
		ConnContext: s.withConnection,
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.connections.Add(1)
			case http.StateClosed:
				s.connections.Add(-1)
			}
		},
	}
}

// whileOpen makes Close wait for a handler, and gives that the request's metadata.
func (s *Server) whileOpen(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.addHandler() {
			return // Close has ended the connection
		}
		defer s.handlers.Done()
		headers := metadata.MD{"user-agent": {r.UserAgent()}, "authorization": r.Header.Values("Authorization")}
		next(w, r.WithContext(metadata.NewIncomingContext(r.Context(), headers)))
	}
}

func (s *Server) routes() http.HandlerFunc {
	api := rest.Handler(rest.Config{Name: s.cfg.Name, Service: s.cfg.Metrics, MaxBytes: s.cfg.MaxRequestBytes, Refused: s.cfg.Refused})
	// A ServeMux here would redirect a path such as /v3/projects//timeSeries.
	return func(w http.ResponseWriter, r *http.Request) {
		// An SDK has one variable for its endpoint, but its program may have chosen gRPC in code.
		if isGRPC(r) {
			s.serveGRPC(w, r)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if st := s.checkOrigin(r); st != nil {
			s.writeError(w, r, st)
			return
		}
		if s.isOwnRoute(r) {
			s.cfg.Routes.ServeHTTP(w, r)
			return
		}
		_, isInput := s.inputRoute(r)
		release, err := s.cfg.Admit(r.Context(), isInput)
		if err != nil {
			s.writeError(w, r, status.Convert(err))
			return
		}
		defer release()
		switch {
		case isInput:
			s.inputMux.ServeHTTP(w, r)
		case isOTLPPath(r.URL.Path):
			s.serveOTLP(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	}
}

// isOwnRoute reports whether a request is for Config.Routes, and not for the API.
func (s *Server) isOwnRoute(r *http.Request) bool {
	_, pattern := s.cfg.Routes.Handler(r)
	return pattern != "" || strings.HasPrefix(r.URL.Path, "/tsgate/")
}

// checkOrigin refuses what a browser sends for another site.
func (s *Server) checkOrigin(r *http.Request) *status.Status {
	if loopback, _ := r.Context().Value(onLoopback{}).(bool); loopback && r.TLS == nil && !isLoopbackHost(r.Host) {
		return status.Newf(codes.PermissionDenied,
			"The tsgate %s listens on loopback, so the Host must be localhost or a loopback address, not %.200q.", s.cfg.Name, r.Host)
	}
	// A GET of the API has effects too: it advances a fault, or uses the relay's credentials.
	checked := *r
	if !s.isOwnRoute(r) {
		checked.Method = http.MethodPost
	}
	if new(http.CrossOriginProtection).Check(&checked) != nil {
		return status.Newf(codes.PermissionDenied, "The tsgate %s takes no requests from a page of another origin.", s.cfg.Name)
	}
	return nil
}

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// writeError answers an HTTP request with an error, in the form that its route's clients read.
func (s *Server) writeError(w http.ResponseWriter, r *http.Request, st *status.Status) {
	write := rest.WriteErrorAs
	if route, found := s.inputRoute(r); found {
		write = route.WriteError
	} else if isOTLPPath(r.URL.Path) {
		write = writeOTLPError
	}
	write(w, r, rest.HTTPCode(st.Code()), st)
}
