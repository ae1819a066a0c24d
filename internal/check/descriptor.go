package check

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	unsetKind      = metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED
	unsetValueType = metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED
	// configured is the generation of the descriptors in Config.
	configured = math.MaxUint32
)

// descriptor is what is known of a metric. It is replaced, never changed, so that
// a refused request can put the old one back.
type descriptor struct {
	kind      metric.MetricDescriptor_MetricKind
	valueType metric.MetricDescriptor_ValueType
	labels    []string // sorted
	// declared is set if someone listed the labels. Otherwise writes gathered them.
	declared bool
	// text has what the rules do not read. It may be nil, and is never changed.
	text *metric.MetricDescriptor
	// size is what text counts against maxDeclaredBytes.
	size int
	// generation tells a metric from a deleted one of the same type.
	generation uint32
	learned    int64
}

// declaredBy returns what the rules read of a declaration.
func declaredBy(md *metric.MetricDescriptor) descriptor {
	return descriptor{kind: md.MetricKind, valueType: md.ValueType, labels: keysOf(md), declared: true}
}

func indexDescriptors(all []*metric.MetricDescriptor) (map[string]*descriptor, error) {
	index := make(map[string]*descriptor, len(all))
	for i, md := range all {
		if md.GetType() == "" {
			return nil, fmt.Errorf("descriptor %d has no type", i)
		}
		d := declaredBy(md)
		d.text, d.generation = proto.CloneOf(md), configured
		if old := index[md.Type]; old != nil {
			if old.kind != d.kind || old.valueType != d.valueType {
				return nil, fmt.Errorf("metric %s is declared as %s %s and as %s %s", series.Quote(md.Type), old.kind, old.valueType, d.kind, d.valueType)
			}
			d.labels = union(old.labels, d.labels)
		}
		index[md.Type] = &d
	}
	return index, nil
}

func keysOf(md *metric.MetricDescriptor) []string {
	keys := make([]string, len(md.Labels))
	for i, label := range md.Labels {
		keys[i] = label.GetKey()
	}
	return union(nil, keys)
}

// union copies the new keys, which may be slices of a much larger buffer.
func union(keys, more []string) []string {
	all := slices.Clone(keys)
	for _, key := range more {
		all = append(all, strings.Clone(key))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// lacks returns the keys, which must be sorted, that the descriptor does not have.
func (d *descriptor) lacks(keys []string) (missing []string) {
	if slices.Equal(keys, d.labels) {
		return nil
	}
	for _, key := range keys {
		if _, found := slices.BinarySearch(d.labels, key); !found {
			missing = append(missing, key)
		}
	}
	return missing
}

func (d *descriptor) origin() string {
	if d.declared {
		return "the descriptor declares"
	}
	return "an earlier write made it"
}

// conform checks a sample against its metric's descriptor, which is nil if there
// is none, and fills in a kind that the series left unset. Unless complete is
// set, a descriptor may exist that is not known here. It reports whether the sample
// has labels that the descriptor lacks.
func (r *reporter) conform(s *Sample, d *descriptor, complete bool) (grows bool) {
	if s.Kind == unsetKind {
		r.inferKind(s, d, complete)
	}
	if d == nil {
		return false
	}
	if d.kind != unsetKind && s.Kind != d.kind {
		r.refuse(rule.MetricKindMismatch, "metric_kind", fmt.Sprintf("the metric kind is %s, but %s %s", s.Kind, d.origin(), d.kind),
			mismatchReply("metric kind", d.kind, s.Kind))
	}
	if d.valueType != unsetValueType && s.ValueType != d.valueType {
		r.refuse(rule.ValueTypeMismatch, pointField(0, "value"), fmt.Sprintf("the value's type is %s, but %s %s", s.ValueType, d.origin(), d.valueType),
			mismatchReply("value type", d.valueType, s.ValueType))
	}
	added := d.lacks(s.Labels)
	if len(added) > 0 {
		r.checkAddedLabels(s, d, added)
	}
	return len(added) > 0
}

func (r *reporter) inferKind(s *Sample, d *descriptor, complete bool) {
	switch {
	case d != nil && d.kind != unsetKind:
		s.Kind = d.kind
		r.checkInterval(s, 0, "; metric_kind is unset, so the descriptor's applies")
	case d == nil && complete && s.Domain.UserDefined():
		s.Kind = metric.MetricDescriptor_GAUGE
		r.checkInterval(s, 0, "; with metric_kind unset, the write that creates a metric makes it a GAUGE")
	case s.Start > s.End:
		r.refuse(rule.IntervalEmpty, pointField(0, startField),
			fmt.Sprintf("the point starts at %s, after its end at %s", formatTime(s.Start), formatTime(s.End)), intervalReply(s, 0, "before", "non-gauge"))
	}
}

func (r *reporter) checkAddedLabels(s *Sample, d *descriptor, added []string) {
	before := r.errors
	if d.declared {
		for _, key := range added {
			r.refuseUnlessLenient(s.Domain.UserDefined(), rule.LabelUnknown, labelField("metric", key),
				"the descriptor declares no label "+series.Quote(key), fmt.Sprintf("unrecognized metric label %q", key))
		}
	}
	if r.errors == before {
		r.checkGatheredLabels(s, d, added)
	}
}

func (r *reporter) checkGatheredLabels(s *Sample, d *descriptor, added []string) {
	if total, limit := len(d.labels)+len(added), r.limits.LabelsIn(s.Domain); total > limit && len(added) > 0 {
		r.refuse(rule.LabelCount, labelField("metric", added[0]),
			fmt.Sprintf("new keys such as %s would give the metric's descriptor %d labels; the limit is %d", series.Quote(added[0]), total, limit),
			fmt.Sprintf("The new labels would cause the metric %s to have over %d labels.", s.Metric, limit))
	}
}
