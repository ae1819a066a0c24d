package prepare

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Point is an accepted point, as the batcher or the writer holds it.
type Point interface{ Sample() *check.Sample }

var indexes = sync.Pool{New: func() any { return new(series.Index) }}

// Order puts points in the order to send them, and drops all but the last of a series'
// points with the same end. It reuses the slice.
//
// The points of a series come together and oldest first, except the conflicting ones, which
// come last. Those differ in kind or value type from the first point given for their
// metric. Sorted by time, one stray could create the descriptor and cost all the others.
func Order[P Point](pr *Preparer, points []P, drop func(P, Decision)) (ordered []P, conflicts int) {
	var conflicting []P
	if !pr.checker.Disabled(rule.MetricKindMismatch) && !pr.checker.Disabled(rule.ValueTypeMismatch) {
		points, conflicting = splitConflicting(points)
	}
	conflicting = byTime(conflicting, drop)
	return append(byTime(points, drop), conflicting...), len(conflicting)
}

// pooledMetrics is the size above which a table costs more to clear than to make.
const pooledMetrics = 1024

var firstSamples = sync.Pool{New: func() any { return map[string]*check.Sample{} }}

func splitConflicting[P Point](points []P) (agreeing, conflicting []P) {
	firsts := firstSamples.Get().(map[string]*check.Sample)
	agreeing = slices.DeleteFunc(points, func(p P) bool {
		s := p.Sample()
		first := firsts[s.Metric]
		if first == nil {
			firsts[s.Metric] = s
			return false
		}
		conflicts := s.ValueType != first.ValueType || s.Kind != first.Kind && s.Kind != 0 && first.Kind != 0
		if conflicts {
			conflicting = append(conflicting, p)
		}
		return conflicts
	})
	if len(firsts) <= pooledMetrics {
		clear(firsts)
		firstSamples.Put(firsts)
	}
	return agreeing, conflicting
}

// byTime leaves the series in the order that they first appear.
func byTime[P Point](points []P, drop func(P, Decision)) []P {
	index := indexes.Get().(*series.Index)
	defer indexes.Put(index)
	defer index.Reset()
	repeats := false
	for i, p := range points {
		repeats = index.Add(p.Sample().Key, i) != i || repeats
	}
	if !repeats {
		return points
	}

	type entry struct {
		series, given int
		end           int64
	}
	entries := make([]entry, len(points))
	for i, p := range points {
		entries[i] = entry{index.Add(p.Sample().Key, i), i, p.Sample().End}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.series, b.series), cmp.Compare(a.end, b.end), cmp.Compare(a.given, b.given))
	})
	given := slices.Clone(points)
	points = points[:0]
	for len(entries) > 0 {
		last := 0
		for last+1 < len(entries) && entries[last+1].series == entries[0].series && entries[last+1].end == entries[0].end {
			last++
		}
		winner := given[entries[last].given]
		for _, e := range entries[:last] {
			drop(given[e.given], supersede(given[e.given].Sample(), winner.Sample()))
		}
		points, entries = append(points, winner), entries[last+1:]
	}
	return points
}

func supersede(loser, winner *check.Sample) Decision {
	end := time.UnixMicro(loser.End).UTC().Format(time.RFC3339Nano)
	if loser.Same(winner) {
		return duplicate(DropRedundant, "the point at "+end+" is given again, unchanged")
	}
	return duplicate(DropSuperseded, "the point at "+end+" is given again with another value, and the last one wins")
}

func duplicate(action Action, message string) Decision {
	return Decision{Action: action, Finding: &check.Finding{
		Rule: rule.SeriesDuplicate, Severity: rule.Error, Message: message,
		Reply: check.Reply{Code: rule.SeriesDuplicate.Rule().Code, Text: check.DuplicateReply},
	}}
}
