package series

import "google.golang.org/genproto/googleapis/api/distribution"

// JoinBuckets lowers the scale of a base-2 exponential histogram, in place. Each step joins
// neighbouring buckets in pairs. offset is the index of the first bucket.
func JoinBuckets(counts []int64, offset, steps int64) (joined []int64, newOffset int64) {
	if steps == 0 {
		return counts, offset
	}
	newOffset, size := offset>>steps, int64(0)
	for i, n := range counts {
		to := (offset+int64(i))>>steps - newOffset
		counts[i] = 0
		counts[to] += n
		size = to + 1
	}
	return counts[:size], newOffset
}

// StepsToFit returns how far to lower the scale for the indexes from first to last to fit
// in maxFinite buckets. The indexes -1 and 0 never join, so two buckets always fit.
func StepsToFit(first, last int64, maxFinite int) (steps int64) {
	for last>>steps-first>>steps >= int64(max(maxFinite, 2)) {
		steps++
	}
	return steps
}

// EstimateDeviation returns the sum of squared deviation that Google gives a Prometheus
// histogram: each value is put in the middle of its bucket. The first bucket starts at 0, and
// the last bucket's middle is the last bound.
func EstimateDeviation(d *distribution.Distribution, bounds []float64) (sum float64) {
	if len(bounds) == 0 {
		return 0
	}
	var lower float64
	for i, n := range d.BucketCounts {
		upper := bounds[min(i, len(bounds)-1)]
		if n != 0 {
			distance := (lower+upper)/2 - d.Mean
			sum += float64(n) * distance * distance
		}
		lower = upper
	}
	return sum
}
