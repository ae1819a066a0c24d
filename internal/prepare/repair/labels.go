package repair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// The labels that repairs add.
const (
	// RenamedLabel lists the keys that were renamed, as they were given. Without it, a series with
	// the key a-b would become one that has a_b.
	RenamedLabel = "tsgate_renamed"
	// PackedLabel holds the labels that are past the limit.
	PackedLabel = "tsgate_labels"
)

var maxKeyLength = rule.DefaultLimits().LabelKeyLength

// StoredKey returns a label key in the documented form, as the repairs would leave it.
func StoredKey(key string) string {
	if !check.IsLabelKey(key) {
		key = cleanKey(key)
	}
	return cut(key, "_", maxKeyLength)
}

func cleanKey(key string) string {
	key = strings.Map(func(r rune) rune {
		if check.IsAlphanumeric(r) {
			return r
		}
		return '_'
	}, key)
	if !check.IsLabelKey(key) {
		return "key_" + key
	}
	return key
}

// cut shortens text to limit bytes. The result ends with a fingerprint of the whole text.
func cut(text, separator string, limit int) string {
	if len(text) <= limit {
		return text
	}
	suffix := separator + series.Fingerprint(text)
	return series.Truncate(series.Truncate(text, max(1, limit-len(suffix)))+suffix, limit)
}

// label repairs one label's key or value.
func (r *repairer) label(id rule.ID, labels map[string]string, key string) string {
	value, found := labels[key]
	var renamed string
	switch {
	case !found:
		return "" // this pass renamed the label, and the next pass checks it again
	case id == rule.LabelKeyFormat:
		renamed = cleanKey(key)
		r.noteRenamed(key)
	case id == rule.LabelKeyLength:
		renamed = cut(key, "_", r.limits.LabelKeyLength)
	case id == rule.LabelValueLength:
		labels[key] = cut(value, "~", r.limits.LabelValueLength)
		return fmt.Sprintf("cut the value of label %s from %d bytes to %d", series.Quote(key), len(value), len(labels[key]))
	case utf8.ValidString(key):
		labels[key] = series.ValidValue(value)
		return "replaced the invalid bytes in the value of label " + series.Quote(key)
	default:
		renamed = series.ValidValue(key)
	}
	renamed = series.FreeKey(labels, renamed, key)
	delete(labels, key)
	labels[renamed] = value
	return fmt.Sprintf("renamed label %s to %s", series.Quote(key), series.Quote(renamed))
}

// takesNewLabels is false for a metric whose keys its descriptor fixes.
func (r *repairer) takesNewLabels() bool {
	metricType := r.ts.Metric.Type
	return rule.DomainOf(metricType).UserDefined() && r.checker.Listed(metricType) == nil
}

// noteRenamed adds a key to RenamedLabel. A metric with fixed keys cannot take that label. It
// has no need of it either, since each spelling can only mean the one key that is declared.
func (r *repairer) noteRenamed(key string) {
	if !r.takesNewLabels() {
		return
	}
	labels, list := r.metricLabels(), listed(key)
	if earlier, found := labels[RenamedLabel]; found {
		list = earlier + "," + list
	}
	labels[RenamedLabel] = cut(list, "~", r.limits.LabelValueLength)
}

func (r *repairer) metricLabels() map[string]string {
	if r.ts.Metric.Labels == nil {
		r.ts.Metric.Labels = map[string]string{}
	}
	return r.ts.Metric.Labels
}

// listed returns a key as it is written in a list. It is quoted if it could be misread.
func listed(key string) string {
	if key == "" || strings.ContainsAny(key, `,="`) || !utf8.ValidString(key) {
		return strconv.Quote(key)
	}
	return key
}

// packExcess packs the labels that one series has past the limit.
func (r *repairer) packExcess() string {
	labels, limit := r.ts.Metric.Labels, r.limits.LabelsIn(rule.DomainOf(r.ts.Metric.Type))
	if len(labels) <= limit || !r.takesNewLabels() {
		return ""
	}
	keys := slices.Collect(maps.Keys(labels))
	SortForPacking(keys)
	return Pack(labels, keys[limit-1:], PackedLabel, r.limits)
}

// packingRanks keeps the labels that queries need most out of the packed one.
var packingRanks = map[string]int{"quantile": -2, "service_name": -1, "service_namespace": -1, "service_instance_id": -1, PackedLabel: 1}

// SortForPacking sorts label keys so that those to pack first come last.
func SortForPacking(keys []string) {
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(packingRanks[a], packingRanks[b]), cmp.Compare(a, b)) })
}

// Pack moves some labels into the value of one, as key="value",key="value", and says what it
// did. If that label has a value, it is packed too.
func Pack(labels map[string]string, keys []string, into string, limits rule.Limits) string {
	var pairs []string
	for _, key := range append(slices.Clip(keys), into) {
		if value, found := labels[key]; found {
			pairs = append(pairs, listed(key)+"="+strconv.Quote(value))
			delete(labels, key)
		}
	}
	slices.Sort(pairs)
	labels[into] = cut(strings.Join(pairs, ","), "~", limits.LabelValueLength)
	return fmt.Sprintf("the metric has no room for more labels, so packed %d into %s", len(pairs), series.Quote(into))
}
