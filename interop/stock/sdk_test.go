package stock

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// counters is a running cmd/counters or counters.js.
type counters struct {
	*program.Process
	stdin  io.WriteCloser
	rounds int
}

func sdkCommand(t *testing.T, language string) []string {
	if language == "Node" {
		return node(t, "counters.js")
	}
	return []string{goCounters}
}

func startCounters(t *testing.T, line []string, env ...string) *counters {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), line[0], line[1:]...)
	// The developer's own settings must not send an export anywhere else.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OTEL_") })
	cmd.Env = slices.Concat(inherited, env)
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	process, err := workspace.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			t.Logf("the program's output:\n%.6000s", process.Output())
		}
	})
	return &counters{Process: process, stdin: stdin}
}

// beginRound has the program count in that many series, and export.
func (c *counters) beginRound(t *testing.T, series int) {
	t.Helper()
	c.rounds++
	_, err := fmt.Fprintln(c.stdin, series)
	require.NoError(t, err)
}

func (c *counters) awaitRound(t *testing.T) {
	t.Helper()
	_, err := c.Await(t.Context(), fmt.Sprintf("round %d done", c.rounds))
	require.NoError(t, err)
}

func (c *counters) round(t *testing.T, series int) {
	t.Helper()
	c.beginRound(t, series)
	c.awaitRound(t)
}

// finish has the program make its final export, and returns its exit code.
func (c *counters) finish(t *testing.T) int {
	t.Helper()
	require.NoError(t, c.stdin.Close())
	code, err := c.Wait()
	require.NoError(t, err)
	return code
}

func TestSDKsUnderEmulateOTLP(t *testing.T) {
	t.Parallel()
	const (
		anonymous = "service.name=shop,cloud.region=us-central1,gcp.project_id=" + work.Project
		complete  = anonymous + ",service.instance.id=one"
	)
	for _, language := range []string{"Go", "Node"} {
		for name, c := range map[string]struct {
			resource string
			rounds   []int
			exit     int
			output   []string
		}{
			"correct":        {complete, []int{50, 100}, 0, []string{" 0 refused"}},
			"no instance":    {anonymous, []int{50}, 1, []string{"resource-label-missing", "service.instance.id"}},
			"grows past 200": {complete, []int{100, 250}, 1, []string{"request-size", "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE"}},
		} {
			t.Run(language+"/"+name, func(t *testing.T) {
				t.Parallel()
				line := append([]string{workspace.Tsgate, "emulate", "--otlp", "--"}, sdkCommand(t, language)...)
				sdk := startCounters(t, line, "OTEL_RESOURCE_ATTRIBUTES="+c.resource)
				for _, series := range c.rounds {
					sdk.round(t, series)
					time.Sleep(6 * time.Second) // the service wants 5 s between points
				}
				assert.Equal(t, c.exit, sdk.finish(t))
				for _, text := range c.output {
					assert.Contains(t, sdk.Output(), text)
				}
			})
		}
	}
}

func TestNodeCloudMonitoringExporterWritesToTheEmulator(t *testing.T) {
	t.Parallel()
	// An empty home keeps the developer's own credentials out of the test.
	env := []string{tool(t, "env"), "-i", "HOME=" + t.TempDir()}
	emulate := []string{workspace.Tsgate, "emulate", "--tls", "--metadata", "--"}
	code, output := run(t, slices.Concat(env, []string{"GCE_METADATA_HOST=" + os.Getenv("GCE_METADATA_HOST")}, emulate, node(t, "monitoring.js", work.Project))...)
	assert.Zero(t, code, output)
	assert.Contains(t, output, " 3 accepted, 0 refused")
}

// Each route starts a program whose exports reach the relay.
var routes = map[string]func(t *testing.T, relay *program.Relay, env []string) *counters{
	"Go SDK": func(t *testing.T, relay *program.Relay, env []string) *counters {
		return startCounters(t, sdkCommand(t, "Go"), append(env, overGRPC(relay.GRPC)...)...)
	},
	"Node SDK": func(t *testing.T, relay *program.Relay, env []string) *counters {
		return startCounters(t, sdkCommand(t, "Node"), append(env, "OTEL_EXPORTER_OTLP_ENDPOINT="+relay.HTTP)...)
	},
	"Collector": func(t *testing.T, relay *program.Relay, env []string) *counters {
		collector := startCollector(t, "otlp.yaml", map[string]string{program.ManualRelay: relay.GRPC})
		return startCounters(t, sdkCommand(t, "Go"), append(env, overGRPC(collector.OTLP)...)...)
	},
}

func overGRPC(addr string) []string {
	return []string{"OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_ENDPOINT=http://" + addr}
}

func TestNoCountIsLostInAnOutageAndACrash(t *testing.T) {
	t.Parallel()
	const series = 5000
	for name, start := range routes {
		for _, temporality := range []string{"cumulative", "delta"} {
			t.Run(name+"/"+temporality, func(t *testing.T) {
				t.Parallel()
				srv, service := startService(t, emulator.Config{})
				relay := startRelay(t, service, "--project", work.Project)
				sdk := start(t, relay, []string{
					"OTEL_RESOURCE_ATTRIBUTES=service.name=shop,service.instance.id=one",
					"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=" + temporality,
					"OTEL_EXPORTER_OTLP_TIMEOUT=30000", // the default is 10 s, which a busy machine can spend on the restart
				})

				sdk.round(t, series)
				require.NoError(t, srv.WaitForPoints(t.Context(), series))
				addFault(t, srv, "unavailable")
				time.Sleep(6 * time.Second)
				sdk.round(t, series)
				time.Sleep(3 * time.Second) // too soon for this service, but not for the relay's lenient profile
				sdk.round(t, series)

				relay.Kill()
				sdk.beginRound(t, series) // its first attempt finds no relay
				time.Sleep(500 * time.Millisecond)
				require.NoError(t, relay.Restart(t.Context()))
				sdk.awaitRound(t)

				sdk.round(t, series) // through a Collector, this may overtake the round that is being retried
				srv.ClearFaults()
				sdk.round(t, series)
				require.Zero(t, sdk.finish(t))

				var wrong []string
				err := program.Poll(t.Context(), 2*time.Second, func() (bool, error) {
					wrong = wrongTotals(srv.Series(work.Project), series, sdk.rounds)
					return len(wrong) == 0, nil
				})
				require.NoError(t, err, "%d totals are wrong, such as %s", len(wrong), wrong[:min(3, len(wrong))])
				// Nothing that is still on its way may change a total.
				require.NoError(t, relay.Drain(t.Context()))
				assert.Empty(t, wrongTotals(srv.Series(work.Project), series, sdk.rounds))
			})
		}
	}
}

// wrongTotals describes each counter whose total, added over its resets, is not rounds × (id+1).
func wrongTotals(stored []*monitoringpb.TimeSeries, series, rounds int) (wrong []string) {
	totals := map[string]float64{}
	for _, ts := range stored {
		for i, p := range ts.Points { // oldest first
			lastOfItsRun := i == len(ts.Points)-1 || !ts.Points[i+1].Interval.StartTime.AsTime().Equal(p.Interval.StartTime.AsTime())
			if lastOfItsRun {
				totals[ts.Metric.Labels["id"]] += float64(p.Value.GetInt64Value()) + p.Value.GetDoubleValue()
			}
		}
	}
	for id := range series {
		if got, want := totals[strconv.Itoa(id)], float64(rounds*(id+1)); got != want {
			wrong = append(wrong, fmt.Sprintf("id %d: %v, not %v", id, got, want))
		}
	}
	return wrong
}
