package server

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/tsgate/tsgate/internal/server/rest"
)

// A frameStream is the transport's side of a gRPC call. gRPC's documented way to read a
// message buffers and inflates all of it before a handler learns its size, so nothing
// could bound the memory of many calls together. gRPC does not promise these methods:
// if a new version lacks them, every test that writes to the relay over gRPC fails.
type frameStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
}

type interruptKey struct{}

// frameOptions returns the options that withFrame needs.
func frameOptions() []grpc.ServerOption {
	// By default gRPC widens its windows up to 16 MiB, and a stream buffers that much
	// before it is read. A larger Read still widens the window of its own stream.
	const streamWindow, connectionWindow = 64 << 10, 1 << 20
	return []grpc.ServerOption{
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		// A Read ends only with the stream's own context, which is the one made here.
		grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) {
			ctx, interrupt := context.WithCancelCause(ctx)
			return context.WithValue(ctx, interruptKey{}, interrupt), nil
		}),
	}
}

// withFrame calls handle with the unread message of a unary call.
func (s *Server) withFrame(ctx context.Context, handle Method) (any, error) {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(frameStream)
	if !ok {
		return nil, status.Error(codes.Internal, "This version of gRPC does not expose the frames of its messages.")
	}
	interrupt := ctx.Value(interruptKey{}).(context.CancelCauseFunc)
	deadline := time.AfterFunc(s.cfg.ReadTimeout, func() { interrupt(os.ErrDeadlineExceeded) })
	defer deadline.Stop()

	// A frame starts with a flag for compression, and the size of the message.
	var header [5]byte
	if err := stream.ReadMessageHeader(header[:]); ctx.Err() != nil {
		return nil, rest.LateBody.Err()
	} else if err != nil {
		return nil, status.Error(codes.InvalidArgument, "The call has no request message.")
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	body := Body{Reader: &frameReader{ctx, stream, size}, Size: size, SetDeadline: func(t time.Time) {
		if deadline.Stop(); !t.IsZero() {
			deadline.Reset(time.Until(t))
		}
	}}
	if header[0] != 0 {
		body.Encoding = stream.RecvCompress()
	}
	return handle(ctx, body)
}

type frameReader struct {
	ctx    context.Context
	stream frameStream
	left   int64
}

func (r *frameReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	data, err := r.stream.Read(int(min(int64(len(p)), r.left)))
	switch {
	case err == nil:
		defer data.Free()
		r.left -= int64(data.Len())
		return data.CopyTo(p), nil
	case r.ctx.Err() != nil:
		return 0, context.Cause(r.ctx)
	case errors.Is(err, io.EOF):
		return 0, io.ErrUnexpectedEOF
	}
	return 0, err
}
