package series

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"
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

// Fingerprint returns 16 hex digits that stand for a text. They are part of stored series, so
// the hash never changes.
func Fingerprint(text string) string { return fmt.Sprintf("%016x", xxh3.HashString(text)) }

// FreeKey returns key, unless labels has it. Then it adds a hash of the name that key was made
// from, so that both labels are kept.
func FreeKey(labels map[string]string, key, madeFrom string) string {
	for _, taken := labels[key]; taken; _, taken = labels[key] {
		key += "_" + Fingerprint(madeFrom)[:8]
	}
	return key
}

// ValidValue returns a label's value as valid UTF-8. If that replaces any bytes, it adds a
// fingerprint, so that values which differ only in those bytes stay distinct.
func ValidValue(value string) string {
	if utf8.ValidString(value) {
		return value
	}
	return strings.ToValidUTF8(value, string(utf8.RuneError)) + "~" + Fingerprint(value)
}
