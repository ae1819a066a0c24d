// Package rest serves a MetricService at Cloud Monitoring's REST paths, with
// Google's JSON mapping, error body and HTTP codes.
package rest

import (
	"context"
	"errors"
	"net/http"
	"path"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/rule"
)

// Config is what a handler needs.
type Config struct {
	// Name is "emulator" or "relay". Error messages use it.
	Name    string
	Service monitoringpb.MetricServiceServer
	// MaxBytes bounds a body, both as sent and after decompression.
	MaxBytes int
	// Refused is told of each POST that is refused before it reaches Service.
	Refused func(ctx context.Context, project string, id rule.ID, message string)
}

// LateBody is the error for a body that does not arrive within the read timeout.
var LateBody = status.New(codes.DeadlineExceeded, "The request's body did not arrive in time.")

// otherCollections belong to services of the API other than MetricService.
var otherCollections = []string{
	"alertPolicies", "alerts", "collectdTimeSeries", "groups", "notificationChannelDescriptors",
	"notificationChannels", "services", "snoozes", "timeSeries:query", "uptimeCheckConfigs",
}

// Handler returns the API's routes. It answers any other path as the service does.
func Handler(cfg Config) http.Handler {
	s, mux := cfg.Service, http.NewServeMux()
	handle := func(method, rest string, h http.Handler) { mux.Handle(method+" /v3/projects/{project}/"+rest, h) }

	handle("POST", "timeSeries", route(&cfg, s.CreateTimeSeries, wholeBody))
	handle("POST", "timeSeries:createService", route(&cfg, s.CreateServiceTimeSeries, wholeBody))
	handle("GET", "timeSeries", route(&cfg, s.ListTimeSeries, nil))
	handle("POST", "metricDescriptors", route(&cfg, s.CreateMetricDescriptor, descriptorBody))
	handle("GET", "metricDescriptors", route(&cfg, s.ListMetricDescriptors, nil))
	handle("GET", "metricDescriptors/{metric...}", route(&cfg, s.GetMetricDescriptor, nil))
	handle("DELETE", "metricDescriptors/{metric...}", route(&cfg, s.DeleteMetricDescriptor, nil))
	handle("GET", "monitoredResourceDescriptors", route(&cfg, s.ListMonitoredResourceDescriptors, nil))
	handle("GET", "monitoredResourceDescriptors/{resource...}", route(&cfg, s.GetMonitoredResourceDescriptor, nil))

	for _, name := range otherCollections {
		handle("", name, cfg.unimplemented(name))
		handle("", name+"/", cfg.unimplemented(name))
	}
	mux.Handle("/v3/folders/", cfg.unimplemented("a query of a folder"))
	mux.Handle("/v3/organizations/", cfg.unimplemented("a query of an organization"))
	mux.Handle("/v1/", cfg.unimplemented("version 1 of the API (dashboards, metrics scopes and PromQL)"))
	for _, parent := range []string{"/v1/projects/{project}", "/v3/folders/{id}", "/v3/organizations/{id}"} {
		mux.HandleFunc("POST "+parent+"/timeSeries", cfg.notFound) // which the service lacks too
	}
	mux.HandleFunc("/", cfg.notFound)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would answer an empty segment, as from an unset variable, with a redirect.
		if given := r.URL.EscapedPath(); path.Clean(given) != strings.TrimSuffix(given, "/") {
			cfg.notFound(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func wholeBody(req *monitoringpb.CreateTimeSeriesRequest) proto.Message { return req }

func descriptorBody(req *monitoringpb.CreateMetricDescriptorRequest) proto.Message {
	req.MetricDescriptor = &metric.MetricDescriptor{}
	return req.MetricDescriptor
}

// route adapts one method. body picks the part of its request that the HTTP
// body fills, and is nil if there is none.
func route[R any, Request interface {
	*R
	proto.Message
}, Response proto.Message](
	cfg *Config, call func(context.Context, Request) (Response, error), body func(Request) proto.Message,
) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := Request(new(R))
		if body != nil {
			switch id, err := readMessage(r, cfg.MaxBytes, body(req)); {
			case errors.Is(err, ErrLate):
				WriteErrorAs(w, r, http.StatusRequestTimeout, LateBody)
				return
			case err != nil:
				cfg.refuse(w, r, id, status.New(codes.InvalidArgument, err.Error()))
				return
			}
		}
		if err := cfg.bindQuery(req.ProtoReflect(), r.URL.RawQuery); err != nil {
			cfg.refuse(w, r, rule.PayloadSyntax, status.Convert(err))
			return
		}
		// A body may repeat the name. The path's is the one that counts.
		m := req.ProtoReflect()
		m.Set(m.Descriptor().Fields().ByName("name"), protoreflect.ValueOfString(resourceName(r)))

		resp, err := call(r.Context(), req)
		if err != nil {
			WriteError(w, r, status.Convert(err))
			return
		}
		writeMessage(w, r, resp)
	}
}

func resourceName(r *http.Request) string {
	name := "projects/" + r.PathValue("project")
	if t := r.PathValue("metric"); t != "" {
		return name + "/metricDescriptors/" + t
	}
	if t := r.PathValue("resource"); t != "" {
		return name + "/monitoredResourceDescriptors/" + t
	}
	return name
}

func (cfg *Config) refuse(w http.ResponseWriter, r *http.Request, id rule.ID, st *status.Status) {
	if r.Method == http.MethodPost {
		cfg.Refused(r.Context(), r.PathValue("project"), id, st.Message())
	}
	WriteError(w, r, st)
}

func (cfg *Config) notFound(w http.ResponseWriter, r *http.Request) {
	cfg.refuse(w, r, rule.URLNotFound,
		status.Newf(codes.NotFound, "The requested URL was not found on this server: %s %.500s", r.Method, r.URL.EscapedPath()))
}

func (cfg *Config) unimplemented(what string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { WriteError(w, r, Unimplemented(cfg.Name, what)) }
}

// Unimplemented is the answer to a part of the API that the named server lacks.
func Unimplemented(name, what string) *status.Status {
	return status.Newf(codes.Unimplemented, "The tsgate %s does not support %s.", name, what)
}
