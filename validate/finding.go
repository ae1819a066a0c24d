package validate

import (
	"fmt"

	"github.com/tsgate/tsgate/internal/rule"
)

// Finding is one broken rule.
type Finding struct {
	Rule     Rule
	Severity Severity
	// Series is the index of the series in the request, or -1 for the request itself.
	Series int
	// Field is the path to the fault from the series, or else from the request, in
	// proto field names: `points[0].interval.end_time`.
	Field string
	// Message names the series, the value found and the limit. It is for people, and
	// its words may change.
	Message string
}

// String returns the finding on one line, with its rule's fix.
func (f Finding) String() string {
	path := f.Field
	if f.Series >= 0 {
		path = fmt.Sprintf("time_series[%d].%s", f.Series, f.Field)
	}
	return fmt.Sprintf("%s: %s: %s (%s). %s", path, f.Severity, f.Message, f.Rule, f.Rule.Fix())
}

// Rule is the id of a rule, such as [RulePointOrder]. Ids never change, and new ones
// may be added.
type Rule string

// Summary says in a few words what breaks the rule. It is empty for an unknown id.
func (r Rule) Summary() string { return rule.ID(r).Rule().Summary }

// Fix says what to do about a finding of the rule. It is empty for an unknown id.
func (r Rule) Fix() string { return rule.ID(r).Rule().Fix }

// Severity says whether a finding stops a write.
type Severity int

const (
	// Warning marks what the service takes, or may take. It never stops a write.
	Warning = Severity(rule.Warning)
	// Error marks what the service refuses.
	Error = Severity(rule.Error)
)

// String returns "warning" or "error".
func (s Severity) String() string { return rule.Severity(s).String() }

// MarshalText gives the severity's name, in JSON too.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText takes a severity's name.
func (s *Severity) UnmarshalText(name []byte) error {
	for _, *s = range []Severity{Warning, Error} {
		if s.String() == string(name) {
			return nil
		}
	}
	return fmt.Errorf("validate: %q is not a severity", name)
}
