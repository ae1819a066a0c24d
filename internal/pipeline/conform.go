package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/pipeline/totals"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// These are the repairs that make a point agree with the other points of its metric. Units are
// converted first, so that totals add like to like. Labels are fitted once a series has passed the
// rules. Number types are converted last, so that a resent point is still recognised.

const (
	integer = metric.MetricDescriptor_INT64
	double  = metric.MetricDescriptor_DOUBLE
	// maxUnit is above the length of any real unit.
	maxUnit = 128
)

// convertUnits gives each point the unit of its metric.
func (p *Pipeline) convertUnits(b *traffic.Batch) {
	if !p.cfg.Repairs[rule.UnitMismatch] {
		return
	}
	for i := range b.Points {
		point := &b.Points[i]
		ts := point.Series
		if ts.GetUnit() == "" || point.Outcome != traffic.Undecided || len(ts.Points) != 1 || len(ts.Unit) > maxUnit {
			continue
		}
		switch row := p.metrics.row(point.Project, ts.GetMetric().GetType()); {
		case row == nil || row.unit == ts.Unit:
		case row.unit != "":
			p.convertUnit(point, row)
		case rule.DomainOf(row.name.Type).UserDefined() && utf8.ValidString(ts.Unit):
			row.unit = strings.Clone(ts.Unit)
			p.metrics.save(row)
		}
	}
}

func (p *Pipeline) convertUnit(point *traffic.Point, row *metricRow) {
	given := point.Series
	factor, isAlike := repair.FactorBetween(given.Unit, row.unit)
	if isAlike && factor.IsOne() {
		return
	}
	p.metrics.askAfter(doubtMinutes, row)
	if isAlike {
		if converted := factor.Series(given, row.unit); converted != nil {
			// Scaled bounds are no longer powers of two.
			point.Series, point.Base2 = converted, false
			note(point, rule.UnitMismatch, fmt.Sprintf("converted the value from %s to %s, which is the unit of %s", series.Quote(given.Unit), series.Quote(row.unit), row.name.Type))
			if !row.scaled {
				row.scaled = true
				p.metrics.save(row)
			}
			return
		}
	}
	if p.cfg.Checker.Disabled(rule.UnitMismatch) {
		return
	}
	point.Warning = &check.Finding{Rule: rule.UnitMismatch, Severity: rule.Warning, Field: "unit", Message: fmt.Sprintf(
		"%s: the unit is %s, and cannot be converted to the metric's, which is %s", series.Describe(given), series.Quote(given.Unit), series.Quote(row.unit))}
	if p.unitConflicts++; !row.warned {
		row.warned = true
		p.cfg.Logger.Warn("tsgate: points are stored in another unit than their metric's",
			"rule", string(rule.UnitMismatch), "example", point.Warning.Message, "fix", rule.UnitMismatch.Rule().Fix)
	}
}

// note records a repair of the point.
func note(point *traffic.Point, id rule.ID, message string) {
	point.Repairs = append(point.Repairs, repair.Change{Rule: id, Message: message})
}

// learnFrom notes what a point that has passed the rules shows of its metric. If the metric has no
// room for the point's labels, it returns a copy of the series with some of them packed.
func (p *Pipeline) learnFrom(point *traffic.Point, ts *monitoringpb.TimeSeries, s *check.Sample) (packed *monitoringpb.TimeSeries) {
	if !p.usesMetrics {
		return nil
	}
	row := p.metrics.row(point.Project, s.Metric)
	if row == nil {
		return nil
	}
	// A new metric that gets both types at once is made DOUBLE if only that holds every value.
	widens := row.typedIn == p.metrics.batch && row.ValueType == integer && s.ValueType == double && !repair.IsWhole(ts.Points[0].Value.GetDoubleValue())
	if row.ValueType == 0 || widens || row.Kind == 0 && s.Kind != 0 {
		if row.Kind = cmp.Or(row.Kind, s.Kind); row.ValueType == 0 || widens {
			row.ValueType, row.typedIn = s.ValueType, p.metrics.batch
		}
		p.metrics.save(row)
	}
	if row.fits == s.Family || !p.cfg.Repairs[rule.LabelCount] || !s.Domain.UserDefined() || p.cfg.Checker.Disabled(rule.LabelCount) {
		return nil
	}
	return p.fitLabels(point, ts, s, row)
}

