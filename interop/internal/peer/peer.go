// Package peer drives real Cloud Monitoring clients through one interface.
//
// Each is given a project, and client options that name an endpoint and turn
// authentication off, so none looks for credentials or a metadata server.
package peer

import (
	"context"
	"errors"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tsgate/tsgate/interop/internal/work"
)

// flushTimeout bounds a flush of the exporters that have one deadline for all their
// calls. It is the default of OpenTelemetry's periodic reader.
const flushTimeout = 30 * time.Second

// Peer is a client or an exporter.
type Peer struct {
	Name string
	Open func(context.Context, Settings) (*Client, error)
}

// Settings configure a peer.
type Settings struct {
	// Options must name an endpoint and turn authentication off.
	Options []option.ClientOption
	// Lean turns off the work that the plain client does not do either, such as
	// creating descriptors, so that an exporter runs at its fastest.
	Lean bool
}

// Client is an open peer.
type Client struct {
	// Prepare turns series from package work into the peer's own input.
	Prepare func([]*monitoringpb.TimeSeries) Send
	// Flush, if set, waits for what the peer sends in the background.
	Flush func(context.Context) error
	Close func(context.Context) error
}

// Send hands prepared input to the peer, once, and waits for the peer to return.
type Send func(context.Context) error

// Loopback returns the options that reach a plaintext server, with no credentials.
func Loopback(addr string) []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint("passthrough:///" + addr),
		option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
		option.WithGRPCDialOption(grpc.WithNoProxy()),
	}
}

// Plain is Google's gRPC client. It sends full requests in turn, and continues after a failure.
var Plain = Peer{"plain client", func(ctx context.Context, s Settings) (*Client, error) {
	client, err := monitoring.NewMetricClient(ctx, s.Options...)
	if err != nil {
		return nil, err
	}
	return &Client{
		Prepare: func(series []*monitoringpb.TimeSeries) Send {
			return inTurn(work.Requests(series), func(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest) error {
				return client.CreateTimeSeries(ctx, req)
			})
		},
		Close: func(context.Context) error { return client.Close() },
	}, nil
}}

func inTurn[T any](inputs []T, send func(context.Context, T) error) Send {
	return func(ctx context.Context) (err error) {
		for _, input := range inputs {
			err = errors.Join(err, send(ctx, input))
		}
		return err
	}
}

// resourceAttributes are those that an exporter turns back into the series' k8s_container.
func resourceAttributes(ts *monitoringpb.TimeSeries) map[string]string {
	labels := ts.Resource.Labels
	return map[string]string{
		"cloud.platform":          "gcp_kubernetes_engine",
		"cloud.availability_zone": labels["location"],
		"k8s.cluster.name":        labels["cluster_name"],
		"k8s.namespace.name":      labels["namespace_name"],
		"k8s.pod.name":            labels["pod_name"],
		"k8s.container.name":      labels["container_name"],
	}
}

func unsigned(counts []int64) []uint64 {
	out := make([]uint64, len(counts))
	for i, n := range counts {
		out[i] = uint64(n)
	}
	return out
}
