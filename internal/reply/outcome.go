package reply

import (
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

// Outcome is what a reply means for one series of the request.
type Outcome struct {
	// Part gives the cause. It is nil if the series was written.
	Part *Part
	// Code is the cause's own status code, which in a partial failure may not be the reply's.
	Code codes.Code
	// Retry is set if the series is to be sent again.
	Retry bool
	// MaybeStored is set if the reply does not rule out that the series was stored.
	MaybeStored bool
}

// RetryPolicy reports whether to retry a part that failed with the code.
type RetryPolicy func(part *Part, code codes.Code) bool

// DefaultRetry retries what the catalogue says can succeed.
func DefaultRetry(part *Part, _ codes.Code) bool { return part.Retryable }

// Whole returns what a reply that is not partial means for every series of the request.
func (r *Reply) Whole(retry RetryPolicy) Outcome {
	final := max(0, slices.IndexFunc(r.Parts, func(p Part) bool { return !p.Retryable }))
	o := r.outcomeOf(&r.Parts[final], retry)
	if o.Part.Rule == rule.Unclassified && (r.Code == codes.Canceled || r.Code == codes.Unknown || r.Code == codes.DataLoss) {
		o.MaybeStored = true
	}
	return o
}

// PerSeries returns what a partial failure means for each of the request's series.
// The summary says how many series failed, and the text says which may have. The set
// is certain only where the two agree.
func (r *Reply) PerSeries(size int, retry RetryPolicy) []Outcome {
	all := make([]Outcome, size)
	var (
		// unplaced is the outcome of a part that names no series, and so may mean any.
		unplaced *Outcome
		grouped  []int
	)
	for i := range r.Parts {
		part := &r.Parts[i]
		o := r.outcomeOf(part, retry)
		if part.Series == nil && (unplaced == nil || o.Retry) {
			unplaced = &o
		}
		for _, index := range part.Series {
			if all[index].Part == nil || o.Retry {
				all[index] = o
			}
		}
		if part.namesGroup() {
			grouped = append(grouped, part.Series...)
		}
	}

	named, namedFinal := 0, 0
	for _, o := range all {
		if o.Part != nil {
			named++
			if o.Part.Rule != rule.ServiceTransient {
				namedFinal++
			}
		}
	}
	failed, failedTransient := r.Summary.Failed(), r.Summary.failedTransient()
	counted := r.Summary != nil
	allFailed := counted && failed == size || size == 1
	overNamed := counted && (named > failed || namedFinal > failed-failedTransient)
	complete := !r.Cut && unplaced == nil && (!counted || named >= failed && named-namedFinal >= failedTransient)

	// Without a matching summary, a named group may include stored series.
	if !allFailed && (!counted || !complete) {
		for _, index := range grouped {
			all[index].MaybeStored = true
		}
	}
	var unnamed Outcome
	if !complete {
		unnamed = r.outcomeOfUnnamed(unplaced, retry)
		unnamed.MaybeStored = unnamed.MaybeStored || !allFailed
	}
	for i := range all {
		switch o := &all[i]; {
		case o.Part == nil:
			*o = unnamed
		case overNamed:
			o.MaybeStored = true
		}
	}
	return all
}

// outcomeOf returns what one part means for the series that it covers.
func (r *Reply) outcomeOf(part *Part, retry RetryPolicy) Outcome {
	code := r.Code
	if r.Partial && part.Rule != rule.Unclassified && (part.Rule != rule.ServiceTransient || !Transient(code)) {
		code = part.Rule.Rule().Code
	}
	return Outcome{
		Part: part, Code: code, Retry: retry(part, code),
		// ABORTED stores nothing, and a call that got no token was never sent.
		MaybeStored: part.Rule == rule.ServiceTransient && code != codes.Aborted && !failedToGetToken(r.Code, r.Message),
	}
}

// outcomeOfUnnamed is for the series that an incomplete reply does not name.
func (r *Reply) outcomeOfUnnamed(unplaced *Outcome, retry RetryPolicy) Outcome {
	transient := r.Summary.failedTransient() > 0 || r.Summary == nil && Transient(r.Code)
	if unplaced != nil && (unplaced.Retry || !transient) {
		return *unplaced
	}
	part := &Part{Rule: rule.Unclassified, Reason: "the reply does not name every series that failed: " + r.Message}
	if transient {
		part.Rule, part.Retryable = rule.ServiceTransient, true
	}
	return r.outcomeOf(part, retry)
}

// failedTransient returns how many points failed with a transient code. A nil Summary counts none.
func (s *Summary) failedTransient() (n int) {
	if s == nil {
		return 0
	}
	for code, count := range s.Failures {
		if Transient(code) {
			n += count
		}
	}
	return n
}
