package server

import (
	"context"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// An Input is one protocol that carries points. Its handlers are called after
// Config.Admit with their bodies unread, so each bounds its own memory.
type Input struct {
	// Methods has unary gRPC methods, by their full name: "/package.Service/Method".
	Methods map[string]Method
	// Routes has HTTP routes, by their [http.ServeMux] pattern.
	Routes map[string]Route
}

// A Method handles a unary gRPC call.
type Method func(context.Context, Body) (proto.Message, error)

// A Route handles an HTTP request.
type Route struct {
	// Serve either writes the reply, or returns a gRPC status for WriteError.
	// RESOURCE_EXHAUSTED then means that the request is too large, and is 413.
	Serve func(http.ResponseWriter, *http.Request, Body) error
	// WriteError words Serve's errors, and those of the server's own checks.
	WriteError ErrorWriter
	// MediaTypes, if set, are the only ones that a request may have.
	MediaTypes []string
}

// An ErrorWriter answers with an error in the form that a protocol's clients read.
// [rest.WriteErrorAs] is the one for Google's REST API.
type ErrorWriter func(w http.ResponseWriter, r *http.Request, httpCode int, st *status.Status)

// A Body is a request's message that has not been read.
type Body struct {
	io.Reader
	// Size is the declared size as sent, or -1.
	Size int64
	// Encoding names the compression, if there is any.
	Encoding string
	// JSON is set if the request says that its message is JSON.
	JSON bool
	// SetDeadline makes Read fail with [os.ErrDeadlineExceeded] at a time. The zero
	// time means no deadline.
	SetDeadline func(time.Time)
}

// addInput adds an input's methods and routes to the server's tables.
func (s *Server) addInput(input Input) {
	maps.Copy(s.inputMethods, input.Methods)
	for pattern, route := range input.Routes {
		s.inputRoutes[pattern] = route
		s.inputMux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serveRoute(w, r, route) })
	}
}

// inputRoute returns the input's route that matches a request, if there is one.
func (s *Server) inputRoute(r *http.Request) (route Route, found bool) {
	// The mux would redirect a path such as /v3/projects//timeSeries.
	if path.Clean(r.URL.Path) == r.URL.Path {
		_, pattern := s.inputMux.Handler(r)
		route, found = s.inputRoutes[pattern]
	}
	return route, found
}

func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, route Route) {
	if len(route.MediaTypes) > 0 && !slices.Contains(route.MediaTypes, mediaType(r)) {
		message := fmt.Sprintf("The Content-Type must be %s, not %.100q.", strings.Join(route.MediaTypes, " or "), r.Header.Get("Content-Type"))
		s.cfg.Refused(r.Context(), "", rule.PayloadSyntax, message)
		route.WriteError(w, r, http.StatusUnsupportedMediaType, status.New(codes.InvalidArgument, message))
		return
	}
	switch st := status.Convert(route.Serve(w, r, httpBody(w, r))); st.Code() {
	case codes.OK:
	case codes.ResourceExhausted:
		route.WriteError(w, r, http.StatusRequestEntityTooLarge, st)
	default:
		route.WriteError(w, r, rest.HTTPCode(st.Code()), st)
	}
}

func httpBody(w http.ResponseWriter, r *http.Request) Body {
	control := http.NewResponseController(w)
	return Body{
		Reader: r.Body, Size: r.ContentLength, Encoding: r.Header.Get("Content-Encoding"), JSON: mediaType(r) == jsonType,
		SetDeadline: func(t time.Time) { _ = control.SetReadDeadline(t) }, // fails only on a closed connection
	}
}

func mediaType(r *http.Request) string {
	name, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // a malformed type is an unknown one
	return name
}
