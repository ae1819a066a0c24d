package totals

import (
	"bytes"
	"container/heap"
	"iter"
	"math"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A timeline is what every series' row knows of the points that it has sent.
type timeline struct {
	heard int64
	// lastEnd is the end of the newest point that was sent, as it was sent.
	lastEnd int64
	// isHeld is set if a newer point waits in the table HeldPoints.
	isHeld bool
	// repeated is set if the newest point has been sent twice.
	repeated bool
	// retries counts the times that the newest point has been taken back.
	retries uint8
}

const (
	heldBit = 1 << iota
	repeatedBit
	retriesShift = iota
)

func (l *timeline) encode(e state.Encoder) state.Encoder {
	return e.Byte(bitIf(l.isHeld, heldBit) | bitIf(l.repeated, repeatedBit) | l.retries<<retriesShift).Uint(uint64(l.heard / minute)).Int(l.lastEnd)
}

func (l *timeline) decode(d *state.Decoder) {
	flags := d.Byte()
	*l = timeline{int64(d.Uint()) * minute, d.Int(), has(flags, heldBit), has(flags, repeatedBit), flags >> retriesShift}
}

// spacing returns the least time from a series' last point to this one.
func (t *Table) spacing(p *Point) int64 {
	if t.cfg.Mode == Plain && p.Kind != traffic.Info {
		return max(1, p.Shaping.Interval)
	}
	return max(t.period, p.Shaping.Interval)
}

func (t *Table) isOnTime(l *timeline, p *Point) bool {
	return l.lastEnd == 0 || p.Sample.End >= l.lastEnd+t.spacing(p)
}

// emit sends a series' newest point. If that is too soon, or its project has no room, emit
// holds it in place of any that it held before.
func (t *Table) emit(l *timeline, p *Point) {
	onTime := t.isOnTime(l, p)
	mayHold := t.cfg.Mode == Thin || p.Rewritten || p.Shaping.Interval > 0 || l.isHeld
	var due int64
	if l.isHeld {
		old := t.loadHeld(p.Sample.Key)
		due = old.due
		t.sink.Thinned(old.Destination, old.source)
	}
	if l.repeated, l.retries = false, 0; p.Sample.Family != nil && t.sink.HasRoom(p.Project) && (onTime || !mayHold) {
		t.held.Delete(p.Sample.Key)
		l.isHeld, l.lastEnd = false, max(l.lastEnd, p.Sample.End)
		t.sink.Send(p, onTime)
		return
	}
	if !l.isHeld && t.holdsTooMuch() && !t.sink.HasRoom(p.Project) {
		refuse(p, rule.BufferFull, "the project has no room for the point; its count is kept, and the series' next point will have it")
		return
	}
	h := heldPointOf(p)
	if h.due = due; !l.isHeld {
		// A newer point may come meanwhile, and be sent unchanged.
		h.due = t.now + t.spacing(p)
	}
	t.hold(l, p.Sample.Key, &h)
	if p.Sample.Family != nil {
		t.sink.Held(p)
	}
}

func (t *Table) hold(l *timeline, key series.Key, h *heldPoint) {
	if !l.isHeld {
		heap.Push(&t.timers, timer{due: h.due, key: key})
	}
	l.isHeld, t.row = true, h.encode(t.row[:0])
	t.held.Put(key, t.row)
}

// send passes on a point whose times the table leaves alone.
func (t *Table) send(p *Point) {
	if t.sink.HasRoom(p.Project) {
		t.sink.Send(p, false)
	} else {
		refuse(p, rule.BufferFull, "the project has used its share of the queue, and its points are not being delivered")
	}
}

// sendLate passes on a point that is no newer than the series' last, unless it would make the
// last one too soon. It reports whether it did.
func (t *Table) sendLate(l *timeline, p *Point) bool {
	isLast := p.Sample.End == l.lastEnd && !l.isHeld
	isClear := p.Sample.End <= l.lastEnd-t.period && p.Shaping.Interval == 0
	if p.Producer.Replicated || !isLast && !isClear && t.cfg.Mode == Thin || !t.sink.HasRoom(p.Project) {
		return false
	}
	l.repeated = l.repeated || isLast
	t.sink.Send(p, isLast || isClear)
	return true
}

// thin counts a point whose data another point holds.
func (t *Table) thin(p *Point) {
	if p.Outcome == traffic.Taken {
		t.sink.Thinned(p.Destination, p.Source)
	}
}

// A heldPoint is a row of the table HeldPoints, under its series' key.
type heldPoint struct {
	traffic.Destination
	source   string
	isGauge  bool
	due, end int64
	interval int64
	encoded  series.Encoded
}

func heldPointOf(p *Point) heldPoint {
	return heldPoint{
		Destination: p.Destination, source: p.Source, isGauge: p.Sample.Start == p.Sample.End,
		end: p.Sample.End, interval: p.Shaping.Interval, encoded: p.Encoded,
	}
}

const (
	serviceBit = 1 << iota
	gaugeBit
)

func (h *heldPoint) encode(e state.Encoder) state.Encoder {
	e = e.Byte(bitIf(h.Service, serviceBit) | bitIf(h.isGauge, gaugeBit)).Int(h.due).Int(h.end).Int(h.interval)
	return e.Text(h.Project).Text(h.source).Bytes(h.encoded.Head).Bytes(h.encoded.Body)
}

// decode copies the point, so it stays valid when the table changes.
func (h *heldPoint) decode(d *state.Decoder) {
	flags := d.Byte()
	h.Service, h.isGauge, h.due, h.end, h.interval = has(flags, serviceBit), has(flags, gaugeBit), d.Int(), d.Int(), d.Int()
	h.Project, h.source, h.encoded = d.Text(), d.Text(), series.Encoded{Head: bytes.Clone(d.Bytes()), Body: bytes.Clone(d.Bytes())}
}

func (t *Table) loadHeld(key series.Key) *heldPoint {
	h, d := new(heldPoint), state.NewDecoder(t.held.Get(key))
	h.decode(&d)
	return h
}

// asPoint returns a point with no Family. Such a point is never sent without being held first,
// because only a release checks it.
func (h *heldPoint) asPoint(key series.Key) (*Point, error) {
	ts, err := h.encoded.Decode()
	return &Point{
		Point: &traffic.Point{
			Destination: h.Destination, Series: ts, Kind: traffic.Counter, Outcome: traffic.Taken,
			Producer: &traffic.Producer{}, Shaping: traffic.Shaping{Interval: h.interval},
		},
		Source: h.source, Sample: check.Sample{Key: key, End: h.end}, Encoded: h.encoded,
	}, err
}

// releaseEnd returns the end time that a held point gets if it is sent now.
func (t *Table) releaseEnd(l *timeline, h *heldPoint) int64 {
	if l.lastEnd == 0 {
		return h.end
	}
	return max(h.end, l.lastEnd+t.period, min(l.lastEnd+h.interval, t.rulesNow))
}

// release sends a series' held point, late enough not to be too soon.
func (t *Table) release(l *timeline, key series.Key) {
	h := t.loadHeld(key)
	t.held.Delete(key)
	l.isHeld, l.lastEnd = false, t.releaseEnd(l, h)
	ts, err := h.encoded.Decode()
	if err != nil {
		t.sink.Lost(h.Project, finding(rule.SpoolLost, "a held point cannot be read: "+err.Error()))
		return
	}
	released := Released{Destination: h.Destination, Source: h.source, Key: key, Series: ts}
	if moved := l.lastEnd - h.end; moved > 0 {
		released.Moved = repair.Postpone(ts.Points[0].Interval, l.lastEnd)
		t.counts.MovedUntil = max(t.counts.MovedUntil, min(l.lastEnd, t.rulesNow+moved))
	}
	t.sink.Release(released)
}

// holdsTooMuch keeps held points, which are whole series, to a quarter of the table's memory.
func (t *Table) holdsTooMuch() bool { return t.held.Bytes() > t.cfg.MaxBytes/4 }

// A timer is when a held point is due, or when a stream's doubt ends. It is not removed if
// that changes, so its row decides.
type timer struct {
	due     int64
	key     series.Key
	isDoubt bool
}

type timers []timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].due < h[j].due }
func (h timers) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timers) Push(t any)        { *h = append(*h, t.(timer)) }

