package otlp

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

const (
	gauge      = metric.MetricDescriptor_GAUGE
	cumulative = metric.MetricDescriptor_CUMULATIVE
)

// boolUnit marks an integer gauge that is written as BOOL.
const boolUnit = "{gcp.BOOL}"

// mapPoint gives the data point at w.at its outcome, and adds its series to the batch.
func (w *walker) mapPoint() {
	s := w.slots.peek()
	var b *buckets
	if w.shape.form == histogramForm || w.shape.form == exponentialForm {
		b = s.buckets()
	}
	p := w.shape.point(w.metric, w.at.Point, b)
	w.newest = max(w.newest, p.end)
	if !w.takesPoint(&p) {
		return
	}
	if w.resource.fromSDK && w.shape.counter && p.start == p.end {
		w.widen(&p)
	}
	w.identify(s, w.types.main, gauge)
	w.setLabels(s, p.attributes)

	kind := w.shape.kind()
	switch {
	case w.shape.delta && w.style == Telemetry:
		s.Series.MetricKind = metric.MetricDescriptor_DELTA
	case w.shape.counter:
		s.Series.MetricKind = cumulative
	}
	w.result.Counts.Mapped++
	if w.shape.form == summaryForm {
		w.emitSummary(s, &p)
		return
	}
	w.emit(s, p, kind)
	if w.types.counter != "" {
		w.emit(w.sibling(s, w.types.counter, cumulative), p, traffic.Counter)
	}
}

// kind says how the data points of a shape add up.
func (s shape) kind() traffic.Kind {
	switch {
	case s.form == gaugeForm:
		return traffic.Gauge
	case s.counter && s.delta:
		return traffic.Delta
	case s.counter:
		return traffic.Counter
	case s.delta:
		return traffic.UpDownDelta
	}
	return traffic.UpDown
}

// takesPoint counts or refuses a data point that gives no series.
func (w *walker) takesPoint(p *point) bool {
	switch {
	case p.stale && (p.value.kind != noKind || w.cfg.Mapping != Telemetry):
		w.result.Counts.Stale++
	case p.stale:
		w.refuse(rule.SeriesIncomplete, w.at, 1, "the data point marks staleness and has no value, which the Telemetry API refuses; filter such points out").
			Reply.Text = reply.TelemetryNoValue
	case p.value.kind == noKind:
		w.refuse(rule.SeriesIncomplete, w.at, 1, "the data point has no value; set asInt or asDouble").Reply.Text = reply.TelemetryNoValue
	case p.end == 0:
		w.refuse(rule.SeriesIncomplete, w.at, 1, "the data point has no time; set timeUnixNano")
	case len(p.attributes) > maxAttributes:
		w.refuse(rule.LabelCount, w.at, 1, tooManyAttributes(p.attributes))
	case len(p.quantiles) > maxWrittenQuantiles:
		w.refuse(rule.SummaryQuantiles, w.at, 1, fmt.Sprintf("the summary has %d quantiles; tsgate maps at most %d", len(p.quantiles), maxWrittenQuantiles))
	default:
		return w.style != Telemetry || w.telemetryTakesPoint(p)
	}
	return false
}

// widen gives an interval to an SDK's data point that starts at its end.
//
// From a scraper, such a point means that the start is not known. An SDK always knows it,
// but may keep only milliseconds. As a baseline, the point would lose the first count.
func (w *walker) widen(p *point) {
	p.end += resetGap
	if at := w.at.metric(); w.style == Telemetry && w.widened != at {
		w.widened = at
		w.warn(rule.IntervalEmpty, at, "a data point starts at its end, which timeSeries.create refuses, and the Telemetry API may refuse too")
	}
}

// identify sets all of a series but its labels and its point.
func (w *walker) identify(s *slot, metricType string, kind metric.MetricDescriptor_MetricKind) {
	s.metric.Type, s.Series.MetricKind, s.Series.Resource = metricType, kind, w.monitored.message
	s.Series.Unit, s.Series.Description = validText(w.metric.GetUnit()), validText(w.metric.GetDescription())
}

