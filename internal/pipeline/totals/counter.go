package totals

import (
	"fmt"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// maxDrift is how far ahead of its point a forced reset may take a series.
const maxDrift = minute

// A counter is a row of the table Counters: a cumulative series, and its current run. A run is
// the points that share a start time. A query adds up the last value of each.
type counter struct {
	key series.Key
	timeline

	start int64
	// total has no form until the series has a run.
	total value
	// firstEnd is the end of the run's first point, or 0 until that is sent.
	firstEnd int64
	// run numbers the runs, and streams counts the streams that have added to this one.
	run     uint8
	streams int
	// forgotten is the latest start time of a stream that the table has forgotten.
	forgotten int64
	// refusedStart is the start of the last run that the service refused.
	refusedStart int64

	// computed is set once the series has had a point that is not one stream's own.
	computed bool
	// inherits is set if the run began with counts that the service may hold already.
	inherits bool
	// untracked is set if the run is one stream's own points, and that stream has no row.
	untracked bool

	// layoutSince is the start of the stream that gave a histogram its bounds, and layoutSeen
	// the last time that a point had them. retired is a hash of the bounds before.
	layoutSince, layoutSeen int64
	retired                 uint64

	// staged is the point that will carry the total, if that has changed since the last one.
	staged    *Point
	stagedEnd int64
	wasMerged bool
}

const (
	computedBit = 1 << iota
	inheritsBit
	untrackedBit
)

func (t *Table) loadCounter(key series.Key) { t.counter.decode(key, t.counters.Get(key)) }

func (c *counter) decode(key series.Key, row []byte) {
	d := state.NewDecoder(row)
	c.key, c.staged, c.stagedEnd = key, nil, 0
	c.timeline.decode(&d)
	flags := d.Byte()
	c.computed, c.inherits, c.untracked = has(flags, computedBit), has(flags, inheritsBit), has(flags, untrackedBit)
	c.run, c.streams = d.Byte(), int(d.Uint())
	c.start, c.firstEnd, c.forgotten, c.refusedStart = before(c.lastEnd, &d), before(c.lastEnd, &d), before(c.lastEnd, &d), before(c.lastEnd, &d)
	c.total.decode(&d)
	c.layoutSince, c.layoutSeen, c.retired = before(c.lastEnd, &d), before(c.lastEnd, &d), d.Uint()
	c.wasMerged = c.isMerged()
}

func (c *counter) isMerged() bool { return c.streams > 1 }

func (t *Table) saveCounter() {
	c := &t.counter
	e := c.encode(t.row[:0])
	e = e.Byte(bitIf(c.computed, computedBit) | bitIf(c.inherits, inheritsBit) | bitIf(c.untracked, untrackedBit)).Byte(c.run).Uint(uint64(c.streams))
	for _, time := range [...]int64{c.start, c.firstEnd, c.forgotten, c.refusedStart} {
		e = appendBefore(e, c.lastEnd, time)
	}
	if e = c.total.encode(e); c.total.isHistogram() {
		e = appendBefore(appendBefore(e, c.lastEnd, c.layoutSince), c.lastEnd, c.layoutSeen).Uint(c.retired)
	}
	t.row = e
	t.counters.Put(c.key, e)
	if c.wasMerged != c.isMerged() {
		c.wasMerged = c.isMerged()
		t.sharing.countMerged(c.key, c.wasMerged)
	}
}

func (t *Table) maxFinite() int { return t.cfg.Limits.Buckets - 2 }

func (t *Table) addToCounter(p *Point) {
	t.value.read(p.Series.Points[0].Value, p.Base2)
	switch c := &t.counter; {
	case !t.value.isFinite():
		refuse(p, rule.SeriesIncomplete, fmt.Sprintf("the value is %g, which cannot be added to a total", t.value.sum))
	case p.Kind == traffic.Delta:
		t.addDelta(p)
	case t.findStream(p):
		t.addToStream(p)
	case t.cfg.Mode == Plain && hasStart(p):
		t.send(p)
	case c.untracked && p.Start == c.start && !t.wasCountedElsewhere(p):
		t.addToUntracked(p)
	case t.isFull():
		t.addPastLimit(p)
	default:
		t.addNewStream(p)
	}
}

func (t *Table) addDelta(p *Point) {
	c := &t.counter
	if !t.takeDelta(p) {
		if p.resent && t.cfg.Mode == Plain && c.total.form != noValue {
			// A fault may have failed the total that held it.
			t.rewrite(p, c.start, c.lastEnd, &c.total)
			t.send(p)
		}
		return
	}
	// The delta before this one may be stored by an earlier process, and end where this starts.
	from := p.Sample.End - resetGap
	if hasStart(p) {
		from = min(p.Start+resetGap, p.Sample.End-1)
	}
	if c.total.form == noValue && p.Sample.End > t.origin.deltasEnd-day {
		c.lastEnd = max(c.lastEnd, t.origin.deltasEnd)
	}
	t.change.set(&t.value)
	t.apply(p, change{from: from})
	t.saveStream()
}

func (t *Table) addNewStream(p *Point) {
	whole := t.countsWhole(p)
	t.beginStream(p)
	s := &t.stream
	s.heard, s.series, s.hasBaseline = t.now, p.Sample.Key, !hasStart(p)
	if hasStart(p) {
		t.noteProcess(p)
	}
	if whole {
		t.change.set(&t.value)
		t.apply(p, change{from: p.Start, isReset: true, isOwn: true})
	} else {
		p.Outcome = traffic.Baseline
		t.reportDamage()
	}
	t.saveStream()
}

func (t *Table) addToStream(p *Point) {
	s := &t.stream
	if hasStart(p) && p.Start == s.start && t.now/refreshEvery != s.heard/refreshEvery {
		t.noteProcess(p)
	}
	s.hear(p, t.now)
	t.count(p, t.judge(p))
	t.saveStream()
}

// count adds what a point is worth to the series, and makes it the stream's last.
func (t *Table) count(p *Point, v verdict) {
	s, c := &t.stream, &t.counter
	isOwn := p.Start == c.start && p.Sample.Start == c.start && c.total.equal(&s.last)
	ch := change{from: s.end, isOwn: isOwn}
	t.change.set(&t.value)
	switch v {
	case addsNothing:
		t.passOver(p, isOwn)
		return
	case addsWhole:
		ch = change{from: p.Sample.End - resetGap, isReset: true}
	default:
		if !isOwn && !t.measure(p) {
			s.end = max(s.end, p.Sample.End)
			s.last.set(&t.value)
			p.Outcome = traffic.Baseline
			return
		}
	}
	s.step = t.value.magnitude()
	if v == addsIncrease {
		s.step -= s.last.magnitude()
	}
	s.gap, s.end = max(0, p.Sample.End-s.end), max(s.end, p.Sample.End)
	s.last.set(&t.value)
	t.apply(p, ch)
}

// measure takes the stream's last value from t.change. It reports false if the two cannot be
// compared, as when a stream with no start time has restarted with other bounds.
func (t *Table) measure(p *Point) bool {
	t.spare.set(&t.stream.last)
	if t.spare.isHistogram() && !hasStart(p) && !t.spare.sameLayout(&t.change) {
		// A sender may begin or cease to pass some buckets on, while the counts run on.
		if !t.spare.coarsenTo(&t.change) && !t.change.coarsenTo(&t.spare) || t.change.hasBucketBelow(&t.spare) {
			return false
		}
	}
	if !t.spare.convertTo(&t.change) && !t.change.convertTo(&t.spare) {
		return false
	}
	t.change.subtract(&t.spare, t.maxFinite())
	return true
}

// passOver ends a point that adds nothing. If the series is one stream's own, an older point
// still goes to the writer, which sorts it in.
func (t *Table) passOver(p *Point, isOwn bool) {
	c, end := &t.counter, p.Sample.End
	switch {
	case p.Outcome != traffic.Taken:
	case isOwn && !c.computed && end <= t.stream.end && t.sendLate(&c.timeline, p):
	case end == t.stream.end && t.stream.gap == 0 && t.stream.hasBaseline:
		p.Outcome = traffic.Baseline
	case end <= t.stream.end && (p.Producer.Replicated || end == t.stream.end):
		p.Outcome = traffic.Resent
	default:
		t.sink.Thinned(p.Destination, p.Source)
	}
}

// A change is an amount to add, which is in t.change.
type change struct {
	// from is when the amount began to be counted.
	from int64
	// isReset is set if the amount may begin a run at that time.
	isReset bool
	// isOwn is set if the point's value is the new total, provided that the run has the
	// point's start time.
	isOwn bool
}

// apply adds a change to the series.
func (t *Table) apply(p *Point, ch change) {
	c, end := &t.counter, p.Sample.End
	if c.staged != nil && end >= c.stagedEnd+t.spacing(p) {
		t.flushCounter()
	}
	switch {
	case c.total.form == noValue:
		c.lastEnd = max(c.lastEnd, t.origin.horizon(t.rulesNow))
		t.beginRun(p, ch)
		c.inherits = ch.isOwn && (ch.from < t.origin.born || end-ch.from > youngFor)
	case ch.isOwn && !ch.isReset:
		c.total.set(&t.value)
	case ch.isReset && t.canReset(p, ch.from):
		t.beginRun(p, ch)
	case t.fits(p, ch) && c.total.add(&t.change, t.maxFinite()):
		ch.isOwn, c.untracked = false, false
	case t.endOfWaiting() > end+maxDrift || !t.sink.HasRoom(p.Project):
		refuse(p, rule.ValueTypeMismatch, "the value cannot be added to those of the series' other writers, which are of another type")
		return
	default:
		t.beginRun(p, ch)
	}
	if s := &t.stream; s.run != c.run {
		s.run = c.run
		c.streams++
	}
	if ch.isOwn && c.start == p.Sample.Start {
		t.dropStaged()
		t.emit(&c.timeline, p)
		c.noteFirst()
	} else {
		t.stage(p)
	}
	if c.isMerged() {
		t.sharing.noteMerged(p, c.streams, t.now)
	}
}

// endOfWaiting returns the series' last end, once the total that waits has been sent.
func (t *Table) endOfWaiting() int64 {
	c := &t.counter
	switch {
	case c.staged != nil:
		return max(c.stagedEnd, c.start+1, c.lastEnd+t.period)
	case c.isHeld:
		return t.releaseEnd(&c.timeline, t.loadHeld(c.key))
	}
	return c.lastEnd
}

// canReset reports whether a run from that time to the point's end is clear of the last one.
func (t *Table) canReset(p *Point, from int64) bool {
	last := t.endOfWaiting()
	return from >= last+resetGap && p.Sample.End >= last+t.spacing(p) && t.sink.HasRoom(p.Project)
}

// beginRun sends the last run's final total, and makes t.change the total of a new run. That
// starts after every point of the last, since the service erases what a new start overlaps.
func (t *Table) beginRun(p *Point, ch change) {
	c := &t.counter
	if t.flushCounter(); c.isHeld {
		t.release(&c.timeline, c.key)
	}
	if c.total.isHistogram() && !c.total.sameLayout(&t.change) {
		c.retired = c.total.layoutHash()
	}
	if c.start = ch.from; c.lastEnd != 0 {
		c.start = max(c.start, c.lastEnd+resetGap)
	}
	c.total.set(&t.change)
	c.layoutSince, c.layoutSeen = t.stream.start, p.Sample.End
	c.run, c.streams, c.firstEnd, c.inherits, c.untracked = c.run%255+1, 0, 0, false, false
}

// fits converts t.change for the run. It reports false if it cannot, or if the change has
// newer bounds and so needs a run of its own.
func (t *Table) fits(p *Point, ch change) bool {
	c, v := &t.counter, &t.change
	if v.sameLayout(&c.total) {
		c.layoutSeen = max(c.layoutSeen, p.Sample.End)
		return true
	}
	if v.isHistogram() && c.total.isHistogram() && v.form != bucketless && t.sink.HasRoom(p.Project) && t.endOfWaiting() <= p.Sample.End+maxDrift {
		// A delta, or a stream with no start time, is newer if its bounds are, or if it has just restarted.
		start := t.stream.start
		isNewer := start > c.layoutSince || start == c.layoutSince && (ch.isReset || v.layoutHash() != c.retired)
		if isNewer || p.Sample.End > c.layoutSeen+watchFor {
			return false
		}
	}
	return v.convertTo(&c.total)
}

// stage makes a point the one that will carry the total. The streams of one export then
// give one point between them.
func (t *Table) stage(p *Point) {
	c, end := &t.counter, p.Sample.End
	if c.staged != nil {
		end = max(end, c.stagedEnd)
	}
	t.dropStaged()
	c.staged, c.stagedEnd, c.computed = p, end, true
	if t.cfg.Mode == Plain {
		t.flushCounter()
	}
}

func (t *Table) dropStaged() {
	if p := t.counter.staged; p != nil {
		t.thin(p)
		t.counter.staged = nil
	}
}

func (t *Table) flushCounter() {
	c := &t.counter
	p := c.staged
	if p == nil {
		return
	}
	end := max(c.stagedEnd, c.start+1)
	if c.staged = nil; t.cfg.Mode == Plain {
		end = max(end, c.lastEnd+1)
	}
	t.rewrite(p, c.start, end, &c.total)
	t.emit(&c.timeline, p)
	c.noteFirst()
}

func (c *counter) noteFirst() {
	if c.firstEnd == 0 && c.lastEnd > c.start {
		c.firstEnd = c.lastEnd
	}
}

func (t *Table) finishCounter() {
	c := &t.counter
	if t.flushCounter(); c.total.form != noValue {
		c.heard = t.now
		t.saveCounter()
	}
}
