package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/cli/ruledoc"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// repairAll is the value of a bare --repair.
const repairAll = "all"

// A repairList gathers the ids of rules to repair, over any number of flags.
type repairList []validate.Rule

func (l *repairList) Type() string { return "IDS" }

func (l *repairList) String() string {
	return strings.Trim(fmt.Sprint([]validate.Rule(*l)), "[]")
}

func (l *repairList) Set(text string) error {
	for _, word := range splitList(text) {
		if word == repairAll {
			*l = append(*l, batch.Repairable()...)
			continue
		}
		id, err := ruledoc.Find(word)
		if err != nil {
			return err
		}
		if id.Rule().Repair == "" {
			return fmt.Errorf("%s has no repair", id)
		}
		*l = append(*l, validate.Rule(id))
	}
	return nil
}

func completeRepair(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeRules(typed, func(r rule.Rule) bool { return r.Repair != "" })
}
