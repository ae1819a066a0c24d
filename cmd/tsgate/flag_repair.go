package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/cli/ruledoc"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

const repairAll, repairNone = "all", "none"

// repairVar adds --repair, whose default is given as it would be typed. The target is never
// nil, so that "none" cannot be taken for a library's own default.
func repairVar(cmd *cobra.Command, target *[]validate.Rule, initial string) {
	value := &repairValue{rules: target}
	if err := value.Set(initial); err != nil {
		panic(err) // the default is misspelled in this program
	}
	value.given = nil
	cmd.Flags().Var(value, "repair", `repair these rules' faults: IDS separated by commas, all or none; "tsgate rules ID" describes a repair`)
	flag := cmd.Flags().Lookup("repair")
	flag.DefValue, flag.NoOptDefVal = initial, repairAll
	complete(cmd, "repair", completeRepair)
}

// A repairValue gathers the rules to repair, over any number of flags. The first flag
// replaces the default.
type repairValue struct {
	rules *[]validate.Rule
	given []string
}

func (v *repairValue) Type() string   { return "IDS" }
func (v *repairValue) String() string { return strings.Join(v.given, ",") }

func (v *repairValue) Set(text string) error {
	v.given = append(v.given, splitList(text)...)
	*v.rules = []validate.Rule{}
	for _, word := range v.given {
		switch word {
		case repairAll:
			*v.rules = repair.IDs[validate.Rule](repair.All())
		case repairNone:
			*v.rules = []validate.Rule{}
		default:
			id, err := ruledoc.Find(word)
			if err != nil {
				return err
			}
			if id.Rule().Repair == "" {
				return fmt.Errorf("%s has no repair", id)
			}
			if !slices.Contains(*v.rules, validate.Rule(id)) {
				*v.rules = append(*v.rules, validate.Rule(id))
			}
		}
	}
	return nil
}

var looksLikeRules = regexp.MustCompile(`^[a-z][a-z0-9,-]*$`)

// joinRepair rewrites "--repair IDS" as "--repair=IDS". The flag's value is optional, so
// the parser would take IDS for a path. A word that names a file is still one.
func joinRepair(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i+1 < len(args) && args[i] != "--"; i++ {
		if args[i] != "--repair" || !looksLikeRules.MatchString(args[i+1]) {
			continue
		}
		if _, err := os.Lstat(args[i+1]); err != nil {
			args = slices.Replace(args, i, i+2, "--repair="+args[i+1])
		}
	}
	return args
}

func completeRepair(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeRules(typed, func(r rule.Rule) bool { return r.Repair != "" })
}
