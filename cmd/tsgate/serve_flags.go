package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// overriddenBy names, for a flag, the one that it cannot be set with. If that one is on
// the command line, the flag's variable is ignored. Nothing overrides a dry run.
var overriddenBy = map[string]string{
	"spool": "no-spool", "no-spool": "spool",
	"endpoint": "dry-run", "insecure": "dry-run",
	"strict": "lenient", "lenient": "strict",
}

// setFromEnvironment gives each flag that is not on the command line the value of its
// variable, unless that is empty. The variable of --token-file is TSGATE_TOKEN_FILE.
func setFromEnvironment(flags *pflag.FlagSet) (err error) {
	given := map[string]bool{}
	flags.Visit(func(flag *pflag.Flag) { given[flag.Name] = true })
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "TSGATE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		if err != nil || value == "" || given[flag.Name] || given[overriddenBy[flag.Name]] || flag.Name == "help" {
			return
		}
		if setErr := flags.Set(flag.Name, value); setErr != nil {
			err = usageError{fmt.Errorf("%s: %w", name, setErr)}
		}
	})
	return err
}

// relayRepairs starts with the relay's default repairs. The word "none" clears it.
type relayRepairs struct{ repairList }

func (r *relayRepairs) Set(text string) error {
	words := splitList(text)
	if len(words) == 0 {
		words = []string{"none"}
	}
	for _, word := range words {
		if word == "none" {
			r.repairList = nil
		} else if err := r.repairList.Set(word); err != nil {
			return err
		}
	}
	return nil
}

// A projectList gathers projects' ids, over any number of flags.
type projectList []string

func (l *projectList) Type() string   { return "IDS" }
func (l *projectList) String() string { return strings.Join(*l, ",") }

func (l *projectList) Set(text string) error {
	words := splitList(text)
	if len(words) == 0 {
		// An unset variable in a script must not allow every project.
		return errors.New("want at least one project")
	}
	for _, word := range words {
		var project projectValue
		if err := project.Set(word); err != nil {
			return err
		}
		*l = append(*l, string(project))
	}
	return nil
}

// A sizeValue is a number of bytes, with a unit if the user likes.
type sizeValue int

func newSizeValue(target *int, initial int) *sizeValue {
	*target = initial
	return (*sizeValue)(target)
}

func (s *sizeValue) Type() string { return "SIZE" }

func (s *sizeValue) String() string {
	return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(*s)))
}

func (s *sizeValue) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt {
		return errors.New("want a size above 0, such as 500MB or 2GiB")
	}
	*s = sizeValue(size)
	return nil
}
