package server

import (
	"context"
	"errors"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/inflate"
	"github.com/tsgate/tsgate/internal/server/rest"
)

// decodedMethods returns the gRPC methods whose requests the server decodes itself.
func (s *Server) decodedMethods() map[string]Method {
	m, service := s.cfg.Metrics, "/"+monitoringpb.MetricService_ServiceDesc.ServiceName+"/"
	// A write that cannot be decoded is told to Config.Refused.
	write, other := s.cfg.Refused, func(context.Context, string, rule.ID, string) {}
	limit := s.cfg.MaxRequestBytes
	return map[string]Method{
		colmetricspb.MetricsService_Export_FullMethodName: decoded(s.cfg.Export, limit, write),

		service + "CreateTimeSeries":                 decoded(m.CreateTimeSeries, limit, write),
		service + "CreateServiceTimeSeries":          decoded(m.CreateServiceTimeSeries, limit, write),
		service + "CreateMetricDescriptor":           decoded(m.CreateMetricDescriptor, limit, write),
		service + "ListTimeSeries":                   decoded(m.ListTimeSeries, limit, other),
		service + "GetMetricDescriptor":              decoded(m.GetMetricDescriptor, limit, other),
		service + "ListMetricDescriptors":            decoded(m.ListMetricDescriptors, limit, other),
		service + "DeleteMetricDescriptor":           decoded(m.DeleteMetricDescriptor, limit, other),
		service + "GetMonitoredResourceDescriptor":   decoded(m.GetMonitoredResourceDescriptor, limit, other),
		service + "ListMonitoredResourceDescriptors": decoded(m.ListMonitoredResourceDescriptors, limit, other),
	}
}

// decoded adapts a method that takes a decoded request.
func decoded[R any, Request interface {
	*R
	proto.Message
}, Response proto.Message](
	call func(context.Context, Request) (Response, error), limit int, refused func(context.Context, string, rule.ID, string),
) Method {
	return func(ctx context.Context, body Body) (proto.Message, error) {
		req := Request(new(R))
		id, st := decode(body, limit, req)
		if st == nil {
			return call(ctx, req)
		}
		if id != "" {
			refused(ctx, "", id, st.Message())
		}
		return nil, st.Err()
	}
}

// decode fills req, or returns an error and the rule behind it, if there is one. The
// errors have the codes and the words of a stock gRPC server, which clients know.
func decode(body Body, limit int, req proto.Message) (rule.ID, *status.Status) {
	message, err := rest.ReadBody(body, body.Size, body.Encoding, limit)
	if err == nil {
		err = proto.Unmarshal(message, req)
	}
	switch {
	case err == nil:
		return "", nil
	case errors.Is(err, rest.ErrLate):
		return "", rest.LateBody
	case errors.Is(err, inflate.ErrTooLarge):
		return rule.RequestSize, status.Newf(codes.ResourceExhausted, "grpc: received message larger than max (%d bytes)", limit)
	case errors.Is(err, inflate.ErrUnsupported):
		return rule.PayloadSyntax, status.Newf(codes.Unimplemented, "grpc: %v", err)
	}
	return syntaxRule(err), status.Newf(codes.Internal, "grpc: error unmarshalling request: %v", err)
}

// syntaxRule returns the rule that a message breaks if decoding it gave err.
func syntaxRule(err error) rule.ID {
	if strings.Contains(err.Error(), "invalid UTF-8") {
		return rule.InvalidUTF8
	}
	return rule.PayloadSyntax
}
