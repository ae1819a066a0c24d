package stock

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

var (
	workspace  *program.Workspace
	goCounters string // the path of cmd/counters
)

// suite builds the programs, runs the tests and removes the programs.
type suite struct{ *testing.M }

func (s suite) Run() int {
	var err error
	if workspace, err = program.NewWorkspace(context.Background()); err != nil {
		log.Print(err)
		return 1
	}
	defer workspace.Close() //nolint:errcheck // it is a temporary folder
	if goCounters, err = workspace.Build(context.Background(), "interop/cmd/counters"); err != nil {
		log.Print(err)
		return 1
	}
	return s.M.Run()
}

func TestMain(m *testing.M) { offline.Main(suite{m}) }

// tool returns the path of an installed program, or skips the test.
func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not installed", name)
	}
	return path
}

// node returns the command line that runs a script of testdata/node, or skips the test.
func node(t *testing.T, script string, args ...string) []string {
	t.Helper()
	const dir = "../testdata/node"
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		t.Skip("run `npm install` in testdata/node first")
	}
	return append([]string{tool(t, "node"), filepath.Join(dir, script)}, args...)
}

// startService runs an emulator in place of Cloud Monitoring, and returns it with its address.
func startService(t *testing.T, config emulator.Config) (*emulator.Server, string) {
	t.Helper()
	srv := emulator.Start(t, config)
	addr, err := program.ServeEmulator(srv)
	require.NoError(t, err)
	return srv, addr
}

func startRelay(t *testing.T, service string, flags ...string) *program.Relay {
	t.Helper()
	relay, err := workspace.StartRelay(t.Context(), program.RelayConfig{Service: service, Flags: flags})
	require.NoError(t, err)
	t.Cleanup(func() {
		relay.Kill()
		if t.Failed() {
			t.Logf("the relay's output:\n%.6000s", relay.Output())
		}
	})
	return relay
}

// startCollector runs a block of docs/relay.md, or skips the test if the Collector is not built.
func startCollector(t *testing.T, block string, replace map[string]string, wrapper ...string) *program.Collector {
	t.Helper()
	yaml, err := workspace.ManualYAML(block, replace)
	require.NoError(t, err)
	collector, err := workspace.StartCollector(t.Context(), yaml, wrapper...)
	if errors.Is(err, program.ErrNoCollector) {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Cleanup(collector.Kill)
	return collector
}

// run runs a command line to its end, and returns its exit code and output.
func run(t *testing.T, line ...string) (int, string) {
	t.Helper()
	process, err := workspace.Start(exec.CommandContext(t.Context(), line[0], line[1:]...))
	require.NoError(t, err)
	code, err := process.Wait()
	require.NoError(t, err)
	return code, process.Output()
}

// fleet returns n series, with points ten minutes old.
func fleet(n int) []*monitoringpb.TimeSeries {
	end := time.Now().Add(-10 * time.Minute).Truncate(time.Second)
	return work.Mixed.Fleet(n, end.Add(-time.Hour), end)
}

// assertStored fails the test if srv lacks any point of sent.
func assertStored(t *testing.T, srv *emulator.Server, sent []*monitoringpb.TimeSeries) {
	t.Helper()
	if missing := work.Missing(sent, srv.Series(work.Project)); len(missing) > 0 {
		t.Errorf("%d of %d points are missing, such as %s", len(missing), len(sent), missing[0])
	}
}
