// Package repair corrects the faults of a series that have one obvious fix.
//
// It acts only on findings, so it never changes what is valid. It works on a copy, so it
// never changes the caller's message.
//
// A repair depends on nothing but the series, and two series that differ still differ after it.
// Whatever it takes out of an identity, it keeps in another label or as a hash.
package repair

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// WholeSeries is the Point of a change that is not to one point.
const WholeSeries = -1

// maxPasses covers the longest chain of repairs: a label's move from the resource, its key's
// encoding, form and length, its value's encoding and length, and the number of labels.
const maxPasses = 8

// Change is one repair.
type Change struct {
	Point   int
	Rule    rule.ID
	Message string
}

// Rules is the set of rules to repair.
type Rules map[rule.ID]bool

// All returns every rule that has a repair.
func All() Rules {
	rules := Rules{}
	for _, r := range rule.All() {
		if r.Repair != "" {
			rules[r.ID] = true
		}
	}
	return rules
}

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

// ChooseWithoutPipeline is Choose for the batcher and the writer, which cannot make every repair.
func ChooseWithoutPipeline[ID ~string](ids []ID) (Rules, error) {
	if i := slices.IndexFunc(ids, needsPipeline); i >= 0 {
		return nil, fmt.Errorf("rule %s is repaired only by otelexporter and the tsgate command", ids[i])
	}
	return Choose(ids)
}

// WithoutPipeline returns those of the ids that ChooseWithoutPipeline takes. It is never nil.
func WithoutPipeline[ID ~string](ids []ID) []ID {
	return slices.DeleteFunc(append([]ID{}, ids...), needsPipeline)
}

func needsPipeline[ID ~string](id ID) bool { return rule.ID(id).Rule().RepairNeedsPipeline }

// IDs returns the ids of a set, sorted.
func IDs[ID ~string](rules Rules) (ids []ID) {
	for _, id := range slices.Sorted(maps.Keys(rules)) {
		ids = append(ids, ID(id))
	}
	return ids
}

// NeedScan reports whether [Rules.Series] can change anything. It cannot if the only rule
// is sampling-period, whose faults only a history shows.
func (rules Rules) NeedScan() bool {
	return len(rules) > 1 || len(rules) == 1 && !rules[rule.SamplingPeriod]
}

// AppliesToValid reports whether [Rules.Series] would change a point that has no error.
func (rules Rules) AppliesToValid(p *monitoringpb.Point) bool {
	return p.Value.GetDistributionValue().GetRange() != nil && rules[rule.DistributionRange]
}

// fault is a finding that may be repaired.
type fault struct {
	check.Finding
	point int
}

// A repairer changes one copy of a series.
type repairer struct {
	rules   Rules
	checker *check.Checker
	limits  rule.Limits
	ts      *monitoringpb.TimeSeries
}

// Series returns a repaired copy of ts, or ts itself if it made no change. The scanner
// must not mute warnings, because distribution-range is only ever a warning.
func (rules Rules) Series(s *check.Scanner, ts *monitoringpb.TimeSeries) (*monitoringpb.TimeSeries, []Change) {
	r := repairer{rules, s.Checker, s.Limits(), ts}
	var changes []Change
	for range maxPasses {
		faults := r.scan(s)
		if len(faults) > 0 && r.ts == ts {
			r.ts = proto.CloneOf(ts)
		}
		before := len(changes)
		for _, f := range faults {
			// Other repairs add labels, so packing waits for a pass that makes none.
			if f.Rule == rule.LabelCount && len(changes) > before {
				continue
			}
			if message := r.repair(&f); message != "" {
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
	return r.ts, changes
}

// scan returns the faults to repair, with label-count last.
func (r *repairer) scan(s *check.Scanner) []fault {
	if r.ts.GetMetric() == nil {
		return nil
	}
	var faults, last []fault
	collect := func(point int) {
		for _, f := range s.Take() {
			if f.Rule == rule.ResourceLabelMissing && r.rules[rule.ResourceLocation] && r.lacksClusterLocation() {
				f.Rule = rule.ResourceLocation
			}
			switch {
			case !r.rules[f.Rule] || f.Severity != rule.Error && !f.Rule.Rule().Advisory:
			case f.Rule == rule.LabelCount:
				last = append(last, fault{f, point})
			default:
				faults = append(faults, fault{f, point})
			}
		}
	}
	s.Series(0, r.ts)
	collect(WholeSeries)
	for i := range r.ts.Points {
		s.Point(i)
		collect(i)
	}
	return append(faults, last...)
}

// repair repairs one fault and says what it did, or returns "" if it cannot.
func (r *repairer) repair(f *fault) string {
	if f.point != WholeSeries {
		return r.point(f.Rule, r.ts.Points[f.point])
	}
	switch path, key, _ := f.Label(); {
	case f.Rule == rule.ResourceLabelMissing:
		return r.addResourceLabels()
	case f.Rule == rule.ResourceLabelUnknown:
		return r.moveToMetric(key)
	case f.Rule == rule.ResourceLocation:
		return r.makeGeneric()
	case f.Rule == rule.LabelCount:
		return r.packExcess()
	case path == "metric.labels":
		return r.label(f.Rule, r.ts.Metric.Labels, key)
	case path == "resource.labels":
		return r.label(f.Rule, r.ts.Resource.Labels, key)
	case path == "metadata.user_labels":
		return r.label(f.Rule, r.ts.Metadata.UserLabels, key)
	case path == "unit":
		return repairText(f.Rule, "the unit", &r.ts.Unit, 0)
	case path == "description":
		return repairText(f.Rule, "the description", &r.ts.Description, 0)
	}
	return ""
}

func (r *repairer) point(id rule.ID, p *monitoringpb.Point) string {
	switch id {
	case rule.GaugeInterval, rule.IntervalEmpty:
		return Interval(id, r.ts.MetricKind, p.Interval)
	case rule.InvalidUTF8, rule.StringLength:
		if value, ok := p.Value.Value.(*monitoringpb.TypedValue_StringValue); ok {
			return repairText(id, "the string value", &value.StringValue, r.limits.StringLength)
		}
		return ""
	case rule.ValueTypeMismatch:
		// The series contradicts itself. The descriptor then decides, as for any other point.
		if !isNumber(r.ts.ValueType) || !isNumber(check.TypeOf(p.Value)) {
			return ""
		}
		r.ts.ValueType = 0
		return "left out value_type, which is not the type of the point's number"
	}
	return repairDistribution(id, p.Value.GetDistributionValue(), r.limits.Buckets)
}

// repairText is for text that is no part of a series' identity.
func repairText(id rule.ID, what string, text *string, limit int) string {
	if id == rule.InvalidUTF8 {
		*text = strings.ToValidUTF8(*text, string(utf8.RuneError))
		return "replaced the invalid bytes in " + what
	}
	size := len(*text)
	*text = series.Truncate(*text, limit)
	return fmt.Sprintf("cut %s from %d bytes to %d", what, size, len(*text))
}
