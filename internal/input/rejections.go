package input

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
)

// Rejections counts what one request lost under each rule, for its reply. The zero value is ready.
type Rejections struct {
	// Total counts the points or samples under all rules.
	Total int
	rules []rejection
}

type rejection struct {
	rule  rule.ID
	count int
	// message is that of the first one.
	message string
}

// Add counts n more under a rule. With an n of 0 it only adds a warning.
func (r *Rejections) Add(id rule.ID, n int, message string) {
	r.Total += n
	if i := slices.IndexFunc(r.rules, func(known rejection) bool { return known.rule == id }); i >= 0 {
		r.rules[i].count += n
	} else {
		r.rules = append(r.rules, rejection{id, n, message})
	}
}

// Message names each rule, in valid UTF-8. It is empty if nothing was added.
func (r *Rejections) Message() string {
	var parts []string
	for _, one := range r.rules {
		parts = append(parts, fmt.Sprintf("%s (%d rejected): %s", one.rule, one.count, one.message))
	}
	return strings.ToValidUTF8(strings.Join(parts, "; "), "\uFFFD")
}
