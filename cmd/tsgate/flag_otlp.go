package main

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tsgate/tsgate/internal/otlp"
)

// otlpFlags choose how OTLP becomes time series.
type otlpFlags struct {
	mapping  otlp.Mapping
	resource attributeList
}

// register adds the flags. If the default mapping is one that delivers, the command sends
// points, and --mapping takes only such mappings.
func (f *otlpFlags) register(cmd *cobra.Command, defaultMapping otlp.Mapping) {
	f.mapping = defaultMapping
	choices := slices.DeleteFunc(otlp.Mappings(), func(m otlp.Mapping) bool { return defaultMapping.Delivers() && !m.Delivers() })
	choiceVar(cmd, &f.mapping, "mapping", "how OTLP becomes time series", choices...)
	cmd.Flags().Var(&f.resource, "resource", "give this attribute, as `KEY=VALUE`, to each OTLP resource or Prometheus series that lacks it; may be repeated")
	complete(cmd, "resource", cobra.NoFileCompletions)
}

// config returns what the flags ask for. The caller adds the project and the checker.
func (f *otlpFlags) config() otlp.Config {
	return otlp.Config{Mapping: f.mapping, Resource: f.resource}
}

// An attributeList gathers KEY=VALUE pairs over any number of flags.
type attributeList map[string]string

func (l *attributeList) Type() string { return "KEY=VALUE" }

func (l *attributeList) String() string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(*l)) {
		pairs = append(pairs, key+"="+(*l)[key])
	}
	return strings.Join(pairs, ",")
}

// Set also takes several pairs with commas between them, as in OTEL_RESOURCE_ATTRIBUTES.
// A comma that no KEY= follows belongs to the value.
func (l *attributeList) Set(text string) error {
	if *l == nil {
		*l = attributeList{}
	}
	key := ""
	for item := range strings.SplitSeq(text, ",") {
		name, value, isPair := strings.Cut(item, "=")
		switch name = strings.TrimSpace(name); {
		case isPair && name != "":
			key, (*l)[name] = name, value
		case !isPair && key != "":
			(*l)[key] += "," + item
		default:
			return errors.New("want KEY=VALUE, such as cloud.region=us-central1")
		}
	}
	return nil
}
