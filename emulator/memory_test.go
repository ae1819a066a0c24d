package emulator_test

import (
	"runtime"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

// `tsgate serve --dry-run` keeps an emulator for as long as it runs.
func TestSlowMemoryStaysBounded(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 80,000 series")
	}
	r := start(t, emulator.Config{
		RetainPoints: 1000, Validate: validate.Config{HistorySize: 1000},
		Faults: []emulator.Fault{{Code: codes.Unavailable, Every: 3}},
	})
	id := 0
	// Every series is new, each request has a refusal, and a fault's points are retried.
	heapAfter := func(requests int) int64 {
		for range requests {
			r.Advance(time.Minute)
			all := []*monitoringpb.TimeSeries{fixture.Gauge(-1, r.Now().Add(time.Hour), 1)}
			for ; len(all) < 200; id++ {
				all = append(all, fixture.Gauge(id, r.Now(), 1))
			}
			if status.Code(r.write(all...)) == codes.Unavailable {
				require.Error(t, r.write(all...))
			}
			require.Equal(t, id, r.Stats().Accepted)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	early := heapAfter(100)
	growth := heapAfter(300) - early
	t.Logf("the heap grew by %d bytes over %d series", growth, id)
	assert.Less(t, growth, int64(2<<20))
}
