package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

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
	if b.binary == "" {
		binary := filepath.Join(b.dir, "tsgate")
		build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/tsgate")
		if out, err := build.CombinedOutput(); err != nil {
			return usage{}, fmt.Errorf("building ../cmd/tsgate: %w: %s", err, out)
		}
		b.binary = binary
	}
	u, err := used(ctx, roleLaunch, append([]string{b.binary}, args...)...)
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
	path, err := b.file("fleet.jsonl", jsonLines(work.Requests(fleet(mix))))
	if err != nil {
		return nil, err
	}
	var wall, theirWall, cpu, theirCPU figures
	for range b.samples {
		theirs, err1 := used(ctx, roleProtojson, path)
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
		ratio("`tsgate lint`: time against `protojson.Unmarshal` on one thread", wall, theirWall, "s", atMost(0.5)),
		ratio("`tsgate lint`: CPU against the same", cpu, theirCPU, "s", target{}),
	}, nil
}

// lintMemory is measured once, for its size.
func (b *bench) lintMemory(ctx context.Context, mix work.Mix) (_ []row, err error) {
	const size = 1 << 30
	start, end := epoch()
	var flush bytes.Buffer
	if err := jsonLines(work.Requests(mix.Fleet(fleetSize, start, end)))(&flush); err != nil {
		return nil, err
	}
	// Each flush is the first with a later end time, which is far quicker than marshalling it.
	stamp := func(t time.Time) []byte { return []byte(t.UTC().Format("2006-01-02T15:04:05")) }
	path, err := b.file("large.jsonl", func(w io.Writer) error {
		for written, at := 0, end; written < size; written, at = written+flush.Len(), at.Add(period) {
			if _, err := w.Write(bytes.ReplaceAll(flush.Bytes(), stamp(end), stamp(at))); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	u, err := b.tsgate(ctx, 0, "lint", path)
	if err := errors.Join(err, os.Remove(path)); err != nil {
		return nil, err
	}
	return []row{{
		"`tsgate lint` of 1 GB that holds 100,000 series: peak resident", float64(u.PeakKiB) * 1024 / 1e6, " MB",
		under(200), fmt.Sprintf("in %.1f s", u.Wall.Seconds()),
	}}, nil
}
