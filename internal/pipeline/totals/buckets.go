package totals

import (
	"math"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
)

// bounds returns the number of a histogram's bounds. It has one bucket more than that.
func (v *value) bounds() int {
	switch v.form {
	case explicit:
		return len(v.layout)
	case linear, exponential:
		return int(v.layout[0]) + 1
	case base2:
		return len(v.counts) - 1 // the last bucket also takes what is above it
	}
	return 0
}

// bound returns the upper bound of bucket i.
func (v *value) bound(i int) float64 {
	switch v.form {
	case linear:
		return v.layout[2] + v.layout[1]*float64(i)
	case exponential:
		return v.layout[2] * math.Pow(v.layout[1], float64(i))
	case base2:
		return math.Pow(growthAt(v.scale), float64(v.offset+int64(i)))
	}
	return v.layout[i]
}

func growthAt(scale int64) float64 { return math.Exp2(math.Exp2(-float64(scale))) }

// typical returns a number inside bucket i.
func (v *value) typical(i int) float64 {
	switch last := v.bounds() - 1; {
	case v.form == base2 && i == 0:
		return 0
	case v.form == base2 || i > 0 && i <= last:
		return v.bound(i-1)/2 + v.bound(i)/2
	case i == 0:
		return math.Nextafter(v.bound(0), math.Inf(-1))
	default:
		return math.Nextafter(v.bound(last), math.Inf(1))
	}
}

// rebucket puts a histogram into the buckets of another. Each of its buckets goes where its
// middle falls, which is exact if it has every bound of the other.
func (v *value) rebucket(like *value) {
	var counts []int64
	if like.form != bucketless {
		counts = make([]int64, like.bounds()+1)
		put := func(at float64, n int64) {
			counts[sort.Search(like.bounds(), func(i int) bool { return at <= like.bound(i) })] += n
		}
		if v.form == bucketless && v.count > 0 {
			put(v.sum/float64(v.count), v.count)
		}
		for i, n := range v.counts {
			put(v.typical(i), n)
		}
	}
	v.form, v.layout, v.counts, v.scale, v.offset = like.form, append(v.layout[:0], like.layout...), counts, like.scale, like.offset
}

// coarsenTo gives v the explicit bounds of another histogram, if it has them all. It reports
// whether it did.
func (v *value) coarsenTo(other *value) bool {
	lacks := func(bound float64) bool { return !slices.Contains(v.layout, bound) }
	return v.form == explicit && other.form == explicit && !slices.ContainsFunc(other.layout, lacks) && v.convertTo(other)
}

// layoutHash is never 0.
func (v *value) layoutHash() uint64 {
	e := state.Encoder{byte(v.form)}
	for _, f := range v.layout {
		e = e.Float(f)
	}
	return xxh3.Hash(e) | 1
}

// last returns the index of a base2 histogram's last bucket.
func (v *value) last() int64 { return v.offset + int64(len(v.counts)) - 2 }

// scaleDown lowers the scale of a base2 histogram.
func (v *value) scaleDown(steps int64) {
	positive, offset := series.JoinBuckets(v.counts[1:], v.offset, steps)
	v.counts, v.scale, v.offset = v.counts[:1+len(positive)], v.scale-steps, offset
}

// align gives two base2 histograms the same scale and the same first bucket. Together
// they then span at most maxFinite buckets.
func (v *value) align(other *value, maxFinite int) {
	switch {
	case len(other.counts) == 1:
		return
	case len(v.counts) == 1:
		v.scale, v.offset = other.scale, other.offset
		return
	}
	scale := min(v.scale, other.scale)
	v.scaleDown(v.scale - scale)
	other.scaleDown(other.scale - scale)
	steps := series.StepsToFit(min(v.offset, other.offset), max(v.last(), other.last()), maxFinite)
	v.scaleDown(steps)
	other.scaleDown(steps)
	first := min(v.offset, other.offset)
	for _, h := range [...]*value{v, other} {
		h.counts, h.offset = slices.Insert(h.counts, 1, make([]int64, h.offset-first)...), first
	}
}
