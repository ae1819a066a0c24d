package stock

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

var prometheusFlags = []string{"--project", work.Project, "--resource", "location=us-east1"}

// start runs a program until the test ends.
func start(t *testing.T, line ...string) *program.Process {
	t.Helper()
	process, err := workspace.Start(exec.CommandContext(t.Context(), line[0], line[1:]...))
	require.NoError(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Logf("the output of %s:\n%.6000s", line[0], process.Output())
		}
	})
	return process
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A sender scrapes a target and writes to a URL. It reports whether it sends types.
type sender func(t *testing.T, scrapeConfig, url string) (sendsTypes bool)

func prometheusSender(remoteWrite string, flags ...string) sender {
	return func(t *testing.T, scrapeConfig, url string) bool {
		config := writeFile(t, "prometheus.yml", fmt.Sprintf("%sremote_write: [{url: %q, %s}]\n", scrapeConfig, url, remoteWrite))
		server := tool(t, "prometheus")
		if _, version := run(t, server, "--version"); strings.Contains(version, "version 2.") && strings.Contains(remoteWrite, "v2") {
			t.Skip("remote write 2.0 needs Prometheus 3")
		}
		start(t, append([]string{server, "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", "127.0.0.1:0"}, flags...)...)
		return true
	}
}

func vmagentSender(flags ...string) sender {
	return func(t *testing.T, scrapeConfig, url string) bool {
		vmagent := tool(t, "vmagent")
		start(t, append([]string{
			vmagent, "-promscrape.config", writeFile(t, "scrape.yml", scrapeConfig), "-remoteWrite.url", url,
			"-remoteWrite.tmpDataPath", t.TempDir(), "-httpListenAddr", "127.0.0.1:0",
		}, flags...)...)
		_, help := run(t, vmagent, "-help")
		return strings.Contains(help, "-enableMetadata")
	}
}

// Only the scrape interval is shortened, so Prometheus sends the types after a minute. The
// relay is killed while the gauges wait for them.
func TestPrometheusSendersLoseNothing(t *testing.T) {
	t.Parallel()
	const fourShards = "queue_config: {min_shards: 4, max_shards: 4}"
	for name, c := range map[string]struct {
		start sender
		page  promhttp.HandlerOpts
	}{
		"Prometheus":                  {start: prometheusSender("")},
		"Prometheus with four shards": {start: prometheusSender(fourShards)},
		"Prometheus with four shards, and OpenMetrics": {
			prometheusSender(fourShards), promhttp.HandlerOpts{EnableOpenMetrics: true, EnableOpenMetricsTextCreatedSamples: true},
		},
		"Prometheus with version 2.0": {
			start: prometheusSender("protobuf_message: io.prometheus.write.v2.Request", "--enable-feature=metadata-wal-records"),
		},
		"vmagent":                  {start: vmagentSender()},
		"vmagent with four queues": {start: vmagentSender("-remoteWrite.queues=4", "-remoteWrite.maxRowsPerBlock=100")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			srv, service := startService(t, emulator.Config{})
			relay, target := startRelay(t, service, prometheusFlags...), startTarget(t, c.page)
			scrapeConfig := fmt.Sprintf("global: {scrape_interval: 2s}\nscrape_configs: [{job_name: shop, static_configs: [{targets: [%q]}]}]\n", target.address)
			sendsTypes := c.start(t, scrapeConfig, relay.HTTP+"/api/v1/write")
			awaitValues(t, srv, map[string]float64{"up": 1}) // the baselines are zero

			target.serve(t, 40)
			outage, err := emulator.ParseFault("unavailable")
			require.NoError(t, err)
			require.NoError(t, srv.AddFault(outage))
			target.serve(t, 25)
			relay.Kill()
			target.serve(t, 10)
			require.NoError(t, relay.Restart(t.Context()))
			target.serve(t, 5)
			target.restart()
			target.serve(t, 7)
			srv.ClearFaults()
			target.serve(t, 30)

			want, wantTypes := target.values(t)
			awaitValues(t, srv, want)
			_, types := storedValues(srv)
			for name, wanted := range wantTypes {
				if wanted == "gauge" && !sendsTypes {
					assert.Subset(t, []string{"unknown", "unknown:counter"}, types[name], name)
				} else {
					assert.Equal(t, []string{wanted}, types[name], name)
				}
			}
			for name, forms := range types {
				if wantTypes[name] == "" {
					assert.Regexp(t, `^(up|scrape_\w+) \[gauge\]$`, fmt.Sprint(name, " ", forms))
				}
			}
			stats, err := relay.Get(t.Context(), "/tsgate/stats")
			require.NoError(t, err)
			assert.Regexp(t, `"lost":\s*0\b`, string(stats))
		})
	}
}

// nodeExporterPage returns the page of a real node exporter.
func nodeExporterPage(t *testing.T) string {
	exporter := start(t, tool(t, "prometheus-node-exporter"), "--web.listen-address", "127.0.0.1:0")
	match, err := exporter.Await(t.Context(), `Listening on.*address=(127\.0\.0\.1:[1-9]\d*)`)
	require.NoError(t, err)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+match[1]+"/metrics", nil)
	require.NoError(t, err)
	res, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer res.Body.Close() //nolint:errcheck // it is only read
	page, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	require.Contains(t, string(page), "node_cpu_seconds_total{")
	return string(page)
}

func TestNodeExporterPageLintsAndIsPriced(t *testing.T) {
	t.Parallel()
	page := writeFile(t, "metrics", nodeExporterPage(t))
	code, output := run(t, workspace.Tsgate, "lint", page)
	assert.Zero(t, code, output)
	assert.Contains(t, output, "No findings")

	code, output = run(t, workspace.Tsgate, "stats", page)
	assert.Zero(t, code, output)
	assert.Regexp(t, `\$\d.* samples .*node_cpu_seconds_total/counter`, output)
}

func TestRepeatedWritesOfAPageGiveItsIncreases(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	spool := t.TempDir()
	// The target restarts before the last page. Its untyped sample is a gauge.
	for i, count := range []int{100, 130, 170, 120} {
		at := time.Now().Add(time.Duration(i-5) * time.Minute).UnixMilli()
		page := strings.NewReplacer("N", fmt.Sprint(count, " ", at), "LEVEL", fmt.Sprint(50+i%2*40, " ", at)).Replace(
			"orders_total N\nwait_bucket{le=\"1\"} N\nwait_bucket{le=\"+Inf\"} N\nwait_sum N\nwait_count N\nlevel LEVEL\n")
		code, output := run(t, append([]string{workspace.Tsgate, "write", "--endpoint", service, "--insecure", "--spool", spool, writeFile(t, "page", page)}, prometheusFlags...)...)
		require.Zero(t, code, output)
	}
	awaitValues(t, srv, map[string]float64{"orders_total": 190, "wait le=1": 190, "wait_sum": 190, "level": 90})
}
