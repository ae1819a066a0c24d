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
	"github.com/tsgate/tsgate/internal/cli/config"
	"github.com/tsgate/tsgate/internal/cli/connect"
	"github.com/tsgate/tsgate/internal/relay"
	"github.com/tsgate/tsgate/internal/server"
)

// Options describe a run.
type Options struct {
	// Relay has the rules, the mapping and the allowed projects. Run sets the rest.
	Relay relay.Config
	// Config is the file of --config, which SIGHUP reads again.
	Config *config.File
	// Project is the value of --project.
	Project string

	// GRPC and HTTP are the addresses to listen on.
	GRPC, HTTP                 string
	TokenFile, StatusTokenFile string
	TLSCert, TLSKey            string
	AllowUnauthenticated       bool

	Target connect.Target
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
	LogLevel        slog.Level
	ShutdownTimeout time.Duration

	// Command is the program to run, with its arguments. Without one, the relay serves
	// until the context ends.
	Command        []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

func (o *Options) log() *slog.Logger { return o.Relay.Writer.Logger }

// Run serves until the command or ctx ends, drains, and returns the exit status. An
// error means that the relay could not run.
func Run(ctx context.Context, o Options) (exitStatus int, err error) {
	// Without the first, a log reader that has gone would end the process.
	brokenPipes, hangUps := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)

	log, closeLog := newLog(o.Stderr, o.LogFormat, o.LogLevel)
	defer closeLog()
	o.Relay.Writer.Logger, o.Relay.Memory = log, fitMemory()
	o.Relay.OnSample, o.Relay.Transforms = whenIdle(releaseMemory), o.Config.Transforms
	reloader := reloader{o: &o}
	if o.Relay.Tokens, err = o.readTokens(); err != nil {
		return 0, err
	}
	if o.TLSCert != "" {
		if reloader.certificate, err = openCertificate(o.TLSCert, o.TLSKey, log); err != nil {
			return 0, err
		}
	}
	listeners, err := o.listen(reloader.certificate)
	if err != nil {
		return 0, err
	}
	defer listeners.Close()
	if o.Rejects != "" {
		if reloader.rejects, err = openRejects(o.Rejects, o.RejectsBytes, log); err != nil {
			return 0, fmt.Errorf("--rejects: %w", err)
		}
		defer reloader.rejects.close()
		o.Relay.Writer.OnLoss = reloader.rejects.save
	}
	creds, closeDestination, err := o.openDestination()
	if err != nil {
		return 0, err
	}
	defer closeDestination()
	o.Relay.AwaitsProject = creds != nil && o.Project == ""

	r, folders, release, err := o.openRelay(ctx)
	if err != nil {
		return 0, err
	}
	defer release()
	// These go on through the shutdown.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	reloader.relay = r
	go reloader.run(running, hangUps)
	others := o.deliverBacklogs(folders)
	if creds != nil {
		go o.checkCredentials(running, creds)
		o.findPlace(running, r, creds)
	}
	return o.serve(ctx, r, others, listeners)
}

func (o *Options) serve(ctx context.Context, r *relay.Relay, others *backlogs, listeners *server.Listeners) (exitStatus int, err error) {
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error { return r.ServeGRPC(listeners.GRPC) })
	serving.Go(func() error { return r.ServeREST(listeners.HTTP) })
	o.log().Info("tsgate: relay started", slog.String("version", o.Relay.Version), slog.String("destination", o.Relay.Destination),
		slog.String("spool", o.Relay.Writer.SpoolDir), slog.String("mapping", string(o.Relay.OTLP.Mapping)), slog.Int("heapMiB", o.Relay.Memory>>20))

	timeout, results := o.ShutdownTimeout, o.Stdout
	if len(o.Command) > 0 {
		results = nil // stdout is the command's
		exitStatus, err = o.runCommand(listeners)
	} else if _, err = fmt.Fprintln(o.Stdout, strings.Join(listeners.Env(), "\n")); err == nil {
		<-ctx.Done()
		o.log().Info("tsgate: relay stopping", slog.String("timeout", timeout.String()))
		timeout = linger(timeout, func() bool { return onCloudRun() || r.Connections() > 0 })
	}
	end, drainErr := drain(r, others, timeout)
	if err = errors.Join(err, drainErr, serving.Wait()); err != nil {
		return 0, err
	}

	report(end.Snapshot, o.log(), results)
	if failed := o.judge(end); failed && exitStatus == 0 {
		return 1, nil
	}
	return exitStatus, nil
}
