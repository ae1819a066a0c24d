// Package totals keeps every total exact, for any number of writers and across restarts.
//
// A stream is one writer's points, and a series is what the service stores. Several streams
// may feed one series. The table remembers each stream's last value, and adds only its
// increase to the series. It also chooses every start and end time, so that no point is
// too soon and no reset erases a stored point. In doubt it counts too little and reports a
// loss. It never stores a false spike.
//
//	stream.go   finds a point's stream, and what a new stream counts for
//	process.go  remembers which processes have exported
//	fall.go     tells a reset from a second writer when a stream's value falls
//	delta.go    recognises a resent delta
//	counter.go  adds increases to a series, and begins its runs
//	gauge.go    gauges, and separate.go keeps those of different resources apart
//	level.go    up-down counters and merged gauges
//	held.go     spaces a series' points, and holds the last one that came too soon
//	recover.go  takes back what the service refused
//	limit.go    takes the points of streams that the table has no room for
//	forget.go   deletes the rows that have been silent for long
//
// All of its state is in a [state.Store]. Times are in microseconds.
package totals

import (
	"cmp"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

const (
	second = int64(time.Second / time.Microsecond)
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour

	// resetGap is the least time from a series' last end to its next start.
	resetGap = int64(rule.ResetGap / time.Microsecond)
)

// Mode says how much the table may change.
type Mode uint8

const (
	// Thin adds up writers, and holds back any point that comes too soon.
	Thin Mode = iota
	// NoThinning adds up writers, but passes on a point that it would not otherwise change,
	// even if that is too soon.
	NoThinning
	// Plain only gives a point what the service cannot do without: a total for a delta, or
	// a start time. Each point is passed on at once. This is how Google's exporters behave.
	Plain
)

// Config configures a Table.
type Config struct {
	Mode   Mode
	Limits rule.Limits
	// MaxStreams is the most streams that are tracked, and MaxBytes the most memory for them.
	MaxStreams, MaxBytes int
}

// A Point has passed the rules that need no history.
type Point struct {
	*traffic.Point
	// Source names the sender.
	Source string
	// Index is the point's place in its batch.
	Index   int
	Sample  check.Sample
	Encoded series.Encoded
	// Rewritten is set if the table has changed Sample and Encoded, which Series does not show.
	Rewritten bool
	// Total is then the point that is sent. It is valid only during the call of Send.
	Total *monitoringpb.Point

	// next is the index of the series' next point in the batch, or 0.
	next int
	// fingerprint tells a delta from any other, and resent is set if it has been counted.
	fingerprint uint32
	resent      bool
}

// A Sink gets what the table makes of points.
type Sink interface {
	// HasRoom reports whether a project can take points now.
	HasRoom(project string) bool
	// Send takes a point. tracked is set if the table has chosen its times.
	Send(p *Point, tracked bool)
	// Held is told of a point that waits in the table.
	Held(p *Point)
	// Release takes a point that was held. It is to be checked, and sent as tracked.
	Release(Released)
	// Thinned counts a point whose data another point holds.
	Thinned(to traffic.Destination, source string)
	// Lost reports data that belongs to no point of the batch.
	Lost(project string, why *check.Finding)
}

// Released is a point that was held.
type Released struct {
	traffic.Destination
	Source string
	Key    series.Key
	Series *monitoringpb.TimeSeries
	// Moved says how its end was changed, if it was.
	Moved string
}

// A Table is not safe for concurrent use.
type Table struct {
	cfg    Config
	period int64

	settings, counters, gauges, streams, producers, resources, groups, held *state.Table

	origin         origin
	timers         timers
	sweep          sweep
	sharing        sharing
	counts         Counts
	nearlyFullAt   int64
	reportedDamage bool

	// These are set for each call. now times waits and silences. rulesNow is what points are
	// judged against, which a user may have fixed.
	now, rulesNow int64
	sink          Sink

	// These are reused, so that a point of a known series allocates nothing.
	index   series.Index
	firsts  []int
	lasts   []int
	group   []*Point
	counter counter
	gauge   gauge
	stream  stream
	value   value
	change  value
	spare   value
	message series.Slot
	row     state.Encoder
	bodies  []byte
}

// New returns a table over the store. Call Open once the store is restored.
func New(cfg Config, store *state.Store) *Table {
	return &Table{
		cfg: cfg, period: cfg.Limits.SamplingPeriod.Microseconds(),
		settings: store.Table(state.Settings), counters: store.Table(state.Counters), gauges: store.Table(state.Gauges),
		streams: store.Table(state.Streams), producers: store.Table(state.Producers), resources: store.Table(state.Resources),
		groups: store.Table(state.DeltaGroups), held: store.Table(state.HeldPoints),
	}
}

// Add takes the points of a batch, and gives each its outcome. A point that is left without
// one has new labels, and is to be checked and added again.
//
// What Add gives the sink is valid until the next call of Begin.
func (t *Table) Add(points []Point, copies traffic.Copies) {
	t.findResentDeltas(points, copies)
	t.leaveOldLevels(points)
	for _, first := range t.link(points) {
		group := t.group[:0]
		group = append(group, &points[first])
		for i := points[first].next; i != 0; i = points[i].next {
			group = append(group, &points[i])
		}
		if len(group) > 1 && t.cfg.Mode != Plain {
			slices.SortStableFunc(group, func(a, b *Point) int { return cmp.Compare(a.Sample.End, b.Sample.End) })
		}
		t.addToSeries(group)
		clear(group)
		t.group = group
	}
}

// Begin starts the work on a batch, or on what is due.
func (t *Table) Begin(now, rulesNow time.Time, sink Sink) {
	t.now, t.rulesNow, t.sink, t.bodies = now.UnixMicro(), rulesNow.UnixMicro(), sink, t.bodies[:0]
}

// link chains the points of each series, and returns the index of each series' first.
func (t *Table) link(points []Point) []int {
	t.index.Reset()
	t.firsts, t.lasts = t.firsts[:0], t.lasts[:0]
	for i := range points {
		points[i].next = 0
		if n := t.index.Add(points[i].Sample.Key, len(t.firsts)); n == len(t.firsts) {
			t.firsts, t.lasts = append(t.firsts, i), append(t.lasts, i)
		} else {
			points[t.lasts[n]].next, t.lasts[n] = i, i
		}
	}
	return t.firsts
}

// addToSeries takes the points of one series, oldest first.
func (t *Table) addToSeries(points []*Point) {
	counters, gauges := false, false
	for _, p := range points {
		switch p.Outcome = traffic.Taken; t.treatmentOf(p) {
		case asCounter:
			if !counters {
				t.loadCounter(p.Sample.Key)
			}
			counters = true
			t.addToCounter(p)
		case asGauge:
			if !gauges {
				t.loadGauge(p.Sample.Key, points)
			}
			gauges = true
			t.addToGauge(p)
		default:
			t.send(p)
		}
	}
	if counters {
		t.finishCounter()
	}
	if gauges {
		t.finishGauge()
	}
}

type treatment uint8

const (
	asItIs treatment = iota
	asCounter
	asGauge
)

func (t *Table) treatmentOf(p *Point) treatment {
	switch p.Kind {
	case traffic.Counter, traffic.Sum, traffic.Delta:
		if isAddable(p.Series.Points[0].Value) {
			return asCounter
		}
	case traffic.Info, traffic.UpDownDelta:
		return asGauge
	case traffic.Gauge, traffic.UpDown:
		if t.cfg.Mode != Plain {
			return asGauge
		}
	}
	return asItIs
}

// refuse ends a point as lost, under one of the table's own reasons.
func refuse(p *Point, id rule.ID, message string) {
	p.Refuse(finding(id, series.Describe(p.Series)+": "+message))
}

func finding(id rule.ID, message string) *check.Finding {
	return &check.Finding{Rule: id, Severity: rule.Error, Message: message, Reply: check.Reply{Code: id.Rule().Code, Text: id.Rule().Summary + ": " + message}}
}

// inputKey is the key of the series that a point was given as.
func inputKey(p *Point) series.Key { return cmp.Or(p.InputKey, p.Sample.Key) }

// bitIf and has keep a row's flags in one byte.
func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func has(flags, bit byte) bool { return flags&bit != 0 }
