package main

import (
	"context"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// writerCPU keeps both clients open on one input, so both run on the same heap. A sample
// is several flushes with no forced collection, so that each side pays for its garbage.
func (b *bench) writerCPU(ctx context.Context, mix work.Mix) ([]row, error) {
	const flushes = 8
	r, series := newRig(ctx, roleSink, "0s"), b.fleet(mix)
	w, plain := r.writer(), r.peer(peer.Plain)
	r.flush(plain, series[:work.RequestSize], 1) // to connect
	r.flush(w, series, 1)

	var ours, theirs figures
	for range b.manySamples() {
		theirs.add(r.flush(plain, series, flushes).cpuEach())
		ours.add(r.flush(w, series, flushes).cpuEach())
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("Writer: CPU against the plain client", ours, theirs, "µs a point", atMost(0.5))}, nil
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
		theirs.add(r.flush(googles, series, flushes).cpuEach())
		ours.add(r.flush(exporter, series, flushes).cpuEach())
	}
	if err := r.close(); err != nil {
		return nil, err
	}
	return []row{ratio("`otelexporter`: CPU against `exporter/metric`", ours, theirs, "µs a point", atMost(0.6))}, nil
}
