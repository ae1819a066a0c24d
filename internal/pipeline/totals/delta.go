package totals

import (
	"slices"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// recentDeltas is how many deltas a stream remembers one by one.
const recentDeltas = 8

// A deltaGroup is the deltas that one producer sent in one request.
type deltaGroup struct {
	// sum adds up the fingerprints, so their order does not matter.
	sum series.Key
	// unseen is set if some delta is not among its stream's latest.
	unseen bool
	points []*Point
}

func isDelta(p *Point) bool { return p.Kind == traffic.Delta || p.Kind == traffic.UpDownDelta }

// findResentDeltas marks the deltas that have been counted, and gives each of the others its
// fingerprint.
//
// Intervals cannot show a resend: writers that share a series send overlapping ones, and
// even equal ones. So a group is a resend only if all of it has been seen. Either the same
// group was, or each delta is among its stream's latest. The first test catches a retry that
// many later exports have overtaken. The second catches one that a Collector has split anew.
func (t *Table) findResentDeltas(points []Point, copies traffic.Copies) {
	type groupID struct {
		producer uint64
		request  int
	}
	var groups map[groupID]*deltaGroup
	for i := range points {
		p := &points[i]
		if !isDelta(p) {
			continue
		}
		id := groupID{p.Producer.ID, p.Producer.Request}
		g := groups[id]
		if g == nil {
			if g = new(deltaGroup); groups == nil {
				groups = map[groupID]*deltaGroup{}
			}
			groups[id] = g
		}
		fingerprint := inputKey(p)
		for _, n := range [...]uint64{p.Attributes, uint64(p.Start), uint64(p.Sample.End), p.Sample.Digest} {
			fingerprint = state.Derive(fingerprint, n)
		}
		if copies == nil {
			copies = traffic.Copies{}
		}
		copyOf := series.Key{Hi: fingerprint.Hi + uint64(id.request), Lo: fingerprint.Lo}
		copies[copyOf]++
		fingerprint = state.Derive(fingerprint, copies[copyOf])

		p.fingerprint = uint32(fingerprint.Lo)
		g.sum, g.points = series.Key{Hi: g.sum.Hi + fingerprint.Hi, Lo: g.sum.Lo + fingerprint.Lo}, append(g.points, p)
		g.unseen = g.unseen || !t.loadStream(deltaKey(p)) || !slices.Contains(t.stream.recent, p.fingerprint)
	}
	for _, g := range groups {
		if t.groups.Get(g.sum) != nil || !g.unseen {
			for _, p := range g.points {
				p.resent = true
			}
		} else {
			t.rememberGroup(g.sum)
		}
	}
}

// deltaKey leaves the attributes out. A delta needs no last value, so writers that come and
// go take no rows.
func deltaKey(p *Point) series.Key { return state.Derive(inputKey(p), uint64(traffic.Delta)) }

// takeDelta loads the stream of a delta, and reports whether the delta is to be added.
func (t *Table) takeDelta(p *Point) bool {
	if p.resent {
		p.Outcome = traffic.Resent
		return false
	}
	s, key := &t.stream, deltaKey(p)
	if t.streams.Get(key) == nil && t.isFull() {
		t.refuseForLimit(p)
		return false
	}
	t.loadStream(key)
	s.recent = slices.Insert(s.recent[:min(len(s.recent), recentDeltas-1)], 0, p.fingerprint)
	s.hear(p, t.now)
	s.end = max(s.end, p.Sample.End)
	return true
}
