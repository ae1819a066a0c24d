package prometheus

import (
	"slices"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// maxStarts is how many of a series' start times are kept. A request may span a restart, and
// the samples from before it need the earlier one.
const maxStarts = 4

func startsKey(key series.Key) series.Key { return state.Derive(key, uint64(startsRow)) }

// noteStart keeps the value of a _created. It writes only for a new one, and to keep the row alive.
func (a *Assembler) noteStart(n *name, s *Sample) {
	a.catalogue.note(n.parent, hasCreated)
	key, start := startsKey(a.keyOf(n.base, &s.Series)), int64(s.Value*second)
	var room [maxStarts + 1]int64
	starts, usedAt := a.starts(key, room[:0])
	i, known := slices.BinarySearch(starts, start)
	if known && a.now-usedAt < rowLife/2 || len(starts) == 0 && a.rows.Bytes() > a.cfg.Memory {
		return
	}
	if !known {
		starts = slices.Insert(starts, i, start)
	}
	a.row = a.row[:0].Byte(byte(startsRow)).Int(a.now)
	for _, start := range starts[max(0, len(starts)-maxStarts):] {
		a.row = a.row.Int(start)
	}
	a.rows.Put(key, a.row)
}

// starts appends a series' start times, oldest first.
func (a *Assembler) starts(key series.Key, to []int64) (_ []int64, usedAt int64) {
	d := state.NewDecoder(a.rows.Get(key))
	d.Byte()
	usedAt = d.Int()
	for !d.Empty() {
		to = append(to, d.Int())
	}
	return to, usedAt
}

// startAt returns the start time that _created gives a series at some time, or 0.
func (a *Assembler) startAt(key series.Key, time int64) int64 {
	var room [maxStarts]int64
	starts, _ := a.starts(startsKey(key), room[:0])
	if i, _ := slices.BinarySearch(starts, time); i > 0 {
		return starts[i-1]
	}
	return 0
}

// startOf returns a counter's start time, or 0.
func (a *Assembler) startOf(n *name, s *Sample) int64 {
	if s.Start != 0 || n.parent.signs&hasCreated == 0 {
		return s.Start
	}
	return a.startAt(a.keyOf(n.base, &s.Series), s.Time)
}
