package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/child"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/validate"
)

type emulateFlags struct {
	check          checkFlags
	grpc, http     string
	faults         []string
	record, report string
	// server and limits hold the flags that go into the configuration as they are.
	server emulator.Config
	limits validate.Limits
}

func newEmulateCommand() *cobra.Command {
	var f emulateFlags
	cmd := &cobra.Command{
		Use:   "emulate [-- COMMAND...]",
		Short: "Run a local Cloud Monitoring",
		Long: `Emulate serves Cloud Monitoring's MetricService over plaintext gRPC and REST, and
refuses what the service would. It prints its addresses, and runs until Ctrl-C:

  TSGATE_GRPC_ENDPOINT=127.0.0.1:8686
  TSGATE_HTTP_ENDPOINT=http://127.0.0.1:8687

With a COMMAND, it takes free ports, runs the command with those two variables
set, and ends when the command does.

Exit status: 1 if the COMMAND fails, anything was refused or nothing was written,
2 if it could not run, and otherwise 0.`,
		Example: `  tsgate emulate --record requests.jsonl
  tsgate emulate --fault unavailable,every=5 --fault latency=50ms
  tsgate emulate --fault internal,fraction=0.1,count=3 --seed 7
  tsgate emulate --report report.html -- ./my-collector --once`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return usageErrorf("put -- before the command: tsgate emulate -- %s", strings.Join(args, " "))
			}
			if len(args) == 0 && cmd.ArgsLenAtDash() == 0 {
				return usageErrorf("no command follows --") // an empty variable must not hang a job
			}
			return nil
		},
		RunE: f.run,
	}
	f.check.registerProfile(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.grpc, "grpc", "127.0.0.1:8686", "serve gRPC on this `ADDR`; port 0 picks a free one")
	flags.StringVar(&f.http, "http", "127.0.0.1:8687", "serve REST, the control routes and the report on this `ADDR`")
	flags.StringArrayVar(&f.faults, "fault", nil, "fail as this `SPEC` says, such as unavailable,every=5; may be repeated")
	flags.Uint64Var(&f.server.Seed, "seed", 0, "seed the faults' random choices with `N`")
	flags.StringVar(&f.record, "record", "", "save the requests in this `FILE`, as JSON Lines that lint reads")
	flags.StringVar(&f.report, "report", "", "write an HTML report to this `FILE` at the end")
	flags.IntVar(&f.server.RequestsPerMinute, "request-quota", 0, "allow a project `N` writes a minute (default: no limit)")
	flags.IntVar(&f.limits.SeriesPerResource, "series-quota", 0, "allow a resource `N` active series (default: the service's limits)")
	flags.IntVar(&f.limits.CustomDescriptors, "descriptor-quota", 0, "allow a project `N` custom descriptors, and N others (default: the service's limits)")
	flags.IntVar(&f.limits.DescriptorsPerMinute, "descriptor-rate", 0, "allow a project `N` new descriptors a minute (default 6000)")
	flags.IntVar(&f.server.RetainPoints, "retain-points", 0, "keep the newest `N` points for reading back (default 1000000)")
	return cmd
}

func (f *emulateFlags) config() (cfg emulator.Config, err error) {
	cfg = f.server
	if cfg.Validate, err = f.check.config(); err != nil {
		return cfg, err
	}
	cfg.Validate.Limits = f.limits
	cfg.Validate.Limits.PrometheusSeriesPerResource = f.limits.SeriesPerResource
	cfg.Validate.Limits.OtherDescriptors = f.limits.CustomDescriptors
	for _, spec := range f.faults {
		fault, err := emulator.ParseFault(spec)
		if err != nil {
			return cfg, usageError{err}
		}
		cfg.Faults = append(cfg.Faults, fault)
	}
	if f.record != "" && f.report != "" && sameFile(f.record, f.report) {
		return cfg, usageErrorf("--record and --report name the same file")
	}
	// A trial, so that a run that cannot start does not empty the last one's files.
	srv, err := emulator.New(cfg)
	if err != nil {
		return cfg, err
	}
	return cfg, srv.Close()
}

