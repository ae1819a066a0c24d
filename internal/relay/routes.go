package relay

import (
	"fmt"
	"net/http"

	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// routes are the relay's own pages. The two probes need no token, since they show nothing else.
func (r *Relay) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /tsgate/health", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /tsgate/ready", func(w http.ResponseWriter, _ *http.Request) {
		if r.ready() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "there is no room for points", http.StatusServiceUnavailable)
		}
	})
	mux.Handle("GET /tsgate/stats", r.showing(func(s *status.Snapshot, w http.ResponseWriter, req *http.Request) {
		rest.WriteJSON(w, req, http.StatusOK, s)
	}))
	mux.Handle("GET /metrics", r.showing((*status.Snapshot).ServeMetrics))
	mux.Handle("GET /{$}", r.showing((*status.Snapshot).ServePage))
	return mux
}

// showing gives a snapshot to callers that have a token. A browser cannot send a bearer
// token, so these routes also take it as the password of basic authentication.
func (r *Relay) showing(show func(*status.Snapshot, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		readers := r.access.readers.Load()
		if _, password, given := req.BasicAuth(); readers.admits(req.Context()) || given && readers.has(password) {
			show(r.Snapshot(), w, req)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="tsgate relay: the password is the token"`)
		http.Error(w, "The relay needs a token of its --status-token-file or --token-file, in the header Authorization: Bearer TOKEN.", http.StatusUnauthorized)
	}
}
