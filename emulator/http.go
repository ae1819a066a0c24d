package emulator

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/page"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// readTimeout bounds how long a client may take to send a request's head, and how
// long an idle connection stays open.
const readTimeout = 2 * time.Minute

// ServeREST serves plain HTTP on l: the REST API under /v3/, the control routes under
// /tsgate/ and the report at /. It closes l when it returns, and returns nil once the
// server is closed.
//
// A web page from another origin cannot change anything. If l is on loopback, a
// request must also name a loopback host, which defeats DNS rebinding.
func (s *Server) ServeREST(l net.Listener) error {
	if !s.enter() {
		_ = l.Close() // as Serve would have
		return nil
	}
	defer s.serving.Done()
	tcp, ok := l.Addr().(*net.TCPAddr)
	server := &http.Server{
		Handler:           s.guard(s.routes(), ok && tcp.IP.IsLoopback()),
		ReadHeaderTimeout: readTimeout,
		IdleTimeout:       readTimeout,
		BaseContext:       func(net.Listener) context.Context { return s.running },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return peer.NewContext(ctx, &peer.Peer{Addr: &remote{c.RemoteAddr(), c.RemoteAddr().String(), c}})
		},
	}
	defer server.Close() //nolint:errcheck // Serve has closed the listener
	defer context.AfterFunc(s.running, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) routes() http.Handler {
	api := rest.Handler(rest.Config{
		Service:  service{Server: s},
		MaxBytes: s.cfg.MaxRequestBytes,
		Refused: func(ctx context.Context, project string, id rule.ID, message string) {
			s.turnAway(newCall(ctx, "", "projects/"+project), id, message)
		},
	})
	control := s.controlRoutes()
	// No ServeMux, which would redirect a path such as /v3/projects//timeSeries.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/tsgate/"):
			control.ServeHTTP(w, r)
		case r.URL.Path == "/" && (r.Method == http.MethodGet || r.Method == http.MethodHead):
			s.serveReport(w, r)
		default:
			api.ServeHTTP(w, r)
		}
	})
}

// guard turns away what a browser sends for another site, and gives a handler the
// context that it would have over gRPC.
func (s *Server) guard(next http.Handler, loopback bool) http.Handler {
	var origins http.CrossOriginProtection
	policy := page.Policy() + "; frame-ancestors 'none'"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// A GET of the API counts against faults, so it is checked as a POST is.
		checked := *r
		if strings.HasPrefix(r.URL.Path, "/v3/") {
			checked.Method = http.MethodPost
		}
		switch {
		case loopback && !isLoopbackHost(r.Host):
			rest.WriteError(w, r, status.Newf(codes.PermissionDenied,
				"The tsgate emulator listens on loopback, so the Host must be localhost or a loopback address, not %.200q.", r.Host))
		case origins.Check(&checked) != nil:
			rest.WriteError(w, r, status.New(codes.PermissionDenied, "The tsgate emulator takes no requests from a page of another origin."))
		case !s.enter():
			rest.WriteError(w, r, status.New(codes.Unavailable, "The tsgate emulator is closing."))
		default:
			defer s.serving.Done()
			next.ServeHTTP(w, r.WithContext(metadata.NewIncomingContext(r.Context(), metadata.Pairs("user-agent", r.UserAgent()))))
		}
	})
}

func isLoopbackHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
