// Package repair corrects the faults of a series that have one obvious fix.
//
// It acts only on findings, so it never changes what is valid. It works on a copy, so it
// never changes the caller's message.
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

// maxPasses covers the longest chain of repairs: a key's encoding, its form, its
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

// NeedScan reports whether [Rules.Series] can change anything. It cannot if the only rule
// is sampling-period, whose faults only a history shows.
func (rules Rules) NeedScan() bool {
	return len(rules) > 1 || len(rules) == 1 && !rules[rule.SamplingPeriod]
}

// CanRename reports whether a repair may change a series' identity.
func (rules Rules) CanRename() bool {
	return rules[rule.InvalidUTF8] || rules[rule.LabelKeyFormat] || rules[rule.LabelKeyLength] ||
		rules[rule.LabelValueLength] || rules[rule.ResourceLabelMissing]
}

// fault is a finding that may be repaired.
type fault struct {
	check.Finding
	point int
}

// Series returns a repaired copy of ts, or ts itself if it made no change. The scanner
// must not mute warnings, because distribution-range is only ever a warning.
func (rules Rules) Series(s *check.Scanner, ts *monitoringpb.TimeSeries) (*monitoringpb.TimeSeries, []Change) {
	repaired := ts
	var changes []Change
	for range maxPasses {
		faults := rules.scan(s, repaired)
		if len(faults) > 0 && repaired == ts {
			repaired = proto.CloneOf(ts)
		}
		before := len(changes)
		for _, f := range faults {
			if message := repairFault(&f, repaired, s.Limits()); message != "" {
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
	return repaired, changes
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

// repairFault repairs one fault and says what it did, or returns "" if it cannot.
func repairFault(f *fault, ts *monitoringpb.TimeSeries, limits rule.Limits) string {
	if f.point == WholeSeries {
		return repairSeries(&f.Finding, ts, limits)
	}
	p := ts.Points[f.point]
	switch f.Rule {
	case rule.GaugeInterval, rule.IntervalEmpty:
		return Interval(f.Rule, ts.MetricKind, p.Interval)
	case rule.InvalidUTF8, rule.StringLength:
		if value, ok := p.Value.Value.(*monitoringpb.TypedValue_StringValue); ok {
			return repairText(f.Rule, "the string value", &value.StringValue, limits.StringLength)
		}
		return ""
	}
	return repairDistribution(f.Rule, p.Value.GetDistributionValue(), limits.Buckets)
}
