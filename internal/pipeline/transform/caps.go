package transform

import (
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// OverflowLabel marks the series that has the counts of all that are past a metric's cap.
const OverflowLabel = "otel_metric_overflow"

const (
	// tick is the precision of a series' last sighting, so that most points change no row.
	tick = 10 * time.Minute
	// maxSilence is how many ticks a series keeps its place.
	maxSilence = int64(rule.ActiveWindow / tick)
	// maxRows bounds the series of all caps together. Past it, every cap is full.
	maxRows = rule.DefaultHistorySize
)

// limit applies a step's max_series, and reports whether the point goes on.
func (e *editor) limit(step *step, env *Env) bool {
	if e.overflowed {
		return true
	}
	scope := xxh3.HashStringSeed(e.point.Project, step.scope)
	if (caps{env.Store.Table(state.Caps)}).admit(scope, e.key(), step.maxSeries, env.Now) {
		return true
	}
	if !addsUp(e.point.Kind) {
		return false
	}
	e.remove(func(string) bool { return true }, env.RelayID)
	e.metric().Labels[OverflowLabel], e.overflowed = "true", true
	return true
}

// scopeOf names the series that an entry's cap counts for one metric type. The name has
// nothing of the entry's place, pattern or limit, so an edit of those keeps the known series.
func scopeOf(metricType string, e *entry, earlier []step) uint64 {
	name := state.Encoder(nil).Text(metricType)
	for _, c := range e.conditions {
		name = name.Text(c.label.stored).Text(c.value.String())
	}
	scope := xxh3.Hash(name)
	// Each of several caps on the same series counts for itself.
	for slices.ContainsFunc(earlier, func(s step) bool { return s.scope == scope }) {
		scope++
	}
	return scope
}

// caps is the table of the series that the caps have let in. It has three kinds of row:
//
//	a member: its scope, its last tick, and how many members the scope had before it
//	a scope:  how many members it has
//	sweepKey: the tick of the last search for silent members
type caps struct{ table *state.Table }

var sweepKey = state.KeyOf("sweep")

func scopeKey(scope uint64) series.Key { return state.Derive(series.Key{}, scope) }

func tickOf(t time.Time) int64 { return t.Unix() / int64(tick/time.Second) }

type member struct {
	scope      uint64
	seen, rank int64
}

// decodeMember fails for the other kinds of row, which are shorter than a scope.
func decodeMember(row []byte) (m member, ok bool) {
	d := state.NewDecoder(row)
	m = member{scope: d.Hash(), seen: d.Int(), rank: d.Int()}
	return m, !d.Failed()
}

func (c caps) putMember(key series.Key, m member) {
	var buffer [32]byte
	c.table.Put(key, state.Encoder(buffer[:0]).Hash(m.scope).Int(m.seen).Int(m.rank))
}

func (c caps) deleteMember(key series.Key, m member) {
	c.table.Delete(key)
	c.setNumber(scopeKey(m.scope), c.number(scopeKey(m.scope))-1)
}

func (c caps) number(key series.Key) int64 {
	d := state.NewDecoder(c.table.Get(key))
	return d.Int()
}

func (c caps) setNumber(key series.Key, n int64) {
	if n <= 0 {
		c.table.Delete(key)
		return
	}
	var buffer [10]byte
	c.table.Put(key, state.Encoder(buffer[:0]).Int(n))
}

// admit reports whether a series has one of the scope's places, and gives it a free one.
func (c caps) admit(scope uint64, key series.Key, limit int, now time.Time) bool {
	key = state.Derive(key, scope)
	m, known := decodeMember(c.table.Get(key))
	switch {
	case !known:
		m = member{scope: scope, rank: c.number(scopeKey(scope))}
		if m.rank >= int64(limit) || c.table.Len() >= maxRows {
			return false
		}
		c.setNumber(scopeKey(scope), m.rank+1)
	case m.rank >= int64(limit) && c.number(scopeKey(scope)) > int64(limit):
		// The limit has been lowered. The series that came first keep their places.
		c.deleteMember(key, m)
		return false
	case m.seen == tickOf(now):
		return true
	}
	m.seen = tickOf(now)
	c.putMember(key, m)
	return true
}

// expire frees the places of the members that have been silent for a day, once in each tick.
func (c caps) expire(now time.Time) {
	if c.table.Len() == 0 || c.number(sweepKey) == tickOf(now) {
		return
	}
	c.table.Delete(sweepKey)
	for key, row := range c.table.All() {
		if m, ok := decodeMember(row); ok && tickOf(now)-m.seen > maxSilence {
			c.deleteMember(key, m)
		}
	}
	if c.table.Len() > 0 {
		c.setNumber(sweepKey, tickOf(now))
	}
}
