package repair

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/series"
)

// A measure is a unit of time, in nanoseconds, or of size, in bits.
type measure struct {
	isTime bool
	size   float64
}

// measures has the symbols of UCUM, which the service and OpenTelemetry use, and the words that
// people write in their place. KB and MB are left out, since they mean two things.
var measures = func() map[string]measure {
	all := map[string]measure{}
	for names, size := range map[string]float64{
		"ns nanosecond nanoseconds": 1, "us µs μs microsecond microseconds": 1e3, "ms millisecond milliseconds": 1e6,
		"s sec second seconds": 1e9, "min minute minutes": 60e9, "h hour hours": 3600e9, "d day days": 86400e9,
	} {
		for name := range strings.FieldsSeq(names) {
			all[name] = measure{true, size}
		}
	}
	for prefix, size := range map[string]float64{
		"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50,
	} {
		all[prefix+"bit"], all[prefix+"By"] = measure{size: size}, measure{size: 8 * size}
		if strings.HasSuffix(prefix, "i") {
			all[prefix+"B"] = all[prefix+"By"]
		}
	}
	all["bits"], all["byte"], all["bytes"] = all["bit"], all["By"], all["By"]
	return all
}()

// An annotation, as in By{sent} or {order}, is a comment.
var annotation = regexp.MustCompile(`\{[^}]*\}`)

// splitUnit returns what a unit counts and what it is divided by, as in By/s.
func splitUnit(unit string) (counted, per string) {
	if strings.Contains(unit, "{") {
		unit = annotation.ReplaceAllString(unit, "")
	}
	if counted, per, _ = strings.Cut(unit, "/"); counted == "1" {
		counted = ""
	}
	return counted, per
}

// IsConvertible reports whether a unit is one of time or of size.
func IsConvertible(unit string) bool {
	counted, _, _ := strings.Cut(unit, "/")
	counted, _, _ = strings.Cut(counted, "{")
	return measures[counted].size != 0
}

// A Factor converts numbers from one unit to another. It either multiplies or divides, because a
// fraction such as 0.001 is not exact.
type Factor struct{ times, over float64 }

// FactorBetween reports false if the units measure different things.
func FactorBetween(from, to string) (Factor, bool) {
	from, fromPer := splitUnit(from)
	to, toPer := splitUnit(to)
	switch a, b := measures[from], measures[to]; {
	case fromPer != toPer:
	case from == to:
		return Factor{1, 1}, true
	case a.size == 0 || b.size == 0 || a.isTime != b.isTime:
	case a.size >= b.size:
		return Factor{a.size / b.size, 1}, true
	default:
		return Factor{1, b.size / a.size}, true
	}
	return Factor{}, false
}

// IsOne reports whether the two units were spellings of one.
func (f Factor) IsOne() bool { return f.times == f.over }

func (f Factor) of(x float64) float64 { return x * f.times / f.over }

// ofBound drops the error of rounding, so that the bounds of two writers still match.
func (f Factor) ofBound(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f.of(x), 'e', 14, 64), 64)
	return rounded
}

// Series returns a copy of a series with one point, in another unit. It returns nil if the value
// has no unit. An integer becomes a double, unless every integer converts to a whole number.
func (f Factor) Series(ts *monitoringpb.TimeSeries, unit string) *monitoringpb.TimeSeries {
	given, value := ts.Points[0].GetValue(), new(monitoringpb.TypedValue)
	switch check.TypeOf(given) {
	case integer:
		n := given.GetInt64Value()
		if scaled := f.of(float64(n)); f.over == 1 && IsWhole(f.times) && math.Abs(scaled) < 1<<62 {
			value.Value = &monitoringpb.TypedValue_Int64Value{Int64Value: n * int64(f.times)}
		} else {
			value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: scaled}
		}
	case double:
		value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: f.of(given.GetDoubleValue())}
	default:
		if given.GetDistributionValue() == nil {
			return nil
		}
		value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: f.distribution(given.GetDistributionValue())}
	}
	out := series.WithPoints(ts, &monitoringpb.Point{Interval: ts.Points[0].Interval, Value: value})
	out.Unit, out.ValueType = unit, check.TypeOf(value)
	return out
}

func (f Factor) distribution(given *distribution.Distribution) *distribution.Distribution {
	d := proto.CloneOf(given)
	d.Mean, d.SumOfSquaredDeviation = f.of(d.Mean), f.of(f.of(d.SumOfSquaredDeviation))
	if r := d.Range; r != nil {
		r.Min, r.Max = f.of(r.Min), f.of(r.Max)
	}
	for _, e := range d.Exemplars {
		e.Value = f.of(e.Value)
	}
	linear, exponential, explicit := check.BucketsOf(d)
	if linear != nil {
		linear.Width, linear.Offset = f.ofBound(linear.Width), f.ofBound(linear.Offset)
	}
	if exponential != nil {
		exponential.Scale = f.ofBound(exponential.Scale)
	}
	for i, bound := range explicit.GetBounds() {
		explicit.Bounds[i] = f.ofBound(bound)
	}
	return d
}
