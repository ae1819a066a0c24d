// Package config gives a command's flags the values that the environment and the file of
// --config hold. The command line wins over the environment, and the environment over the file.
package config

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// Flag is the name of the flag that names the file.
const Flag = "config"

// commandLineOnly has the flags that must be typed each time. A standing --yes would
// confirm every deletion.
var commandLineOnly = map[string]bool{"help": true, "version": true, "yes": true}

// overriddenBy names, for a flag, one that it cannot be set with. If that one is turned on
// in a place that wins, the flag is ignored. Nothing overrides a dry run.
var overriddenBy = map[string]string{
	"spool": "no-spool", "no-spool": "spool",
	"endpoint": "dry-run", "insecure": "dry-run",
	"strict": "lenient", "lenient": "strict",
}

// Variable returns the environment variable of a flag: TSGATE_TOKEN_FILE for token-file.
func Variable(flag string) string {
	return "TSGATE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// FromEnvironment gives each flag that has not been set the value of its variable, unless
// that is empty.
func FromEnvironment(flags *pflag.FlagSet) error {
	for _, flag := range unset(flags) {
		if value := os.Getenv(Variable(flag.Name)); value != "" {
			if err := set(flag, value); err != nil {
				return fmt.Errorf("%s: %w", Variable(flag.Name), err)
			}
		}
	}
	return nil
}

// unset returns the flags that are still open to a value, in the order of their names.
func unset(flags *pflag.FlagSet) (open []*pflag.Flag) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed && !commandLineOnly[flag.Name] && !isOn(flags.Lookup(overriddenBy[flag.Name])) {
			open = append(open, flag)
		}
	})
	return open
}

func isOn(flag *pflag.Flag) bool {
	return flag != nil && flag.Changed && flag.Value.String() != "false"
}

// wanted words the errors of pflag's own types, which name Go's parsers.
var wanted = map[string]string{
	"bool": "true or false", "duration": "a duration with its unit, such as 90s or 5m",
	"int": "a whole number", "uint64": "a whole number", "float64": "a number",
}

func set(flag *pflag.Flag, value string) error {
	err := flag.Value.Set(value)
	if want := wanted[flag.Value.Type()]; err != nil && want != "" {
		return fmt.Errorf("want %s, not %q", want, value)
	}
	flag.Changed = true
	return err
}
