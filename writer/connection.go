package writer

import (
	"context"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

const (
	// maxReplyBytes is set because an error travels in headers and echoes the labels of
	// each series that failed. gRPC has announced a default of 8 KiB, which is ten series.
	maxReplyBytes = 16 << 20
	// writeBufferBytes lets a full request go out in one system call.
	writeBufferBytes = 256 << 10
)

// connectionDefaults go before the caller's options, which so override them. The
// writer is correct without them, as it is on a connection that the caller dialed.
func connectionDefaults() []option.ClientOption {
	// By default gRPC waits up to two minutes to dial again, and fails calls meanwhile.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = 10 * time.Second
	return []option.ClientOption{
		option.WithGRPCDialOption(grpc.WithMaxHeaderListSize(maxReplyBytes)),
		// Without pings, a connection that went silent would time out every retry.
		option.WithGRPCDialOption(grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: 20 * time.Second})),
		option.WithGRPCDialOption(grpc.WithConnectParams(reconnect)),
		option.WithGRPCDialOption(grpc.WithWriteBufferSize(writeBufferBytes)),
	}
}

// messageOf puts the series in as unknown fields. Protobuf writes those out as they are,
// so they reach the wire as time_series without being encoded again.
func messageOf(req scheduler.Request) *monitoringpb.CreateTimeSeriesRequest {
	message := &monitoringpb.CreateTimeSeriesRequest{Name: req.Name}
	message.ProtoReflect().SetUnknown(req.Series)
	return message
}

// clientSender sends through Google's client.
type clientSender struct{ client *monitoring.MetricClient }

func (s clientSender) Send(ctx context.Context, req scheduler.Request) error {
	if req.Service {
		return s.client.CreateServiceTimeSeries(ctx, messageOf(req))
	}
	return s.client.CreateTimeSeries(ctx, messageOf(req))
}
