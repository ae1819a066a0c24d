package explain

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tsgate/tsgate/internal/reply"
)

// draft is a reply that is still being gathered from a log.
type draft struct {
	line    int
	message string
	breaks  int    // lines tried as the rest of message
	quote   string // opened the string that message is in, if that spans lines
	hint    hint
	details strings.Builder // the text after the message

	origin   int
	joinable bool // Go joins such errors, so the same text twice is two replies
	vague    bool // any program might have printed the message
	// needsProof is set if only known words or a code's name make this a reply.
	needsProof bool
}

// repeats reports whether d is an earlier draft told again, perhaps shortened.
func (d *draft) repeats(earlier *draft) bool {
	if d.joinable && earlier.joinable && d.origin == earlier.origin {
		return false
	}
	a, b := d.trim(d.message), earlier.trim(earlier.message)
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// absorb takes what a repeat knows better.
func (d *draft) absorb(repeat *draft) {
	if d.vague && !repeat.vague {
		d.message, d.vague, d.joinable, d.origin = repeat.message, false, repeat.joinable, repeat.origin
	}
	d.hint = hint{cmp.Or(d.hint.code, repeat.hint.code), cmp.Or(d.hint.http, repeat.hint.http)}
}

var goawayCause = regexp.MustCompile(`^\w+(?:"|, \w+)?$`)

// awaits reports whether line is the rest of a message known to span lines.
func (d *draft) awaits(line string) bool {
	text := strings.TrimSpace(d.message)
	return strings.HasSuffix(text, reply.Preamble+":") ||
		strings.HasPrefix(line, "Received Goaway") || strings.HasPrefix(line, "Received Rst Stream") ||
		strings.HasSuffix(text, "Received Goaway") && goawayCause.MatchString(line) ||
		strings.HasPrefix(line, "Response: ") && strings.Contains(text, "cannot fetch token")
}

var (
	// restReason is what googleapi.Error prints after the message.
	restReason = regexp.MustCompile(`, (?:[a-z]+[A-Z][A-Za-z]*|forbidden|invalid|required|unauthorized|aborted)$`)
	statusName = regexp.MustCompile(`["']status["'] ?: ?["']([A-Z_]+)["']`)
	infoReason = regexp.MustCompile(`\breason\W{1,5}([A-Z][A-Z_]+)\b`)
)

// found reads the finished draft. It reports false if it proves to be no reply.
func (d *draft) found() (Found, bool) {
	message, details := d.trim(d.message), d.details.String()
	code := d.hint.code
	if m := statusName.FindStringSubmatch(details); m != nil && (code == codes.OK || d.hint.http != 0) {
		code = cmp.Or(codeNamed(m[1]), code)
	}
	if code == codes.OK {
		likely, known := reply.LikelyCode(message)
		if !known && d.needsProof {
			return Found{}, false
		}
		// HTTP 400 stands for FAILED_PRECONDITION too.
		if code = likely; d.hint.http != 0 && likely != codes.FailedPrecondition {
			code = reply.CodeOfHTTP(d.hint.http)
		}
	}
	r := reply.Parse(code, message, summaryIn(details, code), 0)
	if m := infoReason.FindStringSubmatch(details); m != nil {
		r.Refine(m[1])
	}
	return Found{Reply: r, Line: d.line}, true
}

// trim drops the closing marks of whatever the message was printed in.
func (d *draft) trim(message string) string {
	message = strings.TrimSpace(message)
	if i := strings.LastIndex(message, ", "); d.hint.http != 0 && i >= 0 && restReason.MatchString(message[i:]) {
		return message[:i]
	}
	if strings.HasSuffix(message, `"`) && (strings.Count(message, `"`)-strings.Count(message, `\"`))%2 == 1 {
		return message[:len(message)-1]
	}
	if strings.HasSuffix(message, "]") && strings.Count(message, "]") > strings.Count(message, "[") {
		return message[:len(message)-1]
	}
	return message
}

// A summary's fields, as text proto, JSON, Python or JavaScript prints them.
var (
	totalCount   = regexp.MustCompile(`total(?:_point_c|PointC)ount\W+(\d{1,9})\b`)
	successCount = regexp.MustCompile(`success(?:_point_c|PointC)ount\W+(\d{1,9})\b`)
	errorCount   = regexp.MustCompile(`\bpoint(?:_c|C)ount\W+(\d{1,9})\b`)
	errorCode    = regexp.MustCompile(`\bstatus\W+code\W+(\d{1,2})\b`)
	// packedSummary is how Python prints a detail whose type it does not unpack.
	packedSummary = regexp.MustCompile(`CreateTimeSeriesSummary"\s+(value: "(?:[^"\\]|\\.)*")`)
)

// summaryIn returns the summary that a wrapper printed, or nil. Failures whose
// code is not shown are counted under the reply's.
func summaryIn(details string, code codes.Code) *reply.Summary {
	if m := packedSummary.FindStringSubmatch(details); m != nil {
		var packed wrapperspb.BytesValue
		var summary monitoringpb.CreateTimeSeriesSummary
		if prototext.Unmarshal([]byte(m[1]), &packed) == nil && proto.Unmarshal(packed.GetValue(), &summary) == nil {
			return reply.SummaryOf(&summary)
		}
	}
	totals, successes := numbers(totalCount, details), numbers(successCount, details)
	counts, countCodes := numbers(errorCount, details), numbers(errorCode, details)
	// A zero count is left out, so a total alone may be a summary cut short.
	if totals == nil || successes == nil && counts == nil {
		return nil
	}
	summary := &reply.Summary{Total: totals[0], Failures: map[codes.Code]int{}}
	if successes != nil {
		summary.Written = successes[0]
	}
	if counts == nil || len(counts) != len(countCodes) {
		summary.Failures[code] = summary.Total - summary.Written
		return summary
	}
	for i, n := range counts {
		// A wrapper may print the summary twice.
		if summary.Written+summary.Failed() < summary.Total {
			summary.Failures[codes.Code(countCodes[i])] += n
		}
	}
	return summary
}

func numbers(field *regexp.Regexp, text string) []int {
	var all []int
	for _, m := range field.FindAllStringSubmatch(text, -1) {
		n, _ := strconv.Atoi(m[1]) // at most nine digits
		all = append(all, n)
	}
	return all
}
