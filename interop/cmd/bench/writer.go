package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"time"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/writer"
)

const rateUnit = "thousand points/s"

// writerCPU keeps both clients open on one input, so both run on the same heap. A sample
// is several flushes with no forced collection, so that each side pays for its garbage.
func (b *bench) writerCPU(ctx context.Context, mix work.Mix) ([]row, error) {
	const flushes = 8
	r, series := newRig(ctx, roleSink, "0s"), b.fleet(mix)
	w, plain := r.writer(writer.Config{}), r.peer(peer.Plain)
	r.flush(plain, series[:work.RequestSize], 1) // to connect
	r.flush(w, series, 1)

	var ours, theirs, allocs, theirAllocs figures
	for range b.manySamples() {
		p, o := r.flush(plain, series, flushes), r.flush(w, series, flushes)
		theirs.add(microsEach(p.cpu, p.points))
		ours.add(microsEach(o.cpu, o.points))
		theirAllocs.add(float64(p.allocs) / float64(p.points))
		allocs.add(float64(o.allocs) / float64(o.points))
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{
		ratio("Writer: CPU against the plain client", ours, theirs, "µs a point", atMost(0.5)),
		{"Writer: allocations a point", allocs.median(), "", atMost(4), fmt.Sprintf("the plain client: %.0f", theirAllocs.median())},
	}, nil
}

// writerNewSeries measures the first flush of a new writer in each sample.
func (b *bench) writerNewSeries(ctx context.Context, mix work.Mix) ([]row, error) {
	series := b.fleet(mix)
	var ours, theirs figures
	for range b.samples {
		r := newRig(ctx, roleSink, "0s")
		plain, w := r.peer(peer.Plain), r.writer(writer.Config{})
		plain.collectFirst, w.collectFirst = true, true
		theirs.add(microsEach(r.flush(plain, series, 1).cpu, len(series)))
		ours.add(microsEach(r.flush(w, series, 1).cpu, len(series)))
		if err := r.close(); err != nil {
			return nil, err
		}
	}
	return []row{ratio("Writer: CPU against the plain client, when every series is new", ours, theirs, "µs a point", atMost(0.6))}, nil
}

func (b *bench) exporterCPU(ctx context.Context, mix work.Mix) ([]row, error) {
	const flushes = 2
	r, series := newRig(ctx, roleSink, "0s"), b.fleet(mix)
	exporter, googles := r.peer(peer.OTelExporter), r.peer(peer.OTel)
	exporter.collectFirst, googles.collectFirst = true, true
	r.flush(googles, series[:work.RequestSize], 1) // to connect
	r.flush(exporter, series, 1)
	var ours, theirs figures
	for range b.samples {
		theirs.add(cpuEach(r.flush(googles, series, flushes)))
		ours.add(cpuEach(r.flush(exporter, series, flushes)))
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("`otelexporter`: CPU against `exporter/metric`", ours, theirs, "µs a point", atMost(0.6))}, nil
}

func throughput(latency time.Duration, goal float64) func(*bench, context.Context, work.Mix) ([]row, error) {
	return func(b *bench, ctx context.Context, mix work.Mix) ([]row, error) {
		r, series := newRig(ctx, roleSink, latency.String()), b.fleet(mix)
		w := r.writer(writer.Config{})
		w.collectFirst = true
		r.flush(w, series, 1)
		peers := []peer.Peer{peer.Plain, peer.Collector, peer.OTel}
		senders, rates := make([]sender, len(peers)), make([]float64, len(peers))
		for i, p := range peers {
			senders[i] = r.peer(p)
			senders[i].collectFirst = true
			r.flush(senders[i], series[:work.RequestSize], 1) // to connect
			rates[i] = r.flush(senders[i], series, 1).rate()
		}
		if r.err != nil {
			return nil, r.close()
		}
		best := senders[slices.Index(rates, slices.Max(rates))]

		var ours, fastest, fullness figures
		for range b.samples {
			fastest.add(r.flush(best, series, 1).rate())
			o := r.flush(w, series, 1)
			ours.add(o.rate())
			fullness.add(100 * float64(o.points) / float64(o.requests*work.RequestSize))
		}
		if err := r.close(); err != nil {
			return nil, err
		}
		at := fmt.Sprintf("Writer at %d ms: ", latency.Milliseconds())
		speed := ratio(at+"throughput against the fastest peer", ours, fastest, rateUnit, atLeast(goal))
		for i, p := range peers {
			speed.detail += fmt.Sprintf("; %s %.0f", p.Name, rates[i])
		}
		return []row{speed, {what: at + "how full its requests are", value: fullness.median(), unit: "%", target: atLeast(95)}}, nil
	}
}

// spool gives the write-ahead log a short input, which favours it: it slows as its backlog grows.
// The log is measured once, because it is so slow.
func (b *bench) spool(ctx context.Context, mix work.Mix) ([]row, error) {
	dir := filepath.Join(b.dir, "spool")
	r, series := newRig(ctx, roleSink, "0s"), b.fleet(mix)
	few := slices.Concat(work.ByPod(series)...)[:b.size(20_000)]
	w := r.writer(writer.Config{SpoolDir: filepath.Join(dir, "writer")})
	alone := w
	alone.callers = 1
	r.flush(w, series, 1)

	var ours, oursAlone, theirs figures
	logRate := r.flush(r.withWAL(filepath.Join(dir, "log")), few, 1).rate()
	for range b.samples {
		theirs.add(logRate)
		ours.add(r.flush(w, series, 1).rate())
		oursAlone.add(r.flush(alone, series, 1).rate())
	}
	if err := errors.Join(r.close(), os.RemoveAll(dir)); err != nil {
		return nil, err
	}
	what := fmt.Sprintf("Writer with the spool: throughput against the Collector's write-ahead log, given %d series", len(few))
	return []row{
		ratio(what, ours, theirs, rateUnit, atLeast(20)),
		ratio("The same, with one goroutine that calls `Write`", oursAlone, theirs, rateUnit, target{}),
	}, nil
}

// contention counts against the callers every wait for a mutex in the process, gRPC's
// included. With a single lock the share would be over 90%.
func (b *bench) contention(ctx context.Context, mix work.Mix) ([]row, error) {
	r, series := newRig(ctx, roleSink, "0s"), b.fleet(mix)
	w := r.writer(writer.Config{})
	r.flush(w, series, 1)
	var share figures
	for range b.samples {
		before := mutexWait()
		o := r.flush(w, series, 2)
		share.add(100 * (mutexWait() - before) / (callers * o.wall.Seconds()))
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{{what: "`Write` from 16 goroutines: share of their time spent waiting for locks", value: share.median(), unit: "%", target: atMost(25)}}, nil
}

func mutexWait() (seconds float64) {
	sample := []metrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64()
}

// idle measures the whole process, so its target leaves room for the Go runtime.
func (b *bench) idle(ctx context.Context, mix work.Mix) ([]row, error) {
	r := newRig(ctx, roleSink, "0s")
	r.flush(r.writer(writer.Config{}), b.fleet(mix), 1)
	debug.FreeOSMemory() // or the runtime would do so in the background
	var share figures
	for range b.samples {
		before := cpuTime()
		time.Sleep(time.Second)
		share.add(100 * (cpuTime() - before).Seconds())
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{{what: "Idle writer, after a flush: share of a core", value: share.median(), unit: "%", target: atMost(0.1)}}, nil
}

func (b *bench) emulatorCPU(ctx context.Context, mix work.Mix) ([]row, error) {
	series := b.fleet(mix)
	full, bare := newRig(ctx, roleEmulator, "0s"), newRig(ctx, roleUnmarshal, "0s")
	toFull, toBare := full.peer(peer.Plain), bare.peer(peer.Plain)
	full.flush(toFull, series, 1)
	bare.flush(toBare, series, 1)
	var ours, theirs figures
	for range b.manySamples() {
		theirs.add(microsEach(bare.flush(toBare, series, 1).serverCPU, len(series)))
		ours.add(microsEach(full.flush(toFull, series, 1).serverCPU, len(series)))
	}
	if err := errors.Join(full.close(), bare.close()); err != nil {
		return nil, err
	}
	return []row{ratio("Emulator: CPU against a server that only unmarshals", ours, theirs, "µs a point", atMost(1.5))}, nil
}
