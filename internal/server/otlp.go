package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/inflate"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// The transports follow https://opentelemetry.io/docs/specs/otlp/.

// An ExportFunc handles one OTLP export. A partial success is a response, not an error.
type ExportFunc func(context.Context, *colmetricspb.ExportMetricsServiceRequest) (*colmetricspb.ExportMetricsServiceResponse, error)

const otlpMetricsPath = "/v1/metrics"

// otherSignals has the HTTP paths and gRPC methods of the signals that are not served.
var otherSignals = map[string]string{
	"/v1/traces": "traces", "/opentelemetry.proto.collector.trace.v1.TraceService/Export": "traces",
	"/v1/logs": "logs", "/opentelemetry.proto.collector.logs.v1.LogsService/Export": "logs",
	"/v1development/profiles": "profiles", "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export": "profiles",
}

// isOTLPPath includes the root, for the reason that [Listeners.OTLPEnv] gives.
func isOTLPPath(path string) bool {
	return path == otlpMetricsPath || path == "/" || otherSignals[path] != ""
}

func (s *Server) refuseSignal(ctx context.Context, signal string) *status.Status {
	if s.cfg.OtherSignal != nil {
		s.cfg.OtherSignal(ctx, signal)
	}
	return status.Newf(codes.Unimplemented, "The tsgate %s takes only metrics. Send %s to another endpoint, or turn their export off.", s.cfg.Name, signal)
}

const protobufType, jsonType = "application/x-protobuf", "application/json"

// OTLP returns the input that gives OTLP exports to export, from gRPC and from HTTP.
func OTLP(export func(context.Context, Body) (*colmetricspb.ExportMetricsServiceResponse, error)) Input {
	method := func(ctx context.Context, body Body) (proto.Message, error) { return export(ctx, body) }
	serve := func(w http.ResponseWriter, r *http.Request, body Body) error {
		resp, err := export(r.Context(), body)
		if err == nil {
			writeExportResponse(w, resp, body.JSON)
		}
		return err
	}
	route := otlpRoute(serve)
	return Input{
		Methods: map[string]Method{colmetricspb.MetricsService_Export_FullMethodName: method},
		Routes:  map[string]Route{"POST " + otlpMetricsPath: route, "POST /{$}": route},
	}
}

func otlpRoute(serve func(http.ResponseWriter, *http.Request, Body) error) Route {
	return Route{Serve: serve, WriteError: writeOTLPError, MediaTypes: []string{protobufType, jsonType}}
}

// serveOTLP serves a request for an OTLP path that no input takes.
func (s *Server) serveOTLP(w http.ResponseWriter, r *http.Request) {
	switch signal := otherSignals[r.URL.Path]; {
	case signal != "":
		writeOTLPError(w, r, http.StatusNotFound, s.refuseSignal(r.Context(), signal))
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		writeOTLPError(w, r, http.StatusMethodNotAllowed, status.New(codes.Unimplemented, "Send OTLP metrics with POST."))
	default:
		s.serveRoute(w, r, otlpRoute(s.serveExport))
	}
}

// serveExport decodes an export for Config.Export.
func (s *Server) serveExport(w http.ResponseWriter, r *http.Request, body Body) error {
	req := &colmetricspb.ExportMetricsServiceRequest{}
	content, err := rest.ReadBody(body, body.Size, body.Encoding, s.cfg.MaxRequestBytes)
	if err == nil && body.JSON {
		req.ResourceMetrics, err = otlp.DecodeJSON(content)
	} else if err == nil {
		err = proto.Unmarshal(content, req)
	}
	refuse := func(id rule.ID, code codes.Code, message string) error {
		s.cfg.Refused(r.Context(), "", id, message)
		return status.Error(code, message)
	}
	switch {
	case errors.Is(err, rest.ErrLate):
		return rest.LateBody.Err() // which is 504, because OTLP forbids a client to retry 408
	case errors.Is(err, inflate.ErrTooLarge):
		return refuse(rule.RequestSize, codes.ResourceExhausted, rest.OverLimit(s.cfg.MaxRequestBytes))
	case err != nil:
		return refuse(syntaxRule(err), codes.InvalidArgument, fmt.Sprintf("The body is not an OTLP metrics export: %.1000s", err))
	}

	if resp, err := s.cfg.Export(r.Context(), req); err != nil {
		s.writeError(w, r, status.Convert(err)) // its RESOURCE_EXHAUSTED is a quota, and not a size
	} else {
		writeExportResponse(w, resp, body.JSON)
	}
	return nil
}

func writeExportResponse(w http.ResponseWriter, resp *colmetricspb.ExportMetricsServiceResponse, isJSON bool) {
	if isJSON {
		writeBody(w, http.StatusOK, jsonType, otlp.EncodeJSON(resp))
	} else {
		encoded, _ := proto.Marshal(resp) // an ExportFunc's message must be valid UTF-8, as gRPC needs too
		writeBody(w, http.StatusOK, protobufType, encoded)
	}
}

// writeOTLPError answers with a google.rpc.Status, in protobuf if the request is.
func writeOTLPError(w http.ResponseWriter, r *http.Request, httpCode int, st *status.Status) {
	rest.SetRetryAfter(w.Header(), st)
	message := st.Proto()
	message.Message = strings.ToValidUTF8(message.GetMessage(), "\uFFFD")
	contentType, marshal := jsonType, protojson.Marshal
	if mediaType(r) == protobufType {
		contentType, marshal = protobufType, proto.Marshal
	}
	encoded, _ := marshal(message) // the text is valid, and the details' types are linked
	writeBody(w, httpCode, contentType, encoded)
}

func writeBody(w http.ResponseWriter, httpCode int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(httpCode)
	_, _ = w.Write(body) // fails only if the client has gone
}
