package totals

import (
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A gauge is a row of the table Gauges.
type gauge struct {
	key series.Key
	timeline

	// latest is the end of the newest point as it was given, and digest is of its value.
	latest int64
	digest uint32
	// members are the streams of a level, or else the last few producers, newest first.
	members []member
	// isLevel is set if the members' values are combined.
	isLevel bool
	// apart has the resource attributes that become labels.
	apart []string

	isNew, wasMerged bool
	// staged is the point that will be sent next, if no later one of the batch replaces it.
	staged    *Point
	stagedEnd int64
	levels    levelIndex
}

// A member is one stream of a gauge.
type member struct {
	id         uint64
	start, end int64
	// earlierStart is the start time that a producer's points had before this one.
	earlierStart int64

	// The rest is for levels.
	count    int64
	sum      float64
	isDouble bool
	// replaced is set if a newer stream has taken its place. lasts is set for a running sum of
	// deltas, which counts however long it is silent.
	replaced, lasts bool
}

const (
	doubleBit = 1 << iota
	replacedBit
	lastsBit
)

func (t *Table) loadGauge(key series.Key, points []*Point) {
	t.gauge.decode(key, t.gauges.Get(key))
	t.separateWithinRequest(points)
}

func (g *gauge) decode(key series.Key, row []byte) {
	d := state.NewDecoder(row)
	g.key, g.isNew, g.staged, g.levels = key, row == nil, nil, levelIndex{}
	g.timeline.decode(&d)
	g.latest, g.digest, g.isLevel = before(g.lastEnd, &d), uint32(d.Uint()), d.Byte() != 0
	g.members, g.apart = g.members[:0], g.apart[:0]
	for range d.Len() {
		m := member{id: d.Hash(), start: before(g.lastEnd, &d), end: before(g.lastEnd, &d)}
		if g.isLevel {
			flags := d.Byte()
			m.isDouble, m.replaced, m.lasts, m.count, m.sum = has(flags, doubleBit), has(flags, replacedBit), has(flags, lastsBit), d.Int(), d.Float()
		} else {
			m.earlierStart = before(g.lastEnd, &d)
		}
		g.members = append(g.members, m)
	}
	for range d.Len() {
		g.apart = append(g.apart, d.Text())
	}
	g.wasMerged = g.isMerged()
}

func (g *gauge) isMerged() bool { return g.isLevel && len(g.members) > 1 }

func (t *Table) saveGauge() {
	g := &t.gauge
	e := appendBefore(g.encode(t.row[:0]), g.lastEnd, g.latest)
	e = e.Uint(uint64(g.digest)).Byte(bitIf(g.isLevel, 1)).Uint(uint64(len(g.members)))
	for i := range g.members {
		m := &g.members[i]
		if e = appendBefore(appendBefore(e.Hash(m.id), g.lastEnd, m.start), g.lastEnd, m.end); g.isLevel {
			e = e.Byte(bitIf(m.isDouble, doubleBit) | bitIf(m.replaced, replacedBit) | bitIf(m.lasts, lastsBit)).Int(m.count).Float(m.sum)
		} else {
			e = appendBefore(e, g.lastEnd, m.earlierStart)
		}
	}
	e = e.Uint(uint64(len(g.apart)))
	for _, key := range g.apart {
		e = e.Text(key)
	}
	t.row = e
	t.gauges.Put(g.key, e)
	if g.wasMerged != g.isMerged() {
		g.wasMerged = g.isMerged()
		t.sharing.countMerged(g.key, g.wasMerged)
	}
}

func (t *Table) addToGauge(p *Point) {
	g := &t.gauge
	if g.isNew && p.Kind != traffic.UpDownDelta && t.isFull() {
		t.passUntracked(p)
		return
	}
	g.isNew = false
	switch {
	case p.Kind == traffic.Info:
		t.addInfo(p)
	case isLevel(p):
		t.addToLevel(p)
	case p.Shaping.Merge == traffic.NoMerge && t.separate(p):
	default:
		t.addLatest(p)
	}
}

// addInfo keeps one of the equal points that the pieces of a split export bring.
func (t *Table) addInfo(p *Point) {
	if g := &t.gauge; g.lastEnd != 0 && p.Sample.End < g.lastEnd+t.spacing(p) || !t.sink.HasRoom(p.Project) {
		p.Outcome = traffic.Resent
	} else {
		g.lastEnd, g.latest = p.Sample.End, p.Sample.End
		t.sink.Send(p, true)
	}
}

func (t *Table) addLatest(p *Point) {
	g, end := &t.gauge, p.Sample.End
	isRepeat := end == g.latest && uint32(p.Sample.Digest^p.Sample.Digest>>32) == g.digest
	// If the newest point is ahead of the table's clock, its writer's clock has been set back.
	isLate := end < g.latest && (g.latest <= t.rulesNow+t.period || end < t.rulesNow-minute)
	switch {
	case !t.sink.HasRoom(p.Project):
		t.send(p)
	case g.staged != nil && end == g.stagedEnd:
		t.replaceStaged(p, isRepeat)
		t.stageLatest(p)
	case !isLate && !isRepeat:
		t.flushGauge()
		t.stageLatest(p)
	case p.Producer.Replicated:
		p.Outcome = traffic.Resent
	case p.Shaping.Merge != traffic.NoMerge || !t.sendLate(&g.timeline, p):
		t.thin(p)
	}
}

// replaceStaged ends the staged point, because another has the same time. Unless such points
// are expected, the writer gets both. It keeps the last, and reports the first as a duplicate.
func (t *Table) replaceStaged(p *Point, isRepeat bool) {
	g, isExpected := &t.gauge, p.Shaping.Merge != traffic.NoMerge || p.Producer.Replicated
	if !isRepeat && !isExpected {
		t.sharing.noteWriters(p, t.now)
	}
	if !isExpected && t.isOnTime(&g.timeline, p) {
		t.sink.Send(g.staged, true)
	} else {
		t.thin(g.staged)
	}
}

func (t *Table) stageLatest(p *Point) {
	g := &t.gauge
	g.staged, g.stagedEnd = p, p.Sample.End
	g.latest, g.digest = p.Sample.End, uint32(p.Sample.Digest^p.Sample.Digest>>32)
}

func (t *Table) flushGauge() {
	g := &t.gauge
	if p := g.staged; p != nil {
		if g.staged = nil; isLevel(p) {
			t.combine(p)
		}
		t.emit(&g.timeline, p)
	}
}

func (t *Table) finishGauge() {
	if g := &t.gauge; !g.isNew {
		t.flushGauge()
		g.heard = t.now
		t.saveGauge()
	}
}
