package writer_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/writer"
)

// dialing returns a writer whose connections to the emulator pass through wrap.
func (r *rig) dialing(wrap func(dial func() (net.Conn, error)) (net.Conn, error)) *writer.Writer {
	listener := bufconn.Listen(1 << 20)
	go func() { _ = r.server.ServeGRPC(listener) }()
	w, err := writer.New(r.Context(), writer.Config{Logger: silent}, r.options(option.WithGRPCDialOption(
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return wrap(listener.Dial) })))...)
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, w.Close(ended())) })
	return w
}

// lossyConn swallows what is written once it is cut.
type lossyConn struct {
	net.Conn
	cut atomic.Bool
}

func (c *lossyConn) Write(b []byte) (int, error) {
	if c.cut.Load() {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func TestSilentConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var latest atomic.Pointer[lossyConn]
		w := r.dialing(func(dial func() (net.Conn, error)) (net.Conn, error) {
			conn, err := dial()
			latest.Store(&lossyConn{Conn: conn})
			return latest.Load(), err
		})
		r.write(w, r.gauge(0, 0))
		latest.Load().cut.Store(true)
		assert.EqualValues(t, 1, r.write(w, r.gauge(1, 0)).Written)
	})
}

func TestWriterReconnectsWithinItsBudget(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			w := r.dialing(func(dial func() (net.Conn, error)) (net.Conn, error) {
				if time.Since(r.began) < 280*time.Second {
					return nil, errors.New("connection refused")
				}
				return dial()
			})
			assert.EqualValues(t, 1, r.write(w, r.gauge(0, 0)).Written)
		})
	}
}

func TestContentTypeAndCallersOptionsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var got metadata.MD
		plain := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			got, _ = metadata.FromIncomingContext(stream.Context())
			var req request
			assert.NoError(t, stream.RecvMsg(&req))
			assert.Len(t, req.TimeSeries, 200)
			return stream.SendMsg(&emptypb.Empty{})
		}))
		listener := bufconn.Listen(1 << 20)
		go func() { _ = plain.Serve(listener) }()
		defer plain.Stop()

		w, err := writer.New(t.Context(), writer.Config{}, r.options(option.WithUserAgent("till/1.0"),
			option.WithGRPCDialOption(grpc.WithDefaultCallOptions(grpc.UseCompressor("gzip"))),
			option.WithGRPCDialOption(grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() })))...)
		require.NoError(t, err)
		assert.EqualValues(t, 200, r.write(w, r.gauges(200)...).Written)
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []string{"application/grpc"}, got.Get("content-type"))
		assert.Contains(t, got.Get("user-agent")[0], "till/1.0")
	})
}
