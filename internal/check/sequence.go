package check

import (
	"fmt"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
)

func (last *lastPoint) repeatedBy(s *Sample) bool {
	return s.End == last.end && s.Start == last.start && s.Digest == last.digest
}

// checkSequence compares a point with the last one of its series.
func (r *reporter) checkSequence(s *Sample, last *lastPoint) {
	period := r.limits.SamplingPeriod
	cumulative := s.Kind == metric.MetricDescriptor_CUMULATIVE
	switch gap := s.End - last.end; {
	case last.repeatedBy(s):
		r.refuseUnlessLenient(true, rule.PointOrder, pointField(0, endField),
			fmt.Sprintf("the point at %s is the series' last point, sent again unchanged, which only the lenient profile takes as a retry", formatTime(s.End)), fmt.Sprintf(outOfOrder, "end"))
	case gap <= 0:
		reply := r.refuse(rule.PointOrder, pointField(0, endField),
			fmt.Sprintf("the end time %s is not after the series' last, %s%s", formatTime(s.End), formatTime(last.end), sharingHint(s)),
			fmt.Sprintf(outOfOrder, "end"))
		if gap == 0 {
			// The service answers a new value for the same end as too frequent.
			reply.Code, reply.Text = rule.SamplingPeriod.Rule().Code, tooFrequentReply(s, last)
		}
	case cumulative && s.Start < last.start && last.certainty != unsure:
		r.refuse(rule.StartOrder, pointField(0, startField),
			fmt.Sprintf("the start time %s is before the series' last, %s%s", formatTime(s.Start), formatTime(last.start), sharingHint(s)),
			fmt.Sprintf(outOfOrder, "start"))
	case s.End < rule.NextEnd(last.end, period):
		before := r.errors
		// The service has been seen to enforce half of the documented period.
		r.refuseUnlessLenient(s.End >= rule.NextEnd(last.end, period/2), rule.SamplingPeriod, pointField(0, endField),
			fmt.Sprintf("the end time %s is %s after the series' last, %s; they must be %s apart%s",
				formatTime(s.End), between(last.end, s.End), formatTime(last.end), brief(period), sharingHint(s)),
			tooFrequentReply(s, last))
		if r.errors == before {
			r.checkOverlap(s, last)
		}
	default:
		r.checkOverlap(s, last)
	}
}

func (r *reporter) checkOverlap(s *Sample, last *lastPoint) {
	var overlaps bool
	switch s.Kind {
	case metric.MetricDescriptor_CUMULATIVE:
		overlaps = s.Start > last.start && s.Start < last.end+rule.ResetGap.Microseconds()
	case metric.MetricDescriptor_DELTA:
		overlaps = s.Start < last.end
	}
	if overlaps {
		r.warn(rule.IntervalOverlap, pointField(0, startField),
			fmt.Sprintf("the new start time %s does not clear the last interval, %s to %s, so that point may be erased%s",
				formatTime(s.Start), formatTime(last.start), formatTime(last.end), sharingHint(s)))
	}
}

func tooFrequentReply(s *Sample, last *lastPoint) string {
	return fmt.Sprintf(tooFrequent, s.Metric, storageTime(last.end), storageTime(s.End))
}

func sharingHint(s *Sample) string {
	if s.Anonymous {
		return "; the resource is global or has a blank node or task, so two writers may be sharing this series"
	}
	return ""
}
