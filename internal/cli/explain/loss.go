package explain

import (
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// loss is what some replies cost.
type loss struct {
	points reply.Count
	// requests counts whole requests, of unknown size, that were not written.
	requests int
	// unknown counts whole requests, of unknown size, that may have been written.
	unknown int
}

func (l loss) plus(m loss) loss {
	return loss{l.points.Plus(m.points), l.requests + m.requests, l.unknown + m.unknown}
}

// weight puts losses in order. It takes a request of unknown size to be full.
func (l loss) weight() int { return l.points.Most + (l.requests+l.unknown)*maxSeries }

// losses is what one reply cost.
type losses struct {
	total loss
	// byRule divides the total if the reply counts points. If it is nil, only the rule deciding has a loss.
	byRule   []reply.RuleCount
	deciding rule.ID
}

func (l losses) of(id rule.ID) loss {
	for _, c := range l.byRule {
		if c.Rule == id {
			return loss{points: c.Count}
		}
	}
	if id == l.deciding {
		return l.total
	}
	return loss{}
}

func lossesOf(f *Found) losses {
	switch {
	case f.Call != Write || f.WillRetry:
		return losses{}
	case f.Partial || f.Parts[0].Points > 0:
		total, byRule := f.Failures()
		return losses{total: loss{points: total}, byRule: byRule}
	}
	outcome := f.Whole(reply.DefaultRetry)
	return losses{total: wholeLoss(f, outcome), deciding: outcome.Part.Rule}
}

// wholeLoss is for a reply that is not a partial failure.
func wholeLoss(f *Found, outcome reply.Outcome) loss {
	part := outcome.Part
	switch {
	case part.Rule == rule.RequestEmpty:
		return loss{}
	case part.Series != nil:
		// Such a reply does not say what became of the other series.
		return loss{points: reply.Count{Least: len(part.Series), Most: len(part.Series), Open: true}}
	case f.Dropped > 0 && outcome.MaybeStored:
		return loss{points: reply.Count{Most: f.Dropped}}
	case f.Dropped > 0 && f.whole:
		return loss{points: reply.Exactly(f.Dropped)}
	case f.Dropped > 0:
		return loss{points: reply.Count{Least: 1, Most: f.Dropped}}
	case outcome.MaybeStored:
		return loss{unknown: 1}
	case isAboutOneSeries(part.Rule):
		// The text is most likely one part, copied out of a longer reply.
		return loss{points: reply.Count{Least: 1, Most: 1, Open: true}}
	default:
		return loss{requests: 1}
	}
}

func isAboutOneSeries(id rule.ID) bool {
	r := id.Rule()
	return id != rule.Unclassified && r.Scope == rule.OneSeries && r.Judge != rule.Writer
}
