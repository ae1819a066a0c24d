package totals

import (
	"fmt"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// Tracked returns how many streams a store tracks.
func Tracked(store *state.Store) int {
	return store.Table(state.Streams).Len() + store.Table(state.Gauges).Len()
}

func (t *Table) tracked() int { return t.streams.Len() + t.gauges.Len() }

func (t *Table) bytes() int {
	return t.streams.Bytes() + t.counters.Bytes() + t.gauges.Bytes() + t.producers.Bytes()
}

func (t *Table) isOutOfMemory() bool { return t.bytes() >= t.cfg.MaxBytes }

// isFull reports whether there is no room for another stream. A little before that, it brings
// the next sweep forward, so that dead streams make room before a live one is refused.
func (t *Table) isFull() bool {
	if t.sweep.due == 0 {
		t.sweep.due = t.now + sweepEvery
	}
	if !t.isNearlyFull() {
		return false
	}
	t.nearlyFullAt, t.sweep.due = t.now, min(t.sweep.due, max(t.now, t.sweep.began+sweepWhenFull))
	return t.tracked() >= t.cfg.MaxStreams || t.isOutOfMemory()
}

func (t *Table) isNearlyFull() bool {
	return t.tracked() >= t.cfg.MaxStreams/16*15 || t.isShortOfMemory()
}

func (t *Table) isShortOfMemory() bool { return t.bytes() >= t.cfg.MaxBytes/16*15 }

func (t *Table) passUntracked(p *Point) {
	t.counts.Untracked++
	t.send(p)
}

func (t *Table) refuseForLimit(p *Point) {
	refuse(p, rule.SeriesLimit, fmt.Sprintf("the stream is new and cannot be written without state, but %d streams fill the table", t.tracked()))
}

// addPastLimit takes a new stream's point when the table has no room for the stream.
func (t *Table) addPastLimit(p *Point) {
	switch c := &t.counter; {
	case c.total.form == noValue && t.countsWhole(p) && p.InputKey == (series.Key{}):
		t.passUntracked(p)
	case c.total.form != noValue && t.countsWhole(p) && t.canReset(p, p.Start):
		// A process has restarted. While it is alone, the run's total is its last value.
		t.counts.Untracked++
		t.stream.decode(streamKey(p), nil)
		t.stream.start = p.Start
		t.change.set(&t.value)
		t.apply(p, change{from: p.Start, isReset: true, isOwn: true})
		c.untracked, c.forgotten = true, max(c.forgotten, p.Start)
	default:
		t.refuseForLimit(p)
	}
}

// addToUntracked takes a point of a run's one stream, which has no row. The run's total is its
// last value. It gets a row if there is room, since that ceases to be so once another stream joins.
func (t *Table) addToUntracked(p *Point) {
	s, c, isFull := &t.stream, &t.counter, t.isFull()
	if isFull {
		s.decode(streamKey(p), nil)
	} else {
		t.beginStream(p)
	}
	s.start, s.end, s.series, s.run = c.start, max(c.lastEnd, c.stagedEnd), c.key, c.run
	if s.last.set(&c.total); isFull {
		t.count(p, t.judgeUntracked(p))
	} else {
		c.untracked = false
		t.addToStream(p)
	}
}

// judgeUntracked decides on a point of a stream that has no row to keep a doubt in.
func (t *Table) judgeUntracked(p *Point) verdict {
	t.counts.Untracked++
	switch fell := t.fell(p, &t.stream.last); {
	case fell && p.Sample.End > t.stream.end:
		t.refuseForLimit(p)
		return addsNothing
	case fell || p.Sample.End <= t.stream.end && t.value.equal(&t.stream.last):
		return addsNothing
	}
	return addsIncrease
}
