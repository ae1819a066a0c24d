// Package ruledoc presents the catalogue to people: in a terminal, and as the
// manual's page of rules.
package ruledoc

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// maxTypos is the greatest edit distance that counts as a near miss.
	maxTypos = 3
	// minFragment is the shortest text that is matched against a part of an id.
	minFragment = 4
)

// Find returns the id that a user typed. For a near miss, its error suggests ids.
func Find(text string) (rule.ID, error) {
	id, err := rule.Parse(text)
	if err == nil {
		return id, nil
	}
	if near := nearIDs(strings.ToLower(text)); len(near) > 0 {
		return "", fmt.Errorf("no rule has the id %q; did you mean %s?", text, strings.Join(near, " or "))
	}
	return "", err
}

// nearIDs returns the ids that hold text, or else those closest to it.
func nearIDs(text string) []string {
	var holding, closest []string
	least := maxTypos
	for _, r := range rule.All() {
		id := string(r.ID)
		if len(text) >= minFragment && strings.Contains(id, text) {
			holding = append(holding, id)
		}
		switch distance := levenshtein.ComputeDistance(text, id); {
		case distance < least:
			least, closest = distance, []string{id}
		case distance == least:
			closest = append(closest, id)
		}
	}
	if len(holding) > 0 {
		return holding
	}
	return closest
}
