package check

import (
	"cmp"
	"errors"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// A Sampler gives the samples of points that passed the rules earlier, and were stored
// without them. It runs no rule. The zero value is ready.
type Sampler struct{ scanner Scanner }

// Sample returns what a [Scanner] gave for the point.
func (sr *Sampler) Sample(project string, encoded series.Encoded) (Sample, error) {
	ts, err := encoded.Decode()
	if err != nil {
		return Sample{}, err
	}
	if len(ts.Points) != 1 || ts.Points[0].Value == nil {
		return Sample{}, errors.New("the series does not have one point with a value")
	}
	s, p := &sr.scanner, ts.Points[0]
	s.ts = ts
	s.identity.Load(project, ts)
	s.scanned = Family{Metric: s.identity.MetricType, Labels: s.identity.Metric.Keys, Domain: rule.DomainOf(s.identity.MetricType)}
	s.sample = Sample{
		Key: s.identity.Key(), Family: &s.scanned, Kind: ts.MetricKind, ValueType: TypeOf(p.Value),
		Start: Micros(cmp.Or(p.Interval.GetStartTime(), p.Interval.GetEndTime())), End: Micros(p.Interval.GetEndTime()),
	}
	return *s.Sample(), nil
}
