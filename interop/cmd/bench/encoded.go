package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// encodedFlush is a flush that is already marshalled, so that its sender takes little CPU
// from the process that is measured. All of its points have the same end time.
type encodedFlush struct {
	method   string
	requests [][]byte
	points   int
	end      time.Time
	// stamp returns the bytes that encode an end time.
	stamp func(time.Time) []byte
}

// must is for marshalling input that package work built, which cannot fail.
func must(wire []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return wire
}

// encodeSeries makes full CreateTimeSeries requests.
func encodeSeries(series []*monitoringpb.TimeSeries) *encodedFlush {
	f := &encodedFlush{
		method: monitoringpb.MetricService_CreateTimeSeries_FullMethodName,
		points: len(series), end: series[0].Points[0].Interval.EndTime.AsTime(),
		stamp: func(t time.Time) []byte { return must(proto.Marshal(timestamppb.New(t))) },
	}
	for _, req := range work.Requests(series) {
		f.requests = append(f.requests, must(proto.Marshal(req)))
	}
	return f
}

// encodeOTLP makes an export for each pod.
func encodeOTLP(series []*monitoringpb.TimeSeries) *encodedFlush {
	f := &encodedFlush{
		method: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
		points: len(series), end: series[0].Points[0].Interval.EndTime.AsTime(),
		stamp: func(t time.Time) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(t.UnixNano())) },
	}
	for _, pod := range work.ByPod(series) {
		f.requests = append(f.requests, must((&pmetric.ProtoMarshaler{}).MarshalMetrics(peer.CollectorMetrics(pod))))
	}
	return f
}

// advance moves every end time forward by one period.
func (f *encodedFlush) advance() {
	old := f.stamp(f.end)
	f.end = f.end.Add(period)
	for i, wire := range f.requests {
		f.requests[i] = bytes.ReplaceAll(wire, old, f.stamp(f.end))
	}
}

// call sends one of the requests.
func (f *encodedFlush) call(ctx context.Context, conn *grpc.ClientConn, wire []byte) error {
	return conn.Invoke(ctx, f.method, wire, nil, grpc.ForceCodecV2(rawCodec{}))
}

// rawCodec sends a []byte as it is, and discards the reply.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(wire any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(wire.([]byte))}, nil
}

func (rawCodec) Unmarshal(mem.BufferSlice, any) error { return nil }
