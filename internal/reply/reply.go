// Package reply reads and writes the error replies of timeSeries.create.
//
// The service says which series failed, and why, only in prose. That prose has
// changed often and echoes the caller's labels. Where it can be read in more than
// one way, Reply.Cut says so. Reply.PerSeries and Reply.Failures state how far a
// partial failure can be trusted.
//
// The package also reads and writes the refusals of the Telemetry API, Google's
// OTLP endpoint.
package reply

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

// Preamble opens a reply that refuses only some series of a request.
const Preamble = "One or more TimeSeries could not be written"

// preambleStart is enough of the preamble to know it by, if a log has cut it short.
const preambleStart = "One or more TimeSeries"

// Reply is what an error says about a request.
type Reply struct {
	Code    codes.Code
	Message string
	// Partial is set if the series that did not fail were written. That need not
	// be all the unnamed ones: see Cut, Summary and Part.Series.
	Partial bool
	// Parts is never empty.
	Parts []Part
	// Summary is nil if absent, or at odds with itself or the request's size.
	Summary *Summary
	// Cut is set if the text may have lost parts or cannot be read in one way
	// only, or if the call ended with no answer, as a cancelled one does.
	Cut bool
	// Telemetry is set if the message is the JSON of the Telemetry API.
	Telemetry bool
	// RetryAfter is the wait that the server asked for, if any.
	RetryAfter time.Duration
}

// Part is one cause that a reply gives.
type Part struct {
	Rule rule.ID
	// Series holds ascending positions in the request. It is nil if none is
	// named; in a partial reply, any series may then be the one that failed.
	Series    []int
	Retryable bool
	// Reason is the service's words, without index and labels.
	Reason string
	// Metrics holds the metric types that Reason itself names.
	Metrics []string
	// Storage is set if Series is a group that holds the failures, and may hold
	// series that were written too.
	Storage bool
	// Points is the Telemetry API's count of refused points, or 0.
	Points int

	code  codes.Code // the part's own code, if it is known and may not be its rule's
	shown shownSeries
}

// Summary is the service's count of a request's points.
type Summary struct {
	Total, Written int
	Failures       map[codes.Code]int
}

// Failed returns how many points were not written. A nil Summary counts none.
func (s *Summary) Failed() int {
	if s == nil {
		return 0
	}
	failed := 0
	for _, n := range s.Failures {
		failed += n
	}
	return failed
}

// fits reports whether s can describe a failed request of that size.
func (s *Summary) fits(size int) bool {
	for _, n := range s.Failures {
		if n < 0 || n > s.Total {
			return false
		}
	}
	return s.Written >= 0 && s.Written < s.Total && s.Written+s.Failed() == s.Total && (size <= 0 || size == s.Total)
}

// Transient reports whether the code alone is a reason to retry.
func Transient(code codes.Code) bool {
	switch code {
	case codes.Unavailable, codes.Internal, codes.DeadlineExceeded, codes.Aborted:
		return true
	default:
		return false
	}
}

// Parse reads a status message in time linear in its length. The summary may be
// nil. Size is the number of series in the request, or 0 if that is unknown.
func Parse(code codes.Code, message string, summary *Summary, size int) Reply {
	r := Reply{Code: code, Message: message, Partial: summary != nil}
	if summary != nil && summary.fits(size) {
		r.Summary = summary
	}
	p := newParser(size, r.Summary)
	text := strings.TrimLeftFunc(message, unicode.IsSpace)
	body, listed := cutPrefixFold(text, Preamble)
	switch {
	case listed || strings.HasPrefix(text, indexOpen):
		r.Partial = true
		r.Parts = p.list(strings.TrimLeft(body, ": \r\n"))
	case strings.HasPrefix(text, "One or more T") && strings.HasPrefix(Preamble, text):
		r.Partial = true
		r.Parts = p.list("")
	case strings.HasPrefix(text, TelemetryOpen):
		r.Parts, r.Telemetry = p.telemetry(text), true
	default:
		r.Parts = p.whole(code, strings.TrimSpace(text))
	}
	r.decideRetries()
	r.Cut = p.ambiguous || summary != r.Summary || r.unanswered() ||
		p.last != nil && !r.accountedFor() && (p.lastRule == rule.Unclassified || !p.last.finished())
	return r
}

// decideRetries decides what may be retried. A part whose text says nothing takes its
// cause from the summary's codes, or else from the status code.
func (r *Reply) decideRetries() {
	fallback := r.fallback()
	for i := range r.Parts {
		part := &r.Parts[i]
		if part.Rule == rule.Unclassified {
			part.Rule = fallback
		}
		part.Retryable = part.Rule.Rule().Retryable
	}
}

func (r *Reply) fallback() rule.ID {
	switch {
	case r.Summary != nil:
		if r.unexplainedTransient() {
			return rule.ServiceTransient
		}
	case Transient(r.Code):
		return rule.ServiceTransient
	case r.Partial:
		// Some series were taken, so the caller is not what was refused.
	case r.Code == codes.ResourceExhausted:
		// Rate and volume quotas share a code, but only a rate refuses a whole request unexplained.
		return rule.RequestQuota
	case r.Code == codes.Unauthenticated:
		return rule.Unauthenticated
	case r.Code == codes.PermissionDenied:
		return rule.PermissionDenied
	case r.Code == codes.NotFound:
		return rule.ProjectNotFound
	}
	return rule.Unclassified
}

// unexplainedTransient reports whether the summary counts transient failures
// that may belong to an unclassified part.
func (r *Reply) unexplainedTransient() bool {
	transient, named := 0, 0
	for code, n := range r.Summary.Failures {
		if Transient(code) {
			transient += n
		}
	}
	for _, part := range r.Parts {
		if part.Rule == rule.ServiceTransient {
			named += len(part.Series)
		}
	}
	return transient > named || transient == r.Summary.Failed()
}

// accountedFor reports whether the parts name exactly the failures that the
// summary counts, which proves that no part was lost.
func (r *Reply) accountedFor() bool {
	if r.Summary == nil {
		return false
	}
	var named []int
	for _, part := range r.Parts {
		if part.Series == nil || part.namesGroup() {
			return false
		}
		named = append(named, part.Series...)
	}
	slices.Sort(named)
	return len(slices.Compact(named)) == r.Summary.Failed()
}

// unanswered reports whether the call just ended, so that it may have committed.
func (r *Reply) unanswered() bool {
	return !r.Partial && r.Parts[0].Rule == rule.Unclassified && (r.Code == codes.Canceled || r.Code == codes.Unknown)
}

func cutPrefixFold(s, prefix string) (string, bool) {
	if len(s) < len(prefix) || !strings.EqualFold(s[:len(prefix)], prefix) {
		return s, false
	}
	return s[len(prefix):], true
}
