package main

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/serve"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/validate"
)

type serveFlags struct {
	check   checkFlags
	strict  bool
	otlp    otlpFlags
	project projectValue
	allowed projectList
	faults  []string
	// options holds the flags that need no conversion.
	options serve.Options
}

func newServeCommand() *cobra.Command {
	f := serveFlags{options: serve.Options{LogFormat: "auto"}}
	cmd := &cobra.Command{
		Use:   "serve [-- COMMAND...]",
		Short: "Run a relay that delivers any program's points",
		Long: `Serve takes CreateTimeSeries over gRPC and REST, OTLP metrics, and Prometheus remote
write at /api/v1/write. It answers once the points are on disk, and delivers them to
Cloud Monitoring through outages, quotas and restarts. It prints its addresses, and has
a status page at the second:

  TSGATE_GRPC_ENDPOINT=127.0.0.1:4317
  TSGATE_HTTP_ENDPOINT=http://127.0.0.1:4318

With a COMMAND, it takes free ports, runs the command with those two variables and
OpenTelemetry's set, and drains when the command ends.

Every flag can also be set in the environment, where --token-file is TSGATE_TOKEN_FILE,
or in the file of --config, where it is token-file. SIGHUP reloads the transforms, the
tokens and the certificate, and reopens --rejects.

Exit status: 1 if points are left where they will not last, or wait for a fault that
only a person can fix; with a COMMAND, also if any were lost. A COMMAND that fails gives
its own status. 2 if the relay could not run.`,
		Example: `  tsgate serve --project my-project
  tsgate serve --dry-run --project my-project --fault unavailable,for=1m
  tsgate serve --grpc :4317 --http :4318 --token-file token --allow-project my-project
  tsgate serve --project my-project -- ./nightly-job`,
		Args: f.checkArgs,
		RunE: f.run,
	}
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&o.GRPC, "grpc", "127.0.0.1:4317", "serve gRPC on this `ADDR`; port 0 picks a free one")
	flags.StringVar(&o.HTTP, "http", "127.0.0.1:4318", "serve REST, OTLP/HTTP, remote write and the status routes on this `ADDR`")
	flags.StringVar(&o.TokenFile, "token-file", "", "require one of the bearer tokens in this `FILE`, which has one a line; a line that begins with # is a comment")
	flags.StringVar(&o.StatusTokenFile, "status-token-file", "", "let the tokens in this `FILE` read the status routes, and nothing else")
	flags.BoolVar(&o.AllowUnauthenticated, "allow-unauthenticated", false, "allow an address that is not loopback without --token-file")
	flags.StringVar(&o.TLSCert, "tls-cert", "", "serve TLS with the PEM certificate in this `FILE` on both addresses; needs --tls-key")
	flags.StringVar(&o.TLSKey, "tls-key", "", "the PEM key `FILE` of --tls-cert")
	flags.Var(&f.allowed, "allow-project", "allow only the projects with these `IDS`, separated by commas (default: any project)")

	flags.StringVar(&o.Target.Endpoint, "endpoint", "", "deliver to the gRPC server at `HOST:PORT` (default: Google's)")
	flags.BoolVar(&o.Target.Insecure, "insecure", false, "reach --endpoint in plaintext, with no credentials")
	flags.BoolVar(&o.DryRun, "dry-run", false, "deliver to an emulator in memory, through a temporary spool")
	flags.StringArrayVar(&f.faults, "fault", nil, "make the emulator of --dry-run fail as this `SPEC` says, such as unavailable,for=1m; see \"tsgate emulate --help\"; may be repeated")

	flags.StringVar(&o.Spool, "spool", "", "keep points in this `DIR` until they are delivered (default: one for each --endpoint and --project, in the user's state folder; \"tsgate spool show\" lists them)")
	flags.BoolVar(&o.NoSpool, "no-spool", false, "keep points in memory only, so that a crash loses them")
	flags.Var(newSizeValue(&o.Relay.Writer.MaxSpoolBytes, 1<<30), "spool-size", "hold at most this `SIZE` of compressed points in the spool, such as 500MB or 2GiB")
	flags.StringVar(&o.Rejects, "rejects", "", "append the points that are lost to this `FILE`, as JSON Lines that lint and write read")
	flags.Var(newSizeValue(&o.RejectsBytes, 64<<20), "rejects-size", "stop appending to --rejects at this `SIZE`")
	flags.DurationVar(&o.ShutdownTimeout, "shutdown-timeout", 8*time.Second, "stop within this `DURATION`, and leave the rest in the spool")
	choiceVar(cmd, &o.LogFormat, "log-format", "the log's format; auto is text on a terminal", "auto", "text", "json")
	logLevelVar(cmd, &o.LogLevel)

	f.check.registerProfile(cmd)
	flags.Lookup("lenient").Hidden = true // it is the default here
	flags.BoolVar(&f.strict, "strict", false, "use the strict profile, which also rejects what Google's guide forbids but the live service has been seen to take (default: the lenient profile)")
	repairVar(cmd, &o.Relay.Writer.Repair, repairAll)
	f.otlp.register(cmd, otlp.GoogleCloud)
	flags.Var(&f.project, "project", "the project `ID` for OTLP resources that name none (default: that of the credentials)")
	complete(cmd, "project", cobra.NoFileCompletions)
	return cmd
}

