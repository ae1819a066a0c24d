package check

import (
	"fmt"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	unsetKind      = descriptor.UnsetKind
	unsetValueType = descriptor.UnsetValueType
	gauge          = metric.MetricDescriptor_GAUGE
)

// checkAgainstDescriptor checks a sample against its metric's descriptor, and fills in a
// kind that the series left unset. d is nil if no descriptor is known; mayExist says that
// the metric may have one all the same. It reports whether the sample has new labels.
func (r *reporter) checkAgainstDescriptor(s *Sample, d *descriptor.Descriptor, mayExist bool) (addsLabels bool) {
	if s.Kind == unsetKind {
		r.inferKind(s, d, mayExist)
	}
	if d == nil {
		return false
	}
	if d.Kind != unsetKind && s.Kind != d.Kind {
		r.refuse(rule.MetricKindMismatch, "metric_kind", fmt.Sprintf("the metric kind is %s, but %s %s", s.Kind, originOf(d), d.Kind),
			mismatchReply("metric kind", d.Kind, s.Kind))
	}
	if d.ValueType != unsetValueType && s.ValueType != d.ValueType {
		r.refuse(rule.ValueTypeMismatch, pointField(0, "value"), fmt.Sprintf("the value's type is %s, but %s %s", s.ValueType, originOf(d), d.ValueType),
			mismatchReply("value type", d.ValueType, s.ValueType))
	}
	added := d.MissingLabels(s.Labels)
	if len(added) > 0 {
		r.checkAddedLabels(s, d, added)
	}
	return len(added) > 0
}

func originOf(d *descriptor.Descriptor) string {
	if d.Declared {
		return "the descriptor declares"
	}
	return "an earlier write made it"
}

func (r *reporter) inferKind(s *Sample, d *descriptor.Descriptor, mayExist bool) {
	switch {
	case d != nil && d.Kind != unsetKind:
		s.Kind = d.Kind
		r.checkInterval(s, 0, "; metric_kind is unset, so the descriptor's applies")
	case d == nil && !mayExist && s.Domain.UserDefined():
		s.Kind = gauge
		r.checkInterval(s, 0, "; with metric_kind unset, the write that creates a metric makes it a GAUGE")
	case s.Start > s.End:
		r.refuse(rule.IntervalEmpty, pointField(0, startField),
			fmt.Sprintf("the point starts at %s, after its end at %s", formatTime(s.Start), formatTime(s.End)), intervalReply(s, 0, "before", "non-gauge"))
	}
}

func (r *reporter) checkAddedLabels(s *Sample, d *descriptor.Descriptor, added []string) {
	before := r.errors
	if d.Declared {
		for _, key := range added {
			r.refuseUnlessLenient(s.Domain.UserDefined(), rule.LabelUnknown, labelField("metric", key),
				"the descriptor declares no label "+series.Quote(key), fmt.Sprintf("unrecognized metric label %q", key))
		}
	}
	if r.errors == before {
		r.checkLabelTotal(s, d, added)
	}
}

// checkLabelTotal checks that the descriptor has room for the added keys.
func (r *reporter) checkLabelTotal(s *Sample, d *descriptor.Descriptor, added []string) {
	if total, limit := len(d.Labels)+len(added), r.limits.LabelsIn(s.Domain); total > limit && len(added) > 0 {
		r.refuse(rule.LabelCount, labelField("metric", added[0]),
			fmt.Sprintf("new keys such as %s would give the metric's descriptor %d labels; the limit is %d", series.Quote(added[0]), total, limit),
			fmt.Sprintf("The new labels would cause the metric %s to have over %d labels.", s.Metric, limit))
	}
}
