package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/server/rest"
)

// ServeREST serves every HTTP route on l, and gRPC too. It closes l when it returns,
// and returns nil once the server is closed.
//
// A web page of another origin cannot call the API or change anything. If l is on
// loopback without TLS, a request must also name a loopback host, which defeats DNS
// rebinding.
func (s *Server) ServeREST(l net.Listener) error {
	if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// onLoopback is the key of a context value: whether the listener is on loopback.
type onLoopback struct{}

func (s *Server) newHTTP() *http.Server {
	routes := s.routes()
	if s.cfg.Middleware != nil {
		routes = s.cfg.Middleware(routes)
	}
	return &http.Server{
		Handler:        s.handOverPlaintext(s.checkOrigin(routes)),
		TLSNextProto:   map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": s.handOverTLS},
		ReadTimeout:    s.cfg.ReadTimeout,
		MaxHeaderBytes: s.cfg.MaxHeaderBytes,
		IdleTimeout:    idleTimeout,
		BaseContext: func(l net.Listener) context.Context {
			return context.WithValue(s.open, onLoopback{}, IsLoopback(l))
		},
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.connections.Add(1)
			case http.StateClosed, http.StateHijacked:
				s.connections.Add(-1)
			}
		},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return peer.NewContext(ctx, &peer.Peer{Addr: &peerAddr{c.RemoteAddr(), c.RemoteAddr().String(), c}})
		},
	}
}

func (s *Server) routes() http.Handler {
	api := rest.Handler(rest.Config{Name: s.cfg.Name, Service: s.cfg.Metrics, MaxBytes: s.cfg.MaxRequestBytes, Refused: s.cfg.Refused})
	// A ServeMux here would redirect a path such as /v3/projects//timeSeries.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	})
}

// isOwnRoute reports whether a request is for Config.Routes, and not for the API.
func (s *Server) isOwnRoute(r *http.Request) bool {
	_, pattern := s.cfg.Routes.Handler(r)
	return pattern != "" || strings.HasPrefix(r.URL.Path, "/tsgate/")
}

// checkOrigin refuses what a browser sends for another site. It gives the next
// handler the context that it would have over gRPC.
func (s *Server) checkOrigin(next http.Handler) http.Handler {
	var origins http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// A GET of the API has effects too: it advances a fault, or uses the relay's credentials.
		checked := *r
		if !s.isOwnRoute(r) {
			checked.Method = http.MethodPost
		}
		loopback, _ := r.Context().Value(onLoopback{}).(bool)
		switch {
		case loopback && r.TLS == nil && !isLoopbackHost(r.Host):
			s.writeError(w, r, status.Newf(codes.PermissionDenied,
				"The tsgate %s listens on loopback, so the Host must be localhost or a loopback address, not %.200q.", s.cfg.Name, r.Host))
		case origins.Check(&checked) != nil:
			s.writeError(w, r, status.Newf(codes.PermissionDenied, "The tsgate %s takes no requests from a page of another origin.", s.cfg.Name))
		case !s.addHandler():
			s.writeError(w, r, status.Newf(codes.Unavailable, "The tsgate %s is closing.", s.cfg.Name))
		default:
			defer s.handlers.Done()
			headers := metadata.MD{"user-agent": {r.UserAgent()}, "authorization": r.Header.Values("Authorization")}
			next.ServeHTTP(w, r.WithContext(metadata.NewIncomingContext(r.Context(), headers)))
		}
	})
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
