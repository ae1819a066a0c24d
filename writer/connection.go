package writer

import (
	"sync"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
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
		option.WithGRPCDialOption(grpc.WithDefaultCallOptions(grpc.ForceCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)}))),
	}
}

// codec is the standard one but for where it puts a request. That one takes a pooled
// buffer, which for a full request is 1 MiB, and clears it first.
type codec struct{ encoding.CodecV2 }

// Name is empty so that the content type stays plain application/grpc.
func (codec) Name() string { return "" }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	req, ok := message.(*monitoringpb.CreateTimeSeriesRequest)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	buffer := requestBuffers.Get(proto.Size(req))
	encoded, err := proto.MarshalOptions{}.MarshalAppend((*buffer)[:0], req)
	if err != nil {
		return nil, err
	}
	*buffer = encoded
	return mem.BufferSlice{mem.NewBuffer(buffer, &requestBuffers)}, nil
}

// requestBuffers are reused because they would be most of the writer's garbage.
var requestBuffers bufferPool

// bufferPool is a mem.BufferPool that does not clear what it hands out.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get(size int) *[]byte {
	buffer, _ := p.pool.Get().(*[]byte)
	if buffer == nil || cap(*buffer) < size {
		// The slack lets the next request fit, though it is a little larger.
		return new(make([]byte, size, size+size/8))
	}
	*buffer = (*buffer)[:size]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) {
	if cap(*buffer) <= writeBufferBytes {
		p.pool.Put(buffer)
	}
}
