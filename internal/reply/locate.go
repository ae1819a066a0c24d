package reply

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

// commonPhrases are the signatures that other programs print too.
var commonPhrases = []string{
	"invalid utf-8", "an internal error occurred", "name must begin with", "invalid_grant", "invalid value at '",
	"message larger than max", "was not found on this server", "has a negative count", "unknown metric:",
	"start time must be before", "the metric already exists", "caller does not have permission",
}

// firstWords always open a message.
var firstWords = []string{lower(Preamble), lower(descriptorsOpen), lower(tokenFailed), "request was missing field"}

// ownPhrases mark a text as the service's wherever they stand in it.
var ownPhrases = func() []string {
	own := slices.Concat(firstWords, []string{
		" had an invalid value", "data points cannot be written", "points must be written in order", "distribution |",
		"] (metric.type=", "] (example metric.type=",
	})
	for _, s := range signatures {
		for _, phrase := range s.phrases {
			if s.rule.Rule().Judge != rule.Writer && !slices.Contains(commonPhrases, phrase) {
				own = append(own, phrase)
			}
		}
	}
	return own
}()

var vaguePhrases = slices.Concat(commonPhrases, networkPhrases)

// opening matches the first words of a message whose telling phrase comes later.
var opening = regexp.MustCompile(`Field \S+(?:$| is not allowed| had)|When creating metric |timeSeries\[[\d,-]+(?:\]: |$)`)

// Locate returns the offset in a line of a log at which a known message starts,
// or -1. Own is false if its words could be any program's, as a timeout's are.
func Locate(line string) (start int, own bool) {
	text := lower(line)
	at := firstOf(text, ownPhrases)
	if own = at >= 0; !own {
		at = firstOf(text, vaguePhrases)
	}
	if at < 0 {
		return -1, false
	}
	if slices.ContainsFunc(firstWords, func(words string) bool { return strings.HasPrefix(text[at:], words) }) {
		return at, true
	}
	if m := opening.FindStringIndex(line[:at]); m != nil {
		return m[0], own
	}
	for _, mark := range []string{": ", "\t", "] "} {
		if i := strings.LastIndex(line[:at], mark); i >= 0 {
			start = max(start, i+len(mark))
		}
	}
	return start, own
}

// firstOf returns the offset of the phrase that comes first in text, or -1.
func firstOf(text string, phrases []string) int {
	first := -1
	for _, phrase := range phrases {
		if i := strings.Index(text, phrase); i >= 0 && (first < 0 || i < first) {
			first = i
		}
	}
	return first
}

// lower folds only ASCII, so that offsets hold.
func lower(s string) string {
	folded := []byte(s)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] += 'a' - 'A'
		}
	}
	return string(folded)
}

// LikelyCode returns the code that comes with a message, for text that has lost
// its own. It reports false if the message is none that tsgate knows.
func LikelyCode(message string) (codes.Code, bool) {
	r := Parse(codes.Unknown, message, nil, 0)
	var all []codes.Code
	for _, part := range r.Parts {
		switch {
		case part.Rule == rule.ServiceTransient:
			all = append(all, transientCode(part.Reason))
		case part.Rule != rule.Unclassified:
			all = append(all, part.Rule.Rule().Code)
		}
	}
	if all == nil {
		return codes.Unknown, r.Partial
	}
	return topCode(all), true
}

func transientCode(reason string) codes.Code {
	switch text := lower(reason); {
	case strings.Contains(text, "concurrent edits"):
		return codes.Aborted
	case strings.Contains(text, "deadline exceeded"):
		return codes.DeadlineExceeded
	case firstOf(text, []string{"internal error", "rst_stream", "http2 exception"}) >= 0:
		return codes.Internal
	default:
		return codes.Unavailable
	}
}
