package reply

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

const resourceTypeChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./"

// example reads ` (metric.type="T", metric.labels={"k": "v"}, ...)`, and returns
// as much of it as is well formed.
func (p *parser) example(s string) (example, rest string) {
	rest = walkExample(s, nil)
	example = s[:len(s)-len(rest)]
	if end, ok := cutExampleEnd(rest); ok {
		return example, end
	}
	// Whether the service escapes a quote is not established. If it does not, the
	// first ending is the best guess, and a wrong one leaves pieces of labels in the reason.
	end := strings.Index(s, "}): ")
	if end < 0 {
		p.ambiguous = true
		if at := elidedEnd.FindStringIndex(rest); at != nil {
			return example, rest[at[1]-len(": "):]
		}
		return example, ""
	}
	if strings.Contains(s[:end], "): ") && strings.Contains(s[:end], separator+indexOpen) {
		p.ambiguous = true
	}
	return s[:min(end, len(example))], s[end+len("})"):]
}

// elidedEnd ends an example that a person shortened or redacted.
var elidedEnd = regexp.MustCompile(`[.…>\]*]"?\): `)

// walkExample passes each quoted string of an example to visit, with the text
// before it, until visit returns false. It returns what it did not read.
// Visit may be nil.
func walkExample(s string, visit func(glue, text string) bool) (rest string) {
	for {
		glue := glueLen(s)
		if glue == 0 {
			return s
		}
		n := quotedLen(s[glue:])
		if n < 0 {
			return s
		}
		if visit != nil {
			text, err := strconv.Unquote(s[glue : glue+n])
			if err != nil {
				text = s[glue+1 : glue+n-1]
			}
			if !visit(s[:glue], strings.ToValidUTF8(text, "\uFFFD")) {
				return s
			}
		}
		s = s[glue+n:]
	}
}

// glueLen returns the length of what leads to the next quoted string of an example, or 0.
func glueLen(s string) int {
	if strings.HasPrefix(s, `: "`) || strings.HasPrefix(s, `, "`) {
		return len(", ")
	}
	rest, ok := strings.CutPrefix(s, " (")
	if ok {
		rest = strings.TrimPrefix(rest, "example ")
	} else {
		rest, ok = strings.CutPrefix(strings.TrimPrefix(s, "}"), ", ")
	}
	for ok {
		if rest, ok = cutFieldName(rest); !ok {
			break
		}
		if value := strings.TrimPrefix(rest, "{"); strings.HasPrefix(value, `"`) {
			return len(s) - len(value)
		}
		rest, ok = strings.CutPrefix(rest, "{}, ")
	}
	return 0
}

// cutExampleEnd skips what follows the last string of an example, up to the colon.
func cutExampleEnd(s string) (rest string, ok bool) {
	s = strings.TrimPrefix(s, "}")
	for {
		field, more := strings.CutPrefix(s, ", ")
		field, named := cutFieldName(field)
		if !more || !named || !strings.HasPrefix(field, "{}") {
			break
		}
		s = field[len("{}"):]
	}
	// People who paste a reply often put dots in place of its labels.
	for _, end := range []string{")", " (...)", " (…)", ", ...)", ", …)", ", ...})"} {
		if rest, ok := strings.CutPrefix(s, end); ok && strings.HasPrefix(rest, ": ") {
			return rest, true
		}
	}
	return "", false
}

// cutFieldName skips a name such as `metric.type=`.
func cutFieldName(s string) (rest string, ok bool) {
	n := 0
	for n < len(s) && ('a' <= s[n] && s[n] <= 'z' || s[n] == '.' || s[n] == '_') {
		n++
	}
	rest, ok = strings.CutPrefix(s[n:], "=")
	return rest, ok && n > 0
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

// storagePrefix skips the words that mark an error from storage, and keeps the
// resource that they show.
func (p *parser) storagePrefix(s string, shown *shownSeries) (rest string, found bool) {
	if rest, found = strings.CutPrefix(s, storageFailed); found || !strings.HasPrefix(s, "write for resource=") {
		return rest, found
	}
	p.unquoted = true
	_, rest, found = strings.Cut(s, failedWith)
	if !found {
		p.ambiguous = true
		return "", true
	}
	// No reason holds the marker, so all but the part's last are in label values.
	own, _, _ := strings.Cut(rest, separator+indexOpen)
	if strings.Contains(own, failedWith) {
		rest = rest[strings.LastIndex(own, failedWith)+len(failedWith):]
	}
	shown.resource = s[len("write for resource=") : len(s)-len(rest)-len(failedWith)+len("}")]
	return rest, true
}

// betweenLabels finds `} timeSeries[L]: metric{`, which stands between a part's two
// unquoted label sets, and returns the offsets of its start and end.
func betweenLabels(s string) (at [2]int, found bool) {
	const opener = "} " + indexOpen
	for rest := s; ; {
		if _, rest, found = strings.Cut(rest, opener); !found {
			return at, false
		}
		metric, closed := strings.CutPrefix(strings.TrimLeft(rest, "0123456789,-"), "]: ")
		if end := strings.IndexAny(metric, " \t\n\f\r{}"); closed && end > 0 && metric[end] == '{' {
			return [2]int{len(s) - len(rest) - len(opener), len(s) - len(metric) + end + 1}, true
		}
	}
}

// labelledIndexes reads `: type{k:v} timeSeries[L]: metric{k:v}`.
func (p *parser) labelledIndexes(s string, shown *shownSeries) (series []int, rest string) {
	p.unquoted = true
	at, found := betweenLabels(s)
	if !found {
		p.ambiguous = true
		if i := strings.LastIndex(s, "} "+indexOpen); i >= 0 {
			series, _ = p.indexes(s[i+len("} "):])
		}
		return series, ""
	}
	series, _ = p.indexes(s[at[0]+len("} "):])
	shown.resource = s[len(": ") : at[0]+len("}")]
	metric := s[strings.LastIndexByte(s[:at[1]], ' ')+1:]
	s = s[at[1]:]
	end := labelsEnd(s)
	shown.metric = metric[:len(metric)-len(s)+max(end, 0)]
	if end < 0 {
		p.ambiguous = true
		return series, ""
	}
	if _, again := betweenLabels(s[:end]); again {
		p.ambiguous = true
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
	if !strings.Contains(s, "}") {
		return false
	}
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
