package totals

import (
	"math"
	"slices"

	"github.com/tsgate/tsgate/internal/state"
)

// form is the type of a value. The numbers are stored.
type form uint8

const (
	noValue form = iota
	integer
	double
	// The rest are histograms. A bucketless one has only a count and a sum.
	bucketless
	explicit
	linear
	exponential
	base2
)

// A value is a number or a histogram, in a form that can be added and subtracted. Its
// methods reuse its slices, so values must not share them.
type value struct {
	form form
	// count is an integer, or a histogram's count. sum is a double, or a histogram's sum.
	count int64
	sum   float64
	// deviation is a histogram's sum of squared deviation.
	deviation float64

	// layout is the bounds of explicit buckets. For linear and exponential ones, it is the
	// number of finite buckets and then the two parameters.
	layout []float64
	// counts may leave out empty buckets at the end. In base2, counts[0] has the values that
	// are not positive, and counts[1+i] is the bucket with the index offset+i.
	counts        []int64
	scale, offset int64
}

func (v *value) isHistogram() bool { return v.form >= bucketless }

// magnitude is a number, or a histogram's count.
func (v *value) magnitude() float64 {
	if v.form == double {
		return v.sum
	}
	return float64(v.count)
}

func (v *value) isFinite() bool { return !math.IsNaN(v.sum) && !math.IsInf(v.sum, 0) }

func (v *value) set(to *value) {
	layout, counts := v.layout[:0], v.counts[:0]
	layout, counts = append(layout, to.layout...), append(counts, to.counts...)
	*v = *to
	v.layout, v.counts = layout, counts
}

func (v *value) reset(f form) { *v = value{form: f, layout: v.layout[:0], counts: v.counts[:0]} }

func (v *value) equal(other *value) bool {
	return v.sameLayout(other) && v.count == other.count && v.sum == other.sum &&
		v.scale == other.scale && v.offset == other.offset && slices.Equal(v.counts, other.counts)
}

// sameLayout reports whether two values can be added with no change of form or bounds.
func (v *value) sameLayout(other *value) bool {
	return v.form == other.form && slices.Equal(v.layout, other.layout)
}

// isBelow reports whether a number, or a histogram's count, is less than another's.
func (v *value) isBelow(other *value) bool {
	if v.form != double && other.form != double {
		return v.count < other.count
	}
	return v.magnitude() < other.magnitude()
}

// hasBucketBelow reports whether any bucket is less than the same one of another histogram.
func (v *value) hasBucketBelow(other *value) bool {
	if v.form == base2 || !v.sameLayout(other) {
		return false
	}
	for i, n := range other.counts {
		if n > 0 && (i >= len(v.counts) || v.counts[i] < n) {
			return true
		}
	}
	return false
}

// convertTo gives v the form and the bounds of another value, if that keeps its count and
// its sum. It reports whether it could.
func (v *value) convertTo(other *value) bool {
	switch {
	case v.sameLayout(other):
	case v.isHistogram() != other.isHistogram():
		return false
	case v.isHistogram():
		v.rebucket(other)
	case other.form == double:
		v.form, v.count, v.sum = double, 0, float64(v.count)
	case v.sum != math.Trunc(v.sum) || math.Abs(v.sum) >= 1<<63:
		return false
	default:
		v.form, v.count, v.sum = integer, int64(v.sum), 0
	}
	return true
}

// add adds a value of the same layout, whose buckets it may change. It reports false, and
// changes nothing, if the result would overflow.
func (v *value) add(more *value, maxFinite int) bool {
	count, sum := v.count+more.count, v.sum+more.sum
	if (count < v.count) != (more.count < 0) || math.IsInf(sum, 0) {
		return false
	}
	if v.deviation != 0 || more.deviation != 0 {
		v.deviation += more.deviation + deviationBetween(v, more)
	}
	v.count, v.sum = count, sum
	if v.form == base2 {
		v.align(more, maxFinite)
	}
	v.extend(len(more.counts))
	for i, n := range more.counts {
		v.counts[i] += n
	}
	return true
}

// subtract takes away an earlier value of the same layout, whose buckets it may change.
func (v *value) subtract(earlier *value, maxFinite int) {
	v.count, v.sum = v.count-earlier.count, v.sum-earlier.sum
	if !v.isHistogram() {
		return
	}
	if v.deviation = max(0, v.deviation-earlier.deviation-deviationBetween(v, earlier)); v.count == 0 {
		v.sum, v.deviation = 0, 0
	}
	if v.form == base2 {
		v.align(earlier, maxFinite)
	}
	// A bucket can fall while the count rises, as when a zero bucket widens. The count decides.
	excess := -v.count
	for i := range v.counts {
		if i < len(earlier.counts) {
			v.counts[i] = max(0, v.counts[i]-earlier.counts[i])
		}
		excess += v.counts[i]
	}
	for i := 0; excess > 0 && i < len(v.counts); i++ {
		taken := min(excess, v.counts[i])
		v.counts[i], excess = v.counts[i]-taken, excess-taken
	}
}

// deviationBetween is what the distance between two histograms' means adds to the
// deviation of their sum.
func deviationBetween(a, b *value) float64 {
	if a.count <= 0 || b.count <= 0 {
		return 0
	}
	m, n := float64(a.count), float64(b.count)
	distance := a.sum/m - b.sum/n
	return distance * distance * m * n / (m + n)
}

// extend gives v at least n counts.
func (v *value) extend(n int) {
	for len(v.counts) < n {
		v.counts = append(v.counts, 0)
	}
}

func (v *value) encode(e state.Encoder) state.Encoder {
	switch e = e.Byte(byte(v.form)); v.form {
	case noValue:
		return e
	case integer:
		return e.Int(v.count)
	case double:
		return e.Float(v.sum)
	}
	e = e.Int(v.count).Float(v.sum).Float(v.deviation).Int(v.scale).Int(v.offset).Uint(uint64(len(v.layout)))
	for _, f := range v.layout {
		e = e.Float(f)
	}
	e = e.Uint(uint64(len(v.counts)))
	for _, n := range v.counts {
		e = e.Uint(uint64(n))
	}
	return e
}

func (v *value) decode(d *state.Decoder) {
	switch v.reset(form(d.Byte())); v.form {
	case noValue:
	case integer:
		v.count = d.Int()
	case double:
		v.sum = d.Float()
	default:
		v.count, v.sum, v.deviation, v.scale, v.offset = d.Int(), d.Float(), d.Float(), d.Int(), d.Int()
		for range d.Len() {
			v.layout = append(v.layout, d.Float())
		}
		for range d.Len() {
			v.counts = append(v.counts, int64(d.Uint()))
		}
	}
}
