package totals

import (
	"slices"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

const (
	// A stream is forgotten after forgetAfter of silence, or forgetWhenFull if room is needed.
	forgetAfter, forgetWhenFull = day, hour
	// A total is kept for keepTotal while there is room.
	keepTotal = 30 * day
	// refreshEvery is how often a row that seldom changes notes that it is still in use.
	refreshEvery = 10 * minute

	sweepEvery, sweepWhenFull = hour, minute
	// sweepRows is the most rows that one step of a sweep reads.
	sweepRows = 20_000
)

// A row of the table DeltaGroups is the number of groups that were remembered before it, and when.
func (t *Table) rememberGroup(key series.Key) {
	t.origin.groups++
	t.row = t.row[:0].Uint(uint64(t.now / minute)).Uint(t.origin.groups)
	t.groups.Put(key, t.row)
	if t.groups.Len() > t.maxGroups()*5/4 {
		t.sweep.due = t.now
	}
}

// maxGroups is how many of the latest groups of deltas are remembered, at least.
func (t *Table) maxGroups() int { return max(t.cfg.MaxStreams/4, 1024) }

// A sweep is a pass over the tables that deletes what has been silent for too long.
type sweep struct {
	// due is 0 until the table has a row.
	due, began int64
	// asOf is the time up to which silence is measured.
	asOf    int64
	running bool
	table   int
	at      state.Cursor
}

// planFirstSweep lets live streams be heard again, however long the relay was stopped. A short
// run ends before that, so a table that is nearly full is also swept at once, as of its last point.
func (t *Table) planFirstSweep() {
	s := &t.sweep
	if t.tracked() > 0 {
		s.due, s.began = t.now+sweepEvery, t.now+refreshEvery
	}
	if !t.isNearlyFull() {
		return
	}
	for key, row := range t.streams.All() {
		t.stream.decode(key, row)
		s.asOf = max(s.asOf, t.stream.heard)
	}
	for key, row := range t.gauges.All() {
		t.gauge.decode(key, row)
		s.asOf = max(s.asOf, t.gauge.heard)
	}
	s.asOf, s.running, t.nearlyFullAt = min(s.asOf, t.now), true, t.now
}

// sweepStep reports whether the sweep has more to do.
func (t *Table) sweepStep() (more bool) {
	s := &t.sweep
	if !s.running && (s.due == 0 || s.due > t.now) {
		return false
	}
	if !s.running && t.now > s.due+sweepEvery {
		// The clock has jumped, or the host has slept. Live streams must be heard again first.
		s.due, s.began = t.now+sweepEvery, t.now+refreshEvery
		return false
	}
	if !s.running {
		*s = sweep{due: t.now + sweepEvery, began: t.now, asOf: t.now, running: true}
	}
	silence := forgetAfter
	if s.began-t.nearlyFullAt < sweepEvery {
		silence = forgetWhenFull
	}
	// Streams come first, so that each leaves its mark on its series.
	steps := [...]struct {
		table  *state.Table
		forget func(key series.Key, row []byte, silence int64) bool
	}{
		{t.streams, t.forgetStream}, {t.counters, t.forgetCounter}, {t.gauges, t.forgetGauge},
		{t.producers, t.forgetProducer}, {t.resources, t.forgetSilent}, {t.groups, t.forgetGroup},
	}
	for range sweepRows {
		step := steps[s.table]
		if key, row := step.table.Next(&s.at); row == nil {
			if s.table, s.at = s.table+1, (state.Cursor{}); s.table == len(steps) {
				s.running = false
				return false
			}
		} else if step.forget(key, row, silence) {
			step.table.Delete(key)
		}
	}
	return true
}

// isSilent allows for the rounding of a stored time, and for a row that is refreshed seldom.
func (t *Table) isSilent(heard, silence int64) bool { return t.sweep.asOf-heard > silence+minute }

func (t *Table) forgetStream(key series.Key, row []byte, silence int64) bool {
	s, c := &t.stream, &t.counter
	s.decode(key, row)
	if isRunningSum := len(s.recent) > 0 && s.last.form != noValue; isRunningSum && silence == forgetAfter {
		silence = keepTotal
	} else if hasOnePoint := s.gap == 0 && s.start != 0 && !s.hasBaseline && len(s.recent) == 0; hasOnePoint && silence == forgetWhenFull {
		// Some exporters give each point a new start time. Its length shows when the next was due.
		silence = min(silence, max(youngFor, 10*(s.end-s.start)))
	}
	if !t.isSilent(s.heard, silence) {
		return false
	}
	if t.loadCounter(s.series); c.total.form != noValue && s.start > c.forgotten {
		// If the stream comes back while the run is still its own, it goes on from the total.
		c.forgotten, c.untracked = s.start, c.untracked || s.start == c.start && c.total.equal(&s.last)
		t.saveCounter()
	}
	// An exporter that gives each point a new start time would leave a trace for each.
	if s.start != 0 && (s.gap != 0 || s.wasSetBack()) {
		t.row = t.row[:0].Uint(uint64(s.heard / minute)).Int(never).Hash(s.series.Lo)
		t.producers.Put(traceKey(key, s.start), t.row)
	}
	return true
}

// A forgotten stream leaves a trace in the table Producers, which names its last series. The mark
// on that series is not enough, since a cap or a reload may send the stream to another one.
func traceKey(stream series.Key, start int64) series.Key { return state.Derive(stream, ^uint64(start)) }

func decodeTrace(row []byte) (lastSeries uint64, ok bool) {
	d := state.NewDecoder(row)
	d.Uint()
	d.Int()
	lastSeries = d.Hash()
	return lastSeries, !d.Failed()
}

// wasCountedElsewhere reports whether a point's stream was forgotten while it fed another series.
func (t *Table) wasCountedElsewhere(p *Point) bool {
	newest := streamKey(p)
	for _, key := range [...]series.Key{newest, state.Derive(newest, uint64(p.Start))} {
		if last, ok := decodeTrace(t.producers.Get(traceKey(key, p.Start))); ok && last != p.Sample.Key.Lo {
			return true
		}
	}
	return false
}

func (t *Table) forgetProducer(key series.Key, row []byte, silence int64) bool {
	if _, isTrace := decodeTrace(row); isTrace && silence == forgetAfter && t.bytes() < t.cfg.MaxBytes/2 {
		silence = keepTotal
	}
	return t.forgetSilent(key, row, silence)
}

func (t *Table) forgetCounter(key series.Key, row []byte, silence int64) bool {
	c := &t.counter
	// No stream could continue a computed total alone. Any other row only keeps a new start time
	// from erasing the series' points, so such rows never fill the table.
	if c.decode(key, row); silence == forgetAfter && (c.computed || t.bytes() < t.cfg.MaxBytes/2) {
		silence = keepTotal
	} else if c.computed && !t.isShortOfMemory() {
		silence = forgetAfter
	}
	if c.isHeld || !t.isSilent(c.heard, silence) {
		return false
	}
	if c.isMerged() {
		t.sharing.countMerged(key, false)
	}
	return true
}

func (t *Table) forgetGauge(key series.Key, row []byte, silence int64) bool {
	g := &t.gauge
	if g.decode(key, row); silence == forgetAfter && slices.ContainsFunc(g.members, func(m member) bool { return m.lasts }) {
		silence = keepTotal
	}
	if g.isHeld || !t.isSilent(g.heard, silence) {
		return false
	}
	if g.isMerged() {
		t.sharing.countMerged(key, false)
	}
	return true
}

func (t *Table) forgetSilent(_ series.Key, row []byte, silence int64) bool {
	d := state.NewDecoder(row)
	return t.isSilent(int64(d.Uint())*minute, silence+2*refreshEvery)
}

func (t *Table) forgetGroup(_ series.Key, row []byte, _ int64) bool {
	d := state.NewDecoder(row)
	return t.isSilent(int64(d.Uint())*minute, forgetAfter) || t.origin.groups-d.Uint() >= uint64(t.maxGroups())
}
