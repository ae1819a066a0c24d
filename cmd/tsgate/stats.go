package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/cli/stats"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
)

// statsFaultsShown is how many syntax faults stats prints. The report counts them all.
const statsFaultsShown = 5

type statsFlags struct {
	input    inputFlags
	format   string
	top      int
	otlp     otlpFlags
	interval time.Duration
	maxCost  dollarsValue
}

func newStatsCommand() *cobra.Command {
	flags := statsFlags{format: "text"}
	cmd := &cobra.Command{
		Use:   "stats PATH...",
		Short: "Measure cardinality, request sizes and the monthly bill",
		Long: `Stats counts the series of each metric and resource against the cardinality
limits, finds the labels with the most values and those that look like ids or
timestamps, counts descriptors against their quota, and says how full the
requests are. It estimates the monthly bill at list prices. For OTLP, it shows
each metric's type, resource and cost under the three mappings.

With --config, it tries the file's transforms as the relay would apply them. It
shows the series and the cost before and after, and the entries that matched
nothing. OTLP then has the relay's mapping, googlecloud, unless --mapping is set.

A PATH is a file, a folder, or - for standard input, and all of them are counted
together.

Exit status: 0 if all the input was counted, 1 if some could not be parsed or
the bill is above --max-cost, 2 if a PATH or the --config file could not be read.`,
		Example: `  tsgate stats capture.jsonl.gz
  tsgate stats --config tsgate.yaml --max-cost 200 capture.jsonl
  tsgate stats --top 50 --project my-project dumps/
  tsgate stats --format json --top 0 capture.jsonl | jq '.labels.top[] | select(.looks_like)'`,
		Args: needPaths,
		RunE: flags.run,
	}
	flags.input.register(cmd)
	flags.otlp.register(cmd, otlp.Telemetry)
	cmd.Flags().DurationVar(&flags.interval, "interval", cost.AssumedInterval, "price a series that has one point as if it were written every `DURATION`")
	complete(cmd, "interval", cobra.NoFileCompletions)
	cmd.Flags().Var(&flags.maxCost, "max-cost", "exit 1 if the estimated bill for a month is above this many US dollars (default: no limit)")
	complete(cmd, "max-cost", cobra.NoFileCompletions)
	choiceVar(cmd, &flags.format, "format", "the report's format", "text", "json")
	cmd.Flags().IntVar(&flags.top, "top", 10, "show `N` rows of each table, or all if N is 0")
	complete(cmd, "top", cobra.NoFileCompletions)
	return cmd
}

func (f *statsFlags) run(cmd *cobra.Command, paths []string) error {
	if f.top < 0 {
		return usageErrorf("--top must be 0 or more")
	}
	if f.interval <= 0 {
		return usageErrorf("--interval must be more than 0")
	}
	sources, err := payload.Expand(paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	if cmd.Flags().Changed("config") && !cmd.Flags().Changed("mapping") {
		f.otlp.mapping = otlp.GoogleCloud
	}
	report, err := stats.Measure(cmd.Context(), sources, stats.Config{
		Format: f.input.format, Project: string(f.input.project), Top: f.top, OnFault: printFirstFaults(cmd.ErrOrStderr()),
		Mapping: f.otlp.mapping, Resource: f.otlp.resource, Interval: f.interval,
		Transforms: configOf(cmd).Transforms, Repair: batch.Repairable(),
	})
	if err != nil {
		return err
	}
	write := report.WriteText
	if f.format == "json" {
		write = report.WriteJSON
	}
	if err := write(cmd.OutOrStdout()); err != nil {
		return err
	}
	if f.maxCost.isSet && report.Cost.Monthly > f.maxCost.amount {
		fmt.Fprintf(cmd.ErrOrStderr(), "tsgate: the estimated bill of %s a month is above the --max-cost of %s\n",
			cost.Dollars(report.Cost.Monthly), cost.Dollars(f.maxCost.amount))
		return exitFaults
	}
	if report.Faults > 0 {
		return exitFaults
	}
	return nil
}

// A dollarsValue is an amount that may be written as the report shows one, such as $1,200.50.
type dollarsValue struct {
	amount float64
	isSet  bool
}

var dollarsSyntax = regexp.MustCompile(`^\$?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$`)

func (v *dollarsValue) Type() string { return "DOLLARS" }

func (v *dollarsValue) String() string {
	if !v.isSet {
		return ""
	}
	return strconv.FormatFloat(v.amount, 'f', -1, 64)
}

func (v *dollarsValue) Set(text string) (err error) {
	if !dollarsSyntax.MatchString(text) {
		return errors.New("want US dollars, such as 200 or 12.50")
	}
	v.amount, err = strconv.ParseFloat(strings.NewReplacer("$", "", ",", "").Replace(text), 64)
	v.isSet = true
	return err
}

func printFirstFaults(stderr io.Writer) func(string, payload.Fault) {
	shown := 0
	return func(where string, fault payload.Fault) {
		if shown++; shown > statsFaultsShown {
			return
		}
		if at := fault.Position; at.Line > 0 {
			where = fmt.Sprintf("%s:%d:%d", where, at.Line, at.Column)
		}
		fmt.Fprintln(stderr, terminal.Escape(fmt.Sprintf("%s: error: %s (%s)", where, fault.Message, fault.Rule)))
	}
}
