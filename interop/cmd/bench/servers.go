package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/work"
)

func discard(latency time.Duration) error {
	var series atomic.Int64
	var down atomic.Bool
	handle := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		if down.Load() {
			return nil, status.Error(codes.Unavailable, "The service is currently unavailable.")
		}
		var n int
		if err := decode(&n); err != nil {
			return nil, err
		}
		time.Sleep(latency)
		series.Add(int64(n))
		return &emptypb.Empty{}, nil
	}
	// The relay may also create descriptors.
	srv := grpc.NewServer(grpc.ForceServerCodecV2(countingCodec{}), grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		return call.SendMsg(&emptypb.Empty{})
	}))
	srv.RegisterService(&grpc.ServiceDesc{
		ServiceName: "google.monitoring.v3.MetricService",
		Methods:     []grpc.MethodDesc{{MethodName: "CreateTimeSeries", Handler: handle}},
	}, nil)
	return serve(srv.Serve, func(line string) counts {
		if line == beginOutage || line == endOutage {
			down.Store(line == beginOutage)
		}
		return counts{Series: int(series.Load())}
	})
}

// discardSamples takes only snappy, as Prometheus does. It counts a series as one sample.
func discardSamples() error {
	const timeSeriesField = 1
	var samples atomic.Int64
	srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Content-Encoding") != "snappy" {
			w.WriteHeader(http.StatusUnsupportedMediaType)
			return
		}
		body, err1 := io.ReadAll(req.Body)
		wire, err2 := snappy.Decode(nil, body)
		n, err3 := countField(wire, timeSeriesField)
		if err := errors.Join(err1, err2, err3); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		samples.Add(int64(n))
		w.WriteHeader(http.StatusNoContent)
	})}
	return serve(srv.Serve, func(string) counts { return counts{Series: int(samples.Load())} })
}

func emulate() error {
	srv, err := emulator.New(emulator.Config{})
	if err != nil {
		return err
	}
	return serve(srv.ServeGRPC, func(string) (c counts) {
		for _, ts := range srv.Series(work.Project) {
			runs := map[time.Time]int64{}
			for _, p := range ts.Points {
				start := p.Interval.StartTime.AsTime()
				runs[start] = max(runs[start], p.Value.GetInt64Value())
			}
			for _, last := range runs {
				c.Total += last
			}
		}
		return c
	})
}

// countingCodec reads a request as the number of its series, and writes empty replies.
type countingCodec struct{}

func (countingCodec) Name() string { return "proto" }

func (countingCodec) Marshal(any) (mem.BufferSlice, error) { return nil, nil }

func (countingCodec) Unmarshal(data mem.BufferSlice, count any) (err error) {
	const timeSeriesField = 2
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	*count.(*int), err = countField(buffer.ReadOnlyData(), timeSeriesField)
	return err
}

func countField(wire []byte, wanted protowire.Number) (n int, err error) {
	for len(wire) > 0 {
		field, _, size := protowire.ConsumeField(wire)
		if size < 0 {
			return 0, protowire.ParseError(size)
		}
		if field == wanted {
			n++
		}
		wire = wire[size:]
	}
	return n, nil
}
