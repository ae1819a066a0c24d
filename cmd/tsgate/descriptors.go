package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/cli/connect"
	"github.com/tsgate/tsgate/internal/cli/descriptors"
)

// descriptorsFlags are those that list and delete share.
type descriptorsFlags struct {
	project  projectValue
	metric   patternValue
	endpoint string
	insecure bool
}

func newDescriptorsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "descriptors",
		Short: "List or delete a project's metric descriptors",
		Long: `Descriptors lists and deletes a project's user-defined metrics: those under custom,
workload, external and prometheus.googleapis.com. It uses Application Default
Credentials.`,
		Example: `  tsgate descriptors list --project my-project
  tsgate descriptors delete --project my-project --metric '.*' --unused-for 30d`,
		Args: needSubcommand,
		RunE: func(*cobra.Command, []string) error { return usageErrorf("name a command: list or delete") },
	}
	cmd.AddCommand(newListDescriptorsCommand(), newDeleteDescriptorsCommand())
	return cmd
}

func newListDescriptorsCommand() *cobra.Command {
	var flags descriptorsFlags
	format := "text"
	cmd := &cobra.Command{
		Use:   "list --project ID",
		Short: "List user-defined descriptors, and how near each quota is",
		Long: `List prints a project's user-defined metric descriptors, and how much of each
descriptor quota they use. Its JSON is what --descriptors reads.

Exit status: 0, or 2 if it could not list them all.`,
		Example: `  tsgate descriptors list --project my-project --metric 'workload.*'
  tsgate descriptors list --project my-project --format json > descriptors.json
  tsgate lint --descriptors descriptors.json request.json`,
		Args: cobra.NoArgs,
		RunE: flags.withProject(func(cmd *cobra.Command, project *descriptors.Project) error {
			listing, err := project.List(cmd.Context(), flags.metric.whole)
			switch {
			case err != nil:
				return err
			case format == "json":
				return listing.WriteJSON(cmd.OutOrStdout())
			}
			return listing.WriteText(cmd.OutOrStdout())
		}),
	}
	flags.register(cmd, "project")
	choiceVar(cmd, &format, "format", "how to print the list", "text", "json")
	return cmd
}

func newDeleteDescriptorsCommand() *cobra.Command {
	var (
		flags    descriptorsFlags
		deletion descriptors.Deletion
	)
	cmd := &cobra.Command{
		Use:   "delete --project ID --metric REGEX",
		Short: "Delete user-defined descriptors, with their data",
		Long: `Delete removes the user-defined metrics whose whole type matches --metric. Deleting a
descriptor deletes all of its data, so without --yes it only prints what it would
do. The next write of a metric creates its descriptor again.

With --unused-for it keeps each metric that has a point in that time, and each
whose points it could not read.

Exit status: 0 if it dealt with every match, 1 if it could not read or delete
some, 2 if it could not run.`,
		Example: `  tsgate descriptors delete --project my-project --metric 'custom.googleapis.com/test/.*'
  tsgate descriptors delete --project my-project --metric '.*' --unused-for 30d --yes`,
		Args: cobra.NoArgs,
		RunE: flags.withProject(func(cmd *cobra.Command, project *descriptors.Project) error {
			if deletion.Confirmed {
				if err := refuseInDryRun(cmd); err != nil {
					return err
				}
			}
			deletion.Metric = flags.metric.whole
			complete, err := project.Delete(cmd.Context(), cmd.OutOrStdout(), deletion)
			if err == nil && !complete {
				return exitFaults
			}
			return err
		}),
	}
	flags.register(cmd, "project", "metric")
	cmd.Flags().Var((*periodValue)(&deletion.UnusedFor), "unused-for", "only metrics with no point in this `PERIOD`, such as 30d or 12h")
	cmd.Flags().BoolVar(&deletion.Confirmed, "yes", false, "delete the metrics and their data, for good (default: only print them)")
	complete(cmd, "unused-for", cobra.NoFileCompletions)
	return cmd
}

func (f *descriptorsFlags) register(cmd *cobra.Command, required ...string) {
	set := cmd.Flags()
	set.Var(&f.project, "project", "the project's `ID` (required)")
	set.Var(&f.metric, "metric", "only metrics whose whole type matches this `REGEX`")
	set.StringVar(&f.endpoint, "endpoint", "", "use the gRPC server at `HOST:PORT` (default: Google's)")
	set.BoolVar(&f.insecure, "insecure", false, "reach --endpoint in plaintext, with no credentials")
	complete(cmd, "project", cobra.NoFileCompletions)
	complete(cmd, "metric", cobra.NoFileCompletions)
	for _, name := range required {
		if err := cmd.MarkFlagRequired(name); err != nil {
			panic(err) // the flag's name is misspelled in this program
		}
	}
}

// withProject returns a command's RunE, which connects to the project and calls run.
func (f *descriptorsFlags) withProject(run func(*cobra.Command, *descriptors.Project) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if err := checkEndpoint(f.endpoint, f.insecure); err != nil {
			return err
		}
		options, err := connect.Target{Endpoint: f.endpoint, Insecure: f.insecure}.Proven(cmd.Context(), connect.Manage, false)
		if err != nil {
			return err
		}
		project, err := descriptors.Open(cmd.Context(), string(f.project), options...)
		if err != nil {
			return err
		}
		defer project.Close() //nolint:errcheck // every call has been answered
		return run(cmd, project)
	}
}

// A patternValue is a regular expression for a whole text. Its whole is nil until it is set.
type patternValue struct {
	text  string
	whole *regexp.Regexp
}

func (p *patternValue) Type() string   { return "REGEX" }
func (p *patternValue) String() string { return p.text }

func (p *patternValue) Set(text string) (err error) {
	if p.whole != nil {
		return errors.New("it is given twice; join the two with |")
	}
	// It must compile alone too: a)|(b would escape the anchors.
	if _, err := regexp.Compile(text); err != nil || text == "" {
		return errors.Join(err, errors.New("want a regular expression, in which .* matches any text"))
	}
	p.text = text
	p.whole, err = regexp.Compile(`^(?:` + text + `)$`)
	return err
}

// A periodValue is a duration that may be given in days. It is zero until it is set.
type periodValue time.Duration

func (p *periodValue) Type() string { return "PERIOD" }

func (p *periodValue) String() string {
	if *p == 0 {
		return ""
	}
	return time.Duration(*p).String()
}

func (p *periodValue) Set(text string) error {
	period, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 14) // 44 years, which start after 1970
		period = time.Duration(days) * 24 * time.Hour
	}
	// Under an hour is more likely a slip, such as 6m for six months, and would delete live metrics.
	if err != nil || period < time.Hour {
		return errors.New("want whole days or at least an hour, such as 30d or 12h")
	}
	*p = periodValue(period)
	return nil
}
