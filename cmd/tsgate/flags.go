package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/ruledoc"
)

// checkFlags choose how series are judged. Its config method gives a validate.Config.
type checkFlags struct {
	now         timeValue
	lenient     bool
	descriptors string
	disable     ruleList
	service     bool
}

// register adds all the flags.
func (f *checkFlags) register(cmd *cobra.Command) {
	f.registerProfile(cmd)
	cmd.Flags().BoolVar(&f.service, "service", false, "the requests are for CreateServiceTimeSeries")
}

// registerProfile adds all but --service, which a server learns from each call.
func (f *checkFlags) registerProfile(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(&f.now, "now", "judge points as of this `TIME`, such as 2026-05-11T12:00:00Z (default: the clock)")
	flags.BoolVar(&f.lenient, "lenient", false, "only warn of what the live service has been seen to overlook")
	flags.StringVar(&f.descriptors, "descriptors", "", "check series against the metric descriptors in this `FILE`")
	flags.Var(&f.disable, "disable", "skip the rules with these `IDS`, separated by commas")
	complete(cmd, "now", cobra.NoFileCompletions)
	complete(cmd, "disable", completeDisable)
}

// inputFlags choose how payload files are read.
type inputFlags struct {
	project projectValue
	// format is "json", "text" or "binary", or empty to go by the file's extension.
	format string
}

func (f *inputFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(&f.project, "project", "the project `ID` for files that name none")
	complete(cmd, "project", cobra.NoFileCompletions)
	choiceVar(cmd, &f.format, "input", "how files are encoded, if their extensions do not say", "json", "text", "binary")
}

// needPaths is the Args of a command that reads payloads.
func needPaths(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageErrorf("no PATH: give a file, a folder, or - for standard input")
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

// completeDisable completes the last id of a list.
func completeDisable(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	earlier := typed[:strings.LastIndexByte(typed, ',')+1]
	var all []cobra.Completion
	for _, r := range rule.All() {
		if text := earlier + string(r.ID); !r.Required && strings.HasPrefix(text, typed) {
			all = append(all, cobra.CompletionWithDesc(text, r.Summary))
		}
	}
	return all, cobra.ShellCompDirectiveNoFileComp
}

type choiceValue[T ~string] struct {
	target *T
	words  []string
}

func (c *choiceValue[T]) Type() string   { return "WORD" }
func (c *choiceValue[T]) String() string { return string(*c.target) }

func (c *choiceValue[T]) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("want one of %s", strings.Join(c.words, ", "))
	}
	*c.target = T(word)
	return nil
}

// A timeValue is zero until it is set.
type timeValue struct{ time.Time }

func (t *timeValue) Type() string { return "TIME" }

func (t *timeValue) String() string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

func (t *timeValue) Set(text string) error {
	// RFC 3339 allows lower case, and a space for the T, as `date --rfc-3339` prints.
	parsed, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(text), " ", "T", 1))
	if err != nil || parsed.IsZero() {
		return errors.New("want an RFC 3339 time with its zone, such as 2026-05-11T12:00:00Z")
	}
	t.Time = parsed
	return nil
}

// A projectValue is a project's bare id or number.
type projectValue string

func (p *projectValue) Type() string   { return "ID" }
func (p *projectValue) String() string { return string(*p) }

func (p *projectValue) Set(text string) error {
	id := strings.TrimPrefix(text, "projects/")
	if id == "" || strings.ContainsAny(id, "/ \t\r\n") {
		return errors.New("want a project's id or number, such as my-project")
	}
	*p = projectValue(id)
	return nil
}

// name returns "projects/ID", or "" if no project was given.
func (p *projectValue) name() string {
	if *p == "" {
		return ""
	}
	return "projects/" + string(*p)
}

// A ruleList gathers the ids of rules to disable, over any number of flags.
type ruleList []rule.ID

func (l *ruleList) Type() string { return "IDS" }

func (l *ruleList) String() string {
	words := make([]string, len(*l))
	for i, id := range *l {
		words[i] = string(id)
	}
	return strings.Join(words, ",")
}

func (l *ruleList) Set(text string) error {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		id, err := ruledoc.Find(word)
		if err != nil {
			return err
		}
		if id.Rule().Required {
			return fmt.Errorf("%s cannot be disabled", id)
		}
		*l = append(*l, id)
	}
	return nil
}
