package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// recovery is what a relay used to go through an outage.
type recovery struct {
	points              int
	peakMemory          int64 // without file pages
	fullDisk, emptyDisk int64
	fill, drain         time.Duration
}

// outage fills a relay's spool to that size while the service is down, and lets it drain.
// Meanwhile the same series go on getting live points. Every point must arrive.
func (b *bench) outage(ctx context.Context, mix work.Mix, config program.RelayConfig, size int64) (rec recovery, err error) {
	r, flush := newRig(ctx, roleSink, "0s"), encodeOTLP(b.fleet(mix))
	relay, process := r.relay(b.workspace, config)
	if r.err != nil {
		return rec, r.close()
	}
	disk := func() int64 { return read(r, func() (int64, error) { return diskUsage(process.Spool) }) }
	send := func() {
		flush.advance()
		r.offer(relay, flush)
		rec.points += flush.points
	}
	peak := r.watch(relay)

	r.command(beginOutage)
	began := time.Now()
	// The count of points bounds the loop, in case the spool does not grow.
	for ; r.err == nil && rec.fullDisk < size && int64(rec.points) < size/20; rec.fullDisk = disk() {
		send()
	}
	rec.fill = time.Since(began)

	r.command(endOutage)
	began = time.Now()
	next := began
	err = program.Poll(ctx, 100*time.Millisecond, func() (bool, error) {
		if time.Now().After(next) {
			next = time.Now().Add(period)
			send()
		}
		return r.counts().Series >= rec.points || r.err != nil, nil
	})
	rec.drain = time.Since(began)
	if err == nil {
		r.await(rec.points)
	}

	// The spool gives its space back in the background.
	for deadline := time.Now().Add(time.Minute); disk() >= drainedDisk && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	rec.emptyDisk, rec.peakMemory = disk(), peak()
	return rec, errors.Join(err, r.close(), os.RemoveAll(process.Spool))
}

// drainedDisk is the size in bytes that a drained spool must be under.
const drainedDisk = 64e6

func (b *bench) backlog(ctx context.Context, mix work.Mix) ([]row, error) {
	rec, err := b.outage(ctx, mix, program.RelayConfig{Flags: []string{"--spool-size", "4GB"}}, int64(2e9*b.scale))
	if err != nil {
		return nil, err
	}
	return []row{
		megabytes(fmt.Sprintf("Relay that fills and drains a backlog of %.1f GB: peak without file pages", float64(rec.fullDisk)/1e9), rec.peakMemory, memoryBound,
			fmt.Sprintf("%d points; filled in %.0f s, drained in %.0f s", rec.points, rec.fill.Seconds(), rec.drain.Seconds())),
		megabytes("The same: left on disk", rec.emptyDisk, under(drainedDisk/1e6), ""),
	}, nil
}

// limitedMemory sets the heap limit that the relay chooses in a container of 128 MB, because
// making a cgroup needs privileges. The relay keeps 24 MiB of the rest for its own file pages.
func (b *bench) limitedMemory(ctx context.Context, mix work.Mix) ([]row, error) {
	rec, err := b.outage(ctx, mix, program.RelayConfig{Env: []string{"GOMEMLIMIT=73MiB"}}, int64(300e6*b.scale))
	if err != nil {
		return nil, err
	}
	return []row{megabytes("Relay with the heap limit of a 128 MB container, through an outage: peak without file pages", rec.peakMemory, under(100),
		fmt.Sprintf("a backlog of %d MB", rec.fullDisk/1e6))}, nil
}

// diskUsage returns the bytes that the files in dir occupy.
func diskUsage(dir string) (total int64, err error) {
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the spool has just removed it
		}
		if err == nil {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	})
	return total, err
}
