package stock

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// The programs here have stock settings and no instance id, so nothing in their series tells
// one process from another.

const ordersType = "workload.googleapis.com/orders"

// assertExact waits for a total, and requires that it stays once the relay has stopped.
func assertExact(t *testing.T, srv *emulator.Server, relay *program.Relay, want float64) {
	t.Helper()
	assert.NoError(t, program.Poll(t.Context(), 250*time.Millisecond, func() (bool, error) { return srv.Total(ordersType) >= want, nil }))
	require.NoError(t, relay.Stop())
	srv.AssertTotal(t, ordersType, want)
	assert.Zero(t, srv.Stats().Overlapped, "points were erased")
	assert.Contains(t, relay.Output(), `"lost":0`)
}

func TestANodeClusterOfFour(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	relay := startRelay(t, service, "--project", work.Project)
	cluster := startCounters(t, node(t, "cluster.js"), "OTEL_EXPORTER_OTLP_ENDPOINT="+relay.HTTP)
	require.Zero(t, cluster.finish(t))
	assertExact(t, srv, relay, 400)
	srv.AssertTotal(t, "workload.googleapis.com/waits", 400)
}

// One round of 10 series counts 1 + 2 + ... + 10.
const roundSeries, roundTotal = 10, 55

func TestTwentyShortLivedWorkers(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	relay := startRelay(t, service, "--project", work.Project)
	for range 5 {
		var workers []*counters
		for range 4 {
			worker := startCounters(t, sdkCommand(t, "Go"), "OTEL_EXPORTER_OTLP_ENDPOINT="+relay.HTTP)
			worker.beginRound(t, roundSeries)
			workers = append(workers, worker)
		}
		for _, worker := range workers {
			require.Zero(t, worker.finish(t))
		}
	}
	assertExact(t, srv, relay, 20*roundTotal)
}

func TestOverlappingJobsOnTheDefaultSpool(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	state := "XDG_STATE_HOME=" + t.TempDir()
	line := []string{
		workspace.Tsgate, "serve", "--project", work.Project, "--endpoint", service, "--insecure",
		"--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--shutdown-timeout", "1m", "--", goCounters,
	}
	for range 2 {
		var jobs []*counters
		for range 3 {
			job := startCounters(t, line, state)
			job.round(t, roundSeries)
			jobs = append(jobs, job)
		}
		for _, job := range jobs {
			job.round(t, roundSeries)
			require.Zero(t, job.finish(t))
		}
	}
	srv.AssertTotal(t, ordersType, 2*3*2*roundTotal)
	srv.AssertNothingLost(t)
}

func TestFourWorkersBehindACollectorWhileTheRelayIsKilled(t *testing.T) {
	t.Parallel()
	for _, temporality := range []string{"cumulative", "delta"} {
		t.Run(temporality, func(t *testing.T) {
			t.Parallel()
			const rounds = 12
			srv, service := startService(t, emulator.Config{})
			relay := startRelay(t, service, "--project", work.Project)
			collector := startCollector(t, "otlp.yaml", map[string]string{program.ManualRelay: relay.GRPC})
			var workers []*counters
			for range 4 {
				env := append(overGRPC(collector.OTLP), "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE="+temporality)
				workers = append(workers, startCounters(t, sdkCommand(t, "Go"), env...))
			}
			for round := range rounds {
				for _, worker := range workers {
					worker.beginRound(t, roundSeries)
				}
				// The Collector's ten consumers retry what the kill cuts off, in no order.
				switch round {
				case 3:
					relay.Kill()
				case 8:
					require.NoError(t, relay.Restart(t.Context()))
				}
				for _, worker := range workers {
					worker.awaitRound(t)
				}
			}
			for _, worker := range workers {
				require.Zero(t, worker.finish(t))
			}
			assertExact(t, srv, relay, 4*rounds*roundTotal)
		})
	}
}
