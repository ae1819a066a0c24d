package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tsgate/tsgate/internal/cli/explain"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/payload"
)

type explainFlags struct {
	format, payload string
	input           inputFlags
}

func newExplainCommand() *cobra.Command {
	flags := explainFlags{format: "text"}
	cmd := &cobra.Command{
		Use:   "explain [TEXT | FILE | -]...",
		Short: "Say what the service's errors mean, and how to fix them",
		Long: `Explain finds Cloud Monitoring's replies in pasted text or a whole log, as the
OpenTelemetry Collector and the Go, Java, Python, Node and REST clients print them.
It lists the causes, the largest loss first. For each it gives the metrics and
series, when it happened, how many points were lost, and the fix.

An argument that is the path of a file is read as a log, and may end in .gz. With -
or no argument, it reads standard input. Other arguments are the text itself.

Exit status: 0 if a reply was found, 1 if none was, 2 if it could not run.`,
		Example: `  tsgate explain 'One or more TimeSeries could not be written: ...'
  tsgate explain exporter.log
  kubectl logs deploy/collector | tsgate explain --format json
  tsgate explain --payload request.json error.txt`,
		RunE: flags.run,
	}
	choiceVar(cmd, &flags.format, "format", "how to print the results", "text", "json")
	cmd.Flags().StringVar(&flags.payload, "payload", "", "show the series that a reply names, from the request in this `FILE`")
	choiceVar(cmd, &flags.input.format, "input", "how the payload is encoded, if its extension does not say", "json", "text", "binary")
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		if file, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			return usageErrorf("nothing to explain: give an error's text, a log file, or - for standard input")
		}
		args = []string{"-"}
	}
	logs, err := logsOf(args, cmd.InOrStdin())
	if err != nil {
		return err
	}
	report, err := f.report(cmd, slices.Contains(args, "-"))
	if err != nil {
		return err
	}
	// A log leaves little on the heap, so by default it would be collected every few thousand lines.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	counts, err := explain.Run(cmd.Context(), report, logs)
	if counts.Unrelated > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "tsgate: left out %s: of another signal or backend, a repeat, or a warning of tsgate's own.\n",
			terminal.Count(counts.Unrelated, "error"))
	}
	if err != nil || counts.Replies > 0 {
		return err
	}
	// Text that holds no reply, and is one word or ends with an extension, was meant as a path.
	if _, err := os.Stat(args[0]); err != nil && args[0] != "-" && (len(args) == 1 && !strings.Contains(args[0], " ") || extension.MatchString(args[0])) {
		return err
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "tsgate: found no reply of Cloud Monitoring in this text.")
	return exitFaults
}

var extension = regexp.MustCompile(`\w\.[a-z]{2,5}$`)

func (f *explainFlags) report(cmd *cobra.Command, stdinTaken bool) (explain.Report, error) {
	var requests *explain.Payload
	if f.payload != "" {
		src := payload.Source{Name: f.payload}
		if f.payload == "-" {
			if stdinTaken {
				return nil, usageErrorf("standard input cannot be both the payload and the log")
			}
			src = payload.FromReader(payload.StdinName, cmd.InOrStdin())
		}
		var err error
		if requests, err = explain.ReadPayload(src, f.input.format); err != nil {
			return nil, fmt.Errorf("--payload: %w", err)
		}
	}
	out := cmd.OutOrStdout()
	if f.format == "json" {
		return explain.NewJSON(out, requests), nil
	}
	return explain.NewText(out, terminal.PaletteFor(out), requests), nil
}

// logsOf returns the logs that the arguments name, or else their text. A shell
// splits text that is not quoted, and one of its words may happen to be a path.
func logsOf(args []string, stdin io.Reader) ([]explain.Log, error) {
	if !isLog(args[0]) {
		glue := " "
		if !slices.ContainsFunc(args, func(arg string) bool { return !strings.Contains(arg, " ") }) {
			glue = "\n" // each argument is a text of its own
		}
		return []explain.Log{{Reader: strings.NewReader(strings.Join(args, glue))}}, nil
	}
	var logs []explain.Log
	for _, arg := range args {
		switch {
		case arg == "-":
			logs = append(logs, explain.Log{Reader: stdin})
		case isLog(arg):
			logs = append(logs, explain.Log{Path: arg})
		default:
			return nil, usageErrorf("%q is a log, but %q is no file; quote text to make it one argument", args[0], arg)
		}
	}
	return logs, nil
}

func isLog(arg string) bool {
	_, err := os.Stat(arg)
	return arg == "-" || err == nil
}
