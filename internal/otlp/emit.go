package otlp

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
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
	if p.end <= w.horizon {
		w.newest = max(w.newest, p.end)
	}
	if !w.takesPoint(&p) {
		return
	}
	if w.resource.fromSDK && w.shape.counter && p.start == p.end {
		w.widen(&p)
	}
	w.identify(s, w.types.main, gauge)
	w.setLabels(s, p.attributes)

	switch {
	case w.shape.delta && w.style != Telemetry:
		w.queueDelta(s, &p)
		return
	case w.shape.delta:
		s.series.MetricKind = metric.MetricDescriptor_DELTA
	case w.shape.counter:
		s.series.MetricKind = cumulative
		switch w.place(s, &p) {
		case becameBaseline:
			w.result.Counts.Baseline++
			return
		case beforeBaseline:
			w.refuse(rule.PointOrder, w.at, 1, fmt.Sprintf(
				"the time %s is before that of the point that the series is measured from; set startTimeUnixNano, or send points in order", formatTime(p.end)))
			return
		}
	}

	w.result.Counts.Mapped++
	if w.shape.form == summaryForm {
		w.emitSummary(s, &p)
		return
	}
	w.emit(s, &p, w.at)
	if w.types.counter != "" {
		if counter := w.sibling(s, w.types.counter, cumulative); w.place(counter, &p) == placed {
			w.emit(counter, &p, w.at)
		}
	}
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
	s.metric.Type, s.series.MetricKind, s.series.Resource = metricType, kind, w.monitored.message
	s.series.Unit, s.series.Description = validText(w.metric.GetUnit()), validText(w.metric.GetDescription())
}

func (w *walker) setLabels(s *slot, a attributes) {
	labels := s.metric.Labels
	clear(labels)
	// Of two labels with one key, the later wins.
	if w.style == GoSDK {
		w.setAddedLabels(labels)
	}
	for i, kv := range a {
		key := kv.GetKey()
		if w.style != Telemetry {
			key = w.keys.at(i, key)
		}
		labels[key] = text(kv.GetValue())
	}
	if w.style != GoSDK {
		w.setAddedLabels(labels)
	}
}

func (w *walker) setAddedLabels(labels map[string]string) {
	for _, l := range w.added {
		labels[l.key] = l.value
	}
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

func (w *walker) keyOf(s *slot) series.Key {
	w.identity.Load(w.resource.project, &s.series)
	return w.identity.Key()
}

// place gives a cumulative point an interval that the service takes.
func (w *walker) place(s *slot, p *point) placement {
	switch {
	case w.style == Telemetry, p.end > w.horizon:
		// The rules refuse a point from the future, and it must leave no trace here.
		return placed
	case w.style == GoSDK:
		if p.end-p.start < 2*resetGap {
			p.end = p.start + resetGap
		}
		return placed
	case !p.hasStart() || w.state.hasBaselines.Load():
		if result := w.state.place(w.keyOf(s), p, w.now); result != placed {
			return result
		}
	}
	if p.start/tick == p.end/tick {
		p.end = p.start + tick
	}
	return placed
}

// emit adds the slot's series to the batch, with p as its point.
func (w *walker) emit(s *slot, p *point, at Location) {
	w.add(s, Origin{Location: at})
	w.setPoint(s, p, w.style)
}

func (w *walker) add(s *slot, origin Origin) {
	w.slots.take()
	w.batch.Series, w.batch.Origins = append(w.batch.Series, &s.series), append(w.batch.Origins, origin)
}

func (w *walker) setPoint(s *slot, p *point, style Mapping) {
	v := p.value
	switch {
	case v.kind == integerKind && style == Telemetry:
		v = doubleValue(float64(v.integer))
	case v.kind == integerKind && style != GoSDK && s.series.MetricKind == gauge && s.series.Unit == boolUnit:
		v.kind = boolKind
	case v.kind == exponentialKind && w.cfg.Mapping.Delivers():
		v.buckets.fit(w.maxFinite)
	}
	s.setInterval(p.start, p.end)
	s.setValue(v)
	if v.buckets != nil {
		s.histogram.setExemplars(p.exemplars, w.resource.project)
		if style == ManagedPrometheus || style == Telemetry {
			s.histogram.estimateDeviation()
		}
	}
}

func (w *walker) emitSummary(s *slot, p *point) {
	emit := func(s *slot, f float64) {
		w.emit(s, &point{start: p.start, end: p.end, value: doubleValue(f)}, w.at)
	}
	s.metric.Type = w.types.sum
	emit(s, p.value.double)
	emit(w.sibling(s, w.types.count, cumulative), float64(p.value.integer))
	for _, q := range p.quantiles {
		quantile := w.sibling(s, w.types.main, gauge)
		quantile.metric.Labels["quantile"] = strconv.FormatFloat(q.GetQuantile(), 'f', -1, 64)
		emit(quantile, q.GetValue())
	}
}

// queueDelta adds the series to the batch. finishDeltas gives it its point.
func (w *walker) queueDelta(s *slot, p *point) {
	if p.end > w.horizon {
		// Its time would become that of every later total.
		w.refuse(rule.PointFuture, w.at, 1, fmt.Sprintf("the time %s is over %s ahead of now, %s",
			formatTime(p.end), time.Duration(w.horizon-w.now), formatTime(w.now)))
		return
	}
	if id, why := p.value.addable(); id != "" {
		w.refuse(id, w.at, 1, why)
		return
	}
	if p.value.kind == exponentialKind {
		p.value.buckets.fit(w.maxFinite)
	}
	if w.shape.counter {
		s.series.MetricKind = cumulative
	}
	key := w.keyOf(s)
	w.deltas = append(w.deltas, delta{point: *p, key: key, fingerprint: w.fingerprint(key, w.sourceHash(), p), slot: s, index: len(w.batch.Series)})
	w.add(s, Origin{Location: w.at, Total: true})
}

func (w *walker) finishDeltas() {
	if len(w.deltas) == 0 {
		return
	}
	w.state.addDeltas(w.deltas, w.maxFinite, w.now)
	style := w.cfg.Mapping
	if style == Telemetry {
		style = GoogleCloud // Telemetry's own deltas are not added up.
	}
	for i := range w.deltas {
		d := &w.deltas[i]
		w.setPoint(d.slot, &d.point, style)
		if w.batch.Origins[d.index].Resent = d.resent; d.resent {
			w.result.Counts.Resent++
		} else {
			w.result.Counts.Mapped++
		}
	}
	clear(w.deltas)
	w.deltas = w.deltas[:0]
}

func formatTime(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.RFC3339Nano) }
