package pipeline

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// identify finds how each point that was given as a TimeSeries adds up. The other inputs say so.
func (p *Pipeline) identify(b *traffic.Batch) {
	for i := range b.Points {
		if point := &b.Points[i]; point.Kind == traffic.AsStated {
			point.Kind = p.kindOf(point)
		}
	}
}

func (p *Pipeline) kindOf(point *traffic.Point) traffic.Kind {
	ts := point.Series
	if len(ts.GetPoints()) != 1 || !ts.Points[0].GetInterval().GetEndTime().IsValid() || p.cfg.Plain {
		return traffic.Opaque
	}
	interval := ts.Points[0].Interval
	end := check.Micros(interval.EndTime)
	if interval.StartTime != nil {
		point.Start = check.Micros(interval.StartTime)
	}
	isEmpty := interval.StartTime == nil || point.Start == end
	kind := ts.MetricKind
	if kind == metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED {
		kind = p.cfg.Checker.ListedKind(ts.GetMetric().GetType())
	}
	if kind == metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED && !isEmpty {
		kind = p.declaredKind(point)
	}
	switch kind {
	case metric.MetricDescriptor_GAUGE:
		point.Start = 0
		return traffic.Gauge
	case metric.MetricDescriptor_CUMULATIVE:
		// A start that is only too close to the end is a true one. The repairs move the end.
		startsEarlier := interval.StartTime != nil && interval.StartTime.AsTime().Before(interval.EndTime.AsTime())
		if isEmpty && !startsEarlier && p.cfg.Repairs[rule.IntervalEmpty] {
			makeCumulative(point, rule.IntervalEmpty, "the point has no start time before its end, so its series is measured from its first point")
		}
		return traffic.Counter
	case metric.MetricDescriptor_DELTA:
		if p.cfg.Repairs[rule.MetricKindUnsupported] && rule.DomainOf(ts.GetMetric().GetType()).UserDefined() && point.Start <= end {
			makeCumulative(point, rule.MetricKindUnsupported, "added the delta to a CUMULATIVE total")
			return traffic.Delta
		}
	case metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED:
		// Only the descriptor can say what an interval means.
		if isEmpty {
			point.Start = 0
			return traffic.Gauge
		}
	}
	return traffic.Opaque
}

// needsKind reports whether only the descriptor can say what a point's interval means.
func needsKind(point *traffic.Point) bool {
	ts := point.Series
	if point.Kind != traffic.AsStated || ts.GetMetricKind() != metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED || len(ts.GetPoints()) != 1 {
		return false
	}
	interval := ts.Points[0].GetInterval()
	return interval.GetStartTime() != nil && check.Micros(interval.StartTime) != check.Micros(interval.EndTime)
}

// declaredKind returns the kind of a point's metric, if that is known and has intervals. It puts
// the kind into the series, which may reach the service before its descriptor and would then
// create a GAUGE.
func (p *Pipeline) declaredKind(point *traffic.Point) metric.MetricDescriptor_MetricKind {
	row := p.metrics.row(point.Project, point.Series.GetMetric().GetType())
	if row != nil && row.Kind != metric.MetricDescriptor_METRIC_KIND_UNSPECIFIED && row.Kind != metric.MetricDescriptor_GAUGE {
		point.Series = series.WithPoints(point.Series, point.Series.Points...)
		point.Series.MetricKind = row.Kind
	}
	return point.Series.MetricKind
}

// makeCumulative gives a point a copy of its series that passes the rules. The table replaces
// its start time.
func makeCumulative(point *traffic.Point, id rule.ID, message string) {
	given := point.Series.Points[0]
	end := given.Interval.EndTime
	interval := &monitoringpb.TimeInterval{StartTime: timestamppb.New(end.AsTime().Add(-rule.ResetGap)), EndTime: end}
	point.Series = series.WithPoints(point.Series, &monitoringpb.Point{Interval: interval, Value: given.Value})
	point.Series.MetricKind = metric.MetricDescriptor_CUMULATIVE
	note(point, id, message)
}
