package check

import (
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// reporter collects findings.
type reporter struct {
	*Checker
	findings []Finding
	tally
	// mute leaves warnings out.
	mute  bool
	index int
	// subject, if set, is named at the start of each message. Describing it sorts its
	// labels, so that is done once.
	subject   *monitoringpb.TimeSeries
	described string
}

// tally counts findings, muted ones included. A disabled rule's error counts as a warning.
type tally struct{ errors, warnings int }

// quietSince reports whether checking the same thing again would add no finding.
func (r *reporter) quietSince(before tally) bool {
	return r.errors == before.errors && (r.mute || r.warnings == before.warnings)
}

// refuse reports an error. reply is the service's text for it. The caller may adjust
// the Reply that is returned.
func (r *reporter) refuse(id rule.ID, field, message, reply string) *Reply {
	if r.disabled[id] {
		r.warnings++
		return &Reply{}
	}
	r.errors++
	entry := id.Rule()
	r.add(Finding{Rule: id, Severity: rule.Error, Field: field, Message: message, Reply: Reply{entry.Code, reply, entry.Scope}})
	return &r.findings[len(r.findings)-1].Reply
}

func (r *reporter) warn(id rule.ID, field, message string) {
	r.warnings++
	if !r.mute && !r.disabled[id] {
		r.add(Finding{Rule: id, Severity: rule.Warning, Field: field, Message: message})
	}
}

// refuseUnlessLenient refuses, or under the lenient profile warns if the service
// has been seen to overlook this case.
func (r *reporter) refuseUnlessLenient(overlooked bool, id rule.ID, field, message, reply string) {
	if overlooked && r.lenient {
		r.warn(id, field, message)
		return
	}
	r.refuse(id, field, message, reply)
}

func (r *reporter) add(f Finding) {
	f.Series = r.index
	if r.subject != nil {
		if r.described == "" {
			r.described = series.Describe(r.subject)
		}
		f.Message = r.described + ": " + f.Message
	}
	r.findings = append(r.findings, f)
}

// found reports whether one of the rules has refused since the last Take.
func (r *reporter) found(ids ...rule.ID) bool {
	return slices.ContainsFunc(r.findings, func(f Finding) bool {
		return f.Severity == rule.Error && slices.Contains(ids, f.Rule)
	})
}

// Take returns the findings made since the last call.
func (r *reporter) Take() []Finding {
	findings := r.findings
	r.findings = nil
	return findings
}
