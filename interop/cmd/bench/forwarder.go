package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// forwarder is a process that takes points and sends them to a rig's server: a relay, a Collector or a proxy.
type forwarder struct {
	pid  int
	conn *grpc.ClientConn
}

func (r *rig) connect(pid int, addr string) forwarder {
	conn, err := program.Dial(addr)
	if r.err = err; err != nil {
		return forwarder{}
	}
	r.closers = append(r.closers, func(context.Context) error { return conn.Close() })
	return forwarder{pid, conn}
}

// relay starts `tsgate serve` with its spool on, and its defaults except for config.
func (r *rig) relay(w *program.Workspace, config program.RelayConfig) (forwarder, *program.Relay) {
	if r.err != nil {
		return forwarder{}, nil
	}
	config.Service, config.Flags = r.addr, append(config.Flags, "--project", work.Project)
	relay, err := w.StartRelay(r.ctx, config)
	if r.err = err; err != nil {
		return forwarder{}, nil
	}
	r.closers = append(r.closers, func(context.Context) error { relay.Kill(); return nil })
	return r.connect(relay.Pid(), relay.GRPC), relay
}

// collectorYAML turns off the work that a Collector can do without: descriptors, start-time
// normalization and, in [program.Workspace.StartCollector], its own metrics. It has no
// processor. Its queue makes a sender wait, as the relay does, when it is full.
const collectorYAML = `
extensions:
  file_storage: {directory: %q, fsync: true}
exporters:
  googlecloud:
    project: %s
    metric: {endpoint: %q, use_insecure: true, skip_create_descriptor: true, cumulative_normalization: false}
    sending_queue: {block_on_overflow: true, %s}
service:
  extensions: [file_storage]
  pipelines:
    metrics: {receivers: [otlp], exporters: [googlecloud]}
`

// The Collector's queue settings. The persistent queue has enough consumers that latency does not limit it.
const (
	memoryQueue     = "enabled: true"
	persistentQueue = "storage: file_storage, num_consumers: 64"
)

func (r *rig) collector(w *program.Workspace, queue string) forwarder {
	if r.err != nil {
		return forwarder{}
	}
	dir, err := w.NewDir()
	if r.err = err; err != nil {
		return forwarder{}
	}
	collector, err := w.StartCollector(r.ctx, fmt.Sprintf(collectorYAML, dir, work.Project, r.addr, queue))
	if r.err = err; err != nil {
		return forwarder{}
	}
	r.closers = append(r.closers, func(context.Context) error { collector.Kill(); return nil })
	return r.connect(collector.Pid(), collector.OTLP)
}

func (r *rig) proxy() forwarder {
	if r.err != nil {
		return forwarder{}
	}
	proxy := newRig(r.ctx, roleProxy, r.addr)
	r.closers = append(r.closers, func(context.Context) error { return proxy.close() })
	if r.err = proxy.err; r.err != nil {
		return forwarder{}
	}
	return r.connect(proxy.pid, proxy.addr)
}

// read returns one reading of a process, and keeps its error in the rig.
func read[T any](r *rig, reading func() (T, error)) (value T) {
	if r.err == nil {
		value, r.err = reading()
	}
	return value
}

func (r *rig) cpu(f forwarder) time.Duration {
	return read(r, func() (time.Duration, error) { return processCPU(f.pid) })
}

func (r *rig) memory(f forwarder, field string) int64 {
	return read(r, func() (int64, error) { return processMemory(f.pid, field) })
}

// watch is watchMemory for a forwarder.
func (r *rig) watch(f forwarder) (peak func() int64) {
	stop := watchMemory(f.pid)
	return func() int64 {
		highest, err := stop()
		return read(r, func() (int64, error) { return highest, err })
	}
}

// offer sends the flush as it is, and returns once f has acknowledged all of it.
func (r *rig) offer(f forwarder, flush *encodedFlush) {
	if r.err == nil {
		r.err = inParallel(callers, flush.requests, func(wire []byte) error { return flush.call(r.ctx, f.conn, wire) })
	}
}

// await waits until the server has counted exactly that many points since it started.
func (r *rig) await(points int) {
	if r.err != nil {
		return
	}
	var arrived int
	err := program.Poll(r.ctx, 5*time.Millisecond, func() (bool, error) {
		arrived = r.counts().Series
		return arrived >= points, r.err
	})
	if arrived != points {
		r.err = errors.Join(err, fmt.Errorf("%d points were sent, and %d arrived", points, arrived))
	}
}

// forward sends that many flushes through f, and waits for each to arrive. The cost is f's.
func (r *rig) forward(f forwarder, flush *encodedFlush, times int) (c flushCost) {
	arrived, cpu := r.counts().Series, r.cpu(f)
	for range times {
		flush.advance()
		began := time.Now()
		r.offer(f, flush)
		c.points += flush.points
		r.await(arrived + c.points)
		c.wall += time.Since(began)
	}
	c.cpu = r.cpu(f) - cpu
	return c
}
