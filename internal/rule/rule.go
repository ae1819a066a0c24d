// Package rule is the catalogue: each reason that a point may not be written,
// declared once as data, and the limits and tables that the checks read.
package rule

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
)

// ID names a rule. Ids are a contract: none is ever renamed or removed.
type ID string

// Severity says whether a finding stops a write.
type Severity int

// Severities, from the mildest.
const (
	Warning Severity = iota + 1
	Error
)

func (s Severity) String() string {
	if s == Warning {
		return "warning"
	}
	return "error"
}

// Scope is what the service refuses when a rule is broken.
type Scope int

// Scopes. Where the service's scope is not established, it is OneSeries.
const (
	OneSeries Scope = iota
	WholeRequest
)

// Judge is the part of the system that can tell that a rule is broken.
type Judge int

// The judges.
const (
	// Validator rules can be checked before a request is sent.
	Validator Judge = iota
	// Decoder rules are checked while a file is read.
	Decoder
	// Server rules are known only from a reply.
	Server
	// Writer rules are the writer's own reasons for not delivering a point.
	Writer
)

// Blame is what has to change before a refused write can succeed. The writer
// uses it to decide how much a refusal affects: a point, a series, a metric or a project.
type Blame int

// What can be blamed.
const (
	TheSeries Blame = iota
	ThePoint
	TheMetric
	// TheCaller covers credentials, permission, billing and the project.
	TheCaller
)

// Rule is one entry of the catalogue.
type Rule struct {
	ID      ID
	Summary string
	Cause   string
	Fix     string
	// Lenient says what the lenient profile turns into a warning, if anything.
	Lenient string
	// Repair says what repair does about the rule. It is empty if there is none.
	Repair string
	// RepairNeedsPipeline is set if the repair needs what only the pipeline remembers. The
	// batcher and the writer cannot make it.
	RepairNeedsPipeline bool
	Source              string

	// Code is the status code of the service's refusal.
	Code  codes.Code
	Scope Scope
	Judge Judge
	Blame Blame
	// Retryable is set if the same write may succeed later.
	Retryable bool
	// Advisory is set if the rule only ever warns.
	Advisory bool
	// Required is set if the rule cannot be disabled.
	Required bool
}

// The sources of the rules.
const (
	guide            = "Google's troubleshooting guide"
	seen             = "published replies of the service"
	reference        = "Google's API reference"
	guideAndSeen     = guide + "; " + seen
	referenceAndSeen = reference + "; " + seen
	own              = "tsgate"
)

var catalogue = slices.Concat(requestRules, metricRules, resourceRules, timeRules, distributionRules, quotaRules, deliveryRules)

var byID = func() map[ID]*Rule {
	m := make(map[ID]*Rule, len(catalogue))
	for i := range catalogue {
		m[catalogue[i].ID] = &catalogue[i]
	}
	return m
}()

// All returns the catalogue in the order of the manual.
func All() []Rule { return slices.Clone(catalogue) }

// Rule returns the id's entry, or the zero Rule if it has none.
func (id ID) Rule() Rule {
	if r := byID[id]; r != nil {
		return *r
	}
	return Rule{}
}

// Parse returns the id that a user typed, if the catalogue has it.
func Parse(text string) (ID, error) {
	if byID[ID(text)] == nil {
		return "", fmt.Errorf("no rule has the id %q; `tsgate rules` lists them", text)
	}
	return ID(text), nil
}