func (f *serveFlags) checkArgs(cmd *cobra.Command, args []string) error {
	if err := commandAfterDashes(cmd, args); err != nil {
		return err
	}
	switch o := &f.options; {
	case o.DryRun && o.Target.Endpoint != "":
		return usageErrorf("--dry-run and --endpoint cannot both be set")
	case len(f.faults) > 0 && !o.DryRun:
		return usageErrorf("--fault needs --dry-run")
	case o.NoSpool && o.Spool != "":
		return usageErrorf("--spool and --no-spool cannot both be set")
	case cmd.Flags().Changed("spool") && o.Spool == "":
		return usageErrorf("--spool is empty; give a folder, or --no-spool")
	case cmd.Flags().Changed("token-file") && o.TokenFile == "":
		return usageErrorf("--token-file is empty")
	case cmd.Flags().Changed("status-token-file") && o.StatusTokenFile == "":
		return usageErrorf("--status-token-file is empty")
	case (o.TLSCert == "") != (o.TLSKey == ""):
		return usageErrorf("--tls-cert and --tls-key must be set together")
	case f.strict && f.check.lenient:
		return usageErrorf("--strict and --lenient cannot both be set")
	case o.ShutdownTimeout < 0:
		return usageErrorf("--shutdown-timeout must not be negative")
	case f.project != "" && len(f.allowed) > 0 && !slices.Contains(f.allowed, string(f.project)):
		return usageErrorf("--project %s is not in --allow-project", f.project)
	}
	return checkEndpoint(f.options.Target.Endpoint, f.options.Target.Insecure)
}

func (f *serveFlags) config() (o serve.Options, err error) {
	o = f.options
	cfg := &o.Relay
	cfg.Version, cfg.Projects = buildVersion(), f.allowed
	f.check.lenient = !f.strict
	if cfg.Writer.Validate, err = f.check.config(); err != nil {
		return o, err
	}
	validator, err := validate.New(cfg.Writer.Validate)
	if err != nil {
		return o, err
	}
	cfg.OTLP = f.otlp.config()
	cfg.OTLP.Project, cfg.OTLP.Checker = string(f.project), check.Of(validator)
	o.Faults, err = parseFaults(f.faults)
	return o, err
}

func (f *serveFlags) run(cmd *cobra.Command, command []string) error {
	o, err := f.config()
	if err != nil {
		return err
	}
	o.Config, o.Project = configOf(cmd), string(f.project)
	o.Command, o.Stdin, o.Stdout, o.Stderr = command, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	if len(command) > 0 {
		useFreePorts(cmd, &o.GRPC, &o.HTTP)
	}
	status, err := serve.Run(cmd.Context(), o)
	if _, ok := errors.AsType[*server.AddressError](err); ok {
		return usageError{err}
	}
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
