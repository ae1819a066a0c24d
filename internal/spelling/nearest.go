package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// minFragment is the shortest text that is matched against a part of a name.
const minFragment = 4

// Nearest returns the lower-case names that a user may have meant: those that hold the
// typed text, or else the closest within maxTypos edits.
func Nearest(typed string, names []string, maxTypos int) []string {
	typed = strings.ToLower(typed)
	var holding, closest []string
	for _, name := range names {
		if len(typed) >= minFragment && strings.Contains(name, typed) {
			holding = append(holding, name)
		}
		switch distance := levenshtein.ComputeDistance(typed, name); {
		case distance < maxTypos:
			maxTypos, closest = distance, []string{name}
		case distance == maxTypos:
			closest = append(closest, name)
		}
	}
	if len(holding) > 0 {
		return holding
	}
	return closest
}