// sameFile reports whether two paths, which need not exist, lead to one file.
func sameFile(a, b string) bool {
	same := func(a, b string) bool {
		infoA, errA := os.Stat(a)
		infoB, errB := os.Stat(b)
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	return same(a, b) || filepath.Base(a) == filepath.Base(b) && same(filepath.Dir(a), filepath.Dir(b))
}

func (f *emulateFlags) run(cmd *cobra.Command, command []string) (err error) {
	cfg, err := f.config()
	if err != nil {
		return err
	}
	grpcListener, err := listenAt(cmd, "grpc", f.grpc, len(command) > 0)
	if err != nil {
		return err
	}
	defer grpcListener.Close() //nolint:errcheck // the server has closed it, unless it never began
	httpListener, err := listenAt(cmd, "http", f.http, len(command) > 0)
	if err != nil {
		return err
	}
	defer httpListener.Close() //nolint:errcheck // likewise

	// Both files are made now, so that a bad path does not waste a run.
	var report io.Writer
	for path, target := range map[string]*io.Writer{f.record: &cfg.Record, f.report: &report} {
		if path == "" {
			continue
		}
		file, createErr := createOwnerOnly(path)
		if createErr != nil {
			return createErr
		}
		*target = file
		defer func() {
			if closeErr := file.Close(); closeErr != nil {
				err = closeErr
			}
		}()
	}
	srv, err := emulator.New(cfg)
	if err != nil {
		return err
	}

	serving, ctx := errgroup.WithContext(cmd.Context())
	serving.Go(func() error { return srv.ServeGRPC(grpcListener) })
	serving.Go(func() error { return srv.ServeREST(httpListener) })
	failure, runErr := occupy(ctx, cmd, command, []string{
		"TSGATE_GRPC_ENDPOINT=" + reachable(grpcListener),
		"TSGATE_HTTP_ENDPOINT=http://" + reachable(httpListener),
	})
	err = errors.Join(runErr, srv.Close(), serving.Wait())
	if report != nil {
		err = errors.Join(err, srv.WriteReport(report))
	}
	if runErr != nil {
		return err
	}
	printEmulated(cmd.ErrOrStderr(), srv)
	if err != nil || len(command) == 0 {
		return err
	}
	return judgeCommand(cmd.ErrOrStderr(), failure, srv.Stats())
}

// listenAt takes a free port for a command, so that jobs can run side by side,
// unless the flag was given.
func listenAt(cmd *cobra.Command, flag, addr string, forCommand bool) (net.Listener, error) {
	if forCommand && !cmd.Flags().Changed(flag) {
		addr = "127.0.0.1:0"
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, usageErrorf("--%s: want HOST:PORT, such as 127.0.0.1:0, not %q", flag, addr)
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	if !l.Addr().(*net.TCPAddr).IP.IsLoopback() {
		fmt.Fprintf(cmd.ErrOrStderr(), "tsgate: warning: --%s %s is open to the network, with no authentication\n", flag, l.Addr())
	}
	return l, nil
}

// reachable returns the address at which this machine reaches l.
func reachable(l net.Listener) string {
	addr := *l.Addr().(*net.TCPAddr)
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	return addr.String()
}

// createOwnerOnly creates or empties a file that only its owner can read, because
// labels can hold anything.
func createOwnerOnly(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		if err := file.Chmod(0o600); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return file, nil
}

// occupy prints the addresses, and then runs the command or else waits for ctx.
func occupy(ctx context.Context, cmd *cobra.Command, command, addresses []string) (*exec.ExitError, error) {
	if len(command) == 0 {
		if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
			var stop context.CancelFunc
			ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
			defer stop()
			// A closing terminal may hang up twice, and the report is yet to be written.
			defer signal.Ignore(syscall.SIGHUP)
		}
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(addresses, "\n")); err != nil {
			return nil, err
		}
		<-ctx.Done()
		return nil, nil
	}
	fmt.Fprintln(cmd.ErrOrStderr(), strings.Join(addresses, "\n")) // stdout is the command's
	process := exec.Command(command[0], command[1:]...)
	process.Env = append(os.Environ(), addresses...)
	process.Stdin, process.Stdout, process.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	err := child.Run(process)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return failure, nil
	}
	return nil, err
}

// emulatedExamples is how many findings of a rule and severity the summary shows.
const emulatedExamples = 3

func printEmulated(w io.Writer, srv *emulator.Server) {
	shown, total := map[validate.Finding]int{}, 0
	for _, f := range srv.Findings() {
		kind := validate.Finding{Rule: f.Rule, Severity: f.Severity}
		if shown[kind] == emulatedExamples {
			continue
		}
		fmt.Fprintln(w, terminal.Escape(f.String()))
		if shown[kind] == 0 {
			fmt.Fprintln(w, "  fix:", f.Rule.Fix())
		}
		shown[kind]++
		total++
	}
	s := srv.Stats()
	if more := s.Errors + s.Warnings - total; more > 0 {
		fmt.Fprintf(w, "... and %d more of these\n", more)
	}
	fmt.Fprintf(w, "requests: %d; points: %d accepted, %d refused, %d failed by a fault\n", s.Requests, s.Accepted, s.Refused, s.Faulted)
	if s.Evicted > 0 {
		fmt.Fprintf(w, "accepted points evicted to stay within the retention: %d\n", s.Evicted)
	}
}

func judgeCommand(w io.Writer, failure *exec.ExitError, stats emulator.Stats) error {
	var reasons []string
	if failure != nil {
		reasons = append(reasons, "the command failed ("+failure.Error()+")")
	}
	if stats.Errors > 0 {
		reasons = append(reasons, "Cloud Monitoring would have refused some of what was sent")
	} else if stats.Accepted == 0 {
		reasons = append(reasons, "nothing was written")
	}
	if reasons == nil {
		return nil
	}
	fmt.Fprintln(w, "tsgate:", strings.Join(reasons, ", and "))
	return exitFaults
}
