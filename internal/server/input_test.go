package server_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tsgate/tsgate/internal/server"
)

const echoMethod = "/test.Echo/Echo"

func withMethod(method server.Method) server.Config {
	return server.Config{Inputs: []server.Input{{Methods: map[string]server.Method{echoMethod: method}}}}
}

func echo(_ context.Context, body server.Body) (proto.Message, error) {
	message := &wrapperspb.StringValue{}
	encoded, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	return message, proto.Unmarshal(encoded, message)
}

func TestInputWordsEveryRefusalOfItsRoute(t *testing.T) {
	route := server.Route{
		MediaTypes: []string{"text/plain"},
		WriteError: func(w http.ResponseWriter, _ *http.Request, code int, st *status.Status) {
			http.Error(w, st.Code().String(), code)
		},
		Serve: func(w http.ResponseWriter, r *http.Request, body server.Body) error {
			if body.Size > 5 {
				return status.Error(codes.ResourceExhausted, "too large")
			}
			_, err := io.Copy(w, io.MultiReader(strings.NewReader(r.PathValue("id")), body))
			return err
		},
	}
	r := start(t, server.Config{
		Inputs: []server.Input{{Routes: map[string]server.Route{"POST /push/{id}": route}}},
		Admit: func(ctx context.Context, isInput bool) (func(), error) {
			assert.True(t, isInput)
			if len(metadata.ValueFromIncomingContext(ctx, "authorization")) == 0 {
				return nil, status.Error(codes.Unauthenticated, "no token")
			}
			return func() {}, nil
		},
	})
	good := []string{"Authorization", "x", "Content-Type", "text/plain"}
	for _, test := range []struct {
		body    string
		headers []string
		code    int
		reply   string
	}{
		{"abc", good, 200, "7abc"},
		{"abcdef", good, 413, "ResourceExhausted\n"},
		{"abc", good[:2], 415, "InvalidArgument\n"},
		{"abc", good[2:], 401, "Unauthenticated\n"},
		{"abc", append(good, "Origin", "https://shop.example"), 403, "PermissionDenied\n"},
	} {
		a := r.post("/push/7", test.body, test.headers...)
		assert.Equal(t, []any{test.code, test.reply}, []any{a.code, a.body})
	}
}

func TestInputAddsAServiceOfItsOwn(t *testing.T) {
	conn := start(t, withMethod(echo)).grpc()
	for _, text := range []string{"", strings.Repeat("x", 1<<20)} {
		var reply wrapperspb.StringValue
		require.NoError(t, conn.Invoke(t.Context(), echoMethod, wrapperspb.String(text), &reply))
		assert.Equal(t, text, reply.GetValue())
	}
	assert.Equal(t, codes.Unimplemented, status.Code(conn.Invoke(t.Context(), "/test.Echo/Other", wrapperspb.String(""), nil)))
}

func TestGRPCErrorReachesTheClientWhole(t *testing.T) {
	plain := status.New(codes.InvalidArgument, " 100%25 of \"café\"\r\nis 世界 ")
	detailed, err := plain.WithDetails(&errdetails.ErrorInfo{Reason: "why"})
	require.NoError(t, err)
	for _, want := range []*status.Status{plain, detailed} {
		conn := start(t, withMethod(func(context.Context, server.Body) (proto.Message, error) { return nil, want.Err() })).grpc()
		err := conn.Invoke(t.Context(), echoMethod, wrapperspb.String(strings.Repeat("x", 1<<20)), nil)
		assert.True(t, proto.Equal(want.Proto(), status.Convert(err).Proto()), err)
	}
}

func TestGRPCMethodGetsTheCallersDeadline(t *testing.T) {
	left := make(chan time.Duration, 1)
	conn := start(t, withMethod(func(ctx context.Context, body server.Body) (proto.Message, error) {
		deadline, _ := ctx.Deadline()
		left <- time.Until(deadline)
		return echo(ctx, body)
	})).grpc()
	for _, timeout := range []time.Duration{90 * time.Second, time.Hour, 1000 * time.Hour} { // each has its own unit
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		require.NoError(t, conn.Invoke(ctx, echoMethod, wrapperspb.String(""), &wrapperspb.StringValue{}))
		cancel()
		assert.InEpsilon(t, timeout, <-left, 0.5)
	}
}

func TestCallsThatAreNotReadDoNotBlockTheirConnection(t *testing.T) {
	const calls = 200
	var arrived, clients sync.WaitGroup
	arrived.Add(calls)
	var turn sync.Mutex
	conn := start(t, withMethod(func(ctx context.Context, body server.Body) (proto.Message, error) {
		arrived.Done()
		arrived.Wait()
		turn.Lock()
		defer turn.Unlock()
		return echo(ctx, body)
	})).grpc()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range calls {
		clients.Go(func() {
			assert.NoError(t, conn.Invoke(ctx, echoMethod, wrapperspb.String(strings.Repeat("x", 100<<10)), &wrapperspb.StringValue{}))
		})
	}
	clients.Wait()
}

func TestConnectionsAreCountedUntilTheyClose(t *testing.T) {
	r := start(t, withMethod(echo))
	var conns []*grpc.ClientConn
	for _, l := range []net.Listener{r.listeners.GRPC, r.listeners.HTTP} {
		conns = append(conns, r.dial(l.Addr().String()))
		require.NoError(t, conns[len(conns)-1].Invoke(t.Context(), echoMethod, wrapperspb.String(""), &wrapperspb.StringValue{}))
	}
	r.post(seriesPath, "{}")
	assert.Equal(t, 3, r.server.Connections())
	r.client.CloseIdleConnections()
	for _, conn := range conns {
		require.NoError(t, conn.Close())
	}
	assert.Eventually(t, func() bool { return r.server.Connections() == 0 }, time.Minute, time.Millisecond)
}
