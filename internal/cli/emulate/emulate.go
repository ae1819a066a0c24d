// Package emulate is the body of `tsgate emulate`. It serves the emulator on
// sockets, runs a command against it, and says whether the run passed.
package emulate

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/child"
	"github.com/tsgate/tsgate/internal/server"
)

// Options describe a run.
type Options struct {
	Server emulator.Config
	// GRPC and HTTP are the addresses to listen on.
	GRPC, HTTP string
	// Record and Report are the paths of files to write, or empty.
	Record, Report string

	// TLS serves both addresses with a certificate that is made for the run.
	TLS bool
	// Metadata also serves a stand-in for the metadata server, which gives Project as its project.
	Metadata bool
	Project  string
	// OTLP adds the variables that point an OpenTelemetry SDK at the emulator.
	OTLP bool

	// FailOnLoss fails a run in which points were lost.
	FailOnLoss bool
	// AllowNoPoints passes a run that only declares descriptors.
	AllowNoPoints bool

	// Command is the program to run, with its arguments. Without one, the emulator
	// serves until the context ends.
	Command        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run serves the emulator until the command or ctx ends, and prints a summary.
// An error means that the run could not be made, or its files could not be written.
func Run(ctx context.Context, o Options) (passed bool, err error) {
	// Everything that can be checked comes before the files, so that a run that
	// cannot start does not empty those of the last one.
	if err := checkConfig(o.Server); err != nil {
		return false, err
	}
	e, err := o.openEndpoints()
	if err != nil {
		return false, err
	}
	defer e.close()
	files, err := createOutputs(o.Record, o.Report)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, files.close()) }()
	if files.record != nil {
		o.Server.Record = files.record
	}
	srv, err := emulator.New(o.Server)
	if err != nil {
		return false, err
	}

	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error { return srv.ServeGRPC(e.listeners.GRPC) })
	serving.Go(func() error { return srv.ServeREST(e.listeners.HTTP) })
	var failure *exec.ExitError
	var runErr error
	if len(o.Command) > 0 {
		failure, runErr = o.runCommand(e.listeners, e.env)
	} else {
		runErr = o.waitForSignal(ctx, e.env)
	}
	err = errors.Join(runErr, srv.Close(), serving.Wait())
	if files.report != nil {
		err = errors.Join(err, srv.WriteReport(files.report))
	}
	if runErr != nil {
		return false, err
	}
	printSummary(o.Stderr, srv)
	if err != nil {
		return false, err
	}
	reasons := o.reasonsToFail(failure, srv.Stats())
	if reasons != nil {
		fmt.Fprintln(o.Stderr, "tsgate:", strings.Join(reasons, ", and "))
	}
	return reasons == nil, nil
}

func checkConfig(cfg emulator.Config) error {
	srv, err := emulator.New(cfg)
	if err != nil {
		return err
	}
	return srv.Close()
}

// endpoints are what a client connects to, and the variables that tell it how.
type endpoints struct {
	listeners *server.Listeners
	env       []string
	cleanups  []func()
}

func (e *endpoints) close() {
	for _, cleanup := range e.cleanups {
		cleanup()
	}
}

func (o *Options) openEndpoints() (_ *endpoints, err error) {
	e := &endpoints{}
	defer func() {
		if err != nil {
			e.close()
		}
	}()
	var certificate func() *tls.Certificate
	var caFile string
	if o.TLS {
		var made *tls.Certificate
		if made, caFile, err = newCertificate(); err != nil {
			return nil, fmt.Errorf("--tls: %w", err)
		}
		certificate = func() *tls.Certificate { return made }
		e.cleanups = append(e.cleanups, func() { _ = os.Remove(caFile) }) // a leftover holds no secret
	}
	if e.listeners, err = server.Listen(o.GRPC, o.HTTP, certificate); err != nil {
		return nil, err
	}
	e.cleanups = append(e.cleanups, e.listeners.Close)
	o.warnIfOpen("--grpc", e.listeners.GRPC)
	o.warnIfOpen("--http", e.listeners.HTTP)

	e.env = e.listeners.Env()
	if o.OTLP {
		e.env = append(e.env, e.listeners.OTLPEnv(os.Getenv)...)
	}
	if o.TLS {
		e.env = append(e.env, trustEnv(caFile, o.OTLP)...)
	}
	if o.Metadata {
		env, stop, err := serveMetadata(o.Project)
		if err != nil {
			return nil, fmt.Errorf("--metadata: %w", err)
		}
		e.env, e.cleanups = append(e.env, env...), append(e.cleanups, stop)
	}
	return e, nil
}

func (o *Options) warnIfOpen(flag string, l net.Listener) {
	if !server.IsLoopback(l) {
		fmt.Fprintf(o.Stderr, "tsgate: warning: %s %s is open to the network, with no authentication\n", flag, l.Addr())
	}
}

// waitForSignal prints the variables, and waits for ctx to end or for a hang-up.
func (o *Options) waitForSignal(ctx context.Context, env []string) error {
	// The handler stays until the process ends, because a hang-up may come while the report
	// is being written. A switch to signal.Ignore has a gap in which the signal kills.
	hangUp := make(chan os.Signal, 1)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(hangUp, syscall.SIGHUP)
	}
	if _, err := fmt.Fprintln(o.Stdout, strings.Join(env, "\n")); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-hangUp:
	}
	return nil
}

// runCommand runs the command with the variables added to its environment. It returns
// an ExitError if the command ran and failed, and an error if it could not run.
func (o *Options) runCommand(listeners *server.Listeners, env []string) (*exec.ExitError, error) {
	fmt.Fprintln(o.Stderr, strings.Join(env, "\n")) // stdout is the command's
	process := exec.Command(o.Command[0], o.Command[1:]...)
	process.Env = append(listeners.ChildEnv(server.Child{Inherited: os.Environ(), OTLP: o.OTLP}), env...)
	process.Stdin, process.Stdout, process.Stderr = o.Stdin, o.Stdout, o.Stderr
	err := child.Run(process)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return failure, nil
	}
	return nil, err
}
