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
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// lintExamples is how many findings of a rule the text report shows without --all.
const lintExamples = 5

type lintFlags struct {
	check  checkFlags
	input  inputFlags
	otlp   otlpFlags
	format report.Format
	failOn string
	all    bool
}

func newLintCommand() *cobra.Command {
	flags := lintFlags{format: report.Text, failOn: "error"}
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

Exit status: 0 if there is no error, 1 if there is, 2 if a PATH could not be read.`,
		Example: `  tsgate lint request.json
  tsgate lint --now 2026-05-11T12:00:00Z capture.jsonl.gz
  tsgate lint --lenient --disable point-past testdata/
  tsgate lint --resource gcp.project_id=my-project metrics.otlp.jsonl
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
	choiceVar(cmd, &flags.format, "format", "the report's format", report.Formats()...)
	choiceVar(cmd, &flags.failOn, "fail-on", "the lowest severity that exits 1", "error", "warning")
	cmd.Flags().BoolVar(&flags.all, "all", false, fmt.Sprintf("in text, show every finding, not just %d of each rule", lintExamples))
	return cmd
}

func (f *lintFlags) run(cmd *cobra.Command, paths []string) error {
	cfg, err := f.config(cmd.InOrStdin())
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

func (f *lintFlags) config(stdin io.Reader) (lint.Config, error) {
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
		Format: f.input.format, Stdin: stdin, Excerpts: f.format == report.Text,
		OTLP: f.otlp.config(), Descriptors: f.check.descriptorFile,
	}
	cfg.OTLP.Project = string(f.input.project)
	if f.format == report.Text && !f.all {
		cfg.Examples = lintExamples
	}
	return cfg, nil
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
