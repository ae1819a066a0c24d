package series

import (
	"strings"
	"unicode"
)

// LabelKey turns the key of an OpenTelemetry attribute into a label's, as Google's exporters do.
func LabelKey(attribute string) string {
	key := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, attribute)
	if key != "" && '0' <= key[0] && key[0] <= '9' {
		return "key_" + key
	}
	return key
}
