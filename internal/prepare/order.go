package prepare

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// Point is an accepted point, as the batcher or the writer holds it.
type Point interface{ Sample() *check.Sample }

// Order puts points in the order to send them, and drops all but the last of a series'
// points with the same end. It reuses the slice.
//
// Each series' points come together, oldest first, and the series are in the order that they
// first appear. The conflicting points come last, and conflicts counts them. They differ in
// kind or value type from the first point given for their metric. If one of them were sent
// first, it would create the descriptor, and the service would refuse all the others.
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

// byTime sorts each series' points in place, and keeps the last of those with the same end.
func byTime[P Point](points []P, drop func(P, Decision)) []P {
	if !groupBySeries(points) {
		return points
	}
	kept := points[:0]
	for rest := points; len(rest) > 0; {
		ofSeries := rest[:runLength(rest, func(a, b *check.Sample) bool { return a.Key == b.Key })]
		rest = rest[len(ofSeries):]
		slices.SortStableFunc(ofSeries, func(a, b P) int { return cmp.Compare(a.Sample().End, b.Sample().End) })
		for len(ofSeries) > 0 {
			n := runLength(ofSeries, func(a, b *check.Sample) bool { return a.End == b.End })
			winner := ofSeries[n-1]
			for _, loser := range ofSeries[:n-1] {
				drop(loser, supersede(loser.Sample(), winner.Sample()))
			}
			kept, ofSeries = append(kept, winner), ofSeries[n:]
		}
	}
	return kept
}

// runLength returns how many points at the front are alike.
func runLength[P Point](points []P, alike func(a, b *check.Sample) bool) int {
	first, n := points[0].Sample(), 1
	for n < len(points) && alike(first, points[n].Sample()) {
		n++
	}
	return n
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