func (h *timers) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// watch sets the timer of a stream's doubt, if it has one.
func (t *Table) watch(s *stream) {
	if d := &s.doubt; (d.phase == setAside || d.phase == returned) && d.until != 0 {
		heap.Push(&t.timers, timer{d.until, s.key, true})
	}
}

// NextDue returns when Due next has work. It is the zero time if the table is empty.
func (t *Table) NextDue() time.Time {
	due := t.sweep.due
	if len(t.timers) > 0 && (due == 0 || t.timers[0].due < due) {
		due = t.timers[0].due
	}
	if t.holdsTooMuch() {
		due = min(due, t.now+second)
	}
	if due == 0 {
		return time.Time{}
	}
	return time.UnixMicro(due)
}

// dueStep is the most timers that one call of Due handles.
const dueStep = 2000

// Due does some of the work that has become due, and reports whether more is. If final is
// set, all is due: no further point will come to replace or confirm one that waits.
func (t *Table) Due(final bool) (more bool) {
	var later []timer
	defer func() {
		for _, next := range later {
			heap.Push(&t.timers, next)
		}
	}()
	for range dueStep {
		if len(t.timers) == 0 || t.timers[0].due > t.now && !final && (!t.holdsTooMuch() || len(later) > 0) {
			return t.sweepStep()
		}
		next := heap.Pop(&t.timers).(timer)
		if next.isDoubt {
			if t.loadStream(next.key) && t.stream.doubt.phase != steady && t.stream.doubt.until == next.due {
				t.endDoubt()
			}
		} else if t.held.Get(next.key) != nil && !t.releaseIfDue(next, final) {
			later = append(later, timer{due: t.now + t.period, key: next.key})
		}
	}
	return true
}

