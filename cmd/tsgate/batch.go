package main

import (
	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/validate"
)

// pipelineFlags are those that batch and write share.
type pipelineFlags struct {
	check  checkFlags
	input  inputFlags
	otlp   otlpFlags
	repair []validate.Rule
	all    bool
}

func (f *pipelineFlags) register(cmd *cobra.Command, repairs string) {
	f.check.register(cmd)
	f.input.register(cmd)
	f.otlp.register(cmd, otlp.GoogleCloud)
	repairVar(cmd, &f.repair, repairs)
	cmd.Flags().BoolVar(&f.all, "all", false, "show every loss and repair, not just a few of each rule")
}

func (f *pipelineFlags) sources(cmd *cobra.Command, paths []string) (send.Input, error) {
	sources, err := payload.Expand(paths, cmd.InOrStdin())
	return send.Input{Sources: sources, Format: f.input.format, Name: f.input.project.name(), OTLP: f.otlp.config(), Transforms: configOf(cmd).Transforms}, err
}

func newBatchCommand() *cobra.Command {
	var flags pipelineFlags
	cmd := &cobra.Command{
		Use:   "batch PATH...",
		Short: "Turn any payload into legal requests",
		Long: `Batch prints its input as requests that the service takes, one JSON object a
line, in the order to send them. It sorts each series' points, collapses
duplicates, thins points under 5 seconds apart, and fills requests to 200 series.
OTLP metrics become the series that one of the Collector's exporters would write.
What it leaves out or repairs goes to stderr, with the reason.

Exit status: 0 if no data was lost, 1 if some was, 2 if it could not run.`,
		Example: `  tsgate batch capture.jsonl > legal.jsonl
  tsgate batch --project my-project --repair dump.json
  tsgate batch --project my-project --mapping googlemanagedprometheus metrics.otlp.jsonl
  tsgate batch --repair=label-key-format,bucket-sum dump.json`,
		Args: needPaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			rules, err := flags.check.config()
			if err != nil {
				return err
			}
			in, err := flags.sources(cmd, paths)
			if err != nil {
				return err
			}
			defer send.LimitHeap()()
			lostData, err := send.Batch(cmd.Context(), in, batch.Config{Validate: rules, Repair: flags.repair},
				cmd.OutOrStdout(), send.Output{Details: cmd.ErrOrStderr(), All: flags.all})
			if err == nil && lostData {
				return exitFaults
			}
			return err
		},
	}
	flags.register(cmd, repairNone)
	return cmd
}
