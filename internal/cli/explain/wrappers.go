package explain

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/reply/phrase"
)

// hint is what a wrapper shows of a reply's code. Either field may be zero.
type hint struct {
	code codes.Code
	http int
}

// wrapper is what a client library prints before a message.
type wrapper struct {
	// gates are quick to look for, and one starts every match of pattern.
	gates []string
	// pattern is nil for Go's wrapper, which is common enough to be read by hand.
	pattern *regexp.Regexp
}

const (
	goWrapper     = "rpc error: code"
	goDescription = "desc ="
	restWrapper   = "googleapi: Error"
)

// Each pattern may capture a code's name, and an HTTP status or a code's number.
var wrappers = []wrapper{
	{gates: []string{goWrapper}},
	{[]string{"googleapi: "}, regexp.MustCompile(`^googleapi: (?:Error|got HTTP response code) (?P<http>\d{3})(?: with body)?: ?`)},
	{
		[]string{"StatusRuntimeException: ", "StatusException: "},
		regexp.MustCompile(`^Status(?:Runtime)?Exception: (?P<name>[A-Z_]+)(?:: |$)`),
	},
	{
		[]string{"api_core.exceptions."},
		regexp.MustCompile(`^api_core\.exceptions\.(?P<name>\w+): (?:(?P<http>\d{3})|None) (?:(?:POST|GET) https?://\S+: )?`),
	},
	{nodeGates(), regexp.MustCompile(`^\d{1,2} (?P<name>[A-Z_]{7,}): `)},
	// OpenTelemetry's OTLP exporters for Java and for Python. Python's drops the message.
	{
		[]string{"Failed to export metrics. Server responded"},
		regexp.MustCompile(`^Failed to export metrics\. Server responded with (?:gRPC status code (?P<number>\d+)|HTTP status code (?P<http>\d{3}))\. Error message: ?`),
	},
	{
		[]string{"metrics to telemetry.googleapis.com"},
		regexp.MustCompile(`^metrics to telemetry\.googleapis\.com\S*, error code: StatusCode\.(?P<name>[A-Z_]+)(?:, error details: )?`),
	},
}

// start is where a reply starts in a text.
type start struct {
	wrapper, message int // offsets, equal if there is no wrapper
	hint             hint
	joinable, vague  bool
}

// window bounds the search for a start, so that a line with many stays linear.
const window = 4 << 10

// findStart finds the first reply in plain text.
func findStart(text string) (start, bool) {
	for from := 0; from+phrase.MinLength <= len(text); from += window / 2 {
		part := text[from:min(len(text), from+window)]
		found, wrapped := findWrapper(part)
		// A wrapper that comes after the preamble is in a label, or is the next error's.
		if !wrapped || strings.Contains(part[:found.wrapper], reply.Preamble) {
			at, own := reply.Locate(part)
			found, wrapped = start{wrapper: at, message: at, vague: !own}, at >= 0
		}
		// A start late in the window may be cut short, and is early in the next.
		if last := from+window >= len(text); wrapped && (last || found.wrapper < window*3/4) {
			found.wrapper += from
			found.message += from
			return found, true
		} else if last {
			break
		}
	}
	return start{}, false
}

var wrapperSet = sync.OnceValue(func() *phrase.Set[*wrapper] { return phrase.NewSet(wrapperGates()) })

func findWrapper(text string) (start, bool) {
	for gate := range wrapperSet().All(text) {
		if s, ok := gate.Value.read(text[gate.Start:]); ok {
			s.wrapper, s.message = gate.Start, gate.Start+s.message
			return s, true
		}
	}
	return start{}, false
}

// read reads the wrapper that opens text.
func (w *wrapper) read(text string) (start, bool) {
	if w.pattern == nil {
		return readGoWrapper(text)
	}
	m := w.pattern.FindStringSubmatchIndex(text)
	if m == nil {
		return start{}, false
	}
	group := func(name string) string {
		if i := w.pattern.SubexpIndex(name); i >= 0 && m[2*i] >= 0 {
			return text[m[2*i]:m[2*i+1]]
		}
		return ""
	}
	h := hint{code: codeNamed(group("name")), http: number(group("http"))}
	if n := number(group("number")); n <= int(codes.Unauthenticated) {
		h.code = cmp.Or(h.code, codes.Code(n))
	}
	return start{message: m[1], hint: h, joinable: strings.HasPrefix(text, "googleapi")}, true
}

