package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tsgate/tsgate/interop/internal/work"
)

// firstRelease is the commit of the release that explain is compared with.
const firstRelease = "65e4c56"

func (b *bench) explain(ctx context.Context, _ work.Mix) ([]row, error) {
	released, err := b.buildRelease(ctx)
	if err != nil {
		return nil, err
	}
	path, err := b.file("collector.log", func(w io.Writer) error { return collectorLog(w, b.size(10_000)) })
	if err != nil {
		return nil, err
	}
	var ours, theirs figures
	for range b.samples {
		before, err1 := used(ctx, roleLaunch, released, "explain", path)
		now, err2 := b.tsgate(ctx, 0, "explain", path)
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		if before.Exit != 0 {
			return nil, fmt.Errorf("the released tsgate exited %d: %s", before.Exit, before.Stderr)
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		ours.add(float64(info.Size()) / 1e6 / now.CPU.Seconds())
		theirs.add(float64(info.Size()) / 1e6 / before.CPU.Seconds())
	}
	return []row{ratio("`tsgate explain` of a Collector's log: speed against the first release", ours, theirs, "MB a CPU second", atLeast(5))}, nil
}

// buildRelease builds the first release's command from the repository's history.
func (b *bench) buildRelease(ctx context.Context) (string, error) {
	source, archive := filepath.Join(b.dir, "release"), filepath.Join(b.dir, "release.tar")
	binary := filepath.Join(source, "tsgate")
	for _, args := range [][]string{
		{"git", "-C", b.workspace.Root, "archive", "--prefix", "release/", "-o", archive, firstRelease},
		{"tar", "-x", "-C", b.dir, "-f", archive},
		{"go", "build", "-C", source, "-o", binary, "./cmd/tsgate"},
	} {
		if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the first release: %s: %w: %s", args[0], err, out)
		}
	}
	return binary, nil
}

// collectorLog writes a Collector's console log in an incident. For each failed export
// it has the error, its stack trace and two lines of the debug exporter. No two errors are the same.
func collectorLog(w io.Writer, exports int) error {
	const (
		fields = `"resource": {"service.instance.id": "6f1d2c3b", "service.name": "otelcol-contrib", "service.version": "0.166.0"}, ` +
			`"otelcol.component.id": %q, "otelcol.component.kind": "exporter", "otelcol.signal": "metrics"`
		frame = "go.opentelemetry.io/collector/exporter/exporterhelper/internal.NewQueueSender.func1\n" +
			"\tgo.opentelemetry.io/collector/exporter/exporterhelper@v0.166.0/internal/queue_sender.go:57\n"
		partial = "rpc error: code = InvalidArgument desc = One or more TimeSeries could not be written: "
		shown   = `(example metric.type="workload.googleapis.com/shop.requests", metric.labels={"route": "/cart/%d", "status": "200"}, ` +
			`resource.type="k8s_pod", resource.labels={"cluster_name": "prod", "location": "us-central1", "namespace_name": "shop", "pod_name": "till-7"}): `
		summary = "\nerror details: name = Unknown  desc = total_point_count:200 success_point_count:196 errors:{status:{code:3} point_count:4}"
	)
	failures := []string{
		partial + "timeSeries[0-129] " + shown + "write for resource failed: Points must be written in order. " +
			"One or more of the points specified had an older start time than the most recent point." + summary,
		partial + "timeSeries[4,9,17,30] " + shown + "Duplicate TimeSeries encountered. Only one point can be written per TimeSeries per request." + summary,
		`rpc error: code = Unavailable desc = connection error: desc = "transport: Error while dialing: dial tcp 10.0.0.9:%d: i/o timeout"`,
	}
	at := time.Date(2026, time.May, 11, 12, 0, 0, 0, time.UTC)
	for i := range exports {
		stamp := at.Add(time.Duration(i) * time.Second).Format("2006-01-02T15:04:05.000Z")
		info := fmt.Sprintf("%s\tinfo\tMetrics\t{"+fields+`, "resource metrics": 1, "metrics": 12, "data points": 200}`+"\n", stamp, "debug")
		_, err := fmt.Fprintf(w, "%s%s\terror\tinternal/queue_sender.go:57\tExporting failed. Dropping data.\t{"+fields+`, "error": %q, "dropped_items": 200}`+"\n%s",
			info+info, stamp, "googlecloud", fmt.Sprintf(failures[i%len(failures)], i), frame+frame+frame)
		if err != nil {
			return err
		}
	}
	return nil
}
