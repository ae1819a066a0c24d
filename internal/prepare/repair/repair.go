// Package repair mends the faults of a series that have one obvious cure.
//
// It acts only on findings, so it cannot change what is valid, and it works on a
// copy, so it cannot change the caller's message.
package repair

import (
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// WholeSeries is the Point of a change that is not to one point.
const WholeSeries = -1

// maxPasses covers the longest chain of cures: a key's encoding, its form, its
// length, and then its value's encoding and length.
const maxPasses = 6

// Change is one repair.
type Change struct {
	Point   int
	Rule    rule.ID
	Message string
}

// Rules is the set of rules to repair.
type Rules map[rule.ID]bool

// Choose returns the set of the given ids, each of which must have a repair.
func Choose[ID ~string](ids []ID) (Rules, error) {
	rules := Rules{}
	for _, text := range ids {
		id, err := rule.Parse(string(text))
		if err != nil {
			return nil, err
		}
		if id.Rule().Repair == "" {
			return nil, fmt.Errorf("rule %s has no repair", id)
		}
		rules[id] = true
	}
	return rules, nil
}

// fault is a finding that may be cured.
type fault struct {
	check.Finding
	point int
}

// Series returns ts with what it can mend mended, or ts itself if that is nothing.
// The scanner must not mute warnings, since `range` draws only one.
func (rules Rules) Series(s *check.Scanner, ts *monitoringpb.TimeSeries) (*monitoringpb.TimeSeries, []Change) {
	mended := ts
	var changes []Change
	for range maxPasses {
		faults := rules.scan(s, mended)
		if len(faults) > 0 && mended == ts {
			mended = proto.CloneOf(ts)
		}
		before := len(changes)
		for _, f := range faults {
			if message := cure(&f, mended, s.Limits()); message != "" {
				changes = append(changes, Change{f.point, f.Rule, message})
			}
		}
		if len(changes) == before {
			break
		}
	}
	if len(changes) == 0 {
		return ts, nil
	}
	return mended, changes
}

func (rules Rules) scan(s *check.Scanner, ts *monitoringpb.TimeSeries) (faults []fault) {
	if ts.GetMetric() == nil {
		return nil
	}
	collect := func(point int) {
		for _, f := range s.Take() {
			if rules[f.Rule] && (f.Severity == rule.Error || f.Rule.Rule().Advisory) {
				faults = append(faults, fault{f, point})
			}
		}
	}
	s.Series(0, ts)
	collect(WholeSeries)
	for i := range ts.Points {
		s.Point(i)
		collect(i)
	}
	return faults
}

// cure mends one fault and says what it did, or returns "" if it cannot.
func cure(f *fault, ts *monitoringpb.TimeSeries, limits rule.Limits) string {
	if f.point == WholeSeries {
		return cureSeries(&f.Finding, ts, limits)
	}
	p := ts.Points[f.point]
	switch f.Rule {
	case rule.GaugeInterval, rule.IntervalEmpty:
		return Interval(f.Rule, ts.MetricKind, p.Interval)
	case rule.InvalidUTF8, rule.StringLength:
		if value, ok := p.Value.Value.(*monitoringpb.TypedValue_StringValue); ok {
			return cureText(f.Rule, "the string value", &value.StringValue, limits.StringLength)
		}
		return ""
	}
	return cureDistribution(f.Rule, p.Value.GetDistributionValue(), limits.Buckets)
}
