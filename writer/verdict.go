package writer

import (
	"slices"

	rpccode "google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// longestReason bounds what is kept of a reply for each point.
const longestReason = 2048

// verdict is what a reply means for one series. The zero value means that it was written.
type verdict struct {
	cause *cause
	// retry is set if it is to be sent again, and unsure if it may have been stored.
	retry, unsure bool
}

// verdictOn returns what a part of a reply means for the series that it covers.
func (r *Retry) verdictOn(rep *reply.Reply, part *reply.Part) verdict {
	code := rep.Code
	if rep.Partial && part.Rule != rule.Unclassified && (part.Rule != rule.ServiceTransient || !reply.Transient(code)) {
		code = part.Rule.Rule().Code
	}
	text := series.Truncate(part.Reason, longestReason)
	return verdict{
		cause: &cause{rule: part.Rule, message: rpccode.Code(code).String() + ": " + text, code: code, text: text},
		retry: r.retries(part, code),
		// ABORTED is the one passing fault after which nothing was stored.
		unsure: part.Rule == rule.ServiceTransient && code != codes.Aborted,
	}
}

// verdictOnAll returns what a reply that is not partial means for the request, and
// the part that decides it.
func (r *Retry) verdictOnAll(rep *reply.Reply, err error) (verdict, *reply.Part) {
	final := max(0, slices.IndexFunc(rep.Parts, func(p reply.Part) bool { return !p.Retryable }))
	part := &rep.Parts[final]
	v := r.verdictOn(rep, part)
	v.cause.err = err
	switch {
	case part.Rule != rule.Unclassified:
	case rep.Code == codes.Canceled, rep.Code == codes.Unknown, rep.Code == codes.DataLoss:
		v.unsure = true
	}
	return v, part
}

// verdicts reads a partial failure. The summary says how many series failed, and the
// text which may have; the set is certain only where the two agree.
func (r *Retry) verdicts(rep *reply.Reply, size int) []verdict {
	all := make([]verdict, size)
	var (
		// unplaced is for a part that names no series, and may mean any.
		unplaced *verdict
		grouped  []int
	)
	for i := range rep.Parts {
		part := &rep.Parts[i]
		v := r.verdictOn(rep, part)
		if part.Series == nil && (unplaced == nil || v.retry) {
			unplaced = &v
		}
		for _, index := range part.Series {
			if all[index].cause == nil || v.retry {
				all[index] = v
			}
		}
		if len(part.Series) > 1 && (part.Storage || part.Rule == rule.Unclassified) {
			grouped = append(grouped, part.Series...)
		}
	}

	named, namedFinal := 0, 0
	for _, v := range all {
		if v.cause != nil {
			named++
			if v.cause.rule != rule.ServiceTransient {
				namedFinal++
			}
		}
	}
	failed, failedTransient := rep.Summary.Failed(), transientFailures(rep.Summary)
	counted := rep.Summary != nil
	allFailed := counted && failed == size || size == 1
	overNamed := counted && (named > failed || namedFinal > failed-failedTransient)
	complete := !rep.Cut && unplaced == nil && (!counted || named >= failed && named-namedFinal >= failedTransient)

	// With no count that fits to check it by, a group only holds the failures.
	if !allFailed && (!counted || !complete) {
		for _, index := range grouped {
			all[index].unsure = true
		}
	}
	var rest verdict
	if !complete {
		rest = r.verdictOnUnnamed(rep, unplaced, failedTransient)
		rest.unsure = rest.unsure || !allFailed
	}
	for i := range all {
		switch v := &all[i]; {
		case v.cause == nil:
			*v = rest
		case overNamed:
			v.unsure = true
		}
	}
	return all
}

// verdictOnUnnamed is for the series that an incomplete reply does not name.
func (r *Retry) verdictOnUnnamed(rep *reply.Reply, unplaced *verdict, failedTransient int) verdict {
	transient := failedTransient > 0 || rep.Summary == nil && reply.Transient(rep.Code)
	if unplaced != nil && (unplaced.retry || !transient) {
		return *unplaced
	}
	part := reply.Part{Rule: rule.Unclassified, Reason: "the reply does not name every series that failed: " + rep.Message}
	if transient {
		part.Rule, part.Retryable = rule.ServiceTransient, true
	}
	return r.verdictOn(rep, &part)
}

func transientFailures(summary *reply.Summary) (n int) {
	if summary == nil {
		return 0
	}
	for code, count := range summary.Failures {
		if reply.Transient(code) {
			n += count
		}
	}
	return n
}
