package otlp

import (
	"math"
	"slices"
)

type valueKind uint8

const (
	noKind valueKind = iota
	integerKind
	doubleKind
	boolKind
	summaryKind
	explicitKind
	exponentialKind
)

// value is a data point's value, in a form that can be added and subtracted.
type value struct {
	kind valueKind
	// For a summary or a histogram, integer is the count and double is the sum.
	integer int64
	double  float64
	buckets *buckets
}

func integerValue(n int64) value  { return value{kind: integerKind, integer: n} }
func doubleValue(f float64) value { return value{kind: doubleKind, double: f} }

// buckets holds a histogram's counts.
type buckets struct {
	// In an exponential histogram, counts[0] has the values that are not positive, and
	// counts[1+i] is the bucket with the index offset+i.
	counts        []int64
	bounds        []float64
	scale, offset int64
}

// clone returns a value that shares nothing with v.
func (v value) clone() value {
	if b := v.buckets; b != nil {
		v.buckets = &buckets{slices.Clone(b.counts), slices.Clone(b.bounds), b.scale, b.offset}
	}
	return v
}

// set makes v equal to a value of the same kind, and keeps v's own memory for the counts.
func (v *value) set(to value) {
	v.integer, v.double = to.integer, to.double
	if b := v.buckets; b != nil {
		b.counts, b.scale, b.offset = append(b.counts[:0], to.buckets.counts...), to.buckets.scale, to.buckets.offset
	}
}

// zero returns an empty value with the same layout as v.
func (v value) zero() value {
	zero := v.clone()
	zero.integer, zero.double = 0, 0
	if zero.buckets != nil {
		clear(zero.buckets.counts)
	}
	return zero
}

// sameLayout reports whether two values have the same kind, and the same bounds or scale.
func (v value) sameLayout(other value) bool {
	return v.kind == other.kind &&
		(v.buckets == nil || v.buckets.scale == other.buckets.scale && slices.Equal(v.buckets.bounds, other.buckets.bounds))
}

// add adds a delta, whose buckets it may change. An exponential histogram is scaled
// down to at most maxFinite buckets. If the two cannot be added, add reports false
// and changes nothing.
func (v *value) add(delta value, maxFinite int) bool {
	integer, double := v.integer+delta.integer, v.double+delta.double
	overflows := (integer < v.integer) != (delta.integer < 0) || math.IsInf(double, 0)
	if overflows || v.kind != delta.kind || v.kind == explicitKind && !v.sameLayout(delta) {
		return false
	}
	v.integer, v.double = integer, double
	switch v.kind {
	case explicitKind:
		for i, n := range delta.buckets.counts {
			v.buckets.counts[i] += n
		}
	case exponentialKind:
		v.buckets.merge(delta.buckets, maxFinite)
	}
	return true
}

// covers reports whether no count of v is below that of base, which has the same layout.
func (v value) covers(base value) bool {
	if v.buckets == nil {
		return true
	}
	for i, n := range base.buckets.counts {
		if j, ok := v.buckets.align(base.buckets, i); n != 0 && (!ok || v.buckets.counts[j] < n) {
			return false
		}
	}
	return true
}

// subtract takes away a value that v covers.
func (v *value) subtract(base value) {
	v.integer -= base.integer
	v.double -= base.double
	if v.buckets == nil {
		return
	}
	for i, n := range base.buckets.counts {
		if j, ok := v.buckets.align(base.buckets, i); ok {
			v.buckets.counts[j] -= n
		}
	}
}

// align returns the position in b of the bucket at position i in other, and whether b has it.
func (b *buckets) align(other *buckets, i int) (int64, bool) {
	if i == 0 {
		return 0, len(b.counts) > 0
	}
	j := int64(i) + other.offset - b.offset
	return j, 0 < j && j < int64(len(b.counts))
}

// finite returns the number of an exponential histogram's positive buckets.
func (b *buckets) finite() int64 { return int64(len(b.counts)) - 1 }

// last returns the index of the last positive bucket.
func (b *buckets) last() int64 { return b.offset + b.finite() - 1 }

// scaleDown lowers the scale by steps. Each step joins neighbouring buckets in pairs.
func (b *buckets) scaleDown(steps int64) {
	if steps == 0 {
		return
	}
	offset, positive, size := b.offset>>steps, b.counts[1:], int64(0)
	for i, n := range positive {
		to := (b.offset+int64(i))>>steps - offset
		positive[i] = 0
		positive[to] += n
		size = to + 1
	}
	b.counts, b.scale, b.offset = b.counts[:1+size], b.scale-steps, offset
}

// stepsToFit returns how far to scale down for the indexes from first to last to fit
// in maxFinite buckets. The indexes -1 and 0 never join, so two buckets always fit.
func stepsToFit(first, last int64, maxFinite int) (steps int64) {
	for last>>steps-first>>steps >= int64(max(maxFinite, 2)) {
		steps++
	}
	return steps
}

// fit scales an exponential histogram down to at most maxFinite positive buckets.
func (b *buckets) fit(maxFinite int) { b.scaleDown(stepsToFit(b.offset, b.last(), maxFinite)) }

// merge adds another exponential histogram, which it may scale down.
func (b *buckets) merge(other *buckets, maxFinite int) {
	b.counts[0] += other.counts[0]
	if other.finite() == 0 {
		return
	}
	if b.finite() == 0 {
		b.counts, b.scale, b.offset = append(b.counts, other.counts[1:]...), other.scale, other.offset
		return
	}
	scale := min(b.scale, other.scale)
	b.scaleDown(b.scale - scale)
	other.scaleDown(other.scale - scale)
	steps := stepsToFit(min(b.offset, other.offset), max(b.last(), other.last()), maxFinite)
	b.scaleDown(steps)
	other.scaleDown(steps)

	if before := b.offset - other.offset; before > 0 {
		b.counts, b.offset = slices.Insert(b.counts, 1, make([]int64, before)...), other.offset
	}
	if after := other.last() - b.last(); after > 0 {
		b.counts = append(b.counts, make([]int64, after)...)
	}
	for i, n := range other.counts[1:] {
		b.counts[1+other.offset-b.offset+int64(i)] += n
	}
}
