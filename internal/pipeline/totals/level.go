package totals

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A level is a gauge that combines the latest values of its live streams.

// liveFor is how long a stream's value counts towards a level, in the data's own time.
const liveFor = 5 * minute

func isLevel(p *Point) bool {
	isNumber := p.Sample.ValueType == metric.MetricDescriptor_INT64 || p.Sample.ValueType == metric.MetricDescriptor_DOUBLE
	return isNumber && (p.Kind != traffic.Gauge || p.Shaping.Merge != traffic.NoMerge && p.Shaping.Merge != traffic.MergeLast)
}

// levelIndex is what the points of one batch need to know of a level's members.
type levelIndex struct {
	// byID is made for a level with many members.
	byID map[uint64][]int
	// starts has the earliest start of each export's points. It is its process' start, even
	// if the SDK gives each label set a later one of its own.
	starts map[*traffic.Producer]int64
	// hasNewStart is set if a member with a start time is new.
	hasNewStart bool
}

// newestStart returns the start of the newest process, if it may have replaced another.
func (l *levelIndex) newestStart() (newest int64) {
	if !l.hasNewStart {
		return 0
	}
	for _, start := range l.starts {
		newest = max(newest, start)
	}
	return newest
}

func (l *levelIndex) noteStart(p *traffic.Producer, start int64) {
	if l.starts == nil {
		l.starts = map[*traffic.Producer]int64{}
	}
	l.starts[p] = min(start, cmp.Or(l.starts[p], start))
}

const manyMembers = 16

func (t *Table) addToLevel(p *Point) {
	g, v := &t.gauge, &t.value
	if v.read(p.Series.Points[0].Value, false); p.Kind == traffic.UpDownDelta && !t.addUpDownDelta(p) {
		return
	}
	if !g.isLevel {
		g.isLevel, g.members = true, g.members[:0]
	}
	if g.staged != nil && p.Sample.End >= g.stagedEnd+t.spacing(p) {
		t.flushGauge()
	}
	m := t.findMember(p)
	switch {
	case m == nil:
		t.refuseForLimit(p)
		return
	case p.Kind != traffic.UpDownDelta && p.Sample.End <= m.end && (m.end <= t.rulesNow+t.period || p.Sample.End == m.end):
		if isOwn := len(g.members) == 1; !isOwn || !t.sendLate(&g.timeline, p) {
			t.thin(p)
		}
		return
	}
	m.end, m.count, m.sum, m.isDouble, m.replaced = p.Sample.End, v.count, v.sum, v.form == double, false
	if m.start != 0 && len(g.members) > 1 {
		g.levels.noteStart(p.Producer, m.start)
	}
	end := p.Sample.End
	if g.staged != nil {
		t.thin(g.staged)
		end = max(end, g.stagedEnd)
	}
	if g.staged, g.stagedEnd, g.latest = p, end, end; t.cfg.Mode == Plain {
		g.stagedEnd = max(end, g.lastEnd+1)
		t.flushGauge()
	}
}

// addUpDownDelta makes t.value the running sum of a stream's deltas, and reports whether
// that has changed.
func (t *Table) addUpDownDelta(p *Point) bool {
	if !t.value.isFinite() {
		refuse(p, rule.SeriesIncomplete, fmt.Sprintf("the delta is %g, which cannot be added to a total", t.value.sum))
		return false
	}
	if !t.takeDelta(p) {
		return false
	}
	if t.stream.last.form == noValue {
		t.reportDamage()
	}
	if sum := &t.stream.last; sum.form == noValue || !t.value.convertTo(sum) && !sum.convertTo(&t.value) || !sum.add(&t.value, 0) {
		sum.set(&t.value)
	}
	t.value.set(&t.stream.last)
	t.saveStream()
	return true
}

// leaveOldLevels takes each running sum that a transform has moved out of its last series,
// where it would count for ever.
func (t *Table) leaveOldLevels(points []Point) {
	var moved map[series.Key]map[uint64]bool
	for i := range points {
		p, s := &points[i], &t.stream
		if p.Kind != traffic.UpDownDelta || p.resent || !t.loadStream(deltaKey(p)) || s.series == p.Sample.Key {
			continue
		}
		if moved == nil {
			moved = map[series.Key]map[uint64]bool{}
		}
		if moved[s.series] == nil {
			moved[s.series] = map[uint64]bool{}
		}
		moved[s.series][s.key.Lo] = true
	}
	for key, ids := range moved {
		g := &t.gauge
		if g.decode(key, t.gauges.Get(key)); !g.isNew {
			g.members = slices.DeleteFunc(g.members, func(m member) bool { return ids[m.id] })
			t.saveGauge()
		}
	}
}

