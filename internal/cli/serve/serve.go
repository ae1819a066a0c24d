// Package serve is the body of `tsgate serve`. It opens what a relay needs, runs it until
// a signal or the end of a command, and reports what became of the points.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/relay"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/writer"
)

// grace is how long the relay goes on after a signal with nothing to deliver. Its
// neighbour gets the signal at the same time, and makes its final flush after it.
const grace = 3 * time.Second

// Options describe a run.
type Options struct {
	// Relay has the rules, the mapping and the allowed projects. Run sets the rest.
	Relay relay.Config

	// GRPC and HTTP are the addresses to listen on.
	GRPC, HTTP                 string
	TokenFile, TLSCert, TLSKey string
	AllowUnauthenticated       bool

	// Endpoint is the service's address, or empty for Google's.
	Endpoint string
	Insecure bool
	// DryRun delivers to an emulator in memory, which has Faults.
	DryRun bool
	Faults []emulator.Fault

	// Spool is the spool's folder, or empty for the default.
	Spool   string
	NoSpool bool
	// Rejects, if set, is the file that gets lost points, up to RejectsBytes.
	Rejects      string
	RejectsBytes int

	// LogFormat is "text", "json" or "auto".
	LogFormat       string
	ShutdownTimeout time.Duration

	// Command is the program to run, with its arguments. Without one, the relay serves
	// until the context ends.
	Command        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run serves until the command or ctx ends, drains, and returns the exit status. An
// error means that the relay could not run.
func Run(ctx context.Context, o Options) (exitStatus int, err error) {
	// Without this, a log reader that has gone would end the process.
	brokenPipe := make(chan os.Signal, 1)
	signal.Notify(brokenPipe, syscall.SIGPIPE)
	defer signal.Stop(brokenPipe)

	log, closeLog := newLog(o.Stderr, o.LogFormat)
	defer closeLog()
	o.Relay.Writer.Logger, o.Relay.Memory = log, fitMemory()
	o.Relay.OnSample = whenIdle(releaseMemory)
	listeners, err := o.listen()
	if err != nil {
		return 0, err
	}
	defer listeners.Close()
	closeDestination, err := o.openDestination(ctx)
	if err != nil {
		return 0, err
	}
	defer closeDestination()
	if o.Rejects != "" {
		rejects, err := openRejects(o.Rejects, o.RejectsBytes, log)
		if err != nil {
			return 0, fmt.Errorf("--rejects: %w", err)
		}
		defer rejects.close()
		o.Relay.Writer.OnLoss = rejects.save
	}

	r, err := relay.New(ctx, o.Relay)
	if errors.Is(err, writer.ErrSpool) {
		err = fmt.Errorf("%w\n%s", err, spoolAdvice)
	}
	if err != nil {
		return 0, err
	}
	return o.serve(ctx, r, listeners)
}

func (o *Options) serve(ctx context.Context, r *relay.Relay, listeners *server.Listeners) (exitStatus int, err error) {
	log := o.Relay.Writer.Logger
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error { return r.ServeGRPC(listeners.GRPC) })
	serving.Go(func() error { return r.ServeREST(listeners.HTTP) })
	log.Info("tsgate: relay started", slog.String("version", o.Relay.Version), slog.String("destination", o.Relay.Destination),
		slog.String("spool", o.Relay.Writer.SpoolDir), slog.String("mapping", string(o.Relay.OTLP.Mapping)), slog.Int("heapMiB", o.Relay.Memory>>20))

	timeout, results := o.ShutdownTimeout, o.Stdout
	if len(o.Command) > 0 {
		results = nil // stdout is the command's
		exitStatus, err = o.runCommand(listeners)
	} else if _, err = fmt.Fprintln(o.Stdout, strings.Join(listeners.Env(), "\n")); err == nil {
		<-ctx.Done()
		log.Info("tsgate: relay stopping", slog.String("timeout", timeout.String()))
		wait := min(grace, timeout/2)
		time.Sleep(wait)
		timeout -= wait
	}
	if err = errors.Join(err, r.Shutdown(timeout), serving.Wait()); err != nil {
		return 0, err
	}

	final := r.Snapshot()
	report(final, log, results)
	if final.Spooled > 0 && !o.DryRun {
		log.Warn("tsgate: points are left in the spool; the next relay on it will send them", slog.Int64("count", final.Spooled))
	}
	if len(o.Command) > 0 && exitStatus == 0 && (final.Lost > 0 || r.LostWrite()) {
		return 1, nil
	}
	return exitStatus, nil
}

// report logs the final counts, and prints them as `tsgate write` does if there is a place for results.
func report(s *status.Snapshot, log *slog.Logger, results io.Writer) {
	summary := &send.Summary{
		Points: s.Points, Written: s.Written, Rejected: s.Rejected, Dropped: s.Dropped, Unknown: s.Unknown, Spooled: s.Spooled,
		Requests: s.Requests, Retries: s.Retries,
	}
	attributes := []any{
		slog.Int64("points", s.Points), slog.Int64("written", s.Written), slog.Int64("rejected", s.Rejected), slog.Int64("dropped", s.Dropped),
		slog.Int64("unknown", s.Unknown), slog.Int64("spooled", s.Spooled), slog.Int64("lost", s.Lost),
		slog.Int64("requests", s.Requests), slog.Int64("retries", s.Retries),
	}
	if len(s.RefusedRequests) > 0 {
		attributes = append(attributes, slog.Any("refusedRequests", s.RefusedRequests))
	}
	log.Info("tsgate: relay stopped", attributes...)
	if results != nil {
		fmt.Fprintln(results, summary)
	}
}
