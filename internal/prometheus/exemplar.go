package prometheus

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/state"
)

const (
	// maxExemplars is the most that a histogram keeps for its next point. The oldest go first.
	maxExemplars = 32
	// maxExemplarBytes is what the 128 characters that OpenMetrics allows its labels can take.
	maxExemplarBytes = 512
)

// addExemplar keeps an exemplar for the histogram's next point. A sender may put it in a later
// request than its bucket. The exemplar of a counter finds no point, and is forgotten.
func (a *Assembler) addExemplar(e *seriesExemplar) {
	size := 0
	for _, l := range e.Labels {
		size += 1 + len(l.Name) + len(l.Value)
	}
	base, suffix := SplitName(e.series.name)
	if suffix == "_total" || size > maxExemplarBytes || math.IsNaN(e.Value) || math.IsInf(e.Value, 0) {
		return
	}
	if suffix != "_bucket" {
		base = e.series.name
	}
	h := a.histogramOf(base, &e.series)
	// The service may refuse two exemplars with one value.
	h.exemplars = append(slices.DeleteFunc(h.exemplars, func(old Exemplar) bool { return old.Value == e.Value }), e.Exemplar)
	h.exemplars = h.exemplars[max(0, len(h.exemplars)-maxExemplars):]
}

// takeExemplars returns the exemplars for a point at some time, sorted by value.
func (h *histogram) takeExemplars(at int64) (taken []*distribution.Distribution_Exemplar) {
	slices.SortFunc(h.exemplars, func(a, b Exemplar) int { return cmp.Compare(a.Value, b.Value) })
	h.exemplars = slices.DeleteFunc(h.exemplars, func(e Exemplar) bool {
		if e.Time > at {
			return false
		}
		taken = append(taken, e.message(h.series.target.project(), at))
		return true
	})
	return taken
}

func (e *Exemplar) message(project string, at int64) *distribution.Distribution_Exemplar {
	if e.Time > 0 {
		at = e.Time
	}
	out := &distribution.Distribution_Exemplar{Value: e.Value, Timestamp: timestamppb.New(time.UnixMilli(at))}
	attach := func(m proto.Message) {
		// Marshalling fails only on invalid UTF-8, and these messages have none. It is
		// deterministic so that a resent point is equal to the first.
		attachment := new(anypb.Any)
		_ = anypb.MarshalFrom(attachment, m, proto.MarshalOptions{Deterministic: true})
		out.Attachments = append(out.Attachments, attachment)
	}
	labels := make(map[string]string, len(e.Labels))
	for _, l := range e.Labels {
		labels[strings.ToValidUTF8(l.Name, "\uFFFD")] = strings.ToValidUTF8(l.Value, "\uFFFD")
	}
	if trace, span := labels["trace_id"], labels["span_id"]; trace != "" && span != "" {
		if project = cmp.Or(labels["project_id"], project); project != "" {
			attach(&monitoringpb.SpanContext{SpanName: "projects/" + project + "/traces/" + trace + "/spans/" + span})
			delete(labels, "project_id")
			delete(labels, "trace_id")
			delete(labels, "span_id")
		}
	}
	if len(labels) > 0 {
		attach(&monitoringpb.DroppedLabels{Label: labels})
	}
	return out
}

func encodeExemplars(e state.Encoder, exemplars []Exemplar) state.Encoder {
	e = e.Uint(uint64(len(exemplars)))
	for _, x := range exemplars {
		e = e.Int(x.Time).Float(x.Value).Uint(uint64(len(x.Labels)))
		for _, l := range x.Labels {
			e = e.Text(l.Name).Text(l.Value)
		}
	}
	return e
}

func decodeExemplars(d *state.Decoder) (exemplars []Exemplar) {
	for range d.Len() {
		x := Exemplar{Time: d.Int(), Value: d.Float()}
		for range d.Len() {
			x.Labels = append(x.Labels, Label{d.Text(), d.Text()})
		}
		exemplars = append(exemplars, x)
	}
	return exemplars
}
