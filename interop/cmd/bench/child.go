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
)

// The roles in which this program runs as its own child. Each answers in JSON on stdout.
const (
	roleSink            = "sink"              // counts series and discards them, after the latency given
	roleRemoteWriteSink = "remote-write-sink" // counts samples and discards them
	roleEmulator        = "emulator"
	roleLaunch          = "launch" // runs a command and says what it used
)

// A sink answers UNAVAILABLE between these two lines on its stdin.
const (
	beginOutage = "begin-outage"
	endOutage   = "end-outage"
)

// counts is what a server has received so far.
type counts struct {
	Addr   string
	Series int
	// Total is what a query adds up from an emulator's counters.
	Total int64
}

// usage is what a command used.
type usage struct {
	Wall    time.Duration
	PeakKiB int64
	Exit    int
	Stderr  string
}

func runRole(role string, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("role %q needs an argument", role)
	}
	switch role {
	case roleLaunch:
		return launch(args)
	case roleEmulator:
		return emulate()
	case roleRemoteWriteSink:
		return discardSamples()
	case roleSink:
		latency, err := time.ParseDuration(args[0])
		if err != nil {
			return err
		}
		return discard(latency)
	}
	return fmt.Errorf("unknown role %q", role)
}

// serve answers each line of stdin with its counts, and ends with stdin.
func serve(server func(net.Listener) error, command func(line string) counts) error {
	// Without the ballast, a server that keeps nothing would collect garbage all the time.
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
			t.Addr = l.Addr().String()
			err = json.NewEncoder(os.Stdout).Encode(t)
		}
		ended <- err
	}()
	return <-ended
}

// launch runs a command from a small process, because Linux starts a child's
// peak memory at its parent's, and the benchmark is large.
func launch(args []string) error {
	var stderr bytes.Buffer
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdin, cmd.Stderr = os.Stdin, &stderr
	began := time.Now()
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	state := cmd.ProcessState
	return json.NewEncoder(os.Stdout).Encode(usage{
		Wall:    time.Since(began),
		PeakKiB: state.SysUsage().(*syscall.Rusage).Maxrss,
		Exit:    state.ExitCode(), Stderr: fmt.Sprintf("%.500s", &stderr),
	})
}
