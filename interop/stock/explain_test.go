package stock

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// The tests' Collector has no processors, so this covers the settings of exporters and extensions.
func TestACollectorDeliversWithTheSettingsThatExplainPrints(t *testing.T) {
	t.Parallel()
	for exporter, block := range map[string]string{
		"googlecloud": "googlecloud.yaml", "googlemanagedprometheus": "prometheus.yaml", "otlp_grpc": "otlp.yaml",
	} {
		causes := map[string]string{
			"outage": "rpc error: code = Unavailable desc = The service is currently unavailable.",
			"queue":  "sending queue is full",
			"order":  "rpc error: code = InvalidArgument desc = One or more TimeSeries could not be written: Points must be written in order. One or more of the points specified had an older end time than the most recent point.: timeSeries[0]",
		}
		if exporter != "otlp_grpc" {
			causes["duplicate"] = "rpc error: code = InvalidArgument desc = One or more TimeSeries could not be written: Duplicate TimeSeries encountered. Only one point can be written per TimeSeries per request.: timeSeries[1]"
		}
		for cause, reply := range causes {
			t.Run(exporter+"/"+cause, func(t *testing.T) {
				t.Parallel()
				for _, settings := range explainedSettings(t, exporter, reply) {
					assertDeliversWith(t, block, settings)
				}
			})
		}
	}
}

// explainedSettings returns each piece of YAML with an exporter's settings that explain prints for a reply.
func explainedSettings(t *testing.T, exporter, reply string) (found []string) {
	t.Helper()
	line := fmt.Sprintf("2026-05-11T12:00:00.000Z\terror\tExporting failed. Dropping data.\t{\"otelcol.component.id\": %q, \"error\": %q}", exporter, reply)
	code, output := run(t, workspace.Tsgate, "explain", line)
	require.Zero(t, code, output)
	_, config, _ := strings.Cut(output, "\n  config  ")
	config = regexp.MustCompile(`(?m)^ {10}`).ReplaceAllString(config, "")
	for _, yaml := range regexp.MustCompile(`(?m)(^[a-z]+:\n( .*\n)+)+`).FindAllString(config, -1) {
		if strings.Contains(yaml, "exporters:") {
			found = append(found, yaml)
		}
	}
	require.NotEmpty(t, found, output)
	return found
}

// assertDeliversWith adds settings to a block of docs/relay.md, and sends points through that Collector.
func assertDeliversWith(t *testing.T, block, settings string) {
	t.Helper()
	srv, service := startService(t, emulator.Config{})
	relay := startRelay(t, service, "--project", work.Project)
	dir := t.TempDir()
	file := filepath.Join(dir, "settings.yaml")
	filled := strings.NewReplacer("PROJECT_ID", work.Project, program.ManualRelay, relay.GRPC, "/var/lib/otelcol", filepath.Join(dir, "state"))
	require.NoError(t, os.WriteFile(file, []byte(filled.Replace(settings)), 0o600))
	collector := startCollector(t, block, map[string]string{program.ManualRelay: relay.GRPC}, "sh", "-c", `exec "$@" --config "$0"`, file)

	require.NoError(t, collector.Export(t.Context(), peer.CollectorMetrics(fleet(work.PerPod))))
	err := program.Poll(t.Context(), 100*time.Millisecond, func() (bool, error) { return srv.Stats().Accepted >= work.PerPod, nil })
	assert.NoError(t, err, "%s\n%s", settings, collector.Output())
}
