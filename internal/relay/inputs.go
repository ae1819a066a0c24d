package relay

import (
	"context"
	"net/http"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/server/rest"
)

func (r *Relay) exportInput() server.Input { return server.OTLP(r.WriteExport) }

func (r *Relay) seriesInput() server.Input {
	method := func(service bool) server.Method {
		return func(ctx context.Context, body server.Body) (proto.Message, error) {
			return &emptypb.Empty{}, r.WriteSeries(ctx, "", service, body)
		}
	}
	route := func(service bool) server.Route {
		return server.Route{WriteError: rest.WriteErrorAs, Serve: func(w http.ResponseWriter, req *http.Request, body server.Body) error {
			body.JSON = true // whatever the Content-Type, as the service has it
			err := r.WriteSeries(req.Context(), "projects/"+req.PathValue("project"), service, body)
			if err == nil {
				rest.WriteJSON(w, req, http.StatusOK, struct{}{})
			}
			return err
		}}
	}
	return server.Input{
		Methods: map[string]server.Method{
			monitoringpb.MetricService_CreateTimeSeries_FullMethodName:        method(false),
			monitoringpb.MetricService_CreateServiceTimeSeries_FullMethodName: method(true),
		},
		Routes: map[string]server.Route{
			"POST /v3/projects/{project}/timeSeries":               route(false),
			"POST /v3/projects/{project}/timeSeries:createService": route(true),
		},
	}
}
