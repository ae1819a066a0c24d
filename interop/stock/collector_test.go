package stock

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/validate"
)

// The exporter declares each metric from the first resource that it sees. The service, like
// the lenient emulator, still takes other label keys, so the relay must too.
func TestCollectorAddsLabelsAfterDeclaringAMetric(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{Validate: validate.Config{Lenient: true}})
	relay := startRelay(t, service)
	collector := startCollector(t, "googlecloud.yaml", map[string]string{program.ManualRelay: relay.GRPC})
	pods := work.ByPod(fleet(2 * work.PerPod))

	require.NoError(t, collector.Export(t.Context(), peer.CollectorMetrics(pods[0])))
	require.NoError(t, srv.WaitForPoints(t.Context(), work.PerPod))
	require.NoError(t, collector.Export(t.Context(), withServiceIdentity(peer.CollectorMetrics(pods[1]))))
	require.NoError(t, collector.Stop())

	require.NoError(t, relay.Drain(t.Context()))
	srv.AssertNothingRefused(t)
	assertStored(t, srv, slices.Concat(pods...))
	assert.NotContains(t, collector.Output(), "rpc error", "the declarations must succeed too")
}

// withServiceIdentity names each pod's service, which adds labels or a target_info series.
func withServiceIdentity(metrics pmetric.Metrics) pmetric.Metrics {
	for _, pod := range metrics.ResourceMetrics().All() {
		attributes := pod.Resource().Attributes()
		name, _ := attributes.Get("k8s.pod.name")
		attributes.PutStr("service.instance.id", name.Str())
		attributes.PutStr("service.name", "checkout")
	}
	return metrics
}

func TestFailOnLossTellsAProtectedCollectorFromAnUnprotectedOne(t *testing.T) {
	t.Parallel()
	emulate := []string{workspace.Tsgate, "emulate", "--fault", "unavailable,every=3", "--fail-on-loss", "--"}
	// The shell reads the emulator's address. The relay then gives the Collector its own, in the same variable.
	serve := []string{
		"sh", "-c", `exec "$0" serve --grpc 127.0.0.1:0 --http 127.0.0.1:0 --endpoint "$TSGATE_GRPC_ENDPOINT" --insecure "$@"`,
		workspace.Tsgate, "--spool", t.TempDir(), "--shutdown-timeout", "2m", "--",
	}
	for name, c := range map[string]struct {
		wrapper []string
		exit    int
		totals  string
	}{
		"alone":             {emulate, 1, `\b1400 accepted.*\b600 lost`},
		"through the relay": {slices.Concat(emulate, serve), 0, `\b2000 accepted`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			collector := startCollector(t, "googlecloud.yaml", map[string]string{program.ManualRelay: "${env:TSGATE_GRPC_ENDPOINT}"}, c.wrapper...)
			assert.NoError(t, collector.Export(t.Context(), peer.CollectorMetrics(fleet(2000))))
			exit, err := collector.Terminate()
			require.NoError(t, err)
			assert.Equal(t, c.exit, exit, collector.Output())
			assert.Regexp(t, c.totals, collector.Output())
		})
	}
}

func TestThreeRelaysBehindTheLoadBalancer(t *testing.T) {
	t.Parallel()
	const pods, token = 50, "a-token-for-this-test"
	tokenFile := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(tokenFile, []byte(token+"\n"), 0o600))
	srv, service := startService(t, emulator.Config{})
	var relays []*program.Relay
	var addrs []string
	for range 3 {
		relay := startRelay(t, service, "--token-file", tokenFile, "--project", work.Project, "--mapping", "googlemanagedprometheus")
		relay.Token = token
		relays, addrs = append(relays, relay), append(addrs, relay.GRPC)
	}
	collector := startCollector(t, "central.yaml", map[string]string{
		"relay-0:4317, relay-1:4317, relay-2:4317": strings.Join(addrs, ", "), "${env:RELAY_TOKEN}": token,
	})

	var series, sent []*monitoringpb.TimeSeries
	end := time.Now().Add(-10 * time.Minute).Truncate(time.Second)
	for i := 0; i < pods*work.PerPod; i += 10 {
		series = append(series, work.Mixed.Series(i, end.Add(-time.Hour), end))
	}
	export := func() {
		series = work.Later(series, 10*time.Second)
		sent = append(sent, series...)
		require.NoError(t, collector.Export(t.Context(), withServiceIdentity(peer.CollectorMetrics(series))))
	}
	awaitStored := func() {
		// Each export also gives each pod a point of target_info.
		want := len(sent) + len(sent)/len(series)*pods
		assert.NoError(t, program.Poll(t.Context(), 250*time.Millisecond, func() (bool, error) { return srv.Stats().Accepted >= want, nil }))
	}

	export()
	awaitStored()
	// The relay is restarted in an outage, so that it has acknowledged points to recover.
	addFault(t, srv, "unavailable")
	export()
	for _, relay := range relays {
		require.NoError(t, relay.AwaitStats(t.Context(), func(s program.RelayStats) bool { return s.Written > 0 && s.Points >= 2*s.Written }))
	}
	require.NoError(t, relays[0].Stop())
	export()
	export()
	require.NoError(t, relays[0].Restart(t.Context()))
	export() // while the two before it wait to be retried
	srv.ClearFaults()
	awaitStored()

	srv.AssertNothingRefused(t)
	assertStored(t, srv, sent)
	for _, relay := range relays {
		require.NoError(t, relay.Drain(t.Context()))
		stats, err := relay.Stats(t.Context())
		require.NoError(t, err)
		assert.Equal(t, program.RelayStats{Points: stats.Points, Written: stats.Points}, stats)
	}
}

func addFault(t *testing.T, srv *emulator.Server, spec string) {
	t.Helper()
	fault, err := emulator.ParseFault(spec)
	require.NoError(t, err)
	require.NoError(t, srv.AddFault(fault))
}

// The tests' Collector lacks the block's receiver and processor, so OTLP stands in for them.
func TestTheCollectorOfTheEmulatorsGuidePassesUnderEmulate(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(workspace.Root, "docs", "test.md"))
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)# otelcol.yaml\n.*?\n(exporters:.*?)```").FindSubmatch(page)
	require.NotNil(t, block)
	yaml := strings.NewReplacer("[host_metrics]", "[otlp]", "[resource_detection]", "[]", "ci-project", work.Project).Replace(string(block[1]))
	collector, err := workspace.StartCollector(t.Context(), yaml, workspace.Tsgate, "emulate", "--")
	if errors.Is(err, program.ErrNoCollector) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(collector.Kill)

	assert.NoError(t, collector.Export(t.Context(), peer.CollectorMetrics(fleet(200))))
	require.NoError(t, collector.Stop())
	assert.Contains(t, collector.Output(), " 200 accepted, 0 refused")
}
