package scheduler_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// pointsOf returns a point of each of n series.
func pointsOf(first, n, seconds int) (points [][2]int) {
	for i := range n {
		points = append(points, [2]int{first + i, seconds})
	}
	return points
}

// sentFrom reports whether a call's bytes were that very memory.
func (b *bench) sentFrom(call int, memory weak.Pointer[byte]) bool {
	for i := range b.wires[call] {
		if &b.wires[call][i] == memory.Value() {
			return true
		}
	}
	return false
}

func (b *bench) isFreed(memory weak.Pointer[byte]) bool {
	b.mu.Lock()
	b.wires = nil
	b.mu.Unlock()
	runtime.GC()
	return memory.Value() == nil
}

func TestABundleIsSentWithNoCopyAndRetriedUnchanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{})
		b.answer = failFirst(1, errDown)
		bundle := b.enqueue(0, pointsOf(0, fullRequest, 0)...)
		require.Len(t, b.after(time.Minute), 2)
		assert.True(t, b.sentFrom(0, bundle))
		assert.Equal(t, b.wires[0], b.wires[1])
	})
}

func TestABundleOvertakesOnlyPointsThatMayStillLinger(t *testing.T) {
	for wait, overtakes := range map[time.Duration]bool{time.Second: true, 3 * time.Second: false} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t, scheduler.Policy{Linger: 2 * time.Second, LaneConcurrency: 1})
			busy := make(chan struct{})
			b.answer = func(_ context.Context, call int) error {
				if call == 0 {
					<-busy
				}
				return nil
			}
			b.enqueue(0, pointsOf(1000, fullRequest, 0)...)
			b.enqueue(0, [2]int{999, 0})
			bundle := b.enqueue(0, pointsOf(0, fullRequest, 0)...)
			time.Sleep(wait)
			close(busy)
			require.Len(t, b.after(time.Minute), 3)
			assert.Equal(t, overtakes, b.sentFrom(1, bundle))
			assert.Len(t, b.ended, 2*fullRequest+1)
		})
	}
}

func TestABacklogOfBundlesHoldsUpNoEarlierPoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{Linger: 20 * time.Millisecond, LaneConcurrency: 1})
		b.answer = func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		}
		b.enqueue(0, [2]int{9999, 0})
		b.enqueue(0, pointsOf(0, 10*fullRequest, 0)...)
		assert.Contains(t, b.after(time.Minute)[1], "[9999@0 ")
	})
}

func TestAPointThatWaitsBehindItsSeriesKeepsNoBundleInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{})
		b.answer = func(ctx context.Context, call int) error {
			if call == 0 {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		b.enqueue(0, [2]int{7, 0})
		bundle := b.enqueue(0, pointsOf(0, fullRequest, 10)...)
		require.Len(t, b.ended, fullRequest-1)
		assert.True(t, b.isFreed(bundle))
		b.after(time.Minute)
		assert.Equal(t, []string{"7@0 written", "7@10 written"}, b.ended[fullRequest-1:])
	})
}

func TestAPointThatIsRetriedKeepsNoBundleInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, scheduler.Policy{})
		b.answer = failFirst(1, status.Error(codes.Internal,
			"One or more TimeSeries could not be written: Internal error encountered. Please retry after a few seconds. "+
				"If internal errors persist, contact support at https://cloud.google.com/support/docs.: timeSeries[7]"))
		bundle := b.enqueue(0, pointsOf(0, fullRequest, 0)...)
		require.Len(t, b.ended, fullRequest-1)
		assert.True(t, b.isFreed(bundle))
		b.after(time.Minute)
		assert.Equal(t, []string{"7@0 written"}, b.ended[fullRequest-1:])
	})
}
