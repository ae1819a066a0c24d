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

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/encoding/protojson"
)

type request = monitoringpb.CreateTimeSeriesRequest

// run runs a command line with that file as its input, discards its output, and checks its exit code.
func run(ctx context.Context, input string, exit int, line ...string) (u usage, err error) {
	cmd, err := child(ctx, roleLaunch, line...)
	if err != nil {
		return u, err
	}
	stdin, err := os.Open(input)
	if err != nil {
		return u, err
	}
	cmd.Stdin = stdin
	out, err := cmd.Output()
	if err := errors.Join(err, stdin.Close()); err != nil {
		return u, err
	}
	if err = json.Unmarshal(out, &u); err == nil && u.Exit != exit {
		err = fmt.Errorf("%q exited %d, not %d: %s", line, u.Exit, exit, u.Stderr)
	}
	return u, err
}

func (b *bench) tsgate(ctx context.Context, exit int, args ...string) (usage, error) {
	return run(ctx, os.DevNull, exit, append([]string{b.workspace.Tsgate}, args...)...)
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