// fitLabels keeps a metric within its limit on label keys, which counts every key that any of its
// series has had. Keys are only ever added, and the first packing fills the metric. So a series is
// packed the same way every time.
func (p *Pipeline) fitLabels(point *traffic.Point, ts *monitoringpb.TimeSeries, s *check.Sample, row *metricRow) (packed *monitoringpb.TimeSeries) {
	limits, added := p.cfg.Checker.Limits(), row.MissingLabels(s.Labels)
	room, into := limits.LabelsIn(s.Domain)-len(row.Labels), repair.PackedLabel
	var excess []string
	switch {
	case len(added) <= max(room, 0):
		row.fits = s.Family
	case slices.Contains(row.Labels, into):
		repair.SortForPacking(added)
		added, excess = added[:max(room, 0)], added[max(room, 0):]
	case room > 0:
		repair.SortForPacking(added)
		added, excess = append(slices.Clone(added[:room-1]), into), added[room-1:]
	default:
		added, excess, into = nil, added, spareLabel(row.Labels, ts.Metric.Labels)
	}
	if len(added) > 0 {
		row.Labels, row.grew = slices.Sorted(slices.Values(slices.Concat(row.Labels, added))), p.metrics.now
		p.metrics.save(row)
	}
	if len(excess) == 0 {
		return nil
	}
	p.metrics.askAfter(doubtMinutes, row)
	packed = series.WithPoints(ts, ts.Points...)
	packed.Metric = &metric.Metric{Type: ts.Metric.Type, Labels: maps.Clone(ts.Metric.Labels)}
	note(point, rule.LabelCount, repair.Pack(packed.Metric.Labels, excess, into, limits))
	return packed
}

// spareLabel chooses where to pack labels if a metric was full before it needed packing. That is
// a key that the series does not use, if there is one.
func spareLabel(keys []string, used map[string]string) string {
	keys = slices.Clone(keys)
	repair.SortForPacking(keys)
	for _, key := range slices.Backward(keys) {
		if _, taken := used[key]; !taken {
			return key
		}
	}
	return keys[len(keys)-1]
}

// convertNumber gives an outgoing point the number type of its metric.
//
// It leaves a double for an INT64 metric to the writer, if there is one. The metric may have been
// deleted so that it can take doubles, and only the service's reply shows that it has not.
func (w *work) convertNumber(p *totals.Point) {
	from := p.Sample.ValueType
	if from != integer && from != double || !w.cfg.Repairs[rule.ValueTypeMismatch] {
		return
	}
	row := w.metrics.row(p.Project, p.Sample.Metric)
	if row == nil || row.ValueType == from {
		return
	}
	// A total that a change of unit has made fractional is rounded. The error never adds up.
	rounds := row.scaled && row.ValueType == integer && p.Sample.Kind == metric.MetricDescriptor_CUMULATIVE
	if row.ValueType == integer && w.queue != nil && !rounds {
		return
	}
	if rounds {
		roundValue(&p.Encoded)
	}
	if message := repair.EncodedNumber(&p.Encoded, &p.Sample, row.ValueType); message != "" {
		p.Rewritten = true
		note(p.Point, rule.ValueTypeMismatch, message)
	}
}

// roundValue rounds an encoded double to a whole number.
func roundValue(encoded *series.Encoded) {
	rest, _ := series.Encoded{Body: encoded.Body}.Decode() // the pipeline has just encoded it
	value := rest.Points[0].Value
	value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: math.Round(value.GetDoubleValue())}
	body, span, _ := series.Encode(nil, nil, rest, 0)
	encoded.Body = span.In(body).Body
}
