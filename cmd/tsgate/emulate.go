package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/emulate"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/validate"
)

type emulateFlags struct {
	check   checkFlags
	otlp    otlpFlags
	project projectValue
	faults  []string
	// options and limits hold the flags that need no conversion.
	options emulate.Options
	limits  validate.Limits
}

func newEmulateCommand() *cobra.Command {
	var f emulateFlags
	cmd := &cobra.Command{
		Use:   "emulate [-- COMMAND...]",
		Short: "Run a local Cloud Monitoring",
		Long: `Emulate serves Cloud Monitoring's MetricService over gRPC and REST, and OTLP metrics
as Google's Telemetry API does. It refuses what the service would. It prints its
addresses, and runs until Ctrl-C:

  TSGATE_GRPC_ENDPOINT=127.0.0.1:8686
  TSGATE_HTTP_ENDPOINT=http://127.0.0.1:8687

With a COMMAND, it takes free ports, runs the command with those two variables
set, and ends when the command does.

A fault's SPEC is words and KEY=VALUE pairs, separated by commas:

  what happens   a rule id, a gRPC code, hang or drop; latency=2s, retry-after=1s,
                 message=TEXT (last); after-commit stores the points first
  to what        metric=TYPE, project=ID, method=NAME; fraction=0.1 of the series
  when           skip=N, every=N, rate=0.5, count=N; for=30s, period=5m

Exit status: 1 if the COMMAND fails, anything was refused, nothing was written, or
points were lost under --fail-on-loss; 2 if it could not run; and otherwise 0.`,
		Example: `  tsgate emulate --record requests.jsonl
  tsgate emulate --fault unavailable,every=5 --fault latency=50ms
  tsgate emulate --fault unavailable,every=3 --fail-on-loss -- ./my-collector --once
  tsgate emulate --otlp --report report.html -- ./my-program
  tsgate emulate --tls --metadata -- node export.js`,
		Args: commandAfterDashes,
		RunE: f.run,
	}
	f.check.registerProfile(cmd)
	f.otlp.register(cmd, otlp.Telemetry)
	flags, o := cmd.Flags(), &f.options
	flags.StringVar(&o.GRPC, "grpc", "127.0.0.1:8686", "serve gRPC on this `ADDR`; port 0 picks a free one")
	flags.StringVar(&o.HTTP, "http", "127.0.0.1:8687", "serve REST, OTLP/HTTP, the control routes and the report on this `ADDR`")
	flags.BoolVar(&o.OTLP, "otlp", false, "also set the OTEL_EXPORTER_OTLP_METRICS_* variables, which OpenTelemetry SDKs read")
	flags.BoolVar(&o.TLS, "tls", false, "serve TLS with a new certificate, and set the variables that make clients trust it")
	flags.BoolVar(&o.Metadata, "metadata", false, "serve a stand-in for the metadata server's token route, and set GCE_METADATA_HOST")
	flags.Var(&f.project, "project", "the project `ID` for OTLP resources that name none, under an exporter's --mapping; --metadata gives it too, or else "+emulate.DefaultProject)
	flags.BoolVar(&o.FailOnLoss, "fail-on-loss", false, "exit 1 if a fault failed a point that no retry stored, or an overlapping start time erased one")
	flags.BoolVar(&o.AllowNoPoints, "allow-no-points", false, "exit 0 if the COMMAND creates descriptors and sends no point")
	flags.StringArrayVar(&f.faults, "fault", nil, "fail as this `SPEC` says, such as unavailable,every=5; may be repeated")
	flags.Uint64Var(&o.Server.Seed, "seed", 0, "seed the faults' random choices with `N` (default 0)")
	flags.StringVar(&o.Record, "record", "", "save the requests in this `FILE`, as JSON Lines that lint reads")
	flags.StringVar(&o.Report, "report", "", "write an HTML report to this `FILE` at the end")
	flags.IntVar(&o.Server.RequestsPerMinute, "request-quota", 0, "allow a project `N` writes a minute (default: no limit)")
	flags.IntVar(&f.limits.SeriesPerResource, "series-quota", 0, "allow a resource `N` active series (default: the service's limits)")
	flags.IntVar(&f.limits.CustomDescriptors, "descriptor-quota", 0, "allow a project `N` custom descriptors, and N others (default: the service's limits)")
	flags.IntVar(&f.limits.DescriptorsPerMinute, "descriptor-rate", 0, "allow a project `N` new descriptors a minute (default 6000)")
	flags.IntVar(&o.Server.RetainPoints, "retain-points", 0, "keep the newest `N` points for reading back (default 1000000)")
	complete(cmd, "project", cobra.NoFileCompletions)
	return cmd
}

func (f *emulateFlags) serverConfig() (cfg emulator.Config, err error) {
	cfg = f.options.Server
	if cfg.Validate, err = f.check.config(); err != nil {
		return cfg, err
	}
	cfg.OTLP = emulator.OTLPConfig{Mapping: string(f.otlp.mapping), Project: string(f.project), Resource: f.otlp.resource}
	cfg.Validate.Limits = f.limits
	cfg.Validate.Limits.PrometheusSeriesPerResource = f.limits.SeriesPerResource
	cfg.Validate.Limits.OtherDescriptors = f.limits.CustomDescriptors
	cfg.Faults, err = parseFaults(f.faults)
	return cfg, err
}

func (f *emulateFlags) run(cmd *cobra.Command, command []string) (err error) {
	o := f.options
	if o.Server, err = f.serverConfig(); err != nil {
		return err
	}
	o.Command, o.Project = command, string(f.project)
	o.Stdin, o.Stdout, o.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	if len(command) > 0 {
		useFreePorts(cmd, &o.GRPC, &o.HTTP)
	}

	passed, err := emulate.Run(cmd.Context(), o)
	if _, ok := errors.AsType[*server.AddressError](err); ok {
		return usageError{err}
	}
	if err == nil && !passed {
		return exitFaults
	}
	return err
}
