package reply

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tsgate/tsgate/internal/rule"
)

// reason is the service's words for one cause.
type reason struct {
	text string
	// masked is text without what it echoes of the request. Only it is matched.
	masked string
}

// What stands before an echo of the caller's text, and after a resource's id.
const (
	beforeValue    = "invalid value of "
	beforeResource = "onitored resource ("
	afterResource  = ") has too many time series"
)

var beforeBareEcho = []string{"resource label: ", "nknown metric: ", "labels [", "written to "}

// reason reads up to the first place outside an echo at which ends holds.
// Example is the text of the part's example series, whose strings a reason may echo.
func (p *parser) reason(s, example string, ends func(rest string) bool) (reason, string) {
	var masked strings.Builder
	i, copied, echoed := 0, 0, false
	for i < len(s) {
		n := 0
		if i > 0 && !echoed && mayPrecedeEcho(s[:i]) {
			// Only a reason's first echo needs a search, which keeps this linear.
			n = p.echoLen(s[:i], s[i:], example)
			echoed = n > 0
		}
		if n == 0 && s[i] == '"' && i > 0 && s[i-1] == ' ' {
			n = p.quotedEchoLen(s[i:])
		}
		if n > 0 {
			masked.WriteString(s[copied:i])
			masked.WriteString(mask)
			i += n
			copied = i
			continue
		}
		if (s[i] == ';' || s[i] == ':') && ends(s[i:]) {
			break
		}
		i++
	}
	text := strings.TrimSpace(s[:i])
	if copied == 0 {
		return reason{text: text, masked: text}, s[i:]
	}
	masked.WriteString(s[copied:i])
	return reason{text: text, masked: strings.TrimSpace(masked.String())}, s[i:]
}

// mayPrecedeEcho is a quick test that the words before any echo pass.
func mayPrecedeEcho(before string) bool {
	switch n := len(before); before[n-1] {
	case ' ':
		return n > 1 && (before[n-2] == 'f' || before[n-2] == ':' || before[n-2] == 'o')
	case '(', '[':
		return true
	default:
		return false
	}
}

// mask stands for an echo.
const mask = "<>"

// echoLen returns the length of the echo that the words before s announce.
func (p *parser) echoLen(before, s, example string) int {
	switch {
	case s[0] == '"' && strings.HasSuffix(before, beforeValue):
		return p.valueLen(s)
	case strings.HasSuffix(before, beforeResource):
		if n := strings.Index(s, afterResource); n >= 0 {
			return n
		}
		p.ambiguous = true
		return len(s)
	case slices.ContainsFunc(beforeBareEcho, func(words string) bool { return strings.HasSuffix(before, words) }):
		longest := 0
		walkExample(example, func(_, text string) bool {
			if len(text) > longest && strings.HasPrefix(s, text) && endsWord(s[len(text):]) {
				longest = len(text)
			}
			return true
		})
		return longest
	}
	return 0
}

// valueLen returns the length of V in `invalid value of V: explanation`.
func (p *parser) valueLen(s string) int {
	const closer = `": `
	n := quotedLen(s)
	if n < 0 || !strings.HasPrefix(s[n-1:], closer) {
		i := strings.Index(s[1:], closer)
		if i < 0 {
			p.ambiguous = true
			return len(s)
		}
		n = i + len(`""`)
	}
	// No explanation holds the closer, so a later one means an unescaped value.
	if i := strings.LastIndex(segment(s[n:]), closer); i >= 0 {
		n += i + 1
	}
	return n
}

func (p *parser) quotedEchoLen(s string) int {
	n := quotedLen(s)
	if n < 0 {
		p.ambiguous = true
		return len(s)
	}
	if !endsWord(s[n:]) {
		p.ambiguous = true
	}
	return n
}

func endsWord(rest string) bool { return rest == "" || strings.IndexByte(" .,:;)]", rest[0]) >= 0 }

// holdsLabelText reports whether the reason has pieces of a label set in it, which
// means that a label's value was taken for the end of its set.
func (r reason) holdsLabelText() bool {
	return strings.Contains(r.masked, `"`) || closesUnopened(r.masked) ||
		strings.Contains(r.masked, failedWith) || strings.Contains(r.masked, "} "+indexOpen)
}

func (r reason) part() Part {
	part := Part{Rule: classify(r.masked), Reason: r.text}
	part.Storage = FromStorage(part.Rule)
	if strings.Contains(r.masked, ".type had") {
		if m := echoedMetric.FindStringSubmatch(r.text); m != nil {
			part.Metrics = []string{m[1]}
		}
	}
	part.Metrics = slices.Compact(append(part.Metrics, namedMetrics(r.masked)...))
	return part
}

var echoedMetric = regexp.MustCompile(`^Field \S*(?:metric|metricDescriptor)\.type had an invalid value of "([^"\\]+)": `)

// namedMetrics returns the metric types that follow the word "metric" in a reason.
func namedMetrics(s string) (all []string) {
	for {
		_, after, found := strings.Cut(s, "etric")
		if !found {
			return all
		}
		name, spaced := strings.CutPrefix(strings.TrimPrefix(after, ":"), " ")
		if s = after; !spaced {
			continue
		}
		name = strings.TrimPrefix(name, "'")
		if end := strings.IndexAny(name, " \t\n'\",;(){}"); end >= 0 {
			name = name[:end]
		}
		name = strings.TrimRight(name, ".:")
		if domain, path, _ := strings.Cut(name, "/"); path != "" && strings.Contains(domain, ".") && !strings.Contains(domain, ":") {
			all = append(all, name)
		}
	}
}

// FromStorage reports whether the service applies the rule after validation, when
// it writes a resource's series together. A reply for such a rule names the whole
// group, of which only some series may have failed.
func FromStorage(id rule.ID) bool {
	switch id {
	case rule.PointOrder, rule.StartOrder, rule.SamplingPeriod, rule.PointLate, rule.SeriesCardinality, rule.ResourceLocation:
		return true
	default:
		return false
	}
}
