package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// used runs a child that reports a usage.
func used(ctx context.Context, role string, args ...string) (u usage, err error) {
	cmd, err := child(ctx, role, args...)
	if err != nil {
		return u, err
	}
	out, err := cmd.Output()
	if err != nil {
		return u, err
	}
	err = json.Unmarshal(out, &u)
	return u, err
}

// tsgate runs the command line, discards its output, and checks its exit code.
func (b *bench) tsgate(ctx context.Context, exit int, args ...string) (usage, error) {
	u, err := used(ctx, roleLaunch, append([]string{b.workspace.Tsgate}, args...)...)
	if err == nil && u.Exit != exit {
		err = fmt.Errorf("tsgate %q exited %d, not %d: %s", args, u.Exit, exit, u.Stderr)
	}
	return u, err
}

// file makes a file in the benchmark's folder, and returns its path.
func (b *bench) file(name string, fill func(io.Writer) error) (string, error) {
	f, err := os.Create(filepath.Join(b.dir, name))
	if err != nil {
		return "", err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	return f.Name(), errors.Join(fill(w), w.Flush(), f.Close())
}

func jsonLines(requests []*request) func(io.Writer) error {
	return func(w io.Writer) error {
		for _, req := range requests {
			line, err := protojson.Marshal(req)
			if err != nil {
				return err
			}
			if _, err := w.Write(append(line, '\n')); err != nil {
				return err
			}
		}
		return nil
	}
}

func (b *bench) lintTime(ctx context.Context, mix work.Mix) ([]row, error) {
	path, err := b.file("fleet.jsonl", jsonLines(work.Requests(b.fleet(mix))))
	if err != nil {
		return nil, err
	}
	return b.lintAgainst(ctx, path, roleProtojson, "`tsgate lint`", "`protojson.Unmarshal`", atMost(0.5))
}

// lintOTLP gives lint exports that the Telemetry API would take: each has 100 points and a resource of its own.
func (b *bench) lintOTLP(ctx context.Context, mix work.Mix) ([]row, error) {
	path, err := b.file("fleet.otlp.jsonl", func(w io.Writer) error {
		start, end := epoch()
		for first := 0; first < b.fleetSize(); first += 100 {
			var series []*monitoringpb.TimeSeries
			for i := range 100 {
				series = append(series, mix.Series(first+i, start, end))
			}
			export := peer.CollectorMetrics(series)
			resource := export.ResourceMetrics().At(0).Resource().Attributes()
			resource.PutStr("gcp.project_id", work.Project)
			resource.PutStr("service.instance.id", strconv.Itoa(first))
			line, err := (&pmetric.JSONMarshaler{}).MarshalMetrics(export)
			if err != nil {
				return err
			}
			if _, err := w.Write(append(line, '\n')); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return b.lintAgainst(ctx, path, rolePdata, "`tsgate lint` of OTLP/JSON", "`pdata` unmarshalling it", atMost(1.5))
}

// lintAgainst compares lint with a role that only unmarshals the same file.
func (b *bench) lintAgainst(ctx context.Context, path, role, ourName, theirName string, goal target) ([]row, error) {
	var wall, theirWall, cpu, theirCPU figures
	for range b.samples {
		theirs, err1 := used(ctx, role, path)
		ours, err2 := b.tsgate(ctx, 0, "lint", path)
		if err := errors.Join(err1, err2); err != nil {
			return nil, err
		}
		wall.add(ours.Wall.Seconds())
		cpu.add(ours.CPU.Seconds())
		theirWall.add(theirs.Wall.Seconds())
		theirCPU.add(theirs.CPU.Seconds())
	}
	return []row{
		ratio(ourName+": time against "+theirName+" on one thread", wall, theirWall, "s", goal),
		ratio(ourName+": CPU against the same", cpu, theirCPU, "s", target{}),
	}, nil
}
