package writer_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

func TestGuardedCallsSucceedOnceTheServiceIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Latency: 300 * time.Millisecond}, emulator.Fault{Code: codes.Unavailable, For: 30 * time.Second})
		client, _ := r.guarded(writer.GuardConfig{})
		var calls sync.WaitGroup
		for i := range 5 * 60 {
			began := time.Now()
			calls.Go(func() {
				// Each series comes again after five seconds, while its last point is still being retried.
				err := client.CreateTimeSeries(t.Context(), fixture.Request(fixture.Gauge(i%25, began, 1)))
				if began.Sub(r.began) > 21*time.Second {
					assert.NoError(t, err, "call %d", i)
				}
			})
			time.Sleep(time.Second / 5)
		}
		calls.Wait()
	})
}

func TestGuardMakesNoCallWaitForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Latency: 2 * time.Second})
		client, _ := r.guarded(writer.GuardConfig{})
		var calls sync.WaitGroup
		for _, ts := range r.gauges(1000) {
			calls.Go(func() { assert.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request(ts))) })
		}
		calls.Wait()
		assert.Equal(t, 2*time.Second, time.Since(r.began))
	})
}

func TestGuardSortsCallsThatOvertookOneAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, For: 5 * time.Second})
		client, _ := r.guarded(writer.GuardConfig{})
		var calls sync.WaitGroup
		for _, seconds := range []int{20, 0, 10} {
			calls.Go(func() { assert.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request(r.gauge(0, seconds)))) })
			time.Sleep(time.Second / 2)
		}
		calls.Wait()
		assert.Equal(t, []int64{0, 10, 20}, r.values())
	})
}

func TestInterceptorMayKeepARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var kept []*request
		client, _ := r.guarded(writer.GuardConfig{}, option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				kept = append(kept, in.(*request))
				return next(ctx, method, in, out, conn, opts...)
			})))
		for _, ts := range r.gauges(50) {
			require.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request(ts)))
		}
		for id, req := range kept {
			assert.Equal(t, id, idOf(decoded(req).TimeSeries[0]))
		}
	})
}

func TestGuardStoresASeriesThatComesFasterThanItsRoundTrip(t *testing.T) {
	for _, c := range []struct{ every, roundTrip time.Duration }{
		{50 * time.Millisecond, 100 * time.Millisecond}, {5 * time.Millisecond, 300 * time.Millisecond}, {time.Second, 9 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, emulator.Fault{Latency: c.roundTrip})
			client, _ := r.guarded(writer.GuardConfig{})
			var calls sync.WaitGroup
			for i := range 2000 {
				calls.Go(func() {
					assert.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request(r.gauge(0, 10*(i-2000)), r.gauge(1, 10*(i-2000)))))
				})
				time.Sleep(c.every)
			}
			calls.Wait()
			assert.Equal(t, 4000, r.server.Stats().Stored, c)
			assert.Len(t, r.sent(), 2000, c)
		})
	}
}

func TestGuardLeavesACallTheTimeForASlowRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Latency: 11500 * time.Millisecond}) // the client allows 12 s
		client, _ := r.guarded(writer.GuardConfig{})
		var calls sync.WaitGroup
		for i := range 20 {
			calls.Go(func() {
				// The second call begins before any round trip is known.
				if err := client.CreateTimeSeries(t.Context(), fixture.Request(r.gauge(0, 6*i))); i != 1 {
					assert.NoError(t, err, "call %d", i)
				}
			})
			time.Sleep(6 * time.Second)
		}
		calls.Wait()
	})
}
