package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// sampleRounds is about the time between a relay's checkpoints, so that a sample pays for one.
const sampleRounds = 4

// compare takes each sample from both forwarders in turn, after one round that warms them up.
func compare(samples int, f, other *forwarder, figure func(roundsCost) float64) (ours, theirs figures) {
	other.forward(1)
	f.forward(1)
	for range samples {
		theirs.add(figure(other.forward(sampleRounds)))
		ours.add(figure(f.forward(sampleRounds)))
	}
	return ours, theirs
}

// pods is the usual load.
func (b *bench) pods(mix work.Mix) load { return otlpLoad(mix, b.fleetSize(), 1, firstEnd()) }

// usualRelay has its defaults, and a server that answers at once.
func (b *bench) usualRelay(ctx context.Context, l load, flags ...string) *forwarder {
	return b.relay(newRig(ctx, roleSink, "0s"), l, program.RelayConfig{Flags: flags})
}

func (b *bench) relayOTLP(ctx context.Context, mix work.Mix) ([]row, error) {
	relay, collector := b.usualRelay(ctx, b.pods(mix)), b.collector(newRig(ctx, roleSink, "0s"), b.pods(mix), memoryQueue)
	ourPeak, theirPeak := relay.watchMemory(), collector.watchMemory()
	ours, theirs := compare(b.samples, relay, collector, roundsCost.cpuEach)

	memory := ratio(fmt.Sprintf("The same: peak memory with %d series, without file pages", b.fleetSize()),
		figures{float64(ourPeak()) / 1e6}, figures{float64(theirPeak()) / 1e6}, "MB", atMost(0.5))
	memory.detail += fmt.Sprintf("; with them, %d against %d", relay.memory(peakResident)/1e6, collector.memory(peakResident)/1e6)
	if err := errors.Join(relay.close(), collector.close()); err != nil {
		return nil, err
	}
	return []row{ratio("Relay, OTLP in: CPU against a Collector with its queue in memory", ours, theirs, "µs a point", atMost(0.6)), memory}, nil
}

func (b *bench) relayThroughput(ctx context.Context, mix work.Mix) ([]row, error) {
	relay := b.relay(newRig(ctx, roleSink, "50ms"), b.pods(mix), program.RelayConfig{})
	collector := b.collector(newRig(ctx, roleSink, "50ms"), b.pods(mix), persistentQueue)
	ours, theirs := compare(b.fewSamples(), relay, collector, roundsCost.rate)
	if err := errors.Join(relay.close(), collector.close()); err != nil {
		return nil, err
	}
	const what = "Relay, OTLP in, at 50 ms: throughput against a Collector with a persistent queue that syncs"
	return []row{ratio(what, ours, theirs, "thousand points/s", atLeast(2.5))}, nil
}

func (b *bench) relayWriters(ctx context.Context, mix work.Mix) ([]row, error) {
	const writers = 4
	shared, alone := b.usualRelay(ctx, otlpLoad(mix, b.fleetSize(), writers, firstEnd())), b.usualRelay(ctx, b.pods(mix))
	shared.forward(writers - 1)
	ours, theirs := compare(b.samples, shared, alone, roundsCost.cpuEach)
	if err := errors.Join(shared.close(), alone.close()); err != nil {
		return nil, err
	}
	return []row{ratio("Relay with four writers on each series: CPU against one writer", ours, theirs, "µs a point", atMost(1.2))}, nil
}

// tenTransforms match nothing. Half of them match the metric, and so must look at a label.
func tenTransforms(w io.Writer) error {
	text := bytes.NewBufferString("transforms:\n")
	for i := range 5 {
		fmt.Fprintf(text, "  - {metric: 'workload\\.googleapis\\.com/debug%d\\..*', without: [user_id]}\n", i)
		fmt.Fprintf(text, "  - {metric: '.*', labels: {route: '/internal/v%d/.*'}, drop: true}\n", i)
	}
	_, err := text.WriteTo(w)
	return err
}

func (b *bench) relayTransforms(ctx context.Context, mix work.Mix) ([]row, error) {
	config, err := b.file("transforms.yaml", tenTransforms)
	if err != nil {
		return nil, err
	}
	with, without := b.usualRelay(ctx, b.pods(mix), "--config", config), b.usualRelay(ctx, b.pods(mix))
	ours, theirs := compare(b.manySamples(), with, without, roundsCost.cpuEach)
	if err := errors.Join(with.close(), without.close()); err != nil {
		return nil, err
	}
	return []row{ratio("Relay with ten transforms that do not match: CPU against none", ours, theirs, "µs a point", atMost(1.05))}, nil
}

// relayAck compares two 99th percentiles, of the same requests at the same pace. The file is on
// the spool's disk. A percentile is of all rounds together, which are enough for a checkpoint.
func (b *bench) relayAck(ctx context.Context, mix work.Mix) (_ []row, err error) {
	file, err := os.Create(filepath.Join(b.dir, "synced"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	relay := b.usualRelay(ctx, otlpLoad(mix, b.size(50_000), 1, firstEnd()))
	relay.forward(1)

	var ours, theirs figures
	for range sampleRounds + 2 {
		requests := relay.load.next()
		theirs = append(theirs, read(relay.rig, func() (figures, error) {
			return paced(requests, func(request []byte) error {
				_, err := file.Write(request)
				return errors.Join(err, file.Sync())
			})
		})...)
		ours = append(ours, read(relay.rig, func() (figures, error) {
			return paced(requests, func(request []byte) error { return sendExport(ctx, relay, request) })
		})...)
		relay.due += relay.load.points
	}
	relay.await()
	if err := relay.close(); err != nil {
		return nil, err
	}
	r := ratio("Relay at 10,000 points a second: 99th percentile time to acknowledge an export, against that of one write and sync",
		figures{ours.percentile(99)}, figures{theirs.percentile(99)}, "ms", atMost(8))
	r.detail += fmt.Sprintf("; the medians are %.2g and %.2g", ours.median(), theirs.median())
	return []row{r}, nil
}

// paced starts exports at 10,000 points a second, whether or not the last has ended, and
// returns their times in milliseconds.
func paced(requests [][]byte, send func([]byte) error) (figures, error) {
	var group sync.WaitGroup
	times, errs := make(figures, len(requests)), make([]error, len(requests))
	tick := time.Tick(time.Second * work.PerPod / 10_000)
	for i, request := range requests {
		<-tick
		group.Go(func() {
			began := time.Now()
			errs[i] = send(request)
			times[i] = time.Since(began).Seconds() * 1e3
		})
	}
	group.Wait()
	return times, errors.Join(errs...)
}

// relayIdle measures a relay that has delivered one pod's export. The window is long
// enough for the relay to give its unused memory back, and counts the CPU that this takes.
func (b *bench) relayIdle(ctx context.Context, mix work.Mix) ([]row, error) {
	const window = 85 * time.Second
	relay := b.usualRelay(ctx, otlpLoad(mix, work.PerPod, 1, firstEnd()))
	relay.forward(1)
	time.Sleep(time.Second) // for the spool to record the delivery
	before, atFirst := relay.cpu(), relay.memory(resident)
	time.Sleep(window)
	share := 100 * (relay.cpu() - before).Seconds() / window.Seconds()
	return relay.result(
		megabytes("Idle relay: resident", relay.memory(resident), atMost(36),
			fmt.Sprintf("%.1f without file pages; %.1f a second after the export", float64(relay.memory(anonymous))/1e6, float64(atFirst)/1e6)),
		row{what: "Idle relay: share of a core", value: share, unit: "%", target: atMost(0.1)},
	)
}
