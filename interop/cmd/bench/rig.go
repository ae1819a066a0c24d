package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/writer"
)

// callers is how many goroutines call a client, or send to a forwarder.
const callers = 16

func child(ctx context.Context, role string, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, append([]string{"-role", role, "--"}, args...)...)
	cmd.Stderr = os.Stderr
	return cmd, nil
}

// rig is a server process and the clients that write to it. After its first error it
// does nothing, and close returns that error.
type rig struct {
	ctx     context.Context
	err     error
	addr    string
	stdin   io.Writer
	answers *json.Decoder
	closers []func(context.Context) error
}

func newRig(ctx context.Context, role, arg string) *rig {
	r := &rig{ctx: ctx}
	r.err = r.start(role, arg)
	r.addr = r.counts().Addr
	return r
}

func (r *rig) start(role, arg string) error {
	cmd, err := child(r.ctx, role, arg)
	if err != nil {
		return err
	}
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.stdin, r.answers = stdin, json.NewDecoder(stdout)
	r.closers = append(r.closers, func(context.Context) error { return errors.Join(stdin.Close(), cmd.Wait()) })
	return nil
}

func (r *rig) counts() counts { return r.command("") }

// command sends the server one line, and returns its counts.
func (r *rig) command(line string) (t counts) {
	if r.err == nil {
		_, r.err = fmt.Fprintln(r.stdin, line)
	}
	if r.err == nil {
		r.err = r.answers.Decode(&t)
	}
	return t
}

func (r *rig) close() error {
	for _, closer := range slices.Backward(r.closers) {
		r.err = errors.Join(r.err, closer(r.ctx))
	}
	return r.err
}

// sender is a client, and how the benchmark calls it.
type sender struct {
	// split divides a flush into what each call to the client is given.
	split   func([]*monitoringpb.TimeSeries) [][]*monitoringpb.TimeSeries
	prepare func([]*monitoringpb.TimeSeries) peer.Send
	// finish, if set, waits for what the client sends in the background.
	finish func(context.Context) error
	// collectFirst collects garbage before each flush, so that the garbage from building its input is not measured.
	collectFirst bool
}

func fullRequests(series []*monitoringpb.TimeSeries) [][]*monitoringpb.TimeSeries {
	return slices.Collect(slices.Chunk(series, work.RequestSize))
}

// peer opens p. An exporter gets a pod at a time, which fills its requests.
func (r *rig) peer(p peer.Peer) sender {
	if r.err != nil {
		return sender{}
	}
	client, err := p.Open(r.ctx, peer.Settings{Options: peer.Loopback(r.addr), Lean: true})
	if r.err = err; err != nil {
		return sender{}
	}
	r.closers = append(r.closers, client.Close)
	if p.Name == peer.Plain.Name {
		return sender{split: fullRequests, prepare: client.Prepare}
	}
	return sender{split: work.ByPod, prepare: client.Prepare, finish: client.Flush}
}

func (r *rig) writer() sender {
	if r.err != nil {
		return sender{}
	}
	w, err := writer.New(r.ctx, writer.Config{}, peer.Loopback(r.addr)...)
	if r.err = err; err != nil {
		return sender{}
	}
	r.closers = append(r.closers, w.Close)
	prepare := func(series []*monitoringpb.TimeSeries) peer.Send {
		req := work.Request(series...)
		return func(ctx context.Context) error {
			_, err := w.Write(ctx, req)
			return err
		}
	}
	return sender{split: fullRequests, prepare: prepare, finish: w.Flush}
}

// flush sends the next point of every series, that many times, and checks that each arrived.
func (r *rig) flush(s sender, series []*monitoringpb.TimeSeries, times int) (o roundsCost) {
	before := r.counts()
	for i := 0; i < times && r.err == nil; i++ {
		work.Advance(series, period)
		var sends []peer.Send
		for _, part := range s.split(series) {
			sends = append(sends, s.prepare(part))
		}
		if s.collectFirst {
			runtime.GC()
		}
		began, cpu := time.Now(), cpuTime()
		r.err = s.send(r.ctx, sends)
		o = o.plus(roundsCost{wall: time.Since(began), cpu: cpuTime() - cpu})
	}
	o.points = r.counts().Series - before.Series
	if sent := times * len(series); r.err == nil && o.points != sent {
		r.err = fmt.Errorf("%d points were sent, and %d arrived", sent, o.points)
	}
	return o
}

func (s sender) send(ctx context.Context, sends []peer.Send) error {
	err := inParallel(sends, func(send peer.Send) error { return send(ctx) })
	if s.finish != nil {
		err = errors.Join(err, s.finish(ctx))
	}
	return err
}

// inParallel has the callers take the jobs in order.
func inParallel[T any](jobs []T, do func(T) error) error {
	var (
		group errgroup.Group
		taken atomic.Int64
	)
	for range callers {
		group.Go(func() error {
			for n := taken.Add(1); int(n) <= len(jobs); n = taken.Add(1) {
				if err := do(jobs[n-1]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
