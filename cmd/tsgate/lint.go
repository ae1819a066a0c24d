package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/cli/lint"
	"github.com/tsgate/tsgate/internal/cli/report"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// lintExamples is how many findings of a rule the text report shows without --all.
const lintExamples = 5

// The values of --as.
const asService, asServe = "service", "serve"

type lintFlags struct {
	check  checkFlags
	input  inputFlags
	otlp   otlpFlags
	format report.Format
	failOn string
	all    bool
	// These say what stands between the files and the service.
	as     string
	repair []validate.Rule
	strict bool
}

func newLintCommand() *cobra.Command {
	flags := lintFlags{format: report.Text, failOn: "error", as: asService}
	cmd := &cobra.Command{
		Use:   "lint PATH...",
		Short: "Find what the service would refuse",
		Long: `Lint checks requests against Cloud Monitoring's rules, with no account and no
network. A PATH is a file, a folder, or - for standard input. A file holds
requests or series as JSON, JSON Lines, text proto or binary proto, gzipped or
not. Its requests are checked in order, as if sent to an empty project.

A Prometheus page is checked as the series of Managed Service for Prometheus.
A file may also hold OTLP metrics. They are checked as Google's OTLP endpoint
would, or with --mapping as one of the Collector's exporters would write them.

With --as serve, a file is judged as the relay would deliver it: with its profile,
mapping, repairs and totals. A point that would be lost is an error, and one that
would be repaired is a warning. --repair and the transforms of --config also make
lint judge what a sender would deliver.

Exit status: 0 if there is no error, 1 if there is, 2 if a PATH could not be read.`,
		Example: `  tsgate lint request.json
  tsgate lint --now 2026-05-11T12:00:00Z capture.jsonl.gz
  tsgate lint --lenient --disable point-past testdata/
  tsgate lint --resource gcp.project_id=my-project metrics.otlp.jsonl
  tsgate lint --as serve --config tsgate.yaml metrics.otlp.jsonl
  tsgate lint --format sarif payloads/ > tsgate.sarif
  my-exporter --dump | tsgate lint --format json -`,
		Args: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 && flags.check.descriptors != "" {
				return nil // the descriptors are checked by themselves
			}
			return needPaths(cmd, paths)
		},
		RunE: flags.run,
	}
	flags.check.register(cmd)
	flags.input.register(cmd)
	flags.otlp.register(cmd, otlp.Telemetry)
	choiceVar(cmd, &flags.as, "as", "judge the files as the service would take them, or as serve would deliver them", asService, asServe)
	repairVar(cmd, &flags.repair, repairNone)
	cmd.Flags().BoolVar(&flags.strict, "strict", false, "with --as serve, use the strict profile, as serve --strict does (default there: the lenient profile)")
	choiceVar(cmd, &flags.format, "format", "the report's format", report.Formats()...)
	choiceVar(cmd, &flags.failOn, "fail-on", "the lowest severity that exits 1", "error", "warning")
	cmd.Flags().BoolVar(&flags.all, "all", false, fmt.Sprintf("in text, show every finding, not just %d of each rule", lintExamples))
	return cmd
}

func (f *lintFlags) run(cmd *cobra.Command, paths []string) error {
	cfg, err := f.config(cmd)
	if err != nil {
		return err
	}
	failOn := rule.Error
	if f.failOn == "warning" {
		failOn = rule.Warning
	}
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	out := report.NewWriter(stdout, report.Config{
		Format: f.format, Palette: terminal.PaletteFor(stdout), FailOn: failOn, Version: buildVersion(),
	})

	summary, err := lint.Run(cmd.Context(), paths, cfg, lintReporter{out, stderr})
	if err != nil {
		return err
	}
	if err := out.Close(summary); err != nil {
		return err
	}
	if omitted := out.Omitted(); omitted != "" {
		fmt.Fprintln(stderr, "tsgate:", omitted)
	}
	for _, warning := range configOf(cmd).Transforms.Warnings() {
		fmt.Fprintln(stderr, "tsgate:", terminal.Escape(warning))
	}
	if summary.Hint != "" && f.format != report.Text {
		fmt.Fprintln(stderr, "hint:", summary.Hint)
	}

	switch {
	case summary.Unread > 0:
		return exitCannotRun
	case summary.Count(rule.Error)+summary.Count(failOn) > 0:
		return exitFaults
	}
	return nil
}

func (f *lintFlags) config(cmd *cobra.Command) (lint.Config, error) {
	sender, err := f.sender(cmd)
	if err != nil {
		return lint.Config{}, err
	}
	rules, err := f.check.config()
	if err != nil {
		return lint.Config{}, err
	}
	validator, err := validate.New(rules)
	if err != nil {
		return lint.Config{}, err
	}
	cfg := lint.Config{
		Checker: check.Of(validator), Name: f.input.project.name(), Service: f.check.service, FixedNow: rules.Now != nil,
		Format: f.input.format, Stdin: cmd.InOrStdin(), Sender: sender, Excerpts: f.format == report.Text,
		OTLP: f.otlp.config(), Descriptors: f.check.descriptorFile,
	}
	cfg.OTLP.Project = string(f.input.project)
	if f.format == report.Text && !f.all {
		cfg.Examples = lintExamples
	}
	return cfg, nil
}

// sender returns nil if the files are to be judged as they are. Otherwise it gives the flags that
// were not set a sender's defaults.
func (f *lintFlags) sender(cmd *cobra.Command) (*lint.Sender, error) {
	s := &lint.Sender{Transforms: configOf(cmd).Transforms, Relay: f.as == asServe}
	var err error
	if s.Repairs, err = repair.Choose(f.repair); err != nil || !s.Relay && len(s.Repairs) == 0 && s.Transforms.Len() == 0 {
		return nil, err
	}
	switch given := cmd.Flags().Changed; {
	case f.strict && f.check.lenient:
		return nil, usageErrorf("--strict and --lenient cannot both be set")
	case given("mapping") && !f.otlp.mapping.Delivers():
		return nil, usageErrorf("--mapping %s is not one that tsgate delivers, so --as serve, --repair and transforms do not apply to it", f.otlp.mapping)
	case !given("mapping"):
		f.otlp.mapping = otlp.GoogleCloud
	}
	if s.Relay {
		if f.check.lenient = !f.strict; !cmd.Flags().Changed("repair") {
			s.Repairs = repair.All()
		}
	}
	return s, nil
}

// A lintReporter also tells stderr of each path that could not be read, whatever the format.
type lintReporter struct {
	*report.Writer
	stderr io.Writer
}

func (r lintReporter) EndFile(name string, err error) error {
	if err != nil {
		printError(r.stderr, err)
	}
	return r.Writer.EndFile(name, err)
}
