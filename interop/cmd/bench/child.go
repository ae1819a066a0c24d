package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/emulator"
)

// The roles in which this program runs as its own child. Each answers in JSON on stdout.
const (
	roleSink      = "sink"      // counts series and discards them, after the latency given
	roleUnmarshal = "unmarshal" // unmarshals requests and discards them
	roleProxy     = "proxy"     // unmarshals requests, and sends them to the address given with the plain client
	rolePdata     = "pdata"     // times pdata's JSON unmarshaler on a file's lines
	roleEmulator  = "emulator"
	roleProtojson = "protojson" // times protojson.Unmarshal on a file's lines
	roleLaunch    = "launch"    // runs a command and says what it used
)

// A sink answers UNAVAILABLE between these two lines on its stdin.
const (
	beginOutage = "begin-outage"
	endOutage   = "end-outage"
)

// counts is what a server has received and used so far.
type counts struct {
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

func runRole(role string, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("role %q needs an argument", role)
	}
	switch role {
	case roleProtojson:
		return timeLines(args[0], func(line []byte) error { return protojson.Unmarshal(line, &request{}) })
	case rolePdata:
		return timeLines(args[0], func(line []byte) error {
			_, err := (&pmetric.JSONUnmarshaler{}).UnmarshalMetrics(line)
			return err
		})
	case roleProxy:
		return proxy(args[0])
	case roleLaunch:
		return launch(args)
	case roleEmulator:
		srv, err := emulator.New(emulator.Config{})
		if err != nil {
			return err
		}
		return serve(srv.ServeGRPC, func(string) counts {
			stats := srv.Stats()
			return counts{Requests: stats.Requests, Series: stats.Accepted}
		})
	case roleSink, roleUnmarshal:
		latency, err := time.ParseDuration(args[0])
		if err != nil {
			return err
		}
		return discard(role == roleUnmarshal, latency)
	}
	return fmt.Errorf("unknown role %q", role)
}

// serve answers each line of stdin with its counts, and ends with stdin.
func serve(server func(net.Listener) error, command func(line string) counts) error {
	// Without the ballast, a server that keeps nothing would collect garbage all the time,
	// which would make one that stores points look better than it is.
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
			t := command(in.Text())
			t.Addr, t.CPU = l.Addr().String(), cpuTime()
			err = json.NewEncoder(os.Stdout).Encode(t)
		}
		ended <- err
	}()
	return <-ended
}

// timeLines leaves out starting the process and reading the file.
func timeLines(path string, unmarshal func(line []byte) error) error {
	runtime.GOMAXPROCS(1)
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var c cost
	err = c.add(func() error {
		for line := range bytes.Lines(data) {
			if err := unmarshal(line); err != nil {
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

// launch runs a command from a small process, because Linux starts a child's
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
