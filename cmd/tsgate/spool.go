package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tsgate/tsgate/internal/cli/spooltool"
)

func newSpoolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spool",
		Short: "Show, export or drop the points that wait in a spool",
		Long: `Spool shows, exports and drops the points that wait on disk. DIR is the folder that
--spool was given, and includes its siblings. With no DIR, the commands take the
folder that TSGATE_SPOOL or --config names, or else all of this user's default spools.`,
		Example: `  tsgate spool show
  tsgate spool export --project my-projcet --to-project my-project > backlog.jsonl
  tsgate spool drop --project my-projcet`,
		Args: needSubcommand,
		RunE: func(*cobra.Command, []string) error { return usageErrorf("name a command: show, export or drop") },
	}
	cmd.AddCommand(newShowSpoolCommand(), newExportSpoolCommand(), newDropSpoolCommand())
	return cmd
}

func newShowSpoolCommand() *cobra.Command {
	format := "text"
	cmd := &cobra.Command{
		Use:   "show [DIR]",
		Short: "Count the waiting points of each project and metric",
		Long: `Show prints, for each project and metric, the points that wait, their series and bytes,
and their oldest and newest end time. It also counts the series whose totals the spool
tracks. It changes nothing, and works while a relay uses the folder.

Exit status: 0, 1 if the spool is damaged, 2 if it could not be read.`,
		Example: `  tsgate spool show
  tsgate spool show --format json /var/lib/tsgate | jq '.spools[].projects[] | {project, points}'`,
	}
	selectPoints(cmd, "only the points of the project with this `ID`", func(selection spooltool.Selection) error {
		report, err := spooltool.Show(cmd.Context(), selection)
		if err != nil {
			return err
		}
		write := report.WriteText
		if format == "json" {
			write = report.WriteJSON
		}
		if err := write(cmd.OutOrStdout()); err != nil || !report.Damaged() {
			return err
		}
		return exitFaults
	})
	choiceVar(cmd, &format, "format", "the report's format", "text", "json")
	return cmd
}

func newExportSpoolCommand() *cobra.Command {
	var to projectValue
	cmd := &cobra.Command{
		Use:   "export [DIR]",
		Short: "Print the waiting points as requests",
		Long: `Export prints the waiting points, one request a line, for lint, stats or write to
read. It changes nothing, and works while a relay uses the folder.

The service refuses a point that is older than its series' last. So write an export
before a relay sends newer points to the same project. Give write --lenient, or it
rejects some points that the relay took.

Exit status: 0, 1 if some points are unreadable, 2 if it could not run or --project
has no points.`,
		Example: `  tsgate spool export /var/lib/tsgate | tsgate stats -
  tsgate spool export --project my-projcet --to-project my-project > backlog.jsonl`,
	}
	selectPoints(cmd, "only the points of the project with this `ID`", func(selection spooltool.Selection) error {
		if to != "" && selection.Project == "" {
			return usageErrorf("--to-project needs --project, to say whose points it is for")
		}
		whole, err := spooltool.Export(cmd.Context(), selection, string(to), cmd.OutOrStdout(), cmd.ErrOrStderr())
		if err == nil && !whole {
			return exitFaults
		}
		return err
	})
	cmd.Flags().Var(&to, "to-project", "address the points to the project with this `ID` (default: their own)")
	complete(cmd, "to-project", cobra.NoFileCompletions)
	return cmd
}

func newDropSpoolCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "drop --project ID [DIR]",
		Short: "Delete a project's waiting points",
		Long: `Drop deletes the points that wait for one project, for good. It says how many there are
and asks first, unless --yes is given. Stop the relay that uses the folder before you
run it. To keep a copy, run export first.

Exit status: 0 if it dropped them, and otherwise 2.`,
		Example: `  tsgate spool drop --project my-projcet
  tsgate spool drop --project my-projcet --yes /var/lib/tsgate`,
	}
	selectPoints(cmd, "the `ID` of the project whose points are dropped", func(selection spooltool.Selection) error {
		if selection.Project == "" {
			return usageErrorf("give --project on the command line, to say whose points to drop")
		}
		return spooltool.Drop(selection, cmd.OutOrStdout(), func() error {
			if err := refuseInDryRun(cmd); err != nil || yes {
				return err
			}
			return askToDrop(cmd)
		})
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "drop them without asking; this cannot be undone")
	return cmd
}

func askToDrop(cmd *cobra.Command) error {
	fmt.Fprint(cmd.ErrOrStderr(), "Drop them for good? [y/N] ")
	answer, err := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
	if err != nil {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was dropped; answer y, or give --yes")
	}
	return nil
}

// selectPoints gives a command the argument DIR and the flag --project, and has it call run.
//
// Only a --project that was typed counts. The one in the environment or the file of --config
// is the relay's: it would hide a mistyped project's points, or drop the right one's.
func selectPoints(cmd *cobra.Command, projectUsage string, run func(spooltool.Selection) error) {
	var project projectValue
	cmd.Flags().Var(&project, "project", projectUsage)
	complete(cmd, "project", cobra.NoFileCompletions)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var selection spooltool.Selection
		cmd.Flags().Visit(func(typed *pflag.Flag) {
			if typed.Name == "project" {
				selection.Project = string(project)
			}
		})
		if len(args) == 0 {
			var flags pflag.FlagSet
			flags.StringVar(&selection.Dir, "spool", "", "")
			if err := readStanding(cmd, &flags); err != nil {
				return err
			}
		} else if selection.Dir = args[0]; selection.Dir == "" {
			return usageErrorf("DIR is empty")
		}
		return run(selection)
	}
}
