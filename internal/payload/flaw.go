package payload

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A flaw is the first thing wrong with a value, before it has a Position.
type flaw struct {
	offset  int // from the start of the value
	field   string
	message string
}

const cutShort = "the file ends in the middle of a value; it may have been cut short"

// Messages about limits, which all formats share.
var (
	errTooLarge = contentError(fmt.Sprintf("the value is over %d MiB, which is the limit for one series", maxSeriesBytes>>20))
	tooDeep     = fmt.Sprintf("values are nested more than %d deep, which is the limit", maxDepth)
	tooMany     = fmt.Sprintf("a list or map has more than %d entries, which is the limit", maxEntries)
)

// A step is one part of a field path.
type step struct {
	name  string // a field or, if keyed, a map's key
	keyed bool
	index int // of a list's entry, if there is no name
}

func formatPath(path []step) string {
	var b strings.Builder
	for _, s := range path {
		switch {
		case s.keyed:
			b.WriteString("[" + quote(s.name) + "]")
		case s.name == "":
			b.WriteString("[" + strconv.Itoa(s.index) + "]")
		case b.Len() > 0:
			b.WriteString("." + s.name)
		default:
			b.WriteString(s.name)
		}
	}
	return b.String()
}

// quote makes users' text fit for a message: short, and with nothing unprintable.
func quote(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.Quote(text[:characterStart([]byte(text[:most+1]), most)]) + "..."
	}
	return strconv.Quote(text)
}

// fold drops the differences between camelCase, snake_case and Go's names.
func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }

// suggest ends a message about an unknown word: with the near miss, or else with every choice.
func suggest(word string, choices []string) string {
	if near := nearMiss(word, choices); near != "" {
		return "did you mean " + strconv.Quote(near) + "?"
	}
	return "expected one of " + strings.Join(choices, ", ")
}

func nearMiss(word string, choices []string) string {
	if len(word) > 64 {
		return ""
	}
	word = fold(word)
	nearest, least := "", min(max(len(word)/2, 1), 2)+1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, fold(choice)); distance < least {
			nearest, least = choice, distance
		}
	}
	return nearest
}
