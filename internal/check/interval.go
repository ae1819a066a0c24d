package check

import (
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/rule"
)

const (
	startField = "interval.start_time"
	endField   = "interval.end_time"
)

// Micros returns t in microseconds. Absurd times are clamped, far outside any
// limit, so that two of them can be subtracted.
func Micros(t *timestamppb.Timestamp) int64 {
	const farthest = 1 << 40
	return min(max(t.GetSeconds(), -farthest), farthest)*1e6 + int64(t.GetNanos())/1e3
}

func (s *Scanner) checkTimes(interval *monitoringpb.TimeInterval) {
	if interval == nil {
		s.missing(pointField(s.point, "interval"), "The point must have an interval.")
		return
	}
	start, end := interval.StartTime, interval.EndTime
	if end == nil {
		s.missing(pointField(s.point, endField), "The interval must have an end time.")
		return
	}
	if start == nil {
		start = end
	}
	s.sample.Start, s.sample.End = Micros(start), Micros(end)

	// An end that is out of range, such as milliseconds given as seconds, is
	// best reported as too early or too late.
	before := s.errors
	s.checkAge(s.sample.End, end, s.now, s.point)
	switch {
	case !end.IsValid() && s.errors > before:
	case !end.IsValid():
		s.malformedTime(endField, end)
	case start != end && !start.IsValid():
		s.malformedTime(startField, start)
	default:
		s.checkInterval(&s.sample, s.point, "")
	}
}

func (s *Scanner) malformedTime(name string, t *timestamppb.Timestamp) {
	field := pointField(s.point, name)
	s.refuse(rule.SeriesIncomplete, field,
		fmt.Sprintf("%s has seconds %d and nanos %d, which is no time between the years 1 and 9999", field, t.Seconds, t.Nanos),
		invalid(field, "not a valid timestamp."))
}

// formatGiven shows a time that is out of range by its seconds, since Micros may have clamped it.
func formatGiven(micros int64, given *timestamppb.Timestamp) string {
	if given == nil || given.IsValid() {
		return formatTime(micros)
	}
	return fmt.Sprintf("of %d seconds since 1970", given.Seconds)
}

// CheckAge returns the error of a point whose end time is too far before or after now,
// or nil. Both times are in microseconds. The finding names no series.
func (c *Checker) CheckAge(end, now int64) *Finding {
	r := reporter{Checker: c, mute: true}
	r.checkAge(end, nil, now, 0)
	return FirstError(r.findings)
}

// checkAge checks end against now. given is end as the caller wrote it, for the message. It
// may be nil if end is a valid time.
func (r *reporter) checkAge(end int64, given *timestamppb.Timestamp, now int64, point int) {
	switch limits := &r.limits; {
	case end-now > limits.PointLead.Microseconds():
		lead := span(now, end)
		r.refuse(rule.PointFuture, pointField(point, endField),
			fmt.Sprintf("the end time %s is %s ahead of now, %s; the limit is %s", formatGiven(end, given), lead, formatTime(now), brief(limits.PointLead)),
			invalidValue(pointField(point, endField), serviceTime(end), fmt.Sprintf("Data points cannot be written more than %s into the future. "+
				"Your data point is %s after the present time, which is too far in the future.", brief(limits.PointLead), lead)))
	case now-end > limits.PointAge.Microseconds():
		age, observed := between(end, now), limits.PointAge+rule.ObservedExtraAge
		enforced := limits.PointAge
		if r.lenient {
			enforced = observed
		}
		r.refuseUnlessLenient(age <= observed, rule.PointPast, pointField(point, endField),
			fmt.Sprintf("the end time %s is %s before now, %s; the limit is %s", formatGiven(end, given), span(end, now), formatTime(now), brief(limits.PointAge)),
			invalidValue(pointField(point, endField), serviceTime(end), fmt.Sprintf("Data points cannot be written more than approximately 24 hours in the past, "+
				"specifically no more than %s in the past. Your data point is %s before the present time, which is too far in the past.", brief(enforced), span(end, now))))
	}
}

// checkInterval checks start and end against the sample's kind. If the series states no
// kind, note says where the kind came from.
func (r *reporter) checkInterval(s *Sample, point int, note string) {
	switch {
	case s.Kind == unsetKind:
	case s.Kind == metric.MetricDescriptor_GAUGE && s.Start != s.End:
		r.refuse(rule.GaugeInterval, pointField(point, startField),
			fmt.Sprintf("a gauge's start time must equal its end time, but it starts at %s and ends at %s%s", formatTime(s.Start), formatTime(s.End), note),
			intervalReply(s, point, "equal to", "gauge"))
	case s.Kind != metric.MetricDescriptor_GAUGE && s.Start >= s.End:
		r.refuse(rule.IntervalEmpty, pointField(point, startField),
			fmt.Sprintf("a %s point must start before its end, but to the microsecond it starts at %s and ends at %s%s", s.Kind, formatTime(s.Start), formatTime(s.End), note),
			intervalReply(s, point, "before", "non-gauge"))
	}
}

func intervalReply(s *Sample, point int, relation, class string) string {
	return invalidValue(pointField(point, startField), serviceTime(s.Start),
		fmt.Sprintf("The start time must be %s the end time (%s) for the %s metric '%s'.", relation, serviceTime(s.End), class, s.Metric))
}
