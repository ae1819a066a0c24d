// Package timeseries is the relay's input for CreateTimeSeries and CreateServiceTimeSeries,
// over gRPC and REST.
package timeseries

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/input"
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/server/rest"
	"github.com/tsgate/tsgate/internal/traffic"
)

// New returns the input's methods and routes.
func New(host input.Host) server.Input {
	method := func(service bool) server.Method {
		return func(ctx context.Context, body server.Body) (proto.Message, error) {
			return &emptypb.Empty{}, write(ctx, host, "", service, body)
		}
	}
	route := func(service bool) server.Route {
		return server.Route{WriteError: rest.WriteErrorAs, Serve: func(w http.ResponseWriter, req *http.Request, body server.Body) error {
			body.JSON = true // whatever the Content-Type, as the service has it
			err := write(req.Context(), host, "projects/"+req.PathValue("project"), service, body)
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

// noSeries has the service's wording.
var noSeries = status.New(codes.InvalidArgument, "Request was missing field timeSeries.")

var batches = sync.Pool{New: func() any { return new(traffic.Batch) }}

// write takes one call. name is that of a REST path, which overrides the body's.
func write(ctx context.Context, host input.Host, name string, service bool, unread server.Body) error {
	body, err := host.Gate.Receive(ctx, unread, intake.TimeSeries)
	if err != nil {
		return host.Refuse(ctx, err)
	}
	defer body.Release()
	req, err := host.Gate.Series(body.Bytes)
	if err != nil {
		return host.Refuse(ctx, err)
	}
	project, err := ProjectOf(cmp.Or(name, req.Name))
	if err = cmp.Or(err, host.Allow(project)); err != nil {
		return host.Refuse(ctx, err)
	}
	if req.Len == 0 {
		return noSeries.Err()
	}

	var failure partialFailure
	batch, copies := batches.Get().(*traffic.Batch), traffic.Copies{}
	defer batches.Put(batch)
	err = req.Decode(ctx, func(piece intake.Piece) error {
		*batch = traffic.Batch{Points: batch.Points[:0], Copies: copies}
		defer func() { clear(batch.Points) }()
		for i, ts := range piece.Series {
			batch.AppendSeries(traffic.Destination{Project: project, Service: service}, piece.Positions[i], ts)
		}
		err := host.Push(ctx, batch)
		failure.add(batch.Points)
		return err
	})
	if err != nil {
		return host.Refuse(ctx, err)
	}
	return failure.status(req.Len).Err()
}

// ProjectOf returns the id in a name of the form projects/ID, or the service's error.
func ProjectOf(name string) (string, error) {
	project, ok := series.Project(name)
	if !ok {
		return "", errors.New("name must begin with '{resource_container_type}/{resource_container_id}', got: " + series.Truncate(name, exampleText))
	}
	return project, nil
}
