// Package spelling suggests the name that a user may have meant.
package spelling

import (
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/tsgate/tsgate/internal/series"
)

// Suggest ends a message about an unknown word: with the near miss, or else with every choice.
func Suggest(word string, choices []string) string {
	if near := NearMiss(word, choices); near != "" {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	return "expected one of " + strings.Join(choices, ", ")
}

// NearMiss returns the choice that word may be a misspelling of, or "".
func NearMiss(word string, choices []string) string {
	if len(word) > 64 {
		return ""
	}
	word = Fold(word)
	nearest, least := "", min(max(len(word)/2, 1), 2)+1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, Fold(choice)); distance < least {
			nearest, least = choice, distance
		}
	}
	return nearest
}

// UnknownEnum is the message for a word that names no value of an enum.
func UnknownEnum(word string, names []string) string {
	return "unknown value " + series.Quote(word) + "; " + Suggest(word, names)
}

// Fold drops the differences between camelCase, snake_case and Go's names.
func Fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
