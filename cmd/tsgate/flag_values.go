package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/cli/ruledoc"
	"github.com/tsgate/tsgate/internal/rule"
)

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

// logLevelVar adds --log-level. Its default is info.
func logLevelVar(cmd *cobra.Command, target *slog.Level) {
	cmd.Flags().Var((*levelValue)(target), "log-level", "log only lines of this level or above: "+strings.Join(logLevels, ", "))
	complete(cmd, "log-level", cobra.FixedCompletions(logLevels, cobra.ShellCompDirectiveNoFileComp))
}

var logLevels = []string{"debug", "info", "warn", "error"}

type levelValue slog.Level

func (l *levelValue) Type() string   { return "WORD" }
func (l *levelValue) String() string { return strings.ToLower(slog.Level(*l).String()) }

// Set also takes WARNING, which is how the JSON log spells that level.
func (l *levelValue) Set(word string) error {
	if (*slog.Level)(l).UnmarshalText([]byte(strings.Replace(strings.ToLower(word), "warning", "warn", 1))) != nil {
		return fmt.Errorf("want one of %s", strings.Join(logLevels, ", "))
	}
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
	for _, word := range splitList(text) {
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

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}
