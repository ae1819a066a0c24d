package schema

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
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
	word = input.Fold(word)
	nearest, least := "", min(max(len(word)/2, 1), 2)+1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, input.Fold(choice)); distance < least {
			nearest, least = choice, distance
		}
	}
	return nearest
}

// UnknownEnum is the message for a word that names no value of an enum.
func UnknownEnum(word string, names []string) string {
	return "unknown value " + input.Quote(word) + "; " + Suggest(word, names)
}

// FieldNames returns the names of a message's fields, as in its .proto file.
func FieldNames(message protoreflect.MessageDescriptor) []string {
	names := make([]string, message.Fields().Len())
	for i := range names {
		names[i] = string(message.Fields().Get(i).Name())
	}
	return names
}

// libraryPrefix matches how the protobuf library starts an error. Its position is
// within a fragment, so it would mislead.
var libraryPrefix = regexp.MustCompile(`^proto:[\s\x{a0}]*(syntax error )?(\(line \d+:\d+\): )?`)

// LibraryMessage makes an error of the protobuf library fit for a finding.
func LibraryMessage(err error) string {
	quoted := input.Quote(libraryPrefix.ReplaceAllString(err.Error(), ""))
	return strings.ReplaceAll(strings.TrimSuffix(quoted[1:], `"`), `\"`, `"`)
}
