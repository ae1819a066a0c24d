package stock

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	cloudrun "google.golang.org/api/run/v1"
	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

func deployPath(name string) string { return filepath.Join(workspace.Root, "deploy", name) }

func deployFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(deployPath(name))
	require.NoError(t, err)
	return string(text)
}

// assertRelayRuns starts a relay with a file's arguments, on loopback, and calls its probes' routes.
func assertRelayRuns(t *testing.T, args []string, routes ...string) {
	t.Helper()
	require.Equal(t, "serve", args[0])
	_, service := startService(t, emulator.Config{})
	relay := startRelay(t, service, args[1:]...)
	for _, route := range routes {
		_, err := relay.Get(t.Context(), route)
		assert.NoError(t, err)
	}
	assert.NoError(t, relay.Stop())
}

func TestKubernetesSidecar(t *testing.T) {
	t.Parallel()
	var (
		settings   core.ConfigMap
		deployment apps.Deployment
	)
	first, second, _ := strings.Cut(deployFile(t, "kubernetes.yaml"), "\n---\n")
	require.NoError(t, yaml.UnmarshalStrict([]byte(first), &settings))
	require.NoError(t, yaml.UnmarshalStrict([]byte(second), &deployment))
	sidecar, mounted := deployment.Spec.Template.Spec.InitContainers[0], t.TempDir()
	for name, text := range settings.Data {
		require.NoError(t, os.WriteFile(filepath.Join(mounted, name), []byte(text), 0o600))
	}
	sidecar.Args[1] = strings.Replace(sidecar.Args[1], sidecar.VolumeMounts[1].MountPath, mounted, 1)
	route := func(wget []string) string { return strings.TrimPrefix(wget[len(wget)-1], "http://127.0.0.1:4318") }
	assertRelayRuns(t, sidecar.Args, route(sidecar.StartupProbe.Exec.Command), route(sidecar.LivenessProbe.Exec.Command))
}

func TestCloudRunSidecar(t *testing.T) {
	t.Parallel()
	var service cloudrun.Service
	require.NoError(t, yaml.UnmarshalStrict([]byte(deployFile(t, "cloudrun.yaml")), &service))
	sidecar := service.Spec.Template.Spec.Containers[1]
	assert.Empty(t, sidecar.Ports, "a port would open the relay to the internet")
	assertRelayRuns(t, sidecar.Args, sidecar.StartupProbe.HttpGet.Path)
}

func TestSystemdUnit(t *testing.T) {
	t.Parallel()
	const installed = "/usr/local/bin/tsgate"
	unit := deployFile(t, "tsgate.service")
	assertRelayRuns(t, strings.Fields(regexp.MustCompile("ExecStart=" + installed + "(.*)").FindStringSubmatch(unit)[1]))

	file := filepath.Join(t.TempDir(), "tsgate.service")
	require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(unit, installed, workspace.Tsgate)), 0o600))
	code, output := run(t, tool(t, "systemd-analyze"), "verify", file)
	assert.Zero(t, code, output)
	assert.NotContains(t, output, "tsgate.service", "an unknown key is only a warning")
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	for command, file := range map[string]string{"check": "alerts.yaml", "test": "alerts_test.yaml"} {
		code, output := run(t, tool(t, "promtool"), command, "rules", deployPath(file))
		assert.Zero(t, code, output)
	}
}

func TestAlertsUseMetricsThatTheRelayHas(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	addFault(t, srv, "unavailable")
	relay := startRelay(t, service)
	missing := regexp.MustCompile(`tsgate_\w+`).FindAllString(deployFile(t, "alerts.yaml"), -1)
	require.NotEmpty(t, missing)

	// Some metrics appear only after a loss, or while the backlog grows.
	series := fleet(work.RequestSize)
	series[0].Metric.Type = "custom.googleapis.com/"
	err := program.Poll(t.Context(), time.Second, func() (bool, error) {
		work.Advance(series, 5*time.Second)
		restClient(t, relay, work.Request(series...))
		page, err := relay.Get(t.Context(), "/metrics")
		missing = slices.DeleteFunc(missing, func(name string) bool { return strings.Contains(string(page), "# TYPE "+name+" ") })
		return len(missing) == 0, err
	})
	assert.NoError(t, err, "missing: %s", missing)
}
