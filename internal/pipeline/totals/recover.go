package totals

import (
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/traffic"
)

// maxRetries bounds how often a series' newest point is taken back.
const maxRetries = 3

// Recover takes a point that was not written. It reports whether the point's data is safe:
// because the service has it, a later point holds it, or the table will send it again.
// It sends nothing again once the pipeline is closed.
func (t *Table) Recover(u commit.Undelivered, closed bool) (held bool) {
	key, isGauge := u.Sample.Key, u.Sample.Start == u.Sample.End
	if t.cfg.Mode == Plain || isGauge && t.gauges.Get(key) == nil || !isGauge && t.counters.Get(key) == nil {
		return false
	}
	l, save := t.loadTimeline(key, isGauge)
	c := &t.counter
	inRun := isGauge || u.Sample.Start == c.start
	isNewest := inRun && u.Sample.End == l.lastEnd && !l.isHeld
	isOrder := u.Rule == rule.PointOrder || u.Rule == rule.StartOrder
	h := heldPoint{
		Destination: traffic.Destination{Project: u.Project, Service: u.Service},
		isGauge:     isGauge, due: t.now + t.period, end: u.Sample.End, encoded: u.Encoded,
	}
	switch {
	case u.Rule == rule.StartOrder && inRun && !isGauge && (!u.MaybeStored || isNewest):
		return !closed && t.replaceRun(&h)
	case !isGauge && (u.Sample.Start == c.refusedStart || u.Rule == rule.SeriesDuplicate && u.Tracked):
		return true
	case u.MaybeStored && (isOrder || u.Rule == rule.SeriesDuplicate), u.Rule == rule.PointOrder && (isNewest && l.repeated || !inRun && u.Tracked):
		// The series has one owner, which sends in order. So what the service holds is this point,
		// or one that was sent after it.
		return true
	case u.Rule == rule.SamplingPeriod && t.cfg.Mode != Thin && (!c.computed || isGauge):
		return false
	case u.Rule == rule.SamplingPeriod && isNewest && l.retries < maxRetries && !closed:
		// An earlier process wrote the series a moment ago.
		l.retries++
		t.hold(l, key, &h)
		save()
		return true
	case !inRun || isNewest:
		return false
	case isGauge:
		return u.Rule == rule.SamplingPeriod
	}
	// A fault of the series or of the caller is reported, since it costs the later points too.
	r := u.Rule.Rule()
	return isOrder || u.MaybeStored || r.Judge == rule.Writer || u.Rule == rule.SamplingPeriod || u.Rule == rule.PointPast || u.Rule == rule.PointLate
}

// replaceRun begins a new run, because the service holds one that starts later than the
// table's. The new run keeps the counts that cannot have been stored. It reports whether that
// is all of them.
func (t *Table) replaceRun(h *heldPoint) (keptAll bool) {
	c := &t.counter
	p, err := h.asPoint(c.key)
	if err != nil {
		return false
	}
	if keptAll = h.end == c.firstEnd && !c.inherits; !keptAll {
		t.value.read(p.Series.Points[0].Value, c.total.form == base2)
		if !t.value.convertTo(&c.total) || c.total.isBelow(&t.value) {
			t.value.set(&c.total)
		}
		c.total.subtract(&t.value, t.maxFinite())
	}
	// The refused point passed the service's check of its end, so this clears what is stored.
	c.refusedStart, c.start, c.firstEnd, c.inherits, c.untracked, c.computed = c.start, c.lastEnd+resetGap, 0, false, false, true
	t.rewrite(p, c.start, c.start+resetGap, &c.total)
	h.end, h.encoded = p.Sample.End, p.Encoded
	if c.isHeld {
		old := t.loadHeld(c.key)
		h.due = old.due
		t.sink.Thinned(old.Destination, old.source)
	}
	t.hold(&c.timeline, c.key, h)
	t.saveCounter()
	return keptAll
}
