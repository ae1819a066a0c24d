package server

import (
	"context"
	"io"
	"net/http"
	"path"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/server/rest"
)

// Writes takes the calls that carry points before their bodies are read, for a program
// that bounds their memory and time itself.
//
// Over HTTP, its RESOURCE_EXHAUSTED is 413. Its DEADLINE_EXCEEDED is 504, because OTLP
// forbids a client to retry 408.
type Writes interface {
	// WriteSeries takes CreateTimeSeries, or CreateServiceTimeSeries if service is set.
	// The name is that of a REST path, which overrides the body's. It is empty over gRPC.
	WriteSeries(ctx context.Context, name string, service bool, body Body) error
	// WriteExport takes an OTLP export.
	WriteExport(ctx context.Context, body Body) (*colmetricspb.ExportMetricsServiceResponse, error)
}

// A Body is a request's message that has not been read.
type Body struct {
	io.Reader
	// Size is the declared size as sent, or -1.
	Size int64
	// Encoding names the compression, if there is any.
	Encoding string
	// JSON is set if the message is JSON, and not protobuf.
	JSON bool
	// SetDeadline makes Read fail with [os.ErrDeadlineExceeded] at a time. The zero
	// time means no deadline.
	SetDeadline func(time.Time)
}

// unreadMethod returns the handler of a gRPC method that goes to Config.Writes, or nil.
func (s *Server) unreadMethod(fullName string) func(context.Context, Body) (any, error) {
	if s.cfg.Writes == nil {
		return nil
	}
	switch service := fullName == monitoringpb.MetricService_CreateServiceTimeSeries_FullMethodName; {
	case service, fullName == monitoringpb.MetricService_CreateTimeSeries_FullMethodName:
		return func(ctx context.Context, body Body) (any, error) {
			return &emptypb.Empty{}, s.cfg.Writes.WriteSeries(ctx, "", service, body)
		}
	case fullName == colmetricspb.MetricsService_Export_FullMethodName:
		return func(ctx context.Context, body Body) (any, error) { return s.cfg.Writes.WriteExport(ctx, body) }
	}
	return nil
}

// unreadRoutes returns the REST routes that go to Config.Writes, and a test for them.
func (s *Server) unreadRoutes() (routes http.Handler, matches func(*http.Request) bool) {
	mux := http.NewServeMux()
	for suffix, service := range map[string]bool{"": false, ":createService": true} {
		mux.HandleFunc("POST /v3/projects/{project}/timeSeries"+suffix, func(w http.ResponseWriter, r *http.Request) {
			err := s.cfg.Writes.WriteSeries(r.Context(), "projects/"+r.PathValue("project"), service, httpBody(w, r, true))
			if st := status.Convert(err); err != nil {
				rest.WriteErrorAs(w, r, unreadHTTPCode(st.Code()), st)
			} else {
				rest.WriteJSON(w, r, http.StatusOK, struct{}{})
			}
		})
	}
	return mux, func(r *http.Request) bool {
		_, pattern := mux.Handler(r)
		return s.cfg.Writes != nil && pattern != "" && path.Clean(r.URL.Path) == r.URL.Path
	}
}

func (s *Server) serveUnreadExport(w http.ResponseWriter, r *http.Request, isJSON bool) {
	resp, err := s.cfg.Writes.WriteExport(r.Context(), httpBody(w, r, isJSON))
	if st := status.Convert(err); err != nil {
		writeOTLPError(w, r, unreadHTTPCode(st.Code()), st)
	} else {
		writeExportResponse(w, resp, isJSON)
	}
}

func unreadHTTPCode(code codes.Code) int {
	if code == codes.ResourceExhausted {
		return http.StatusRequestEntityTooLarge
	}
	return rest.HTTPCode(code)
}

func httpBody(w http.ResponseWriter, r *http.Request, isJSON bool) Body {
	control := http.NewResponseController(w)
	return Body{
		Reader: r.Body, Size: r.ContentLength, Encoding: r.Header.Get("Content-Encoding"), JSON: isJSON,
		SetDeadline: func(t time.Time) { _ = control.SetReadDeadline(t) }, // fails only on a closed connection
	}
}
