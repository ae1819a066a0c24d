package reply

import (
	"regexp"
	"strings"
)

// These patterns each match the end of a reason.
var (
	// knownEnding matches the reasons that have been seen with no full stop.
	knownEnding = regexp.MustCompile(`(?i)(?:\([a-z_][\w ,./:-]*\)|\]|<>|but is (?:bool|int64|double|string|distribution|gauge|delta|cumulative)|` +
		`resource types|missing resource type|this api|aggregation window|distribution metric|which is [-+.\de]+|` +
		`(?:resource label|unknown metric): \S+)$`)
	// midSentence matches the brackets and echoes that more words always follow.
	midSentence = regexp.MustCompile(`(?i)(?:end time \([^)]*\)|(?:value of|written to) <>|bucket_counts\(\d+\)|field [\w.\[\]]+|[(\[]<>|resource \(<>\)|\(length \d+\))$`)
)

// finished reports whether the reason ends as a complete one does.
func (r reason) finished() bool {
	s := r.masked
	switch {
	case strings.Count(s, "{") > strings.Count(s, "}") || strings.Count(s, "(") > strings.Count(s, ")"):
		return false
	case strings.HasSuffix(s, "."):
		return !falseStop(s[:len(s)-1])
	case strings.HasSuffix(s, "}}"):
		return true
	}
	// A pattern costs time for each byte, and needs only the last three words and any bracket.
	start := len(s)
	if strings.HasSuffix(s, ")") {
		start = max(0, strings.LastIndexByte(s, '('))
	}
	for range 3 {
		start = max(0, strings.LastIndexByte(s[:start], ' '))
	}
	tail := s[max(start, len(s)-600):]
	return knownEnding.MatchString(tail) && !midSentence.MatchString(tail)
}

// falseStop reports whether a dot after s is inside a name or a number, or marks a cut.
func falseStop(s string) bool {
	space := strings.LastIndexByte(s, ' ')
	before, word := strings.ToLower(s[max(0, space-len("point is")):max(0, space)]), strings.ToLower(s[space+1:])
	madeOf := func(text, chars string) bool { return text != "" && strings.Trim(text, chars) == "" }
	const host, name = "abcdefghijklmnopqrstuvwxyz.", "abcdefghijklmnopqrstuvwxyz0123456789_"
	_, afterScheme, _ := strings.Cut(word, "://")
	bar := strings.LastIndexByte(word, '|')
	return strings.HasSuffix(word, ".") ||
		madeOf(afterScheme, host) ||
		strings.HasSuffix(strings.TrimSuffix(before, ":"), "metric") && madeOf(word, host) ||
		strings.HasPrefix(word, "'") && strings.Count(word, "'") == 1 ||
		strings.HasSuffix(before, "point is") && madeOf(word, name) ||
		strings.HasSuffix(before, "field") && madeOf(word, name+".[]") ||
		bar >= 0 && madeOf(word[bar+1:], name)
}
