package reply

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const resourceTypeChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./"

// example skips ` (metric.type="T", metric.labels={"k": "v"}, ...)` and returns
// the strings in it, which the reason may echo.
func (p *parser) example(s string) (shown []string, rest string) {
	if shown, rest, ok := escapedExample(s); ok {
		return shown, rest
	}
	// Whether the service escapes a quote is not established. If it does not, the
	// first ending is the best guess, and a wrong one leaves debris in the reason.
	end := strings.Index(s, "}): ")
	if end < 0 {
		p.doubt = true
		return nil, ""
	}
	if strings.Contains(s[:end], "): ") && strings.Contains(s[:end], separator+indexOpen) {
		p.doubt = true
	}
	return nil, s[end+len("})"):]
}

// exampleGlue is what may stand between two strings of an example, and
// exampleEnd what may follow the last.
var (
	exampleGlue = regexp.MustCompile(`^(?:: |, |(?: \((?:example )?|\}?, )(?:[a-z_.]+=\{\}, )*[a-z_.]+=\{?)"`)
	exampleEnd  = regexp.MustCompile(`^\}?(?:, [a-z_.]+=\{\})*\)`)
)

func escapedExample(s string) (shown []string, rest string, ok bool) {
	for {
		near := s[:min(len(s), 100)]
		glue := exampleGlue.FindString(near)
		if glue == "" {
			end := exampleEnd.FindString(near)
			return shown, s[len(end):], end != "" && strings.HasPrefix(s[len(end):], ": ")
		}
		s = s[len(glue)-1:]
		n := quotedLen(s)
		if n < 0 {
			return nil, "", false
		}
		text, err := strconv.Unquote(s[:n])
		if err != nil {
			text = s[1 : n-1]
		}
		shown, s = append(shown, strings.ToValidUTF8(text, "\uFFFD")), s[n:]
	}
}

// quotedLen returns the length of the backslash-escaped string that opens s,
// quotes included, or -1 if it never closes.
func quotedLen(s string) int {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return -1
}

const failedWith = "} failed with: "

// storagePrefix skips the words that mark an error from storage.
func (p *parser) storagePrefix(s string) (rest string, found bool) {
	if rest, found = strings.CutPrefix(s, storageFailed); found || !strings.HasPrefix(s, "write for resource=") {
		return rest, found
	}
	p.unquoted = true
	_, rest, found = strings.Cut(s, failedWith)
	if !found {
		p.doubt = true
		return "", true
	}
	// No reason holds the marker, so all but the part's last are in label values.
	own, _, _ := strings.Cut(rest, separator+indexOpen)
	if last := strings.LastIndex(own, failedWith); last >= 0 {
		rest = rest[last+len(failedWith):]
	}
	return rest, true
}

// betweenLabels is what stands between a part's two unquoted label sets.
var betweenLabels = regexp.MustCompile(`\} timeSeries\[[0-9,-]*\]: [^\s{}]+\{`)

// labelledIndexes reads `: type{k:v} timeSeries[L]: metric{k:v}`.
func (p *parser) labelledIndexes(s string) (series []int, rest string) {
	p.unquoted = true
	at := betweenLabels.FindStringIndex(s)
	if at == nil {
		p.doubt = true
		if i := strings.LastIndex(s, "} "+indexOpen); i >= 0 {
			series, _ = p.indexes(s[i+len("} "):])
		}
		return series, ""
	}
	series, _ = p.indexes(s[at[0]+len("} "):])
	s = s[at[1]:]
	end := labelsEnd(s)
	if end < 0 {
		p.doubt = true
		return series, ""
	}
	if betweenLabels.MatchString(s[:end]) {
		p.doubt = true
	}
	return series, s[end:]
}

// labelsEnd returns the offset after the brace that closes an unquoted label
// set at the end of a part, or -1.
func labelsEnd(s string) int {
	for from := 0; ; {
		i := strings.Index(s[from:], "}"+separator)
		if i < 0 {
			break
		}
		from += i + 1
		// The set goes on if the next brace closes it again.
		if next := strings.IndexAny(s[from:], "{}"); next < 0 || s[from+next] == '{' {
			return from
		}
	}
	if s = strings.TrimRightFunc(s, unicode.IsSpace); strings.HasSuffix(s, "}") {
		return len(s)
	}
	return -1
}

// closesUnopened reports whether s closes a brace that was opened before it.
func closesUnopened(s string) bool {
	depth := 0
	for i := range len(s) {
		switch s[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth < 0 {
				return true
			}
		}
	}
	return false
}