// readGoWrapper reads `rpc error: code = NAME desc = `, or as much of it as a pager has left.
func readGoWrapper(text string) (start, bool) {
	rest, hasCode := strings.CutPrefix(text, goWrapper+" = ")
	name := strings.TrimRight(word(rest), ".")
	rest = strings.TrimLeft(rest[len(name):], " ")
	if shown := strings.TrimRight(rest, reply.CutMarks); shown != rest && strings.HasPrefix(goDescription, shown) {
		return start{message: len(text) - len(rest) + len(shown), hint: hint{code: codeStarting(name)}, joinable: true}, hasCode && codeStarting(name) != codes.OK
	}
	rest, hasDesc := strings.CutPrefix(rest, goDescription)
	return start{message: len(text) - len(strings.TrimPrefix(rest, " ")), hint: hint{code: codeNamed(name)}, joinable: true}, hasCode && hasDesc
}

// opensLine reports whether the line is nothing but a message.
func (s start) opensLine(line string) bool {
	return strings.TrimSpace(line[:s.wrapper]) == "" && firstWord.MatchString(line)
}

// firstWord matches prose, and not a time, a level or a field.
var firstWord = regexp.MustCompile(`^\s*(?:[A-Z]?[a-z][a-z\d]*|HTTP/2) `)

// isTelemetry reports whether text starts with the JSON of the Telemetry API.
func isTelemetry(text string) bool {
	return strings.HasPrefix(text, reply.TelemetryOpen) && strings.Contains(text[:min(len(text), 100)], `"error_message"`)
}

// messageField precedes the message in a REST body and in Python's RpcError.
var messageField = regexp.MustCompile(`(?:"code" ?: ?[45]\d\d,\s*"message" ?:|StatusCode\.[A-Z_]+\s+details =) ?$`)

func isMessageField(lead string) bool {
	return hasAnySuffix(strings.TrimRight(lead, " :="), `"message"`, "details") && messageField.MatchString(lead)
}

var (
	nameInLead = regexp.MustCompile(`\b([A-Z][A-Za-z_]{6,})\W+(?:\w+\W+){0,2}$`)
	httpInLead = regexp.MustCompile(`(?:^|[^\w.:])([45]\d\d)(?: |,\s*"message" ?: ?|: )$`)
	codeInLead = regexp.MustCompile(`\bcode["']? ?[:=] ?(\d{1,2}),?\s*["']?(?:message|details)\W+$`)
)

// codeIn returns the code that stands just before a message with no known wrapper.
func codeIn(lead string) hint {
	var h hint
	for rest := lead; h.code == codes.OK; {
		m := nameInLead.FindStringSubmatchIndex(rest)
		if m == nil {
			break
		}
		h.code, rest = codeNamed(strings.TrimSuffix(rest[m[2]:m[3]], "Exception")), rest[m[3]:]
	}
	if m := codeInLead.FindStringSubmatch(lead); m != nil {
		if n, _ := strconv.Atoi(m[1]); n <= int(codes.Unauthenticated) {
			h.code = codes.Code(n)
		}
	}
	if m := httpInLead.FindStringSubmatch(lead); m != nil {
		h.http, _ = strconv.Atoi(m[1])
	}
	return h
}

// codesByName holds the spellings of the protocol, Go and Python's exceptions.
var codesByName = func() map[string]codes.Code {
	all := map[string]codes.Code{
		"Cancelled": codes.Canceled, "InternalServerError": codes.Internal,
		"ServiceUnavailable": codes.Unavailable, "MethodNotImplemented": codes.Unimplemented,
	}
	for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
		all[c.String()], all[codeName(c)] = c, c
	}
	return all
}()

// codeNamed returns OK for a name that is no error's.
func codeNamed(name string) codes.Code { return codesByName[name] }

// codeStarting returns the one code whose name in Go starts with prefix, or else OK.
func codeStarting(prefix string) (only codes.Code) {
	for c := codes.Canceled; c <= codes.Unauthenticated; c++ {
		if strings.HasPrefix(c.String(), prefix) {
			if only != codes.OK {
				return codes.OK
			}
			only = c
		}
	}
	return only
}

// codeName returns a name such as INVALID_ARGUMENT.
func codeName(c codes.Code) string { return code.Code(c).String() }
