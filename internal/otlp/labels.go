package otlp

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// setLabels gives a series the labels of a data point's attributes, and those that are added.
func (w *walker) setLabels(s *slot, a attributes) {
	labels := s.metric.Labels
	clear(labels)
	w.pointHash, w.renamed = w.metricHash, nil
	for i, kv := range a {
		key := w.keys.at(i, kv.GetKey())
		// The label shows neither the key as it was written, nor whether the value was text.
		if w.pointHash += key.hash; kv.GetValue().GetStringValue() == "" {
			w.pointHash += key.hash >> 1
		}
		if w.style == Telemetry {
			labels[key.attribute] = text(kv.GetValue())
		} else {
			labels[key.label] = text(kv.GetValue())
		}
	}
	if len(labels) < len(a) && w.cfg.Mapping.Delivers() {
		clear(labels)
		w.renamed = setAllLabels(labels, a)
	}
	for _, added := range w.added {
		w.addLabel(labels, added)
	}
}

// setAllLabels keeps every attribute, even if several give one key. An attribute that is spelled
// as that key keeps it, or else the first in byte order does. The others get a hash of their own
// spelling. So the order of the attributes does not matter.
func setAllLabels(labels map[string]string, a attributes) (renamed []repair.Change) {
	type candidate struct{ attribute, key, value string }
	all := make([]candidate, len(a))
	for i, kv := range a {
		all[i] = candidate{kv.GetKey(), series.LabelKey(kv.GetKey()), text(kv.GetValue())}
	}
	rank := func(c candidate) int {
		if c.attribute == c.key {
			return 0
		}
		return 1
	}
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.attribute, b.attribute), cmp.Compare(a.value, b.value))
	})
	for _, c := range slices.Compact(all) {
		key := series.FreeKey(labels, c.key, c.attribute)
		if labels[key] = c.value; key != c.key {
			renamed = append(renamed, keptAs(c.key, key))
		}
	}
	return renamed
}

// addLabel adds a label that comes from no attribute of the data point. If an attribute gives that
// key another value, the key goes to the one that Google's exporter keeps, and the other gets a prefix.
func (w *walker) addLabel(labels map[string]string, added labelPair) {
	own, taken := labels[added.key]
	if !taken || own == added.value || !w.cfg.Mapping.Delivers() {
		labels[added.key] = added.value
		return
	}
	kept, other, prefix := added.value, own, "exported_"
	if w.style == GoSDK {
		kept, other, prefix = own, added.value, "resource_"
	}
	key := series.FreeKey(labels, prefix+added.key, added.key)
	labels[added.key], labels[key] = kept, other
	w.renamed = append(slices.Clip(w.renamed), keptAs(added.key, key))
}

func keptAs(key, other string) repair.Change {
	message := fmt.Sprintf("two labels have the key %s, so kept one as %s", series.Quote(key), series.Quote(other))
	return repair.Change{Point: repair.WholeSeries, Rule: rule.LabelKeyFormat, Message: message}
}
