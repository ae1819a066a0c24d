package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/emulator"
)

// The roles in which this program runs as its own child. Each answers in JSON on stdout.
const (
	roleSink      = "sink"      // counts series and discards them, after the latency given
	roleUnmarshal = "unmarshal" // unmarshals requests and discards them
	roleEmulator  = "emulator"
	roleProtojson = "protojson" // times protojson.Unmarshal on a file's lines
	roleLaunch    = "launch"    // runs a command and says what it used
)

// tally is what a server has taken in and used so far.
type tally struct {
	Addr             string
	Requests, Series int
	CPU              time.Duration
}

// usage is what a command used.
type usage struct {
	Wall, CPU time.Duration
	PeakKiB   int64
	Exit      int
	Stderr    string
}

func play(role string, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("role %q needs an argument", role)
	}
	switch role {
	case roleProtojson:
		return timeProtojson(args[0])
	case roleLaunch:
		return launch(args)
	case roleEmulator:
		srv, err := emulator.New(emulator.Config{})
		if err != nil {
			return err
		}
		return serve(srv.ServeGRPC, func() (int, int) { s := srv.Stats(); return s.Requests, s.Accepted })
	case roleSink, roleUnmarshal:
		latency, err := time.ParseDuration(args[0])
		if err != nil {
			return err
		}
		return discard(role == roleUnmarshal, latency)
	}
	return fmt.Errorf("unknown role %q", role)
}

// serve answers each line of stdin with a tally, and ends with stdin.
func serve(server func(net.Listener) error, counts func() (requests, series int)) error {
	// Without it, a server that keeps nothing would collect garbage all the time, and
	// so flatter one that stores points.
	ballast := make([]byte, 256<<20)
	defer runtime.KeepAlive(ballast)

	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- server(l) }()
	go func() {
		var err error
		for in := bufio.NewScanner(os.Stdin); err == nil && in.Scan(); {
			t := tally{Addr: l.Addr().String(), CPU: cpuTime()}
			t.Requests, t.Series = counts()
			err = json.NewEncoder(os.Stdout).Encode(t)
		}
		ended <- err
	}()
	return <-ended
}

func discard(unmarshal bool, latency time.Duration) error {
	var requests, series atomic.Int64
	handle := func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var n int
		if unmarshal {
			req := &request{}
			if err := decode(req); err != nil {
				return nil, err
			}
			n = len(req.TimeSeries)
		} else if err := decode(&n); err != nil {
			return nil, err
		}
		time.Sleep(latency)
		requests.Add(1)
		series.Add(int64(n))
		return &emptypb.Empty{}, nil
	}
	var options []grpc.ServerOption
	if !unmarshal {
		options = append(options, grpc.ForceServerCodecV2(countingCodec{}))
	}
	srv := grpc.NewServer(options...)
	srv.RegisterService(&grpc.ServiceDesc{
		ServiceName: "google.monitoring.v3.MetricService",
		Methods:     []grpc.MethodDesc{{MethodName: "CreateTimeSeries", Handler: handle}},
	}, nil)
	return serve(srv.Serve, func() (int, int) { return int(requests.Load()), int(series.Load()) })
}

// countingCodec reads a request as the number of its series, and writes empty replies.
type countingCodec struct{}

func (countingCodec) Name() string { return "proto" }

func (countingCodec) Marshal(any) (mem.BufferSlice, error) { return nil, nil }

func (countingCodec) Unmarshal(data mem.BufferSlice, count any) error {
	const timeSeriesField = 2
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	for wire := buffer.ReadOnlyData(); len(wire) > 0; {
		field, _, size := protowire.ConsumeField(wire)
		if size < 0 {
			return protowire.ParseError(size)
		}
		if field == timeSeriesField {
			*count.(*int)++
		}
		wire = wire[size:]
	}
	return nil
}

// timeProtojson leaves out starting the process and reading the file.
func timeProtojson(path string) error {
	runtime.GOMAXPROCS(1)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var c cost
	err = c.add(func() error {
		for line := range bytes.Lines(data) {
			if err := protojson.Unmarshal(line, &request{}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(usage{Wall: c.wall, CPU: c.cpu})
}

// launch stands between the benchmark and a command because Linux starts a child's
// peak memory at its parent's, and the benchmark is large.
func launch(args []string) error {
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = &stderr
	began := time.Now()
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	state := cmd.ProcessState
	return json.NewEncoder(os.Stdout).Encode(usage{
		Wall: time.Since(began), CPU: state.UserTime() + state.SystemTime(),
		PeakKiB: state.SysUsage().(*syscall.Rusage).Maxrss,
		Exit:    state.ExitCode(), Stderr: fmt.Sprintf("%.500s", &stderr),
	})
}
