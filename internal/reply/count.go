package reply

import (
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/rule"
)

// Count is a number of points that is known only within bounds.
type Count struct {
	Least, Most int
	// Open is set if there is no upper bound, so that Most is only what was named.
	Open bool
}

// Exactly returns the count that is n.
func Exactly(n int) Count { return Count{Least: n, Most: n} }

// Plus returns the sum of two counts.
func (c Count) Plus(d Count) Count {
	return Count{c.Least + d.Least, c.Most + d.Most, c.Open || d.Open}
}

// RuleCount is the number of points that failed under one rule.
type RuleCount struct {
	Rule rule.ID
	Count
}

// Failures counts the points that a partial failure or a refusal of the Telemetry
// API says failed: in all, and for each rule in order of first mention. It is the
// counterpart of PerSeries for a reader who does not have the request.
func (r *Reply) Failures() (total Count, byRule []RuleCount) {
	for i := range r.Parts {
		part := &r.Parts[i]
		n := Exactly(max(1, len(part.Series), part.Points))
		n.Open = part.Series == nil && part.Points == 0 || r.Cut
		// A series that failed with a transient error may have been stored too.
		if part.namesGroup() || part.Series != nil && part.Rule == rule.ServiceTransient {
			n.Least = 1
		}
		at := slices.IndexFunc(byRule, func(c RuleCount) bool { return c.Rule == part.Rule })
		if at < 0 {
			at, byRule = len(byRule), append(byRule, RuleCount{Rule: part.Rule})
		}
		byRule[at].Count, total = byRule[at].Plus(n), total.Plus(n)
	}
	if r.Summary == nil {
		return total, byRule
	}
	narrowed, byCode := make([]RuleCount, len(byRule)), r.summaryMatches(byRule)
	for i, own := range byRule {
		failed, others := r.Summary.Failed(), Count{}
		if byCode {
			failed = r.Summary.Failures[r.codeOf(own.Rule)]
		}
		for _, other := range byRule {
			if other.Rule != own.Rule && (!byCode || r.codeOf(other.Rule) == r.codeOf(own.Rule)) {
				others = others.Plus(other.Count)
			}
		}
		narrowed[i] = RuleCount{own.Rule, narrow(own.Count, others, failed, r.Cut)}
	}
	return Exactly(r.Summary.Failed()), narrowed
}

// namesGroup reports whether the part may name series that were stored beside
// those that failed. Only validation errors are known to name no more than failed.
func (p *Part) namesGroup() bool {
	return len(p.Series) > 1 && (p.Storage || p.Rule == rule.Unclassified)
}

// codeOf returns the code under which a summary would count the rule's failures.
func (r *Reply) codeOf(id rule.ID) codes.Code {
	if id == rule.ServiceTransient {
		return r.Code
	}
	return id.Rule().Code
}

// summaryMatches reports whether the summary has exactly the codes of these rules.
func (r *Reply) summaryMatches(byRule []RuleCount) bool {
	var seen []codes.Code
	for _, c := range byRule {
		code := r.codeOf(c.Rule)
		if r.Summary.Failures[code] == 0 {
			return false
		}
		if !slices.Contains(seen, code) {
			seen = append(seen, code)
		}
	}
	return len(seen) == len(r.Summary.Failures)
}

// narrow tightens one rule's count, given that it and the others add up to failed.
func narrow(own, others Count, failed int, cut bool) Count {
	// Failures that the text does not name may have any cause.
	sum := own.Plus(others)
	unnamed := cut || !sum.Open && sum.Most < failed
	most, least := max(1, failed-others.Least), own.Least
	if !own.Open && !unnamed {
		most = min(most, own.Most)
	}
	if !others.Open && !unnamed {
		least = max(least, failed-others.Most)
	}
	return Count{Least: min(least, most), Most: most}
}
