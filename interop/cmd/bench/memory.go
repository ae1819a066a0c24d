package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// The memory rows are measured once, because their inputs are large.

// memoryBound is what write, batch and serve may use on any input.
var memoryBound = under(400)

// smallContainer is the heap limit that the relay chooses in a container of 128 MiB. Making a
// cgroup would need privileges.
const smallContainer = "GOMEMLIMIT=78MiB"

// smallContainerBound leaves 24 MiB of that container for the program's file pages.
var smallContainerBound = under(109)

// largeFlushes makes 2,000,000 points, or over 1 GB of JSON, of the usual series.
const largeFlushes = 20

// largeFile returns the path of that input, which it writes on first use.
func (b *bench) largeFile(mix work.Mix) (string, error) {
	name := "large " + mix.Name + ".jsonl"
	if _, err := os.Stat(filepath.Join(b.dir, name)); err == nil {
		return filepath.Join(b.dir, name), nil
	}
	start, end := epoch()
	var flush bytes.Buffer
	if err := jsonLines(work.Requests(mix.Fleet(b.fleetSize(), start, end)))(&flush); err != nil {
		return "", err
	}
	// Each flush is the first with a later end time, which is far quicker than marshalling it.
	stamp := func(t time.Time) []byte { return []byte(t.UTC().Format("2006-01-02T15:04:05")) }
	return b.file(name, func(w io.Writer) error {
		for i := range largeFlushes {
			if _, err := w.Write(bytes.ReplaceAll(flush.Bytes(), stamp(end), stamp(end.Add(time.Duration(i)*period)))); err != nil {
				return err
			}
		}
		return nil
	})
}

// commandMemory runs tsgate, and gives its peak as a row.
func (b *bench) commandMemory(ctx context.Context, what string, bound target, exit int, args ...string) ([]row, error) {
	u, err := b.tsgate(ctx, exit, args...)
	if err != nil {
		return nil, err
	}
	return []row{megabytes(what+": peak resident", u.PeakKiB<<10, bound, fmt.Sprintf("in %.1f s", u.Wall.Seconds()))}, nil
}

func (b *bench) lintMemory(ctx context.Context, mix work.Mix) ([]row, error) {
	path, err := b.largeFile(mix)
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("`tsgate lint` of %d points of %d series", largeFlushes*b.fleetSize(), b.fleetSize())
	return b.commandMemory(ctx, what, under(200), 0, "lint", path)
}

func (b *bench) batchMemory(ctx context.Context, mix work.Mix) ([]row, error) {
	size := b.size(400_000)
	path, err := b.file("wide.jsonl", jsonLines(manySeries(mix, size)))
	if err != nil {
		return nil, err
	}
	rows, err := b.commandMemory(ctx, fmt.Sprintf("`tsgate batch` of %d series", size), memoryBound, 0, "batch", path)
	return rows, errors.Join(err, os.Remove(path))
}

// writeMemory ends the outage once the command is only waiting for the service, and lets it finish.
func (b *bench) writeMemory(ctx context.Context, mix work.Mix) (_ []row, err error) {
	path, err := b.largeFile(mix)
	if err != nil {
		return nil, err
	}
	r, spool := newRig(ctx, roleSink, "0s"), filepath.Join(b.dir, "write-spool")
	defer func() { err = errors.Join(err, r.close(), os.RemoveAll(spool)) }()
	if r.command(beginOutage); r.err != nil {
		return nil, nil
	}
	write, err := b.workspace.Start(exec.CommandContext(ctx, b.workspace.Tsgate,
		"write", "--endpoint", r.addr, "--insecure", "--spool", spool, "--format", "json", path))
	if err != nil {
		return nil, err
	}
	defer write.Kill()
	stopWatching := watchMemory(write.Pid())
	idleErr := awaitIdle(ctx, write.Pid())
	r.command(endOutage)
	_, waitErr := write.Wait()
	peak, _ := stopWatching() // its last reading fails, since the process has ended
	if err := errors.Join(idleErr, waitErr); err != nil {
		return nil, err
	}
	points := largeFlushes * b.fleetSize()
	if out := write.Output(); peak == 0 || !strings.Contains(out, fmt.Sprintf(`"written":%d,`, points)) {
		return nil, fmt.Errorf("write peaked at %d bytes, and was to deliver %d points: %s", peak, points, out[max(0, len(out)-500):])
	}
	return []row{megabytes(fmt.Sprintf("`tsgate write --spool` of %d points through an outage: peak without file pages", points), peak, memoryBound, "")}, nil
}

// awaitIdle waits until a process has used under 1% of a core for two seconds.
func awaitIdle(ctx context.Context, pid int) error {
	const window = 2 * time.Second
	last := -window
	return program.Poll(ctx, window, func() (bool, error) {
		now, err := processCPU(pid)
		idle := now-last < window/100
		last = now
		return idle, err
	})
}

func (b *bench) rejectedMemory(ctx context.Context, mix work.Mix) ([]row, error) {
	path, err := b.largeFile(mix)
	if err != nil {
		return nil, err
	}
	const what = "`tsgate %s` of %d points, all rejected"
	points := largeFlushes * b.fleetSize()
	nextWeek := time.Now().AddDate(0, 0, 7).Format(time.RFC3339) // by then every point is too old
	var rows []row
	for _, command := range []string{"batch", "write --dry-run"} {
		more, err := b.commandMemory(ctx, fmt.Sprintf(what, command, points), memoryBound, 1, append(strings.Fields(command), "--now", nextWeek, path)...)
		if rows = append(rows, more...); err != nil {
			return rows, err
		}
	}

	relay := b.usualRelay(ctx, otlpLoad(mix, b.fleetSize(), 1, time.Now().AddDate(0, 0, -7)))
	peak := relay.watchMemory()
	for range largeFlushes {
		relay.offer(relay.load.next())
	}
	if stats := read(relay.rig, func() (program.RelayStats, error) { return relay.relay.Stats(ctx) }); relay.err == nil && stats.Rejected != points {
		relay.err = fmt.Errorf("%d points were a week old, and %d were rejected", points, stats.Rejected)
	}
	return relay.result(append(rows, megabytes(fmt.Sprintf(what+": peak without file pages", "serve", points), peak(), memoryBound, ""))...)
}

// streamsMemory reads the total back from an emulator.
func (b *bench) streamsMemory(ctx context.Context, _ work.Mix) ([]row, error) {
	relay := b.relay(newRig(ctx, roleEmulator, "0s"), shortStreams(), program.RelayConfig{})
	peak := relay.watchMemory()
	for relay.due < b.size(1_000_000) {
		relay.offer(relay.load.next())
	}
	memory := megabytes(fmt.Sprintf("Relay with %d short streams on one series: peak without file pages", relay.due), peak(), memoryBound, "")
	if relay.err == nil {
		relay.err = relay.process.Stop() // which sends the point that is held back
	}
	if total := relay.counts().Total; relay.err == nil && total != int64(relay.due) {
		relay.err = fmt.Errorf("%d streams counted 1 each, and the stored total is %d", relay.due, total)
	}
	return relay.result(memory)
}
