package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"google.golang.org/grpc"

	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// A forwarder is a process that takes a load and sends it to a rig's server: a relay, a
// Collector or vmagent. It has the rig to itself.
type forwarder struct {
	*rig
	load    load
	process *program.Process
	conn    *grpc.ClientConn
	url     string
	// relay is nil for the other programs.
	relay *program.Relay
	// due is how many points the server is to have counted.
	due int
}

// launch runs start with a folder of its own, which is removed when the rig closes.
func (b *bench) launch(r *rig, l load, start func(f *forwarder, dir string) error) *forwarder {
	f := &forwarder{rig: r, load: l}
	dir := read(r, b.workspace.NewDir)
	if r.err != nil {
		return f
	}
	r.err = start(f, dir)
	r.closers = append(r.closers, func(context.Context) (err error) {
		if f.conn != nil {
			err = f.conn.Close()
		}
		if f.process != nil {
			f.process.Kill()
		}
		if f.relay != nil {
			err = errors.Join(err, os.RemoveAll(f.relay.Spool))
		}
		return errors.Join(err, os.RemoveAll(dir))
	})
	return f
}

// relay starts `tsgate serve` with its spool on, and its defaults except for config.
func (b *bench) relay(r *rig, l load, config program.RelayConfig) *forwarder {
	return b.launch(r, l, func(f *forwarder, _ string) (err error) {
		config.Service, config.Flags = r.addr, append(config.Flags, "--project", work.Project)
		if f.relay, err = b.workspace.StartRelay(r.ctx, config); err != nil {
			return err
		}
		f.process, f.url = f.relay.Process, f.relay.HTTP
		f.conn, err = program.Dial(f.relay.GRPC)
		return err
	})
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

func (b *bench) collector(r *rig, l load, queue string) *forwarder {
	return b.launch(r, l, func(f *forwarder, dir string) error {
		collector, err := b.workspace.StartCollector(r.ctx, fmt.Sprintf(collectorYAML, dir, work.Project, r.addr, queue))
		if err != nil {
			return err
		}
		f.process = collector.Process
		f.conn, err = program.Dial(collector.OTLP)
		return err
	})
}

// vmagent starts the one on the PATH, with its defaults.
func (b *bench) vmagent(r *rig, l load) *forwarder {
	return b.launch(r, l, func(f *forwarder, dir string) error {
		// Given port 0, vmagent does not say which port it took.
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		addr := free.Addr().String()
		if err := free.Close(); err != nil {
			return err
		}
		f.url = "http://" + addr
		f.process, err = b.workspace.Start(exec.CommandContext(r.ctx, "vmagent",
			"-httpListenAddr", addr, "-remoteWrite.url", "http://"+r.addr+"/api/v1/write", "-remoteWrite.tmpDataPath", dir))
		if err != nil {
			return err
		}
		return program.Poll(r.ctx, 50*time.Millisecond, func() (bool, error) {
			conn, err := net.Dial("tcp", addr)
			return err == nil && conn.Close() == nil, nil
		})
	})
}

// read returns one reading, and keeps its error in the rig.
func read[T any](r *rig, reading func() (T, error)) (value T) {
	if r.err == nil {
		value, r.err = reading()
	}
	return value
}

func (f *forwarder) cpu() time.Duration {
	return read(f.rig, func() (time.Duration, error) { return processCPU(f.process.Pid()) })
}

func (f *forwarder) memory(field string) int64 {
	return read(f.rig, func() (int64, error) { return processMemory(f.process.Pid(), field) })
}

func (f *forwarder) disk() int64 {
	return read(f.rig, func() (int64, error) { return diskUsage(f.relay.Spool) })
}

func (f *forwarder) watchMemory() (peak func() int64) {
	if f.err != nil {
		return func() int64 { return 0 }
	}
	stop := watchMemory(f.process.Pid())
	return func() int64 {
		highest, err := stop()
		return read(f.rig, func() (int64, error) { return highest, err })
	}
}

// restart kills a relay, and returns how long the next one takes to be ready.
func (f *forwarder) restart() time.Duration {
	time.Sleep(time.Second) // for the spool to record the last deliveries, or they would be counted twice
	return read(f.rig, func() (time.Duration, error) {
		began := time.Now()
		f.relay.Kill()
		err := f.relay.Restart(f.ctx)
		f.process = f.relay.Process
		return time.Since(began), err
	})
}

// offer sends a round, and returns once all of it is acknowledged.
func (f *forwarder) offer(requests [][]byte) {
	if f.due += f.load.points; f.err == nil {
		f.err = inParallel(requests, func(request []byte) error { return f.load.send(f.ctx, f, request) })
	}
}

// await waits until the server has counted exactly the points that are due.
func (f *forwarder) await() {
	if f.err != nil {
		return
	}
	var arrived int
	err := program.Poll(f.ctx, 5*time.Millisecond, func() (bool, error) {
		arrived = f.counts().Series
		return arrived >= f.due, f.err
	})
	if arrived != f.due {
		out := f.process.Output()
		f.err = errors.Join(err, fmt.Errorf("%d points were due, and %d arrived: %s", f.due, arrived, out[max(0, len(out)-2000):]))
	}
}

// forward sends that many rounds, and waits for each to arrive. The cost is the forwarder's.
func (f *forwarder) forward(rounds int) (c roundsCost) {
	cpu := f.cpu()
	for i := 0; i < rounds && f.err == nil; i++ {
		requests := f.load.next()
		began := time.Now()
		f.offer(requests)
		f.await()
		c.points, c.wall = c.points+f.load.points, c.wall+time.Since(began)
	}
	c.cpu = f.cpu() - cpu
	return c
}

// result closes the rig, and returns the rows unless it has failed.
func (r *rig) result(rows ...row) ([]row, error) {
	if err := r.close(); err != nil {
		return nil, err
	}
	return rows, nil
}
