package totals

import (
	"cmp"
	"strings"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

const (
	// A stream that started within youngFor of its point has sent its counts nowhere else.
	youngFor = 10 * minute
	// A scraper that works out a start time from an uptime gives one that varies by up to
	// maxJitter.
	maxJitter = 3 * second
	// The points of one export may differ in time by exportSpread.
	exportSpread = second
	// A target's clock may be ahead of its scraper's by maxSkew.
	maxSkew = 5 * minute
)

// A stream is a row of the table Streams.
//
// The newest stream with some attributes has the key that those give. When another start
// time takes that key, the row moves to a key that includes its own start time.
type stream struct {
	key series.Key

	heard int64
	// series is where the stream's last point went.
	series series.Key
	// run tells which run of that series it has added to.
	run uint8
	// start is 0 if the stream has none.
	start, end int64
	last       value
	// gap and step are the time and the increase from the point before the last one.
	gap  int64
	step float64
	// hasBaseline is set if the stream began with a baseline.
	hasBaseline bool
	// isBack is set if the stream may be one that the table had forgotten.
	isBack bool
	// fellAt is the time of the last point that was a reset with no new start time, or may have been.
	fellAt int64
	doubt  doubt

	// recent has the fingerprints of the latest deltas, newest first.
	recent []uint32
}

const (
	hasBaselineBit = 1 << iota
	doubtBit
	isBackBit
)

func (t *Table) loadStream(key series.Key) (found bool) {
	row := t.streams.Get(key)
	t.stream.decode(key, row)
	return row != nil
}

// decode gives an empty stream for no row.
func (s *stream) decode(key series.Key, row []byte) {
	d := state.NewDecoder(row)
	flags := d.Byte()
	s.key, s.heard, s.series, s.run = key, int64(d.Uint())*minute, d.Key(), d.Byte()
	s.end, s.isBack = d.Int(), has(flags, isBackBit)
	s.start, s.fellAt, s.gap, s.step, s.hasBaseline = before(s.end, &d), before(s.end, &d), d.Int(), d.Float(), has(flags, hasBaselineBit)
	s.last.decode(&d)
	s.recent = s.recent[:0]
	for range d.Len() {
		s.recent = append(s.recent, uint32(d.Uint()))
	}
	if s.doubt.phase = steady; has(flags, doubtBit) {
		s.doubt.decode(&d)
	}
}

// hear notes a point of the stream, which a transform may have sent to another series.
func (s *stream) hear(p *Point, now int64) {
	if s.series != p.Sample.Key {
		s.run = 0 // each series numbers its own runs
	}
	s.heard, s.series = now, p.Sample.Key
}

func (t *Table) saveStream() {
	s := &t.stream
	e := t.row[:0].Byte(bitIf(s.hasBaseline, hasBaselineBit) | bitIf(s.doubt.phase != steady, doubtBit) | bitIf(s.isBack, isBackBit))
	e = e.Uint(uint64(s.heard / minute)).Key(s.series).Byte(s.run).Int(s.end)
	e = appendBefore(appendBefore(e, s.end, s.start), s.end, s.fellAt).Int(s.gap).Float(s.step)
	e = s.last.encode(e).Uint(uint64(len(s.recent)))
	for _, fingerprint := range s.recent {
		e = e.Uint(uint64(fingerprint))
	}
	if s.doubt.phase != steady {
		e = s.doubt.encode(e)
	}
	t.row = e
	t.streams.Put(s.key, e)
}

// appendBefore appends a time by its distance from a later one, which is shorter. The time 0
// takes one byte.
func appendBefore(e state.Encoder, later, time int64) state.Encoder {
	if time == 0 {
		return e.Int(0)
	}
	return e.Int((later-time)<<1 | 1)
}

func before(later int64, d *state.Decoder) int64 {
	if n := d.Int(); n != 0 {
		return later - n>>1
	}
	return 0
}

// hasStart reports whether a point says since when it has counted. One that starts at its end
// says only that the start is not known.
func hasStart(p *Point) bool { return p.Start != 0 && p.Start < p.Sample.End }

func streamKey(p *Point) series.Key { return state.Derive(inputKey(p), p.Attributes) }

// findStream loads the stream of a cumulative point, whose value is in t.value.
func (t *Table) findStream(p *Point) (found bool) {
	s, key := &t.stream, streamKey(p)
	if !t.loadStream(key) {
		// The newest stream may have been forgotten while an older one goes on.
		return t.loadStream(state.Derive(key, uint64(p.Start)))
	}
	if s.start == p.Start || p.Start == 0 || t.loadStream(state.Derive(key, uint64(p.Start))) {
		return true
	}
	t.loadStream(key)
	switch {
	case t.isJitter(p):
		t.noteJitter(p)
		return true
	case s.continuesAt(p), t.followsBaseline(p), t.startsAhead(p):
		if p.Sample.End > s.end {
			t.correctMissedReset(p)
			s.start = p.Start
		}
		return true
	}
	return false
}

// continuesAt reports whether a point with another start time belongs to the stream.
func (s *stream) continuesAt(p *Point) bool {
	switch {
	case s.hasBaseline && (!hasStart(p) || p.Sample.End <= s.start):
		// The stream has never said when it started.
		return true
	case !hasStart(p) || p.Start > s.end || p.Producer.SDK:
		return false
	}
	// The start time comes late: for the first time, or after the reset that it belongs to.
	return s.start == 0 || p.Producer.Replicated || s.start < p.Start && p.Start <= s.fellAt
}

// followsBaseline reports whether a point has overtaken the baseline that its start time came
// with. A scraper that restarts sends such a pair, while the value runs on.
func (t *Table) followsBaseline(p *Point) bool {
	s := &t.stream
	return s.hasBaseline && s.start != 0 && p.Start > s.end && !p.Producer.SDK && !t.value.isBelow(&s.last) && s.isImplausible(t.value.magnitude())
}

// startsAhead reports whether a start time is that of the stream's first point or last reset, which
// has none yet. A scraper dates the points, and a target whose clock is ahead dates its start later.
func (t *Table) startsAhead(p *Point) bool {
	s := &t.stream
	lacksStart := s.start == 0 || s.doubt.phase == fallen && s.start <= s.doubt.point.end
	return p.Producer.Replicated && lacksStart && s.fellAt < p.Start && p.Start <= s.fellAt+maxSkew && !t.value.isBelow(&s.last)
}

func (t *Table) isJitter(p *Point) bool {
	s := &t.stream
	gap := p.Sample.End - s.end
	if isNear(p, s.start) && isScraped(p) {
		return gap <= 0 || !t.value.isBelow(&s.last)
	}
	// A young stream may well have a sibling. Its point is its own only if it comes when it is due.
	isDue := s.gap > 0 && max(gap-s.gap, s.gap-gap) <= s.gap/10
	if !isNear(p, s.start) || isYoung(p) && !isDue || p.Start <= t.counter.forgotten && !s.isBack || t.heardBefore(p) {
		return false
	}
	// Workers that start together also export together, and that is how they differ from jitter.
	switch {
	case gap > maxJitter:
		return !t.value.isBelow(&s.last)
	case gap < -maxJitter:
		return !s.last.isBelow(&t.value)
	}
	return gap == 0 && s.gap > 0 && t.value.equal(&s.last)
}

// isNear reports whether a point's start time may be another one with jitter.
func isNear(p *Point, start int64) bool {
	return !p.Producer.SDK && start != 0 && max(p.Start-start, start-p.Start) <= maxJitter
}

// isScraped reports whether a Collector's receiver made the point, as the name of its scope shows.
// Such a stream has no siblings.
func isScraped(p *Point) bool {
	labels := p.Series.Metric.Labels
	return strings.HasSuffix(cmp.Or(labels["instrumentation_source"], labels["otel_scope_name"]), "receiver")
}

func isYoung(p *Point) bool { return p.Sample.End-p.Start <= youngFor }

// beginStream makes t.stream a new stream for the point.
func (t *Table) beginStream(p *Point) {
	s, key := &t.stream, streamKey(p)
	if t.loadStream(key) {
		s.key = state.Derive(key, uint64(s.start))
		t.saveStream()
		t.watch(s)
	}
	s.decode(key, nil)
	if s.start, s.end = p.Start, p.Sample.End; p.Producer.Replicated {
		// A replica that is behind may yet bring the higher values of an earlier process.
		s.fellAt = cmp.Or(p.Start, p.Sample.End)
	}
	s.isBack = hasStart(p) && p.Start <= t.counter.forgotten || t.counter.isNearForgotten(p)
	s.last.set(&t.value)
}

// isNearForgotten reports whether a point's start time may be a forgotten stream's, with jitter.
func (c *counter) isNearForgotten(p *Point) bool { return !isYoung(p) && isNear(p, c.forgotten) }

// countsWhole reports whether none of a new stream's value can have been stored before.
func (t *Table) countsWhole(p *Point) bool {
	c := &t.counter
	switch {
	case !hasStart(p), p.Start <= c.forgotten, c.isNearForgotten(p), p.Start < t.origin.damagedAt && t.rulesNow < t.origin.damagedAt+day:
		return false
	case t.wasCountedElsewhere(p):
		return false
	case c.total.form == noValue, p.Start > c.lastEnd:
		return true
	}
	return isYoung(p) || t.heardBefore(p) || t.isUnheardSinceBirth(p) || t.isLongKnownSDK(p)
}
