package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/cli/ruledoc"
	"github.com/tsgate/tsgate/internal/rule"
)

func newRulesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rules [ID]",
		Short: "List the rules, or describe one",
		Long: `Rules lists every reason that a point may not be written. With an id, it gives
that rule's cause and fix, how the service refuses, and what --lenient and
--repair do about it.`,
		Example: `  tsgate rules
  tsgate rules sampling-period`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeRule,
		RunE: func(cmd *cobra.Command, args []string) error {
			text := ruledoc.List()
			if len(args) == 1 {
				id, err := ruledoc.Find(args[0])
				if err != nil {
					return err
				}
				text = ruledoc.Describe(id)
			}
			_, err := io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
}

func completeRule(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var all []cobra.Completion
	for _, r := range rule.All() {
		if len(args) == 0 && strings.HasPrefix(string(r.ID), typed) {
			all = append(all, cobra.CompletionWithDesc(string(r.ID), r.Summary))
		}
	}
	return all, cobra.ShellCompDirectiveNoFileComp
}
