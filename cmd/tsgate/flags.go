package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// checkFlags choose how series are checked.
type checkFlags struct {
	now         timeValue
	lenient     bool
	descriptors string
	disable     ruleList
	service     bool

	// descriptorFile is what config read for --descriptors.
	descriptorFile *payload.DescriptorFile
}

// register adds all the flags.
func (f *checkFlags) register(cmd *cobra.Command) {
	f.registerProfile(cmd)
	cmd.Flags().BoolVar(&f.service, "service", false, "treat the requests as CreateServiceTimeSeries, which writes the metrics of Google's own services")
}

// registerProfile adds all but --service, which a server learns from each call.
func (f *checkFlags) registerProfile(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.now, "now", "check points as of this `TIME`, such as 2026-05-11T12:00:00Z (default: the clock)")
	flags.BoolVar(&f.lenient, "lenient", false, "use the lenient profile, which only warns of what the live service has been seen to overlook (default: the strict profile)")
	flags.StringVar(&f.descriptors, "descriptors", "", "check series against the metric descriptors in this `FILE`, as \"tsgate descriptors list --format json\" prints them")
	flags.Var(&f.disable, "disable", "skip the rules with these `IDS`, separated by commas; \"tsgate rules\" lists them")
	complete(cmd, "now", cobra.NoFileCompletions)
	complete(cmd, "disable", completeDisable)
}

// config returns what the flags ask for. It reads the file of descriptors.
func (f *checkFlags) config() (validate.Config, error) {
	cfg := validate.Config{Lenient: f.lenient, Service: f.service}
	if now := f.now.Time; !now.IsZero() {
		cfg.Now = func() time.Time { return now }
	}
	for _, id := range f.disable {
		cfg.Disable = append(cfg.Disable, validate.Rule(id))
	}
	if f.descriptors != "" {
		var err error
		if f.descriptorFile, err = payload.ReadDescriptors(f.descriptors); err != nil {
			return validate.Config{}, fmt.Errorf("--descriptors: %w", err)
		}
		cfg.Descriptors = f.descriptorFile.Descriptors
	}
	return cfg, nil
}

// inputFlags choose how payload files are read.
type inputFlags struct {
	project projectValue
	format  payload.Format
}

func (f *inputFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.project, "project", "the project `ID` for files that name none")
	complete(cmd, "project", cobra.NoFileCompletions)
	choiceVar(cmd, &f.format, "input", "how files are encoded, if their extensions do not say", payload.JSON, payload.Text, payload.Binary, payload.OTLPBinary, payload.Prometheus)
}

// needPaths is the Args of a command that reads payloads.
func needPaths(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageErrorf("no PATH: give a file, a folder, or - for standard input")
	}
	if first := slices.Index(args, "-"); first >= 0 && slices.Contains(args[first+1:], "-") {
		return usageErrorf("- is given twice, but standard input can be read only once")
	}
	return nil
}

// choiceVar adds a flag that takes one of a few words, and completes them. The
// default is what target holds.
func choiceVar[T ~string](cmd *cobra.Command, target *T, name, usage string, choices ...T) {
	value := &choiceValue[T]{target: target}
	for _, choice := range choices {
		value.words = append(value.words, string(choice))
	}
	cmd.Flags().Var(value, name, usage+": "+strings.Join(value.words, ", "))
	complete(cmd, name, cobra.FixedCompletions(value.words, cobra.ShellCompDirectiveNoFileComp))
}

// complete sets how a shell completes a flag's value.
func complete(cmd *cobra.Command, flag string, f cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, f); err != nil {
		panic(err) // the flag's name is misspelled in this program
	}
}

func completeDisable(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeRules(typed, func(r rule.Rule) bool { return !r.Required })
}

// completeRules completes the last id of a list.
func completeRules(typed string, fits func(rule.Rule) bool) ([]cobra.Completion, cobra.ShellCompDirective) {
	earlier := typed[:strings.LastIndexByte(typed, ',')+1]
	var all []cobra.Completion
	for _, r := range rule.All() {
		if text := earlier + string(r.ID); fits(r) && strings.HasPrefix(text, typed) {
			all = append(all, cobra.CompletionWithDesc(text, r.Summary))
		}
	}
	return all, cobra.ShellCompDirectiveNoFileComp
}
