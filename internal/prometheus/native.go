package prometheus

import (
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Native is the value of a native histogram.
type Native struct {
	// Schema is the scale of the exponential buckets, or CustomBounds.
	Schema         int32
	Sum, ZeroCount float64
	// Negative holds the counts of the buckets below zero. The service has one bucket for them all.
	Negative []float64
	// Positive holds the counts of the buckets that Spans name.
	Positive []float64
	Spans    []Span
	// Bounds are set with CustomBounds.
	Bounds []float64
	// IsGauge is set if the counts may fall.
	IsGauge bool
}

// A Span is a run of buckets. Offset counts from the end of the span before, or from index 0.
type Span struct {
	Offset int32
	Length uint32
}

// CustomBounds is the schema of a classic histogram that is sent as a native one.
const CustomBounds = -53

// The range of the exponential schemas, with those that Prometheus has reserved.
const minSchema, maxSchema = -9, 52

// buckets yields the index and the count of each positive bucket, in order.
func (n *Native) buckets() iter.Seq2[int64, float64] {
	return func(yield func(int64, float64) bool) {
		index, counts := int64(0), n.Positive
		for _, span := range n.Spans {
			index += int64(span.Offset)
			for _, count := range counts[:span.Length] {
				if !yield(index, count) {
					return
				}
				index++
			}
			counts = counts[span.Length:]
		}
	}
}

func (n *Native) checkLayout() error {
	var length int64
	for i, span := range n.Spans {
		if length += int64(span.Length); i > 0 && span.Offset < 0 {
			return errors.New("its spans overlap")
		}
	}
	switch {
	case length != int64(len(n.Positive)):
		return fmt.Errorf("its spans name %d buckets, but it has %d counts", length, len(n.Positive))
	case n.Schema == CustomBounds:
		for index := range n.buckets() {
			if index < 0 || index > int64(len(n.Bounds)) {
				return fmt.Errorf("it has %d bounds, and so no bucket %d", len(n.Bounds), index)
			}
		}
	case n.Schema < minSchema || n.Schema > maxSchema:
		return fmt.Errorf("its schema is %d, which is none that Prometheus defines", n.Schema)
	}
	return nil
}

func (a *Assembler) mapNative(n *name, s *Sample) {
	r, native := a.request, s.Native
	if err := native.checkLayout(); err != nil {
		r.Refuse(s.Series, s.Position, s.fault(rule.BucketOptions, "%v", err))
		return
	}
	d := r.slots.peek().distribution()
	if native.Schema == CustomBounds {
		d.setCustom(native)
	} else {
		d.setExponential(native, a.cfg.Limits.Buckets-2)
	}
	if err := d.finish(native.Sum); err != nil {
		r.Refuse(s.Series, s.Position, s.fault(rule.BucketCounts, "%v", err))
		return
	}
	h := a.histogramOf(n.text, &s.Series)
	if !a.isFuture(s.Time) {
		h.nativeAt = max(h.nativeAt, s.Time)
	}
	d.Message.Exemplars = h.takeExemplars(s.Time)
	form, kind := histogramForm, traffic.Counter
	if native.IsGauge || s.declared == GaugeHistogram {
		form, kind = gaugeForm, traffic.Gauge
	}
	r.emitDistribution(n.metricType(form), kind, s).Base2 = native.Schema != CustomBounds
}

func (d *distributionSlot) setCustom(n *Native) {
	d.setFiniteBounds(append(d.Bounds()[:0], n.Bounds...))
	for index, count := range n.buckets() {
		d.counts[index] = count
	}
}

// setExponential scales the buckets down until those in use fit in maxFinite. Its memory
// does not depend on the distance between the spans.
func (d *distributionSlot) setExponential(n *Native, maxFinite int) {
	// Prometheus' bucket i ends at base^i. Here, as in OpenTelemetry, bucket i starts there.
	// One that reaches past what a float can hold is the underflow or the overflow bucket.
	reach := int64(math.Ldexp(1022, int(n.Schema)))
	first, last := reach, -reach
	for index, count := range n.buckets() {
		if index--; count != 0 && -reach <= index && index < reach {
			first, last = min(first, index), max(last, index)
		}
	}
	if first > last {
		first, last = 0, 0
	}
	steps := int(series.StepsToFit(first, last, maxFinite))
	first, last = first>>steps, last>>steps

	width := math.Ldexp(1, steps-int(n.Schema))
	d.SetExponential(int(last-first+1), math.Exp2(width), math.Exp2(width*float64(first)))
	d.resize(int(last-first) + 3)
	d.counts[0] = n.ZeroCount
	for _, count := range n.Negative {
		d.counts[0] += count
	}
	for index, count := range n.buckets() {
		d.counts[1+min(max((index-1)>>steps-first, -1), last-first+1)] += count
	}
}
