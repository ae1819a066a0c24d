package status

import (
	"cmp"
	"slices"

	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/rule"
)

// RuleRepairs counts the repairs of one rule's faults.
type RuleRepairs struct {
	Rule    rule.ID `json:"rule"`
	Repairs int64   `json:"repairs"`
	// Example says what the latest one did.
	Example string `json:"example"`
}

func (s *Snapshot) addRepairs(table pipeline.Status) {
	s.Repairs, s.UnitConflicts = []RuleRepairs{}, table.UnitConflicts
	for id, repaired := range table.Repaired {
		s.Repairs = append(s.Repairs, RuleRepairs{id, repaired.Count, clip(repaired.Example)})
	}
	slices.SortFunc(s.Repairs, func(a, b RuleRepairs) int {
		return cmp.Or(cmp.Compare(b.Repairs, a.Repairs), cmp.Compare(a.Rule, b.Rule))
	})
}

func (s *Snapshot) collectRepairs(e exposition) {
	for _, r := range s.Repairs {
		e.counter("repairs_total", "Changes that were made to points, by rule.", r.Repairs, "rule", string(r.Rule))
	}
	e.counter("points_unit_conflict_total", "Points sent in a unit that cannot be converted to their metric's.", s.UnitConflicts)
}
