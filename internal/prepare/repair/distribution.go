package repair

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"google.golang.org/genproto/googleapis/api/distribution"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

func repairDistribution(id rule.ID, d *distribution.Distribution, maxBuckets int) string {
	switch id {
	case rule.BucketOptions:
		return addBound(d)
	case rule.BucketLimit:
		return mergeBuckets(d, int64(maxBuckets))
	case rule.BucketSum:
		return recount(d)
	case rule.BucketCounts:
		return trimCounts(d)
	case rule.DistributionStats:
		if d.Count != 0 || d.Mean == 0 && d.SumOfSquaredDeviation == 0 || slices.ContainsFunc(d.BucketCounts, isNotZero) {
			return ""
		}
		d.Mean, d.SumOfSquaredDeviation = 0, 0
		return "set the mean and the deviation of a distribution with no samples to 0"
	case rule.ExemplarOrder:
		slices.SortStableFunc(d.Exemplars, func(a, b *distribution.Distribution_Exemplar) int { return cmp.Compare(a.Value, b.Value) })
		return "sorted the exemplars by value"
	case rule.DistributionRange:
		d.Range = nil
		return "dropped the distribution's range"
	}
	return ""
}

func isNotZero(n int64) bool { return n != 0 }

func finiteBuckets(d *distribution.Distribution) int64 {
	linear, exponential, explicit := check.BucketsOf(d)
	return max(int64(linear.GetNumFiniteBuckets()), int64(exponential.GetNumFiniteBuckets()), int64(len(explicit.GetBounds()))-1)
}

// trimCounts drops the counts past the overflow bucket, if they are all 0.
func trimCounts(d *distribution.Distribution) string {
	buckets := finiteBuckets(d) + 2
	if d.BucketOptions == nil || int64(len(d.BucketCounts)) <= buckets || slices.ContainsFunc(d.BucketCounts[buckets:], isNotZero) {
		return ""
	}
	d.BucketCounts = d.BucketCounts[:buckets]
	return "dropped the empty counts past the last bucket"
}

// total adds up counts, unless one is negative or the sum overflows.
func total(counts []int64) (sum int64, ok bool) {
	for _, n := range counts {
		if sum += n; n < 0 || sum < 0 {
			return 0, false
		}
	}
	return sum, true
}

func recount(d *distribution.Distribution) string {
	sum, ok := total(d.BucketCounts)
	if !ok || sum == 0 && (d.Mean != 0 || d.SumOfSquaredDeviation != 0) {
		return ""
	}
	message := fmt.Sprintf("set the count to %d, the sum of the buckets; it was %d", sum, d.Count)
	d.Count = sum
	return message
}

// addBound uses 0 whatever the samples are, so that a series' buckets stay the same.
func addBound(d *distribution.Distribution) string {
	linear, exponential, explicit := check.BucketsOf(d)
	if linear != nil || exponential != nil || len(explicit.GetBounds()) > 0 || len(d.BucketCounts) > 1 {
		return ""
	}
	samples := d.Count
	if len(d.BucketCounts) == 1 {
		samples = d.BucketCounts[0]
	}
	d.BucketOptions = &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_ExplicitBuckets{
		ExplicitBuckets: &distribution.Distribution_BucketOptions_Explicit{Bounds: []float64{0}},
	}}
	d.BucketCounts = []int64{0, samples}
	if d.Mean < 0 {
		d.BucketCounts = []int64{samples, 0}
	}
	return "gave the histogram the bound 0"
}

// mergeBuckets keeps only boundaries that were there before, so every sample stays
// in a bucket that covers it. What does not divide evenly joins the overflow.
func mergeBuckets(d *distribution.Distribution, maxBuckets int64) string {
	linear, exponential, explicit := check.BucketsOf(d)
	finite, room := finiteBuckets(d), maxBuckets-2
	if _, ok := total(d.BucketCounts); !ok || room < 1 || int64(len(d.BucketCounts)) > finite+2 {
		return ""
	}

	stride := (finite + room - 1) / room
	merged := finite / stride
	// boundary maps a new boundary to the old one that it is.
	boundary := func(i int64) int64 { return i * stride }
	switch {
	case linear != nil:
		width := linear.Width * float64(stride)
		if math.IsInf(width, 0) {
			return ""
		}
		linear.NumFiniteBuckets, linear.Width = int32(merged), width
	case exponential != nil:
		growth := math.Pow(exponential.GrowthFactor, float64(stride))
		if math.IsInf(growth, 0) {
			return ""
		}
		exponential.NumFiniteBuckets, exponential.GrowthFactor = int32(merged), growth
	default:
		merged, boundary = room, func(i int64) int64 { return i * finite / room }
		for i := range merged + 1 {
			explicit.Bounds[i] = explicit.Bounds[boundary(i)]
		}
		explicit.Bounds = explicit.Bounds[:merged+1]
	}

	var counts []int64
	for old, n := range d.BucketCounts {
		// Bucket i ends at boundary i; the overflow has no end.
		if last := int64(len(counts)) - 1; last < 0 || last <= merged && int64(old) > boundary(last) {
			counts = append(counts, 0)
		}
		counts[len(counts)-1] += n
	}
	d.BucketCounts = counts
	return fmt.Sprintf("merged %d buckets into %d", finite+2, merged+2)
}
