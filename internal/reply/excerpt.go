package reply

import (
	"strings"

	"google.golang.org/grpc/codes"
)

// ParseExcerpt is Parse for text that was copied from a log, and so may have lost
// the preamble or gained a client's words. A status from the service has done
// neither, so the writer does not use it.
func ParseExcerpt(code codes.Code, message string, summary *Summary) Reply {
	text := strings.TrimSpace(message)
	if _, whole := cutPrefixFold(text, Preamble); !whole {
		if at := strings.Index(text, TelemetryOpen); at >= 0 {
			text = text[at:]
		} else if listsParts(text) || summary != nil && strings.Contains(text, separator) {
			text = Preamble + ": " + text
		}
	}
	r := Parse(code, text, summary, 0)
	r.Message = message
	return r
}

// listsParts reports whether text has a mark that only a list of parts has.
func listsParts(text string) bool {
	for _, before := range []string{": ", "} ", separator, separator + "Field ", separator + "Request was missing field "} {
		if strings.Contains(text, before+indexOpen) {
			return true
		}
	}
	return false
}
