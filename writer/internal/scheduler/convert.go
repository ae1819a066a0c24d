package scheduler

import (
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	repairs "github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
)

// canConvert reports whether the fault is the point's value type, and is to be repaired.
func (s *Scheduler) canConvert(d prepare.Decision) bool {
	return d.Action == prepare.Reject && s.cfg.Preparer.ConvertTo(d.Finding.Rule, d.Finding.Reply.Text) != 0
}

// convertForHistory gives a point the number type that the history has for its metric.
//
// People delete an INT64 metric in order to write doubles. A whole double that was converted would
// create it as INT64 again. So a double goes as it is, unless the service has just refused one.
func (s *Scheduler) convertForHistory(p *Point, d prepare.Decision) {
	refusedAt, refused := s.culprits.mistyped.Get(metricOf(p))
	isSure := refused && s.clock.now-refusedAt < check.Trusted || s.cfg.Checker.Listed(p.Checked.Metric) != nil
	switch to := s.cfg.Preparer.ConvertTo(d.Finding.Rule, d.Finding.Reply.Text); {
	case to == metric.MetricDescriptor_INT64 && p.Checked.ValueType == metric.MetricDescriptor_DOUBLE && !isSure:
		s.history.Delete(p.lane.Project, p.Checked.Metric)
		s.requeue(p)
	case !s.convert(p, to):
		s.end(p.Declined(d))
	}
}

// convertForService gives a refused point the number type that the reply asks for, once. It
// reports whether the point will be sent again.
func (s *Scheduler) convertForService(p *Point, why *Cause) bool {
	to := s.cfg.Preparer.ConvertTo(why.Rule, why.Text)
	if to == 0 || p.converted {
		return false
	}
	// The reply outranks the history, which may be of a descriptor that has been replaced.
	s.history.Delete(p.lane.Project, p.Checked.Metric)
	s.culprits.mistyped.Put(metricOf(p), s.clock.now)
	s.culprits.mistyped.Trim(maxCulprits)
	p.converted = true
	return s.convert(p, to)
}

// convert changes the point's number type if that keeps its value. The point gets its turn again
// once the sink has stored the change.
func (s *Scheduler) convert(p *Point, to metric.MetricDescriptor_ValueType) bool {
	message := repairs.EncodedNumber(&p.Encoded, &p.Checked, to)
	if message == "" {
		return false
	}
	p.stage = saving
	s.retimed = append(s.retimed, Retimed{p, rule.ValueTypeMismatch, message})
	return true
}