// sibling returns a slot for another series of the data point whose first is in s,
// which must have been emitted.
func (w *walker) sibling(s *slot, metricType string, kind metric.MetricDescriptor_MetricKind) *slot {
	next := w.slots.peek()
	w.identify(next, metricType, kind)
	clear(next.metric.Labels)
	maps.Copy(next.metric.Labels, s.metric.Labels)
	return next
}

// Times are in nanoseconds.
const (
	// tick is the least difference in time that the service keeps.
	tick = int64(time.Microsecond)
	// resetGap is the least time from a series' last end to its next start.
	resetGap = int64(rule.ResetGap)
)

// emit adds the slot's series to the batch, with p as its point.
func (w *walker) emit(s *slot, p point, kind traffic.Kind) {
	start := p.start
	switch {
	case s.Series.MetricKind != cumulative || w.style == Telemetry:
	case w.style == GoSDK && p.start != 0 && p.start <= p.end && p.end-p.start < 2*resetGap:
		p.end = p.start + resetGap
	case p.start == 0 || p.start >= p.end:
		p.start = p.end - resetGap // it stands in until the pipeline finds the true one
	case p.start/tick == p.end/tick:
		p.end = p.start + tick
	}
	w.add(s, w.at, kind, start, w.style).Base2 = p.value.kind == exponentialKind
	w.setPoint(s, &p, w.style)
}

func (w *walker) add(s *slot, at Location, kind traffic.Kind, start int64, style Mapping) *traffic.Point {
	if style == Telemetry {
		kind = traffic.Opaque // the Telemetry API stores each point as it is
	}
	r := w.result
	w.slots.take()
	r.Batch.Points = append(r.Batch.Points, traffic.Point{
		Destination: traffic.Destination{Project: w.resource.project}, Series: &s.Series, Position: prepare.Position{Series: len(r.Origins)},
		Kind: kind, Producer: w.resource.producer, Attributes: w.pointHash, Start: start / tick, Repairs: slices.Clip(w.renamed),
	})
	r.Origins = append(r.Origins, at)
	return &r.Batch.Points[len(r.Origins)-1]
}

func (w *walker) setPoint(s *slot, p *point, style Mapping) {
	v := p.value
	switch {
	case v.kind == integerKind && style == Telemetry:
		v = doubleValue(float64(v.integer))
	case v.kind == integerKind && style != GoSDK && s.Series.MetricKind == gauge && s.Series.Unit == boolUnit:
		v.kind = boolKind
	case v.kind == exponentialKind && w.cfg.Mapping.Delivers():
		v.buckets.fit(w.maxFinite)
	}
	s.setInterval(p.start, p.end)
	s.setValue(v)
	if v.buckets != nil {
		s.histogram.setExemplars(p.exemplars, w.resource.project)
		if style == ManagedPrometheus || style == Telemetry {
			s.histogram.Message.SumOfSquaredDeviation = series.EstimateDeviation(&s.histogram.Message, v.buckets.bounds)
		}
	}
}

func (w *walker) emitSummary(s *slot, p *point) {
	emit := func(s *slot, f float64, kind traffic.Kind) {
		w.emit(s, point{start: p.start, end: p.end, value: doubleValue(f)}, kind)
	}
	s.metric.Type = w.types.sum
	emit(s, p.value.double, traffic.Sum)
	emit(w.sibling(s, w.types.count, cumulative), float64(p.value.integer), traffic.Counter)
	renamed := w.renamed
	for _, q := range p.quantiles {
		w.renamed = renamed
		quantile := w.sibling(s, w.types.main, gauge)
		w.addLabel(quantile.metric.Labels, labelPair{"quantile", strconv.FormatFloat(q.GetQuantile(), 'f', -1, 64)})
		emit(quantile, q.GetValue(), traffic.Gauge)
	}
}
