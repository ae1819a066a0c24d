package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/spelling"
)

// version is stamped into releases with -ldflags "-X main.version=v1.2.3".
var version string

// commands returns the subcommands, one a line.
func commands() []*cobra.Command {
	return []*cobra.Command{
		newLintCommand(),
		newBatchCommand(),
		newWriteCommand(),
		newExplainCommand(),
		newStatsCommand(),
		newEmulateCommand(),
		newServeCommand(),
		newSpoolCommand(),
		newDescriptorsCommand(),
		newRulesCommand(),
	}
}

// An exitStatus, returned as an error, ends the process with nothing more
// printed. Any other error is printed, and ends it with exitCannotRun.
type exitStatus int

const (
	exitOK        exitStatus = 0
	exitFaults    exitStatus = 1
	exitCannotRun exitStatus = 2
)

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// A usageError is printed with a pointer to the command's help.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tsgate",
		Short: "Relay, check and write time series for Cloud Monitoring",
		Long: `tsgate stands in front of Cloud Monitoring's timeSeries.create. Its relay takes any
program's points, keeps them on disk, and delivers them with every point accounted
for. It also finds what the service would refuse in a file, writes files, explains
the service's errors, cleans up descriptors, and emulates the service.

Exit status: 0 if nothing is wrong, 1 if the input has faults or points were
lost, 2 if the command could not run.`,
		Example: `  tsgate serve --project my-project      relay any program's points
  tsgate lint request.json               what would the service refuse?
  tsgate explain < exporter.log          what do these errors mean?
  tsgate write --dry-run capture.jsonl   what would be saved?
  tsgate rules sampling-period           what does this rule ask for?`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v as well
	root.SetVersionTemplate("tsgate {{.Version}}\n")
	root.SetFlagErrorFunc(suggestFlag)
	root.AddCommand(commands()...)
	addConfig(root)
	return root
}

// suggestFlag adds, to the error for an unknown flag, the flags that the user may have meant.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	// A long flag with one dash is read as a run of short ones.
	typed, _, _ := strings.Cut(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), "=")
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if near := spelling.Nearest(typed, names, min(len(typed)/2, 2)); len(near) > 0 {
		return fmt.Errorf("%w; did you mean --%s?", err, strings.Join(near, " or --"))
	}
	return err
}

// needSubcommand is the Args of a command that only groups others. Cobra makes suggestions
// only at the root.
func needSubcommand(cmd *cobra.Command, args []string) error {
	err := cobra.NoArgs(cmd, args)
	if err == nil {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("%w; did you mean %s?", err, strings.Join(near, " or "))
	}
	return err
}

// run executes a command line, and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) exitStatus {
	root := newRootCommand()
	root.SetArgs(joinRepair(args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addBuiltins(root)

	// Cobra's errors have no type, but all come before a command starts.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmp.Or(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return status
	}
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = errors.New("interrupted")
	}
	printError(stderr, err)
	_, inFile := errors.AsType[configError](err)
	if _, ok := errors.AsType[usageError](err); ok || !started && !inFile {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return exitCannotRun
}

// addBuiltins adds cobra's help and completion commands. Left alone, both would
// answer an unknown word with help and exit 0.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(*cobra.Command, []string) error {
				return usageErrorf("name a shell: bash, zsh, fish or powershell")
			}
		}
	}
}

func printError(stderr io.Writer, err error) {
	text := strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n\t", "\n  ")
	fmt.Fprintln(stderr, "tsgate:", terminal.EscapeLines(text))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}
