package explain

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// datePatterns are what loggers print before the time of day. In them, 9 stands
// for a digit and A for a letter. The longest come first.
var datePatterns = []string{
	"AAA 99, 9999 ", "AAA 9, 9999 ", // java.util.logging
	"9999-99-99T", "9999-99-99 ", "9999/99/99 ",
	"AAA 99 ", "AAA  9 ", "AAA 9 ", // syslog
	"A9999 ", // klog
}

// startsLike reports whether s starts with the pattern.
func startsLike(s, pattern string) bool {
	if len(s) < len(pattern) {
		return false
	}
	for i := range len(pattern) {
		switch c, want := s[i], pattern[i]; {
		case want == '9' && isDigit(c), want == 'A' && 'a' <= c|0x20 && c|0x20 <= 'z':
		case want != c:
			return false
		}
	}
	return true
}

// findTime returns the offsets of the first time in text, with its date and zone. They are equal if there is none.
func findTime(text string) (start, end int) {
	for from := 0; ; {
		i := strings.IndexByte(text[from:], ':')
		if i < 0 {
			return 0, 0
		}
		colon := from + i
		if from = colon + 1; colon == 0 || !startsLike(text[colon-1:], "9:99:99") {
			continue
		}
		start, end = colon-1, colon+len(":99:99")
		if start > 0 && isDigit(text[start-1]) {
			start--
		}
		for _, pattern := range datePatterns {
			if at := start - len(pattern); at >= 0 && text[start-1] == pattern[len(pattern)-1] && startsLike(text[at:], pattern) {
				start = at
				break
			}
		}
		if rest := text[end:]; startsLike(rest, ".9") || startsLike(rest, ",9") || startsLike(rest, ":999") {
			for end++; end < len(text) && isDigit(text[end]); {
				end++
			}
		}
		for _, zone := range []string{"Z", "+99:99", "-99:99", "+9999", "-9999", " +9999", " -9999", " PM"} {
			if startsLike(text[end:], zone) {
				return start, end + len(zone)
			}
		}
		if strings.HasPrefix(text[end:], " AM") {
			end += len(" AM")
		}
		return start, end
	}
}

// timeIn returns the first time in text, or "". A time with no year gives way to one
// right after it, as where syslog has put its own before a program's.
func timeIn(text string) string {
	start, end := findTime(text)
	if start < end && !startsLike(text[start:], "9999") {
		after := text[end:min(len(text), end+prefixLength)]
		if start, end := findTime(after); startsLike(after[start:end], "9999") {
			return after[start:end]
		}
	}
	return text[start:end]
}

// prefixLength bounds what a logger prints before its time.
const prefixLength = 96

// hasTime reports whether a line has a time near its start.
func hasTime(line string) bool {
	start, end := findTime(line[:min(len(line), prefixLength)])
	return start < end
}

// startsWithTime reports whether a line starts with a logger's time. A time that a
// reply quotes is followed by a quote or a bracket.
func startsWithTime(text string) bool {
	text = strings.TrimPrefix(strings.TrimPrefix(text, "["), "ts=")
	start, end := findTime(text[:min(len(text), len("2006-01-02T15:04:05.000000000-07:00"))])
	return start == 0 && 0 < end && end < len(text) && strings.IndexByte(" \t]#:,|", text[end]) >= 0 && !startsLike(text[end:], " (9")
}

// timeValue returns the time that opens the value of a field, or "". Seconds or
// milliseconds since 1970 become RFC 3339.
func timeValue(value string) string {
	if start, end := findTime(value[:min(len(value), prefixLength)]); start == 0 && end > 0 {
		return value[:end]
	}
	seconds, err := strconv.ParseFloat(word(value), 64)
	if seconds > 1e12 {
		seconds /= 1000
	}
	if err != nil || !(seconds > 1e9 && seconds < 1e10) {
		return ""
	}
	return time.UnixMilli(int64(math.Round(seconds * 1000))).UTC().Format(time.RFC3339Nano)
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05 -0700",
	"2006/01/02 15:04:05", time.Stamp, "Jan 2, 2006 3:04:05 PM", "0102 15:04:05", time.TimeOnly,
}

// parseTime reads what findTime found, well enough to put the times of one log in
// order. It returns the zero time for a form that it does not know.
func parseTime(text string) time.Time {
	if startsLike(text, "A9999 ") {
		text = text[1:]
	}
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t
		}
	}
	return time.Time{}
}