// findMember returns the member for a point's stream. It is nil if that is new and there is
// no room for it.
func (t *Table) findMember(p *Point) *member {
	g, m := &t.gauge, member{id: streamKey(p).Lo}
	switch p.Kind {
	case traffic.UpDownDelta:
		m = member{id: deltaKey(p).Lo, lasts: true}
	case traffic.UpDown:
		if hasStart(p) {
			m.start = p.Start
		}
	}
	matches := func(old *member) bool {
		// One label set may start anew while its process goes on.
		old.replaced = old.replaced || old.id == m.id && old.start < m.start && old.end <= m.start
		return old.id == m.id && (old.start == m.start || isNear(p, old.start) && !isYoung(p) && p.Sample.End > old.end+maxJitter && !t.heardBefore(p))
	}
	if len(g.members) <= manyMembers {
		for i := range g.members {
			if matches(&g.members[i]) {
				return &g.members[i]
			}
		}
	} else {
		for _, i := range g.memberIndex()[m.id] {
			if matches(&g.members[i]) {
				return &g.members[i]
			}
		}
	}
	if len(g.members) > manyMembers && t.isOutOfMemory() {
		return nil
	}
	if m.start != 0 {
		t.noteProcess(p)
		g.levels.hasNewStart = true
	}
	if g.levels.byID != nil {
		g.levels.byID[m.id] = append(g.levels.byID[m.id], len(g.members))
	}
	g.members = append(g.members, m)
	return &g.members[len(g.members)-1]
}

func (g *gauge) memberIndex() map[uint64][]int {
	if g.levels.byID == nil {
		g.levels.byID = make(map[uint64][]int, len(g.members))
		for i := range g.members {
			g.levels.byID[g.members[i].id] = append(g.levels.byID[g.members[i].id], i)
		}
	}
	return g.levels.byID
}

// combine gives the staged point of a level the value of all live members.
func (t *Table) combine(p *Point) {
	g, v := &t.gauge, &t.change
	g.members = slices.DeleteFunc(g.members, func(m member) bool {
		return m.end < g.stagedEnd-liveFor && (!m.lasts || m.count == 0 && m.sum == 0)
	})
	live, ints, floats, newest := 0, int64(0), 0.0, g.levels.newestStart()
	v.reset(integer)
	for i := range g.members {
		m := &g.members[i]
		// A process that starts after a stream's last point has replaced it, until that one is heard again.
		if m.replaced = m.replaced || !m.lasts && m.start < newest && m.end <= newest; m.replaced {
			continue
		}
		if m.isDouble {
			v.form = double
		}
		// NaN means no value, as in the quantile of an idle summary. It hides no other.
		switch f := m.sum + float64(m.count); {
		case live == 0 || math.IsNaN(floats):
			live, ints, floats = 1, m.count, f
		case !math.IsNaN(f):
			live, ints, floats = live+1, merge(p, ints, m.count), merge(p, floats, f)
		}
	}
	g.levels = levelIndex{}
	if live > 1 {
		t.sharing.noteMerged(p, live, t.now)
	} else if len(g.members) == 1 && p.Kind != traffic.UpDownDelta && g.stagedEnd == p.Sample.End {
		return
	}
	if p.Kind == traffic.Gauge && p.Shaping.Merge == traffic.MergeMean {
		floats /= float64(live)
		ints = int64(math.Round(floats))
	}
	if v.form == double {
		v.sum = floats
	} else {
		v.count = ints
	}
	t.rewrite(p, 0, g.stagedEnd, v)
}

func merge[N int64 | float64](p *Point, a, b N) N {
	switch {
	case p.Kind == traffic.Gauge && p.Shaping.Merge == traffic.MergeMin:
		return min(a, b)
	case p.Kind == traffic.Gauge && p.Shaping.Merge == traffic.MergeMax:
		return max(a, b)
	}
	return a + b
}
