package totals

import (
	"fmt"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A stream whose value falls has restarted, or two writers share it, or it has a replica
// that is a moment behind. Only the points that follow can tell which.

// phase is how far a stream is from a doubtful point. The numbers are stored.
type phase uint8

const (
	steady phase = iota
	// setAside means that the newest point is too far from the last to count unconfirmed.
	setAside
	// fallen means that a fall was counted as a reset.
	fallen
	// returned means that the value came back to where it fell from. The rise to there is
	// not counted yet.
	returned
	// shared means that two writers alternate. Only the higher one is counted.
	shared
)

const (
	// A change is implausible if it is over implausibleSteps times the stream's last increase,
	// or over largeSteps times if it is at least minLeap.
	implausibleSteps, largeSteps = 100, 4
	// A rise is a leap if the value grows by a factor of leapFactor, to at least minLeap.
	leapFactor, minLeap = 1000, 100_000
	// confirmWithin is longer than the minute between most writers' exports.
	confirmWithin = 150 * second
	// watchFor is how long a fall or a second writer is kept in mind, in the data's own time.
	watchFor = 10 * minute
	// replicaSkew is far less than any interval between two scrapes of one replica.
	replicaSkew = second / 2
	// replicaLag is how much later than a reset a replica may date a sample from before it.
	replicaLag = 10 * second
)

type doubt struct {
	phase phase
	// until is when the phase ends. For setAside and returned it is by the table's clock,
	// and 0 means never. For the others it is in the data's own time.
	until int64
	// value is the point set aside, or else the value before the fall. In the phase
	// returned, it is the rise that is not counted.
	value value
	// point is the newest point, in the phases that have a timer. Without one, it has only its end.
	// In the phase fallen, that is the end of the point before the fall.
	point heldPoint
}

func (d *doubt) encode(e state.Encoder) state.Encoder {
	return d.point.encode(d.value.encode(e.Byte(byte(d.phase)).Int(d.until)))
}

func (d *doubt) decode(from *state.Decoder) {
	d.phase, d.until = phase(from.Byte()), from.Int()
	d.value.decode(from)
	d.point.decode(from)
}

func (d *doubt) enter(next phase, until int64) { d.phase, d.until, d.point = next, until, heldPoint{} }

// A verdict is what a point adds to its series.
type verdict uint8

const (
	addsNothing verdict = iota
	// addsIncrease means the rise from the stream's last value.
	addsIncrease
	// addsWhole means that the point is a reset.
	addsWhole
)

// judge decides on a known stream's point, whose value is in t.value. It may change the
// stream's last value to what the increase is measured from.
func (t *Table) judge(p *Point) verdict {
	s, v := &t.stream, &t.value
	if p.Sample.End <= s.end {
		return t.judgeLate(p)
	}
	if d := &s.doubt; (d.phase == fallen || d.phase == shared) && p.Sample.End > d.until {
		// If the higher writer has gone, the lower one is measured from here.
		if wasShared := d.phase == shared; wasShared && t.fell(p, &s.last) {
			t.reportShared(p)
			s.end = p.Sample.End
			s.last.set(v)
			d.enter(steady, 0)
			return addsNothing
		}
		d.enter(steady, 0)
	}
	switch s.doubt.phase {
	case setAside:
		return t.judgeAfterAside(p)
	case returned:
		return t.judgeAfterReturn(p)
	case shared:
		if t.fell(p, &s.last) {
			t.reportShared(p)
			return addsNothing
		}
		s.doubt.until = p.Sample.End + s.patience(p, watchFor)
		return addsIncrease
	case fallen:
		if t.hasReturned(p) {
			return t.holdReturn(p)
		}
	}
	return t.judgeNext(p)
}

// fell reports whether the point's value is below an earlier one of its stream.
func (t *Table) fell(p *Point, earlier *value) bool {
	return !t.mayFall(p) && (t.value.isBelow(earlier) || mayLackStart(p) && t.value.hasBucketBelow(earlier))
}

// mayLackStart reports whether a point's start time is missing, or may be that of an earlier process.
func mayLackStart(p *Point) bool { return !hasStart(p) || p.Producer.Replicated }

// mayFall reports whether the point is a sum of observations, and a fall says nothing of a reset.
func (t *Table) mayFall(p *Point) bool {
	return p.Kind == traffic.Sum && (hasStart(p) || t.value.magnitude() < 0)
}

func (s *stream) isImplausible(change float64) bool {
	return change > implausibleSteps*max(1, s.step) || change >= minLeap && change > largeSteps*s.step
}

// isJustBelow reports whether a value that fell is more like another writer's than like a reset.
func (s *stream) isJustBelow(v *value) bool { return v.magnitude() > 0.9*s.last.magnitude() }

// patience lengthens a wait for a stream whose points are far apart.
func (s *stream) patience(p *Point, least int64) int64 {
	return max(least, min(3*max(s.gap, p.Sample.End-s.end), hour))
}

func (t *Table) judgeNext(p *Point) verdict {
	s, v := &t.stream, &t.value
	now, last := v.magnitude(), s.last.magnitude()
	fell, gap := t.fell(p, &s.last), p.Sample.End-s.end
	switch {
	case t.cfg.Mode == Plain && fell:
		return addsWhole
	case t.cfg.Mode == Plain:
	case fell && p.Producer.Replicated && (now >= last/2 && gap < confirmWithin || gap < replicaSkew):
		// With no later sample, this stays uncounted: it is most likely a replica's.
		s.doubt.enter(setAside, 0)
		s.doubt.value.set(v)
		s.doubt.point.end = p.Sample.End
		return addsNothing
	case p.Producer.Replicated:
	case fell && s.isImplausible(now) && s.isJustBelow(v) && p.Producer.SDK && hasStart(p):
		// An SDK that restarts has a new start time.
		t.share(p)
		return addsNothing
	case fell && s.isImplausible(now), s.hasBaseline && now > max(minLeap, leapFactor*last):
		s.doubt.value.set(v)
		t.wait(setAside, p)
		return addsNothing
	}
	if fell {
		return t.fall(p)
	}
	return addsIncrease
}

// wait enters a phase that ends by itself if the stream falls silent.
func (t *Table) wait(next phase, p *Point) {
	s := &t.stream
	s.doubt.enter(next, t.now+s.patience(p, confirmWithin))
	s.doubt.point = heldPointOf(p)
	t.watch(s)
}

func (t *Table) fall(p *Point) verdict {
	s := &t.stream
	s.fellAt = p.Sample.End
	s.doubt.enter(fallen, p.Sample.End+s.patience(p, watchFor))
	s.doubt.value.set(&s.last)
	s.doubt.point.end = s.end
	return addsWhole
}

// correctMissedReset takes a start time that has come late. If it shows a reset with no fall, that
// point was counted short by the value before it. That value is known only for the last point.
func (t *Table) correctMissedReset(p *Point) {
	s := &t.stream
	if !p.Producer.Replicated || p.Start <= max(s.start, s.fellAt) || p.Start > s.end || t.startsAhead(p) {
		return
	}
	switch s.fellAt = s.end; {
	case s.last.magnitude() <= s.step:
	case s.last.form == double && p.Start > s.end-s.gap:
		// The next increase is measured from lower down, and so includes what is missing.
		s.last.sum = s.step
	default:
		t.sink.Lost(p.Project, finding(rule.SharedSeries, fmt.Sprintf("%s: its start time came late, and shows a restart that no fall did; up to %g counts are missing",
			series.Describe(p.Series), s.last.magnitude()-s.step)))
	}
}

func (t *Table) judgeAfterAside(p *Point) verdict {
	s, aside := &t.stream, &t.stream.doubt.value
	wasLeap, fell := s.last.isBelow(aside), t.fell(p, &s.last)
	switch {
	case p.Sample.End <= s.doubt.point.end && p.Producer.Replicated && fell:
		return addsNothing // only a later sample confirms a fall
	case p.Sample.End <= s.doubt.point.end && !aside.isBelow(&t.value) && (t.value.equal(aside) || !wasLeap && p.Sample.End < s.doubt.point.end):
		return addsNothing // it is sent again
	case wasLeap && t.fell(p, aside):
		s.last.set(aside)
		t.share(p)
		return addsNothing
	case wasLeap, !fell && p.Producer.Replicated:
		s.doubt.enter(steady, 0)
		return addsIncrease
	case !fell:
		t.share(p)
		return addsIncrease
	case t.fell(p, aside) && !p.Producer.Replicated:
		t.share(p)
		return addsNothing
	case p.Sample.End < s.end+confirmWithin && !p.Producer.Replicated:
		// This may be a third writer, and the highest has not yet had its turn.
		aside.set(&t.value)
		s.doubt.point = heldPointOf(p)
		return addsNothing
	}
	return t.fall(p)
}

// hasReturned reports whether a value that fell is back where it was, sooner than it could
// have counted to there.
func (t *Table) hasReturned(p *Point) bool {
	s := &t.stream
	if p.Producer.Replicated && p.Sample.End > s.fellAt+replicaLag {
		return false
	}
	isNext := s.end == s.fellAt && !p.Producer.Replicated
	return !t.fell(p, &s.doubt.value) && !t.fell(p, &s.last) && (isNext || s.isImplausible(t.value.magnitude()-s.last.magnitude()))
}

// holdReturn counts what has been added whether there is one writer or two: the rise above
// the value before the fall.
func (t *Table) holdReturn(p *Point) verdict {
	s, rise := &t.stream, &t.stream.doubt.value
	if !rise.sameLayout(&s.last) || rise.isBelow(&s.last) {
		s.doubt.enter(steady, 0)
		return addsIncrease
	}
	t.spare.set(&s.last)
	s.last.set(rise)
	rise.subtract(&t.spare, t.maxFinite())
	t.wait(returned, p)
	return addsIncrease
}

func (t *Table) judgeAfterReturn(p *Point) verdict {
	s := &t.stream
	fell := t.fell(p, &s.last)
	if fell && !p.Producer.Replicated {
		t.share(p)
		return addsNothing
	}
	// The next increase is measured from below the rise, and so includes it. If this point
	// fell, the rise was a replica's sample from before the reset, and is never counted.
	if s.doubt.value.convertTo(&s.last) {
		s.last.subtract(&s.doubt.value, t.maxFinite())
	}
	s.doubt.enter(steady, 0)
	if t.fell(p, &s.last) {
		s.end = p.Sample.End
		s.last.set(&t.value)
		return addsNothing
	}
	return addsIncrease
}

func (t *Table) share(p *Point) {
	t.stream.doubt.enter(shared, p.Sample.End+t.stream.patience(p, watchFor))
	t.reportShared(p)
}

const sharedMessage = "the value falls and rises again, as if two writers had the same attributes and the same start time; only the higher one is counted"

func (t *Table) reportShared(p *Point) {
	refuse(p, rule.SharedSeries, sharedMessage)
	t.sharing.noteWriters(p, t.now)
}

// judgeLate decides on a point that is not the stream's newest.
func (t *Table) judgeLate(p *Point) verdict {
	s, v, end := &t.stream, &t.value, p.Sample.End
	switch d := &s.doubt; {
	case d.phase == fallen && d.point.end < end && end < s.fellAt && d.value.isBelow(v) && !p.Producer.Replicated:
		refuse(p, rule.SharedSeries, "the point is from before a fall, and arrived after it; its increase may be a second writer's, and is not counted")
	case end < s.fellAt, t.mayFall(p):
	case s.last.isBelow(v) && s.doubt.phase != setAside:
		// A counter never falls, so its clock has been set back. Its times no longer give its order.
		t.counter.computed = true
		return t.judgeNext(p)
	case p.Producer.Replicated || t.cfg.Mode == Plain:
	case end <= s.end-s.gap && s.step > 0 && v.magnitude() > s.last.magnitude()-s.step*0.999:
		// The point before the last one was later and lower, so this clock too has been set back.
		t.counter.computed = true
	case end == s.end && v.isBelow(&s.last) && !s.wasSetBack(), end > s.end-s.gap && v.magnitude() < s.last.magnitude()-s.step*1.001:
		// No point of this writer had so low a value at that time.
		t.reportShared(p)
	}
	return addsNothing
}

// wasSetBack reports whether the stream's last increase came with no later time.
func (s *stream) wasSetBack() bool { return s.gap == 0 && s.step > 0 }

// endDoubt ends a phase whose stream has fallen silent.
func (t *Table) endDoubt() {
	s := &t.stream
	p, err := s.doubt.point.asPoint(s.series)
	switch {
	case err != nil:
	case s.doubt.phase == returned, !s.last.isBelow(&s.doubt.value) && s.isJustBelow(&s.doubt.value):
		refuse(p, rule.SharedSeries, "the value fell, and no later point showed whether that was a reset or a second writer")
		t.sink.Lost(p.Project, p.Finding)
	default:
		// Nothing has contradicted the point that was set aside.
		t.value.set(&s.doubt.value)
		verdict := addsIncrease
		if !s.last.isBelow(&t.value) {
			verdict = t.fall(p)
		}
		t.loadCounter(s.series)
		t.count(p, verdict)
		t.finishCounter()
	}
	if s.doubt.phase != fallen {
		s.doubt.enter(steady, 0)
	}
	t.saveStream()
}
