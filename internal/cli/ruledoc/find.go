// Package ruledoc presents the catalogue to people: in a terminal, and as the
// manual's page of rules.
package ruledoc

import (
	"fmt"
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/spelling"
)

// maxTypos is the greatest edit distance that counts as a near miss.
const maxTypos = 3

// Find returns the id that a user typed. For a near miss, its error suggests ids.
func Find(text string) (rule.ID, error) {
	id, err := rule.Parse(text)
	if err == nil {
		return id, nil
	}
	var ids []string
	for _, r := range rule.All() {
		ids = append(ids, string(r.ID))
	}
	if near := spelling.Nearest(text, ids, maxTypos); len(near) > 0 {
		return "", fmt.Errorf("no rule has the id %q; did you mean %s?", text, strings.Join(near, " or "))
	}
	return "", err
}
