package loss

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// flushInterval keeps each flush 3 seconds or more away from the end of each of [Outages].
const flushInterval = 11 * time.Second

// Outages are the cases that last for several flushes.
var Outages = []Case{
	{Name: "A 25 s outage", fault: "unavailable,for=25s", laterFlushes: 3},
	{Name: "30 s of PERMISSION_DENIED", fault: "permission-denied,for=30s", laterFlushes: 3},
}

// Exporter is one of Google's exporters in a real Collector.
type Exporter struct {
	Name string
	// block names its configuration in docs/relay.md.
	block string
	// wal turns on the write-ahead log, without which the exporter retries nothing.
	wal bool
}

// Exporters are both of them with their defaults, and the one that has a write-ahead log with it.
var Exporters = []Exporter{
	{Name: "googlecloud", block: "googlecloud.yaml"},
	{Name: "googlecloud with its WAL", block: "googlecloud.yaml", wal: true},
	{Name: "googlemanagedprometheus", block: "prometheus.yaml"},
}

func (e Exporter) yaml(w *program.Workspace, endpoint string) (string, error) {
	replace := map[string]string{program.ManualRelay: endpoint}
	if e.wal {
		dir, err := w.NewDir()
		if err != nil {
			return "", err
		}
		replace["metric:\n"] = fmt.Sprintf("metric:\n      experimental_wal_config: {directory: %q}\n", dir)
	}
	return w.ManualYAML(e.block, replace)
}

// MeasureCollector runs a Collector with the manual's configuration, which writes to an
// emulator of its own either directly or through a relay. It returns the valid points lost.
func (c Case) MeasureCollector(ctx context.Context, w *program.Workspace, e Exporter, series int, relayed bool) (lost int, err error) {
	srv, err := c.server()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, srv.Close()) }()
	endpoint, err := program.ServeEmulator(srv)
	if err != nil {
		return 0, err
	}
	var relay *program.Relay
	if relayed {
		if relay, err = w.StartRelay(ctx, program.RelayConfig{Service: endpoint}); err != nil {
			return 0, err
		}
		defer relay.Kill()
		endpoint = relay.GRPC
	}

	valid, err := c.runCollector(ctx, w, e, series, endpoint)
	if err == nil && relayed {
		err = relay.Drain(ctx)
	}
	if err != nil {
		return 0, err
	}
	if c.fault != "" && srv.Stats().FaultsApplied == 0 {
		return 0, fmt.Errorf("the fault %q never applied", c.fault)
	}
	return len(work.Missing(valid, srv.Series(work.Project))), nil
}

// runCollector gives a Collector every flush and stops it, which empties its sending
// queue and its write-ahead log.
func (c Case) runCollector(ctx context.Context, w *program.Workspace, e Exporter, series int, endpoint string) ([]*monitoringpb.TimeSeries, error) {
	yaml, err := e.yaml(w, endpoint)
	if err != nil {
		return nil, err
	}
	collector, err := w.StartCollector(ctx, yaml)
	if err != nil {
		return nil, err
	}
	defer collector.Kill()

	sent, valid := c.input(series)
	for flush := 0; ; flush++ {
		next := time.After(flushInterval)
		if err := collector.Export(ctx, peer.CollectorMetrics(sent)); err != nil {
			return nil, err
		}
		if flush == c.laterFlushes {
			return valid, collector.Stop()
		}
		sent = work.Later(sent, flushInterval)
		valid = append(valid, sent...)
		<-next
	}
}
