package program

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tsgate/tsgate/interop/internal/work"
)

// testSettings let many Collectors run at once. They move the receiver to a free port on
// loopback, and turn off the Collector's own metrics, whose port is fixed.
const testSettings = `
receivers: {otlp: {protocols: {grpc: {endpoint: "127.0.0.1:0"}}}}
service: {telemetry: {metrics: {level: none}}}
`

// ManualRelay is the relay's address in docs/relay.md.
const ManualRelay = "127.0.0.1:4319"

// ManualYAML returns the block of docs/relay.md that starts with the comment name.
// It sets the project, and replaces each key of replace, which must be in the block.
func (w *Workspace) ManualYAML(name string, replace map[string]string) (string, error) {
	page, err := os.ReadFile(filepath.Join(w.Root, "docs", "relay.md"))
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile("(?s)```yaml\n# " + regexp.QuoteMeta(name) + "\n(.*?)```").FindSubmatch(page)
	if match == nil {
		return "", fmt.Errorf("docs/relay.md has no block %s", name)
	}
	block := strings.ReplaceAll(string(match[1]), "my-project", work.Project)
	for from, to := range replace {
		if !strings.Contains(block, from) {
			return "", fmt.Errorf("docs/relay.md: %s lacks %q", name, from)
		}
		block = strings.ReplaceAll(block, from, to)
	}
	return block, nil
}

// CollectorBinary returns the path of the Collector that the Makefile builds, or [ErrNoCollector].
func (w *Workspace) CollectorBinary() (string, error) {
	binary := filepath.Join(w.Root, ".tools", "otelcol")
	if _, err := os.Stat(binary); err != nil {
		return "", ErrNoCollector
	}
	return binary, nil
}

// Collector is a running OpenTelemetry Collector.
type Collector struct {
	*Process
	// OTLP is the host and port of its gRPC receiver.
	OTLP string
}

// StartCollector runs a Collector with that configuration, and waits until it is ready.
// A wrapper is the start of a command line that runs the Collector as its child.
func (w *Workspace) StartCollector(ctx context.Context, yaml string, wrapper ...string) (*Collector, error) {
	binary, err := w.CollectorBinary()
	if err != nil {
		return nil, err
	}
	dir, err := w.NewDir()
	if err != nil {
		return nil, err
	}
	line := append(slices.Clone(wrapper), binary)
	for i, text := range []string{yaml, testSettings} { // the Collector merges them in order
		file := filepath.Join(dir, fmt.Sprint(i, ".yaml"))
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			return nil, err
		}
		line = append(line, "--config", file)
	}
	process, err := w.Start(exec.CommandContext(ctx, line[0], line[1:]...))
	if err != nil {
		return nil, err
	}
	match, err := process.Await(ctx, `(?s)Starting GRPC server[^\n]*"endpoint": "([^"]+)".*Everything is ready`)
	if err != nil {
		process.Kill()
		return nil, err
	}
	return &Collector{process, match[1]}, nil
}

// Export sends metrics to the Collector's receiver, which must take them all.
func (c *Collector) Export(ctx context.Context, metrics pmetric.Metrics) error {
	conn, err := Dial(c.OTLP)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // the call has ended
	res, err := pmetricotlp.NewGRPCClient(conn).Export(ctx, pmetricotlp.NewExportRequestFromMetrics(metrics))
	if err != nil {
		return c.describe(err)
	}
	if partial := res.PartialSuccess(); partial.RejectedDataPoints() > 0 {
		return fmt.Errorf("the Collector rejected %d points: %s", partial.RejectedDataPoints(), partial.ErrorMessage())
	}
	return nil
}

// Dial connects to a plaintext gRPC server on loopback.
func Dial(addr string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
}
