package reply

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply/phrase"
	"github.com/tsgate/tsgate/internal/rule"
)

// commonPhrases are the signatures that other programs print too.
var commonPhrases = []string{
	"invalid utf-8", "an internal error occurred", "name must begin with", "invalid_grant", "invalid value at '",
	"message larger than max", "was not found on this server", "has a negative count", "unknown metric:",
	"start time must be before", "the metric already exists", "caller does not have permission", "resource has been exhausted",
	"duplicate label key",
}

// firstWords always open a message.
var firstWords = []string{Preamble, preambleStart, descriptorsOpen, tokenFailed, "request was missing field"}

// Phrases returns the phrases, in lower case, by which Locate finds a message. The
// value is true if only the service uses the phrase, and false if any program may.
func Phrases() map[string]bool {
	all := map[string]bool{}
	for _, text := range slices.Concat(firstWords, []string{
		" had an invalid value", "data points cannot be written", "points must be written in order", "distribution |",
		"] (metric.type=", "] (example metric.type=",
	}) {
		all[strings.ToLower(text)] = true
	}
	for _, s := range signatures {
		for _, text := range s.phrases {
			if s.rule.Rule().Judge != rule.Writer {
				all[text] = true
			}
		}
	}
	for _, text := range slices.Concat(commonPhrases, networkPhrases) {
		all[text] = false
	}
	return all
}

var locatable = sync.OnceValue(func() *phrase.Set[bool] { return phrase.NewSet(Phrases()) })

// Locate returns the offset in a line of a log at which a known message starts,
// or -1. Own is false if its words could be any program's, as a timeout's are.
func Locate(line string) (start int, own bool) {
	at := -1
	for m := range locatable().All(line) {
		if own = m.Value; own || at < 0 {
			at = m.Start
		}
		if own {
			break
		}
	}
	if at < 0 {
		return -1, false
	}
	for _, words := range firstWords {
		if _, ok := cutPrefixFold(line[at:], words); ok {
			return at, true
		}
	}
	if start = opening(line[:at]); start >= 0 {
		return start, own
	}
	start = 0
	for _, mark := range []string{": ", "\t", "] "} {
		if i := strings.LastIndex(line[:at], mark); i >= 0 {
			start = max(start, i+len(mark))
		}
	}
	return start, own
}

// opening returns the offset of a message's first words in the text that comes
// before its known phrase, or -1.
func opening(before string) int {
	for i := range len(before) {
		rest := before[i:]
		if path, ok := strings.CutPrefix(rest, "Field "); ok {
			if _, after, more := strings.Cut(path, " "); !more || strings.HasPrefix(after, "is not allowed") || strings.HasPrefix(after, "had") {
				return i
			}
		}
		if list, ok := strings.CutPrefix(rest, indexOpen); ok {
			after := strings.TrimLeft(list, "0123456789,-N.")
			if after == "" || strings.HasPrefix(after, "]: ") || strings.HasPrefix(after, "] (") {
				return i
			}
		}
		if strings.HasPrefix(rest, "When creating metric ") || strings.HasPrefix(rest, "write for resource=") {
			return i
		}
	}
	return -1
}

// EndsWhole reports whether a message ends as a complete one does.
func EndsWhole(message string) bool {
	tail := message[max(0, len(message)-longestNetworkPhrase):]
	for m := range networkSet.All(tail) {
		if m.End == len(tail) {
			return true
		}
	}
	return strings.HasSuffix(message, "}") || reason{masked: message}.finished()
}

// LikelyCode returns the code that comes with a message, for text that has lost
// its own. It reports false if the message is none that tsgate knows.
func LikelyCode(message string) (codes.Code, bool) {
	r := ParseExcerpt(codes.Unknown, message, nil)
	var all []codes.Code
	for _, part := range r.Parts {
		switch {
		case part.code != codes.OK:
			all = append(all, part.code)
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
	switch text := strings.ToLower(reason); {
	case strings.Contains(text, "concurrent edits"):
		return codes.Aborted
	case strings.Contains(text, "deadline exceeded"):
		return codes.DeadlineExceeded
	case strings.Contains(text, "internal error"), strings.Contains(text, "rst_stream"), strings.Contains(text, "http2 exception"):
		return codes.Internal
	default:
		return codes.Unavailable
	}
}
