package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// bounds is a count of points that is known only so far.
type bounds struct {
	least, most int
	open        bool // most is no bound
}

func (b bounds) plus(c bounds) bounds {
	return bounds{b.least + c.least, b.most + c.most, b.open || c.open}
}

func (b bounds) String() string {
	switch {
	case b.open:
		return "at least " + terminal.Count(b.least, "point")
	case b.least == b.most:
		return terminal.Count(b.least, "point")
	default:
		return fmt.Sprintf("between %d and %d points", b.least, b.most)
	}
}

// loss is what some replies cost.
type loss struct {
	points bounds
	// refused counts whole requests, of sizes unknown, that were not written.
	refused int
	// unsure counts whole requests that may have been written.
	unsure int
}

func (l loss) plus(m loss) loss {
	return loss{l.points.plus(m.points), l.refused + m.refused, l.unsure + m.unsure}
}

func (l loss) String() string {
	var terms []string
	if l.points != (bounds{}) {
		terms = append(terms, l.points.String())
	}
	if l.refused > 0 {
		terms = append(terms, "every point of "+terminal.Count(l.refused, "request"))
	}
	if l.unsure > 0 {
		terms = append(terms, "perhaps every point of "+terminal.Count(l.unsure, "request")+" with no verdict")
	}
	if terms == nil {
		return "no points"
	}
	return strings.Join(terms, ", plus ")
}

// losses returns what a reply cost in all, and by rule.
func losses(r reply.Reply) (total loss, byRule map[rule.ID]loss) {
	byRule = map[rule.ID]loss{}
	if !r.Partial {
		for _, part := range r.Parts {
			total = wholeLoss(r, part)
			byRule[part.Rule] = total
		}
		return total, byRule
	}
	named := map[rule.ID]bounds{}
	for _, part := range r.Parts {
		b := bounds{least: max(1, len(part.Series)), most: max(1, len(part.Series)), open: part.Series == nil || r.Cut}
		// Only validation is known to name no more than failed.
		if part.Storage || part.Rule == rule.ServiceTransient || part.Rule == rule.Unclassified {
			b.least = 1
		}
		named[part.Rule] = named[part.Rule].plus(b)
		total.points = total.points.plus(b)
	}
	if r.Summary != nil {
		total.points = bounds{least: r.Summary.Failed(), most: r.Summary.Failed()}
		for _, p := range pools(r, slices.Sorted(maps.Keys(named))) {
			p.narrow(named, r.Cut)
		}
	}
	for id, b := range named {
		byRule[id] = loss{points: b}
	}
	return total, byRule
}

func wholeLoss(r reply.Reply, part reply.Part) loss {
	switch {
	case part.Rule == rule.ServiceTransient, r.Cut && part.Rule == rule.Unclassified:
		return loss{unsure: 1}
	case part.Series != nil:
		// Such a reply does not say what became of the other series.
		return loss{points: bounds{least: len(part.Series), open: true}}
	case part.Rule == rule.RequestEmpty, part.Rule == rule.ListFilter, part.Rule == rule.ListInterval:
		return loss{}
	case part.Rule != rule.Unclassified && part.Rule.Rule().Scope == rule.OneSeries:
		// The text is most likely one part, copied out of a longer reply.
		return loss{points: bounds{least: 1, open: true}}
	default:
		return loss{refused: 1}
	}
}

// pool is some rules whose failures the summary counts together.
type pool struct {
	rules  []rule.ID
	failed int
}

// pools divides the rules by the summary's codes if those match the rules' own.
func pools(r reply.Reply, rules []rule.ID) []pool {
	byCode := map[codes.Code][]rule.ID{}
	for _, id := range rules {
		code := id.Rule().Code
		if id == rule.ServiceTransient {
			code = r.Code
		}
		byCode[code] = append(byCode[code], id)
	}
	var all []pool
	for code, ids := range byCode {
		if r.Summary.Failures[code] == 0 || len(byCode) != len(r.Summary.Failures) {
			return []pool{{rules, r.Summary.Failed()}}
		}
		all = append(all, pool{ids, r.Summary.Failures[code]})
	}
	return all
}

// narrow tightens each rule's bounds by what the pool's other rules leave over.
func (p pool) narrow(named map[rule.ID]bounds, cut bool) {
	var sum bounds
	for _, id := range p.rules {
		sum = sum.plus(named[id])
	}
	// Failures that the text does not name may have any cause.
	unnamed := cut || !sum.open && sum.most < p.failed
	before := maps.Clone(named)
	for _, id := range p.rules {
		own, others := before[id], bounds{open: unnamed}
		for _, other := range p.rules {
			if other != id {
				others = others.plus(before[other])
			}
		}
		most := max(1, p.failed-others.least)
		if !own.open && !unnamed {
			most = min(most, own.most)
		}
		least := own.least
		if !others.open {
			least = max(least, p.failed-others.most)
		}
		named[id] = bounds{least: min(least, most), most: most}
	}
}
