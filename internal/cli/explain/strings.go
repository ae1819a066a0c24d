package explain

import (
	"slices"
	"strings"
)

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// hasAnyPrefix takes no empty prefix.
func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		// Comparing one byte first saves a call for most prefixes.
		if last := len(prefix) - 1; last < len(s) && s[last] == prefix[last] && strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

func hasAnySuffix(s string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s, suffix) })
}

// endsWithAny reports whether the last byte of s is one of chars.
func endsWithAny(s, chars string) bool { return s != "" && strings.IndexByte(chars, s[len(s)-1]) >= 0 }

func lastBytes(s string, n int) string { return s[max(0, len(s)-n):] }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' }

func indentOf(line string) int {
	n := 0
	for n < len(line) && (line[n] == ' ' || line[n] == '\t') {
		n++
	}
	return n
}

func trimIndent(line string) string { return line[indentOf(line):] }
