package totals

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Gauges cannot be added up. When two live producers write one, the resource attributes in
// which they differ become labels, which gives each a series of its own. A process that only
// replaces another changes nothing.

// recentProducers is how many producers a gauge remembers.
const recentProducers = 4

func mayBeSeparated(p *Point) bool {
	return p.Kind == traffic.Gauge && p.Shaping.Merge == traffic.NoMerge && len(p.Producer.Attributes) > 0
}

// separateWithinRequest looks for producers that share a request, which shows them both live.
func (t *Table) separateWithinRequest(points []*Point) {
	if len(points) == 1 || t.gauge.isNew && t.isFull() {
		return
	}
	var differences []string
	firsts := map[int]*traffic.Producer{}
	for _, p := range points {
		if !mayBeSeparated(p) || t.gauge.labelsFor(p) {
			continue
		}
		if first := firsts[p.Producer.Request]; first == nil {
			firsts[p.Producer.Request] = p.Producer
		} else if first.ID != p.Producer.ID {
			differences = appendDifferences(differences, first.Attributes, p.Producer.Attributes)
		}
	}
	t.gauge.keepApart(differences)
}

// appendDifferences appends the keys whose values differ, unless the list has them.
func appendDifferences(keys []string, a, b map[string]string) []string {
	for _, attributes := range [...]map[string]string{a, b} {
		for key := range attributes {
			if a[key] != b[key] && !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (g *gauge) keepApart(keys []string) {
	g.apart = append(g.apart, keys...)
	slices.Sort(g.apart)
	g.apart = slices.Compact(g.apart)
}

// labelsFor reports whether a point gets a label, and so goes to another series.
func (g *gauge) labelsFor(p *Point) bool {
	return slices.ContainsFunc(g.apart, func(key string) bool { return p.Producer.Attributes[key] != "" })
}

// separate reports whether it has sent the point to another series.
func (t *Table) separate(p *Point) bool {
	g := &t.gauge
	if !g.labelsFor(p) {
		t.noteProducer(p)
	}
	if !g.labelsFor(p) {
		return false
	}
	labels := maps.Clone(p.Series.Metric.Labels)
	if labels == nil {
		labels = map[string]string{}
	}
	for _, key := range g.apart {
		if value := p.Producer.Attributes[key]; value != "" {
			label := series.LabelKey(key)
			for _, taken := labels[label]; taken; _, taken = labels[label] {
				label = "resource_" + label
			}
			labels[label] = value
		}
	}
	p.InputKey, p.Outcome = cmp.Or(p.InputKey, p.Sample.Key), traffic.Undecided
	p.Series = series.WithPoints(p.Series, p.Series.Points...)
	p.Series.Metric = &metric.Metric{Type: p.Series.Metric.Type, Labels: labels}
	return true
}

// noteProducer makes the point's producer the gauge's newest. If it is heard again after
// another, the two are kept apart.
func (t *Table) noteProducer(p *Point) {
	g := &t.gauge
	if g.isLevel {
		g.isLevel, g.members = false, g.members[:0]
	}
	m := member{id: p.Producer.ID, start: p.Start}
	if i := slices.IndexFunc(g.members, func(m member) bool { return m.id == p.Producer.ID }); i >= 0 {
		if m = g.members[i]; p.Sample.End <= m.end {
			return
		}
		for _, other := range g.members[:i] {
			if attributes := t.attributesOf(other.id); attributes != nil {
				g.keepApart(appendDifferences(nil, attributes, p.Producer.Attributes))
			}
		}
		g.members = slices.Delete(g.members, i, i+1)
	}
	if p.Start != m.start {
		if p.Start == m.earlierStart && p.Start != 0 && (isYoung(p) || !isNear(p, m.start)) {
			t.sharing.noteWriters(p, t.now)
		}
		m.start, m.earlierStart = p.Start, m.start
	}
	m.end = p.Sample.End
	g.members = slices.Insert(g.members[:min(len(g.members), recentProducers-1)], 0, m)
	t.noteResource(p.Producer)
}

// A row of the table Resources is when a producer of gauges was last heard, and its attributes.
func resourceKey(producer uint64) series.Key { return series.Key{Hi: producer, Lo: producer} }

func (t *Table) noteResource(p *traffic.Producer) {
	if len(p.Attributes) == 0 {
		return
	}
	d := state.NewDecoder(t.resources.Get(resourceKey(p.ID)))
	if heard := int64(d.Uint()) * minute; t.now-heard < refreshEvery || d.Failed() && t.resources.Bytes() > t.cfg.MaxBytes/8 {
		return
	}
	e := t.row[:0].Uint(uint64(t.now / minute)).Uint(uint64(len(p.Attributes)))
	for key, value := range p.Attributes {
		e = e.Text(key).Text(value)
	}
	t.row = e
	t.resources.Put(resourceKey(p.ID), e)
}

// attributesOf returns nil for a producer that is not remembered.
func (t *Table) attributesOf(producer uint64) map[string]string {
	row := t.resources.Get(resourceKey(producer))
	if row == nil {
		return nil
	}
	d, attributes := state.NewDecoder(row), map[string]string{}
	d.Uint()
	for range d.Len() {
		key := d.Text()
		attributes[key] = d.Text()
	}
	return attributes
}
