package repair

import (
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// Interval repairs a gauge-interval or interval-empty fault, and says what it did.
// It returns "" if it cannot.
func Interval(id rule.ID, kind metric.MetricDescriptor_MetricKind, interval *monitoringpb.TimeInterval) string {
	if id == rule.GaugeInterval {
		interval.StartTime = proto.CloneOf(interval.EndTime)
		return "set the gauge's start time to its end time"
	}
	start := interval.StartTime
	if start == nil {
		start = interval.EndTime
	}
	if kind != metric.MetricDescriptor_CUMULATIVE || check.Micros(start) != check.Micros(interval.EndTime) {
		return ""
	}
	// The end moves, not the start: the series' later points share this start, and a
	// different one would make them erase this point.
	interval.StartTime, interval.EndTime = start, timestamppb.New(start.AsTime().Add(rule.ResetGap))
	return "moved the end of the empty interval to 1ms after its start"
}

// PostponeStart moves a cumulative point's start to the given time, in microseconds.
func PostponeStart(interval *monitoringpb.TimeInterval, start int64) string {
	from, to := interval.StartTime, timestamppb.New(time.UnixMicro(start))
	interval.StartTime = to
	return fmt.Sprintf("moved the start time from %s to %s, after the point that was moved before it",
		from.AsTime().Format(time.RFC3339Nano), to.AsTime().Format(time.RFC3339Nano))
}

// Postpone moves a too-soon point's end to the given time, in microseconds.
func Postpone(interval *monitoringpb.TimeInterval, end int64) string {
	from, to := interval.EndTime, timestamppb.New(time.UnixMicro(end))
	if interval.StartTime != nil && check.Micros(interval.StartTime) == check.Micros(from) {
		interval.StartTime = proto.CloneOf(to)
	}
	interval.EndTime = to
	return fmt.Sprintf("moved the series' final point from %s to %s",
		from.AsTime().Format(time.RFC3339Nano), to.AsTime().Format(time.RFC3339Nano))
}
