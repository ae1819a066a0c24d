package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/cli/connect"
	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/writer"
)

type writeFlags struct {
	pipelineFlags
	dryRun, insecure         bool
	endpoint, spool, rejects string
	format                   string
	timeout                  time.Duration
	logLevel                 slog.Level
}

func newWriteCommand() *cobra.Command {
	flags := writeFlags{format: "text"}
	cmd := &cobra.Command{
		Use:   "write PATH...",
		Short: "Send points, and account for every one",
		Long: `Write checks, batches and sends its input to Cloud Monitoring, retries what can
succeed for up to 5 minutes, and says what became of every point: written,
rejected, dropped, unknown or spooled. It uses Application Default Credentials;
--dry-run needs no account and no network. On Ctrl-C it drains for 3 seconds.

Exit status: 0 if no data was lost, 1 if some was or may be, or if points stay in
the spool and either the service refuses the caller or the disk ends with this
container, 2 if it could not run.`,
		Example: `  tsgate write --dry-run capture.jsonl
  tsgate write --project my-project --rejects lost.jsonl dump.json
  tsgate write --endpoint 127.0.0.1:8686 --insecure capture.jsonl
  my-exporter | tsgate write --spool /var/spool/tsgate -
  tsgate write --spool /var/spool/tsgate     send what an earlier run left`,
		Args: flags.checkArgs,
		RunE: flags.run,
	}
	flags.register(cmd, string(rule.SamplingPeriod))
	set := cmd.Flags()
	set.BoolVar(&flags.dryRun, "dry-run", false, "write to an emulator in memory")
	set.StringVar(&flags.endpoint, "endpoint", "", "deliver to the gRPC server at `HOST:PORT` (default: Google's)")
	set.BoolVar(&flags.insecure, "insecure", false, "reach --endpoint in plaintext, with no credentials")
	set.StringVar(&flags.spool, "spool", "", "keep points in this `DIR` until their outcome is final, and first send what it holds (default: in memory only)")
	set.StringVar(&flags.rejects, "rejects", "", "append the points that were not written to this `FILE`, as JSON Lines that lint and write read")
	set.DurationVar(&flags.timeout, "timeout", 0, "stop after this `DURATION`, such as 90s, and report what is left (default: no limit)")
	choiceVar(cmd, &flags.format, "format", "the summary's format", "text", "json")
	logLevelVar(cmd, &flags.logLevel)
	return cmd
}

func (f *writeFlags) checkArgs(cmd *cobra.Command, paths []string) error {
	if err := checkEndpoint(f.endpoint, f.insecure); err != nil {
		return err
	}
	switch {
	case f.dryRun && f.endpoint != "":
		return usageErrorf("--dry-run and --endpoint cannot both be set")
	case f.timeout < 0:
		return usageErrorf("--timeout must not be negative")
	case len(paths) == 0 && f.spool != "":
		// With nothing to add, a folder that is not there is a typing mistake.
		if _, err := os.Stat(f.spool); err != nil {
			return fmt.Errorf("--spool: %w", err)
		}
		return nil
	}
	return needPaths(cmd, paths)
}

func (f *writeFlags) run(cmd *cobra.Command, paths []string) error {
	cfg, err := f.config(cmd, paths)
	if err != nil {
		return err
	}
	write := send.Write
	if f.dryRun {
		write = send.DryRun
	}
	defer send.LimitHeap()()
	summary, err := write(cmd.Context(), cfg)
	if summary == nil {
		return err
	}

	var printErr error
	if f.format == "json" {
		printErr = json.NewEncoder(cmd.OutOrStdout()).Encode(summary)
	} else {
		_, printErr = fmt.Fprintln(cmd.OutOrStdout(), summary)
	}
	if err = errors.Join(err, printErr); err == nil && (summary.LostData || summary.CallerRefused || summary.SpoolEnds) {
		return exitFaults
	}
	return err
}

func (f *writeFlags) config(cmd *cobra.Command, paths []string) (cfg send.WriteConfig, err error) {
	cfg = send.WriteConfig{
		Output:  send.Output{Details: cmd.OutOrStdout(), All: f.all},
		Writer:  writer.Config{Repair: f.repair, SpoolDir: f.spool},
		Rejects: f.rejects, Timeout: f.timeout, Stderr: cmd.ErrOrStderr(), LogLevel: f.logLevel,
	}
	if f.format == "json" {
		cfg.Details = cmd.ErrOrStderr()
	}
	if cfg.Writer.Validate, err = f.check.config(); err != nil {
		return cfg, err
	}
	if cfg.Input, err = f.sources(cmd, paths); err != nil || f.dryRun {
		return cfg, err
	}
	cfg.Destination = cmp.Or(f.endpoint, connect.Google)
	// A spool is there to take points while the network is down.
	cfg.Client, err = connect.Target{Endpoint: f.endpoint, Insecure: f.insecure}.Proven(cmd.Context(), connect.Write, f.spool != "")
	return cfg, err
}
