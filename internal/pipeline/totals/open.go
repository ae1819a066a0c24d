package totals

import (
	"container/heap"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/state"
)

// origin is what the table knows of the time before its rows.
type origin struct {
	// born is when the table was made. A stream that started earlier may have been stored.
	born int64
	// damagedAt is when the table lost its rows, or 0.
	damagedAt int64
	// deltasEnd is after every total of deltas that an earlier release stored, or is 0.
	deltasEnd int64
	// groups counts the groups of deltas that have been remembered.
	groups uint64
}

var originKey = state.KeyOf("totals")

// movedAtMost is how far the table may have moved a point past the clock.
const movedAtMost = 10 * second

// horizon returns a time that no stored point ends after, if the table has lost its rows.
func (o *origin) horizon(now int64) int64 {
	if o.damagedAt == 0 || now >= o.damagedAt+day {
		return 0
	}
	return o.damagedAt + movedAtMost
}

// Opening is what is known of the store from outside it.
type Opening struct {
	// Damaged is set if some changes to the store may be missing.
	Damaged bool
	// DeltasEnd is the end of the last total that a spool of format 2 has a record of, or 0.
	DeltasEnd int64
}

// Open prepares a table whose store has been restored. It follows a call of Begin.
func (t *Table) Open(how Opening) {
	o, d := &t.origin, state.NewDecoder(t.settings.Get(originKey))
	if o.born, o.damagedAt, o.deltasEnd = d.Int(), d.Int(), d.Int(); d.Failed() {
		if *o = (origin{born: t.rulesNow}); how.DeltasEnd != 0 {
			o.deltasEnd = how.DeltasEnd + t.period
		}
	}
	if how.Damaged {
		t.discard()
	}
	t.settings.Put(originKey, state.Encoder{}.Int(o.born).Int(o.damagedAt).Int(o.deltasEnd))

	for key := range t.held.All() {
		heap.Push(&t.timers, timer{due: t.loadHeld(key).due, key: key})
	}
	for key, row := range t.streams.All() {
		if has(row[0], doubtBit) {
			t.stream.decode(key, row)
			t.watch(&t.stream)
		}
	}
	for key, row := range t.counters.All() {
		if t.counter.decode(key, row); t.counter.isMerged() {
			t.sharing.countMerged(key, true)
		}
	}
	for key, row := range t.gauges.All() {
		if t.gauge.decode(key, row); t.gauge.isMerged() {
			t.sharing.countMerged(key, true)
		}
	}
	for _, row := range t.groups.All() {
		d := state.NewDecoder(row)
		d.Uint()
		o.groups = max(o.groups, d.Uint())
	}
	t.planFirstSweep()
}

// discard empties the table after damage. A row that is out of date could count an increase
// twice, so none is trusted. The groups of deltas stay, since each can only prevent a count.
func (t *Table) discard() {
	hadRows := t.tracked() > 0
	for _, table := range [...]*state.Table{t.counters, t.gauges, t.streams, t.producers, t.held} {
		table.Clear()
	}
	if t.origin.born, t.origin.damagedAt = t.rulesNow, t.rulesNow; hadRows {
		t.reportDamage()
	}
}

// reportDamage reports recent damage, once in each process. Damage that left no row may have
// cost nothing, so it is reported only when a stream comes that needs its earlier value.
func (t *Table) reportDamage() {
	if t.origin.horizon(t.rulesNow) != 0 && !t.reportedDamage {
		t.reportedDamage = true
		t.sink.Lost("", finding(rule.SpoolLost, "the totals in the spool were damaged; each stream is measured from its next point, and what it counts until then is lost"))
	}
}