// releaseIfDue reports false if the point has to wait longer.
func (t *Table) releaseIfDue(at timer, final bool) bool {
	h := t.loadHeld(at.key)
	if h.due > at.due {
		return true // the point that the timer was for has gone, and this one has its own
	}
	l, save := t.loadTimeline(at.key, h.isGauge)
	isAhead := t.releaseEnd(l, h) > t.rulesNow+t.cfg.Limits.PointLead.Microseconds()
	if !final && (isAhead || !t.sink.HasRoom(h.Project)) {
		return false
	}
	t.release(l, at.key)
	save()
	return true
}

// loadTimeline loads a series' row, and returns a function that saves it.
func (t *Table) loadTimeline(key series.Key, isGauge bool) (l *timeline, save func()) {
	if isGauge {
		t.gauge.decode(key, t.gauges.Get(key))
		return &t.gauge.timeline, t.saveGauge
	}
	t.loadCounter(key)
	return &t.counter.timeline, func() {
		t.counter.noteFirst()
		t.saveCounter()
	}
}

// Held yields each point that a store holds back, as a series with that point alone.
func Held(store *state.Store) iter.Seq2[traffic.Destination, *monitoringpb.TimeSeries] {
	return func(yield func(traffic.Destination, *monitoringpb.TimeSeries) bool) {
		for _, row := range store.Table(state.HeldPoints).All() {
			h, d := new(heldPoint), state.NewDecoder(row)
			h.decode(&d)
			if ts, err := h.encoded.Decode(); err == nil && !yield(h.Destination, ts) {
				return
			}
		}
	}
}

// DropHeld deletes the points that a store holds back for a project, and returns how many.
func DropHeld(store *state.Store, project string) (dropped int) {
	t := New(Config{MaxBytes: math.MaxInt}, store)
	for key := range t.held.All() {
		if h := t.loadHeld(key); h.Project == project {
			l, save := t.loadTimeline(key, h.isGauge)
			l.isHeld = false
			save()
			t.held.Delete(key)
			dropped++
		}
	}
	return dropped
}
