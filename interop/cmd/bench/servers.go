package main

import (
	"context"
	"sync/atomic"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/interop/internal/peer"
)

func discard(unmarshal bool, latency time.Duration) error {
	var requests, series atomic.Int64
	var down atomic.Bool
	handle := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		if down.Load() {
			return nil, status.Error(codes.Unavailable, "The service is currently unavailable.")
		}
		var n int
		if unmarshal {
			req := &request{}
			if err := decode(req); err != nil {
				return nil, err
			}
			n = len(req.TimeSeries)
		} else if err := decode(&n); err != nil {
			return nil, err
		}
		time.Sleep(latency)
		requests.Add(1)
		series.Add(int64(n))
		return &emptypb.Empty{}, nil
	}
	// The relay may also create descriptors.
	options := []grpc.ServerOption{grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		return call.SendMsg(&emptypb.Empty{})
	})}
	if !unmarshal {
		options = append(options, grpc.ForceServerCodecV2(countingCodec{}))
	}
	srv := grpc.NewServer(options...)
	srv.RegisterService(&grpc.ServiceDesc{
		ServiceName: "google.monitoring.v3.MetricService",
		Methods:     []grpc.MethodDesc{{MethodName: "CreateTimeSeries", Handler: handle}},
	}, nil)
	return serve(srv.Serve, func(line string) counts {
		if line == beginOutage || line == endOutage {
			down.Store(line == beginOutage)
		}
		return counts{Requests: int(requests.Load()), Series: int(series.Load())}
	})
}

// plainProxy is the least that a relay could do: it checks nothing and stores nothing.
type plainProxy struct {
	monitoringpb.UnimplementedMetricServiceServer
	client *monitoring.MetricClient
}

func (p plainProxy) CreateTimeSeries(ctx context.Context, req *request) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, p.client.CreateTimeSeries(ctx, req)
}

func proxy(service string) error {
	client, err := monitoring.NewMetricClient(context.Background(), peer.Loopback(service)...)
	if err != nil {
		return err
	}
	srv := grpc.NewServer()
	monitoringpb.RegisterMetricServiceServer(srv, plainProxy{client: client})
	return serve(srv.Serve, func(string) counts { return counts{} })
}

// countingCodec reads a request as the number of its series, and writes empty replies.
type countingCodec struct{}

func (countingCodec) Name() string { return "proto" }

func (countingCodec) Marshal(any) (mem.BufferSlice, error) { return nil, nil }

func (countingCodec) Unmarshal(data mem.BufferSlice, count any) error {
	const timeSeriesField = 2
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	for wire := buffer.ReadOnlyData(); len(wire) > 0; {
		field, _, size := protowire.ConsumeField(wire)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if field == timeSeriesField {
			*count.(*int)++
		}
		wire = wire[size:]
	}
	return nil
}
