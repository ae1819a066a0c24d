package relay

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// BenchmarkExport is for profiles of the whole path, from an encoded export to the service.
// One operation is a pod's export of 500 data points. The ratios are in interop's benchmarks.
func BenchmarkExport(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	sink := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		_ = stream.RecvMsg(&emptypb.Empty{})
		return stream.SendMsg(&emptypb.Empty{})
	}))
	go func() { _ = sink.Serve(listener) }()
	defer sink.Stop()
	r, err := New(context.Background(), Config{
		Writer: writer.Config{
			Validate: validate.Config{Lenient: true}, Repair: []validate.Rule{"sampling-period"},
			SpoolDir: b.TempDir(), MaxSpoolBytes: 1 << 30, Logger: slog.New(slog.DiscardHandler),
		},
		Client: []option.ClientOption{
			option.WithEndpoint(listener.Addr().String()), option.WithoutAuthentication(),
			option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		},
		OTLP: otlp.Config{Mapping: otlp.GoogleCloud, Project: fixture.Project}, Memory: 256 << 20,
	})
	require.NoError(b, err)

	inputs, err := r.inputs()
	require.NoError(b, err)
	write := inputs[1].Methods[colmetricspb.MetricsService_Export_FullMethodName]
	began := time.Now().Add(-20 * time.Hour)
	pods := make([][]byte, 200)
	for pod := range pods {
		points := make([]*metricspb.NumberDataPoint, 500)
		for i := range points {
			points[i] = dataPoint(began.Add(-time.Hour), began, 1, "route", "/shop/"+strconv.Itoa(i/5), "code", strconv.Itoa(200+i%5), "method", "GET")
		}
		pods[pod] = encode(b, withAttributes(orders(cumulative, points...), "service.instance.id", "till-"+strconv.Itoa(pod), "cloud.region", "us-central1"))
	}
	stamp := func(t time.Time) []byte { return protowire.AppendFixed64(nil, uint64(t.UnixNano())) }
	for i := 0; b.Loop(); i++ {
		end := began.Add(time.Duration(i/len(pods)) * 10 * time.Second)
		export := bytes.ReplaceAll(pods[i%len(pods)], stamp(began), stamp(end))
		resp, err := write(b.Context(), server.Body{Reader: bytes.NewReader(export), Size: int64(len(export)), SetDeadline: func(time.Time) {}})
		require.NoError(b, err)
		require.Nil(b, resp.(*colmetricspb.ExportMetricsServiceResponse).GetPartialSuccess())
	}
	require.NoError(b, r.Shutdown(time.Minute))
}
