package program

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"time"
)

// patience bounds every wait. It is long so that a busy machine only slows a test down.
const patience = 3 * time.Minute

// Process is a running program, whose stdout and stderr go to one file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error // set before exited is closed
}

// Start runs cmd.
func (w *Workspace) Start(cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(w.dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // only the child writes to it
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log.Name(), exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns what the program has printed so far.
func (p *Process) Output() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Await waits until the output matches pattern, and returns the match and its groups.
func (p *Process) Await(ctx context.Context, pattern string) (match []string, err error) {
	wanted := regexp.MustCompile(pattern)
	err = Poll(ctx, 50*time.Millisecond, func() (bool, error) {
		running := p.running() // read first, so that the last words of a program that ends are seen
		if match = wanted.FindStringSubmatch(p.Output()); match == nil && !running {
			return false, errors.Join(errors.New("it has ended"), p.err)
		}
		return match != nil, nil
	})
	if err != nil {
		return nil, p.describe(fmt.Errorf("waiting for %#q: %w", pattern, err))
	}
	return match, nil
}

// Wait waits for the program to end, and returns its exit code.
func (p *Process) Wait() (int, error) {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode(), nil
	case <-time.After(patience):
		p.Kill()
		return 0, p.describe(fmt.Errorf("still running after %s", patience))
	}
}

// Terminate sends SIGTERM, waits for the program to end, and returns its exit code.
func (p *Process) Terminate() (int, error) {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return 0, p.describe(err)
	}
	return p.Wait()
}

// Stop is Terminate for a program that must exit 0.
func (p *Process) Stop() error {
	code, err := p.Terminate()
	if err == nil && code != 0 {
		return p.describe(fmt.Errorf("exit code %d", code))
	}
	return err
}

// Kill sends SIGKILL and waits. It does nothing to a program that has ended.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails only if the program has ended
	<-p.exited
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// describe adds the program's name and the end of its output to err.
func (p *Process) describe(err error) error {
	out := p.Output()
	return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, out[max(0, len(out)-4000):])
}

// Poll calls done at each interval until it returns true or an error. It gives up after some minutes.
func Poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(interval):
		}
	}
}
