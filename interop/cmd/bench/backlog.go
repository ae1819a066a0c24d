package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// fill sends that many rounds while the service is down.
func (f *forwarder) fill(rounds int) {
	f.command(beginOutage)
	for i := 0; i < rounds && f.err == nil; i++ {
		f.offer(f.load.next())
	}
}

// drain ends the outage. The same series go on getting live points until every point has arrived.
func (f *forwarder) drain() {
	f.command(endOutage)
	const maxRounds = 60
	rounds := 0
	for waiting := f.due - f.counts().Series; waiting > 0 && f.err == nil; {
		f.offer(f.load.next())
		for next := time.Now().Add(period); waiting > 0 && f.err == nil && time.Now().Before(next); waiting = f.due - f.counts().Series {
			time.Sleep(100 * time.Millisecond)
		}
		if rounds++; rounds == maxRounds && waiting > 0 {
			f.err = fmt.Errorf("%d points still wait after %v", waiting, maxRounds*period)
		}
	}
	f.await()
}

// pointOnDisk divides the whole folder by the points. The series are few, so that their state
// is little of it.
func (b *bench) pointOnDisk(ctx context.Context, mix work.Mix) ([]row, error) {
	relay := b.usualRelay(ctx, otlpLoad(mix, b.size(10_000), 1, firstEnd()))
	relay.fill(200)
	time.Sleep(2 * time.Second) // for the spool to delete the state that is replaced
	stats := read(relay.rig, func() (program.RelayStats, error) { return relay.relay.Stats(ctx) })
	goal, points := atMost(40), float64(relay.due)
	if mix.Distributions > 0 {
		goal = atMost(80)
	}
	return relay.result(row{
		"A waiting point on disk", float64(relay.disk()) / points, " bytes", goal,
		fmt.Sprintf("the spool's cap counts %.1f", float64(stats.SpoolBytes)/points),
	})
}

// drainedDisk is the size in bytes that a drained spool must be under. It keeps the totals' state.
const drainedDisk = 100e6

func (b *bench) backlog(ctx context.Context, mix work.Mix) ([]row, error) {
	relay := b.usualRelay(ctx, b.pods(mix))
	peak := relay.watchMemory()
	began := time.Now()
	relay.fill(50)
	points, full, filled := relay.due, relay.disk(), time.Now()
	relay.drain()
	detail := fmt.Sprintf("%d MB on disk; filled in %.0f s, drained in %.0f s", full/1e6, filled.Sub(began).Seconds(), time.Since(filled).Seconds())

	// The spool gives its space back in the background.
	for deadline := time.Now().Add(time.Minute); relay.disk() >= drainedDisk && time.Now().Before(deadline); {
		time.Sleep(time.Second)
	}
	return relay.result(
		megabytes(fmt.Sprintf("Relay that fills and drains a backlog of %d points: peak without file pages", points), peak(), memoryBound, detail),
		megabytes("The same: left on disk", relay.disk(), under(drainedDisk/1e6), ""),
	)
}

func (b *bench) limitedBacklog(ctx context.Context, mix work.Mix) ([]row, error) {
	relay := b.relay(newRig(ctx, roleSink, "0s"), b.pods(mix), program.RelayConfig{Env: []string{smallContainer}})
	peak := relay.watchMemory()
	relay.fill(10)
	what := fmt.Sprintf("Relay with the heap limit of a 128 MiB container, and a backlog of %d points: peak without file pages", relay.due)
	relay.drain()
	return relay.result(megabytes(what, peak(), smallContainerBound, ""))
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
