package explain

import (
	"cmp"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
)

// draft is a reply that is still being gathered from a log.
type draft struct {
	line    int
	message string
	breaks  int    // lines tried as the rest of message
	quote   string // opened the string that message is in, if that spans lines
	hint    hint
	details strings.Builder // the text around the message

	origin   int
	joinable bool // Go joins such errors, so the same text twice is two replies
	vague    bool // any program might have printed the message
	// needsProof is set if only known words or a code's name make this a reply.
	needsProof bool
	// insideSummary is set if the message is one of a summary's errors, as collectd logs them.
	insideSummary bool
}

// repeats reports whether d is an earlier draft told again, perhaps shortened.
func (d *draft) repeats(earlier *draft) bool {
	if d.joinable && earlier.joinable && d.origin == earlier.origin {
		return false
	}
	// The two may have been folded at different places.
	a, b := squeeze(d.trim(d.message)), squeeze(earlier.trim(earlier.message))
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
	return strings.HasSuffix(text, reply.Preamble+":") || strings.HasSuffix(text, ".:") && strings.HasPrefix(line, "timeSeries[") ||
		strings.HasPrefix(line, "Received Goaway") || strings.HasPrefix(line, "Received Rst Stream") ||
		strings.HasSuffix(text, "Received Goaway") && goawayCause.MatchString(line) ||
		strings.HasPrefix(line, "Response: ") && strings.Contains(text, "cannot fetch token")
}

// restReason is what googleapi.Error prints after the message.
var restReason = regexp.MustCompile(`^, (?:[a-z]+[A-Z][A-Za-z]*|forbidden|invalid|required|unauthorized|aborted)$`)

// read parses the finished draft. It reports false if it proves to be no reply.
func (d *draft) read(details string, f *facts) (Found, bool) {
	message, code := d.trim(d.message), d.hint.code
	if code == codes.OK || d.hint.http != 0 {
		code = cmp.Or(codeNamed(f.status), code)
	}
	if code == codes.OK && f.clues&clueAudit != 0 {
		code = f.counts.replyCode()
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
	found := Found{Reply: reply.ParseExcerpt(code, message, cmp.Or(packedSummary(details), f.counts.summary(code))), Line: d.line}
	if !found.Partial && !found.Telemetry {
		found.Refine(f.infoReason)
		if !holds(message, markOwn|markVague) {
			_, known := reply.LikelyCode(message)
			found.byCode = !known
		}
	}
	return found, true
}

// trim drops the closing marks of whatever the message was printed in.
func (d *draft) trim(message string) string {
	message = strings.TrimSpace(message)
	if d.hint.http != 0 {
		if i := strings.LastIndexByte(message, ','); i >= 0 && restReason.MatchString(message[i:]) {
			return message[:i]
		}
	}
	if strings.HasSuffix(message, `"`) && (strings.Count(message, `"`)-strings.Count(message, `\"`))%2 == 1 {
		return message[:len(message)-1]
	}
	for _, pair := range []string{"[]", "()"} {
		if strings.HasSuffix(message, pair[1:]) && strings.Count(message, pair[1:]) > strings.Count(message, pair[:1]) {
			return message[:len(message)-1]
		}
	}
	return strings.TrimSuffix(message, "`")
}
