package emulator

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/server/rest"
	"github.com/tsgate/tsgate/validate"
)

// maxControlBytes bounds the body of a control route.
const maxControlBytes = 64 << 10

// controlRoutes take plain text, which is easy to send with curl, and answer in JSON.
func (s *Server) controlRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.serveReport)
	mux.HandleFunc("GET /tsgate/report", s.serveReport)
	mux.Handle("GET /tsgate/health", control(nil, func() healthJSON { return healthJSON{"ok"} }))
	mux.Handle("GET /tsgate/stats", control(nil, s.Stats))
	mux.Handle("GET /tsgate/totals", control(nil, s.totalsJSON))
	mux.Handle("GET /tsgate/findings", control(nil, s.findingsJSON))
	mux.Handle("GET /tsgate/faults", control(nil, s.faultsJSON))
	mux.Handle("POST /tsgate/faults", control(s.addFaultSpec, s.faultsJSON))
	mux.Handle("DELETE /tsgate/faults", control(ignoringBody(s.ClearFaults), s.faultsJSON))
	mux.Handle("GET /tsgate/clock", control(nil, s.clockJSON))
	mux.Handle("POST /tsgate/clock", control(s.moveClock, s.clockJSON))
	mux.Handle("POST /tsgate/reset", control(ignoringBody(s.Reset), s.Stats))
	return mux
}

// control returns a route that passes the request's body to change, unless that is
// nil, and answers with the result of view.
func control[T any](change func(body string) error, view func() T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxControlBytes))
		if err == nil && change != nil {
			err = change(strings.TrimSpace(string(body)))
		}
		if err != nil {
			rest.WriteError(w, r, status.New(codes.InvalidArgument, err.Error()))
			return
		}
		rest.WriteJSON(w, r, http.StatusOK, view())
	}
}

func ignoringBody(f func()) func(string) error {
	return func(string) error {
		f()
		return nil
	}
}

func (s *Server) addFaultSpec(spec string) error {
	if strings.Contains(spec, "\n") {
		return errors.New("send one fault in each request")
	}
	f, err := ParseFault(spec)
	if err != nil {
		return err
	}
	return s.AddFault(f)
}

func (s *Server) moveClock(text string) error {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		s.SetTime(t)
	} else if d, err := time.ParseDuration(text); err == nil {
		s.Advance(d)
	} else {
		return fmt.Errorf("want a time such as 2026-05-11T12:00:00Z or a step such as 90s, not %.100q", text)
	}
	return nil
}

type healthJSON struct {
	Status string `json:"status"`
}

type clockJSON struct {
	Now string `json:"now"`
}

func (s *Server) clockJSON() clockJSON { return clockJSON{s.Now().UTC().Format(time.RFC3339Nano)} }

type faultsJSON struct {
	Faults []faultJSON `json:"faults"`
}

type faultJSON struct {
	Spec    string `json:"spec"`
	Matched int    `json:"matched"`
	Applied int    `json:"applied"`
}

func (s *Server) faultsJSON() faultsJSON {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]faultJSON, len(s.faults))
	for i, f := range s.faults {
		all[i] = faultJSON{f.String(), f.seen, f.applied}
	}
	return faultsJSON{all}
}

type findingsJSON struct {
	Errors   int           `json:"errors"`
	Warnings int           `json:"warnings"`
	Findings []findingJSON `json:"findings"`
}

// findingJSON shares its names with `tsgate lint --format json`.
type findingJSON struct {
	Request     *int          `json:"request"`
	Series      *int          `json:"series"`
	Rule        validate.Rule `json:"rule"`
	Severity    string        `json:"severity"`
	Field       string        `json:"field"`
	Message     string        `json:"message"`
	Fix         string        `json:"fix"`
	Time        string        `json:"time"`
	Project     string        `json:"project"`
	Resource    string        `json:"resource,omitempty"`
	Client      string        `json:"client"`
	OtherClient string        `json:"otherClient,omitempty"`
}

func (s *Server) findingsJSON() findingsJSON {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]findingJSON, len(s.findings))
	for i, f := range s.findings {
		all[i] = findingJSON{
			Request: indexOrNull(f.Request), Series: indexOrNull(f.Series), Rule: f.Rule, Severity: f.Severity.String(),
			Field: f.Field, Message: f.Message, Fix: f.Fix(), Time: f.Time.UTC().Format(time.RFC3339Nano),
			Project: f.Project, Resource: f.Resource, Client: f.Client, OtherClient: f.OtherClient,
		}
	}
	return findingsJSON{s.stats.Errors, s.stats.Warnings, all}
}

func indexOrNull(i int) *int {
	if i < 0 {
		return nil
	}
	return &i
}
