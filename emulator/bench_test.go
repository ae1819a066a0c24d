//go:build unix

package emulator_test

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// discard is a server that only unmarshals.
type discard struct {
	monitoringpb.UnimplementedMetricServiceServer
}

func (discard) CreateTimeSeries(context.Context, *monitoringpb.CreateTimeSeriesRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

// encoded is a codec for requests that are bytes already, so that the client costs little.
type encoded struct{}

func (encoded) Name() string                  { return "proto" }
func (encoded) Marshal(v any) ([]byte, error) { return v.([]byte), nil }
func (encoded) Unmarshal([]byte, any) error   { return nil }

const benchSeries, benchRounds = 100_000, 3

func benchRequests(b *testing.B, distributionsInTen int) [][]byte {
	var requests [][]byte
	for round := range benchRounds {
		end := ago(600 - 10*round)
		for first := 0; first < benchSeries; first += 200 {
			req := fixture.Request()
			for id := first; id < first+200; id++ {
				ts := fixture.Gauge(id, end, 1)
				if id%10 < distributionsInTen {
					ts = fixture.Histogram(id, ago(3600), end)
				}
				ts.Metric.Labels = map[string]string{"id": strconv.Itoa(id), "method": "GET", "route": "/api/v1/items", "code": "200", "tenant": "shop"}
				ts.Resource = &monitoredres.MonitoredResource{Type: "k8s_container", Labels: map[string]string{
					"project_id": fixture.Project, "location": "us-central1", "cluster_name": "main", "namespace_name": "shop",
					"pod_name": "till-" + strconv.Itoa(id/100), "container_name": "till",
				}}
				req.TimeSeries = append(req.TimeSeries, ts)
			}
			bytes, err := proto.Marshal(req)
			require.NoError(b, err)
			requests = append(requests, bytes)
		}
	}
	return requests
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// cpuToServe returns the process's CPU time for sending the requests over loopback.
func cpuToServe(b *testing.B, requests [][]byte, serve func(net.Listener) error) time.Duration {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	go func() { _ = serve(l) }()
	conn, err := grpc.NewClient("passthrough:///"+l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	require.NoError(b, err)
	runtime.GC()
	began := cpuTime(b)
	for _, req := range requests {
		require.NoError(b, conn.Invoke(b.Context(), monitoringpb.MetricService_CreateTimeSeries_FullMethodName, req, nil, grpc.ForceCodec(encoded{})))
	}
	spent := cpuTime(b) - began
	require.NoError(b, conn.Close())
	return spent
}

// BenchmarkCPUAgainstUnmarshal reports the median ratio of the emulator's CPU time to
// that of a server that only unmarshals. Both include the client's small share.
func BenchmarkCPUAgainstUnmarshal(b *testing.B) {
	for _, distributions := range []int{0, 3} {
		b.Run(fmt.Sprintf("distributions=%d%%", 10*distributions), func(b *testing.B) {
			requests := benchRequests(b, distributions)
			var ratios, costs []float64
			for b.Loop() {
				plain := grpc.NewServer()
				monitoringpb.RegisterMetricServiceServer(plain, discard{})
				base := cpuToServe(b, requests, plain.Serve)
				plain.Stop()

				srv, err := emulator.New(emulator.Config{})
				require.NoError(b, err)
				srv.SetTime(now)
				spent := cpuToServe(b, requests, srv.ServeGRPC)
				require.NoError(b, srv.Close())
				require.Equal(b, benchSeries*benchRounds, srv.Stats().Stored)
				ratios, costs = append(ratios, float64(spent)/float64(base)), append(costs, float64(spent)/benchSeries/benchRounds)
			}
			slices.Sort(ratios)
			slices.Sort(costs)
			b.ReportMetric(ratios[len(ratios)/2], "x-unmarshal")
			b.ReportMetric(costs[len(costs)/2], "cpu-ns/point")
		})
	}
}
