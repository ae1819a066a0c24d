package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// compare sends each sample through both forwarders in turn, after one flush that warms them up.
func (b *bench) compare(r *rig, relay, other forwarder, flush *encodedFlush, figure func(flushCost) float64) (ours, theirs figures) {
	const flushes = 4
	r.forward(other, flush, 1)
	r.forward(relay, flush, 1)
	for range b.samples {
		theirs.add(figure(r.forward(other, flush, flushes)))
		ours.add(figure(r.forward(relay, flush, flushes)))
	}
	return ours, theirs
}

func cpuEach(c flushCost) float64 { return microsEach(c.cpu, c.points) }

func (b *bench) relayOTLP(ctx context.Context, mix work.Mix) ([]row, error) {
	r, flush := newRig(ctx, roleSink, "0s"), encodeOTLP(b.fleet(mix))
	relay, _ := r.relay(b.workspace, program.RelayConfig{})
	collector := r.collector(b.workspace, memoryQueue)
	ourPeak, theirPeak := r.watch(relay), r.watch(collector)
	ours, theirs := b.compare(r, relay, collector, flush, cpuEach)

	memory := ratio(fmt.Sprintf("The same: peak memory with %d series, without file pages", flush.points),
		figures{float64(ourPeak()) / 1e6}, figures{float64(theirPeak()) / 1e6}, "MB", atMost(0.5))
	memory.detail += fmt.Sprintf("; with them, %d against %d", r.memory(relay, peakResident)/1e6, r.memory(collector, peakResident)/1e6)
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("Relay, OTLP in: CPU against a Collector with its queue in memory", ours, theirs, "µs a point", atMost(0.6)), memory}, nil
}

func (b *bench) relayThroughput(ctx context.Context, mix work.Mix) ([]row, error) {
	r := newRig(ctx, roleSink, "50ms")
	relay, _ := r.relay(b.workspace, program.RelayConfig{})
	ours, theirs := b.compare(r, relay, r.collector(b.workspace, persistentQueue), encodeOTLP(b.fleet(mix)), flushCost.rate)
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("Relay, OTLP in, at 50 ms: throughput against a Collector with a persistent queue that syncs", ours, theirs, rateUnit, atLeast(2.5))}, nil
}

func (b *bench) relaySeries(ctx context.Context, mix work.Mix) ([]row, error) {
	r := newRig(ctx, roleSink, "0s")
	relay, _ := r.relay(b.workspace, program.RelayConfig{})
	ours, theirs := b.compare(r, relay, r.proxy(), encodeSeries(b.fleet(mix)), cpuEach)
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("Relay, `CreateTimeSeries` in: CPU against a proxy on the plain client", ours, theirs, "µs a point", atMost(0.8))}, nil
}

// relayAck compares two 99th percentiles, of the same requests at the same pace. The file is on the spool's disk.
func (b *bench) relayAck(ctx context.Context, mix work.Mix) (_ []row, err error) {
	file, err := os.Create(filepath.Join(b.dir, "synced"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	start, end := epoch()
	r, flush := newRig(ctx, roleSink, "0s"), encodeSeries(mix.Fleet(b.size(40_000), start, end))
	relay, _ := r.relay(b.workspace, program.RelayConfig{})
	r.forward(relay, flush, 1)

	var ours, theirs figures
	for range b.samples {
		flush.advance()
		theirs.add(read(r, func() (float64, error) {
			return slowestPercent(flush.requests, func(wire []byte) error {
				_, err := file.Write(wire)
				return errors.Join(err, file.Sync())
			})
		}))
		ours.add(read(r, func() (float64, error) {
			return slowestPercent(flush.requests, func(wire []byte) error { return flush.call(ctx, relay.conn, wire) })
		}))
	}
	r.await((b.samples + 1) * flush.points)
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("Relay at 10,000 points a second: 99th percentile time to acknowledge 200 points, against that of one write and sync",
		ours, theirs, "ms", atMost(5))}, nil
}

// slowestPercent starts a request every 20 ms, whether or not the last has ended, and
// returns the 99th percentile of their times in milliseconds.
func slowestPercent(requests [][]byte, send func([]byte) error) (float64, error) {
	const interval = time.Second * work.RequestSize / 10_000
	var group sync.WaitGroup
	times, errs := make([]float64, len(requests)), make([]error, len(requests))
	tick := time.Tick(interval)
	for i, wire := range requests {
		<-tick
		group.Go(func() {
			began := time.Now()
			errs[i] = send(wire)
			times[i] = time.Since(began).Seconds() * 1e3
		})
	}
	group.Wait()
	slices.Sort(times)
	return times[(len(times)*99+99)/100-1], errors.Join(errs...)
}

// relayIdle measures a relay that has delivered one pod's export. The window is long
// enough for the relay to give its unused memory back, and counts the CPU that this takes.
func (b *bench) relayIdle(ctx context.Context, mix work.Mix) ([]row, error) {
	const window = 90 * time.Second
	start, end := epoch()
	r := newRig(ctx, roleSink, "0s")
	relay, _ := r.relay(b.workspace, program.RelayConfig{})
	r.forward(relay, encodeOTLP(mix.Fleet(work.PerPod, start, end)), 1)
	time.Sleep(time.Second) // for the spool to record the delivery
	before, atFirst := r.cpu(relay), r.memory(relay, resident)
	time.Sleep(window)
	share := 100 * (r.cpu(relay) - before).Seconds() / window.Seconds()
	memory := megabytes("Idle relay: resident", r.memory(relay, resident), atMost(30),
		fmt.Sprintf("%d without file pages; %.1f a second after the export", r.memory(relay, anonymous)/1e6, float64(atFirst)/1e6))
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{memory, {what: "Idle relay: share of a core", value: share, unit: "%", target: atMost(0.1)}}, nil
}
