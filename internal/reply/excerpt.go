package reply

import (
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

// ParseExcerpt is Parse for text that was copied from a log, and so may have lost
// the preamble, gained a client's words or been laid out by hand. A status from the service
// has done none of these, so the writer does not use it.
func ParseExcerpt(code codes.Code, message string, summary *Summary) Reply {
	text := strings.TrimSpace(message)
	if strings.Contains(text, ". "+indexOpen) || strings.Contains(text, "\n"+indexOpen) {
		text = listAfterReason.ReplaceAllString(listBeforeReason.ReplaceAllString(text, "$1; $2"), "$1: $2")
	}
	if _, whole := cutPrefixFold(text, Preamble); !whole {
		if at := strings.Index(text, TelemetryOpen); at >= 0 {
			text = text[at:]
		} else if listsParts(text) || summary != nil && strings.Contains(text, separator) {
			text = Preamble + ": " + text
		} else if shown := strings.TrimRight(text, CutMarks); strings.HasPrefix(shown, preambleStart) && strings.HasPrefix(Preamble, shown) {
			text = shown
		}
	}
	r := Parse(code, text, summary, 0)
	r.Message = message
	for i := range r.Parts {
		// The service has answered an empty location with an internal error, which no retry cures.
		if part := &r.Parts[i]; part.Rule == rule.ServiceTransient && part.showsEmptyLocation() {
			part.Rule, part.Retryable, part.code = rule.ResourceLocation, false, codes.Internal
		}
	}
	return r
}

// CutMarks are the characters with which a pager or a logger ends a line that it has cut short.
const CutMarks = ">.…"

// These match an index list that was moved to a line of its own, and may have lost its separator.
var (
	listBeforeReason = regexp.MustCompile(`(\.);?\s+(timeSeries\[[\d,-]+\](?:: | \())`)
	listAfterReason  = regexp.MustCompile(`(\.):?\s+(timeSeries\[[\d,-]+\](?:;|$))`)
)

// listsParts reports whether text has a mark that only a list of parts has.
func listsParts(text string) bool {
	for _, before := range []string{": ", "} ", separator, separator + "Field ", separator + "Request was missing field "} {
		if strings.Contains(text, before+indexOpen) {
			return true
		}
	}
	return false
}

func (p *Part) showsEmptyLocation() bool {
	for key, value := range p.Example().ResourceLabels {
		if rule.IsLocationLabel(key) && strings.TrimSpace(value) == "" {
			return true
		}
	}
	return false
}
