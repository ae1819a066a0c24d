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
// Shown holds the strings of the part's example series.
func (p *parser) reason(s string, shown []string, ends func(rest string) bool) (reason, string) {
	var masked strings.Builder
	i, echoed := 0, false
	for i < len(s) {
		n := 0
		if i > 0 && !echoed {
			// Only a reason's first echo needs a search, which keeps this linear.
			n = p.echoLen(s[:i], s[i:], shown)
			echoed = n > 0
		}
		if n == 0 && s[i] == '"' && i > 0 && s[i-1] == ' ' {
			n = p.quotedEchoLen(s[i:])
		}
		if n > 0 {
			masked.WriteString(mask)
			i += n
			continue
		}
		if (s[i] == ';' || s[i] == ':') && ends(s[i:]) {
			break
		}
		masked.WriteByte(s[i])
		i++
	}
	return reason{text: strings.TrimSpace(s[:i]), masked: strings.TrimSpace(masked.String())}, s[i:]
}

// mask stands for an echo.
const mask = "<>"

// echoLen returns the length of the echo that the words before s announce.
func (p *parser) echoLen(before, s string, shown []string) int {
	switch last := before[len(before)-1]; {
	case last != ' ' && last != '(' && last != '[':
		return 0
	case s[0] == '"' && strings.HasSuffix(before, beforeValue):
		return p.valueLen(s)
	case strings.HasSuffix(before, beforeResource):
		if n := strings.Index(s, afterResource); n >= 0 {
			return n
		}
		p.doubt = true
		return len(s)
	case slices.ContainsFunc(beforeBareEcho, func(words string) bool { return strings.HasSuffix(before, words) }):
		longest := 0
		for _, text := range shown {
			if len(text) > longest && strings.HasPrefix(s, text) && endsWord(s[len(text):]) {
				longest = len(text)
			}
		}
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
			p.doubt = true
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
		p.doubt = true
		return len(s)
	}
	if !endsWord(s[n:]) {
		p.doubt = true
	}
	return n
}

func endsWord(rest string) bool { return rest == "" || strings.IndexByte(" .,:;)]", rest[0]) >= 0 }

// holdsDebris reports whether the reason has pieces of a label set in it, which
// means that a label's value was taken for the end of its set.
func (r reason) holdsDebris() bool {
	return strings.Contains(r.masked, `"`) || closesUnopened(r.masked) ||
		strings.Contains(r.masked, failedWith) || strings.Contains(r.masked, "} "+indexOpen)
}

var (
	// knownEnding matches the reasons that have been seen with no full stop.
	knownEnding = regexp.MustCompile(`(?i)(?:\}\}|\([a-z_][\w ,./:-]*\)|\]|<>|but is (?:bool|int64|double|string|distribution|gauge|delta|cumulative)|` +
		`resource types|missing resource type|this api|aggregation window|distribution metric|which is [-+.\de]+|` +
		`(?:resource label|unknown metric): \S+)$`)
	// falseStop matches a dot inside a name or a number, and the marks of a cut.
	falseStop = regexp.MustCompile(`(?i)(?:(?:metric:? |https?://)[a-z.]+| '[^' ]*|\.|point is \w+|field [\w.\[\]]+|\|\w+)\.$`)
	// midSentence matches the brackets and echoes that more words always follow.
	midSentence = regexp.MustCompile(`(?i)(?:end time \([^)]*\)|(?:value of|written to) <>|bucket_counts\(\d+\)|field [\w.\[\]]+|[(\[]<>|resource \(<>\)|\(length \d+\))$`)
)

// finished reports whether the reason ends as a whole one does.
func (r reason) finished() bool {
	tail := r.masked[max(0, len(r.masked)-600):]
	if strings.Count(r.masked, "{") > strings.Count(r.masked, "}") || strings.Count(r.masked, "(") > strings.Count(r.masked, ")") {
		return false
	}
	if strings.HasSuffix(tail, ".") {
		return !falseStop.MatchString(tail)
	}
	return knownEnding.MatchString(tail) && !midSentence.MatchString(tail)
}

var (
	namedMetric  = regexp.MustCompile(`[Mm]etric:? '?([\w-]+(?:\.[\w-]+)+/[^\s'",;(){}]*[^\s'",;(){}.:])`)
	echoedMetric = regexp.MustCompile(`^Field \S*(?:metric|metricDescriptor)\.type had an invalid value of "([^"\\]+)": `)
)

func (r reason) part() Part {
	part := Part{Rule: classify(r.masked), Reason: r.text}
	part.Storage = FromStorage(part.Rule)
	if m := echoedMetric.FindStringSubmatch(r.text); m != nil {
		part.Metrics = []string{m[1]}
	}
	if strings.Contains(r.masked, "/") {
		for _, m := range namedMetric.FindAllStringSubmatch(r.masked, -1) {
			part.Metrics = append(part.Metrics, m[1])
		}
	}
	part.Metrics = slices.Compact(part.Metrics)
	return part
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
