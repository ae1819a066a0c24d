package check

import (
	"fmt"
	"math"

	"google.golang.org/genproto/googleapis/api/distribution"

	"github.com/tsgate/tsgate/internal/rule"
)

// BucketsOf returns a distribution's bucket options, of which at most one is set.
// Unlike the generated getters, it survives a nil oneof wrapper.
func BucketsOf(d *distribution.Distribution) (
	linear *distribution.Distribution_BucketOptions_Linear,
	exponential *distribution.Distribution_BucketOptions_Exponential,
	explicit *distribution.Distribution_BucketOptions_Explicit,
) {
	switch o := d.GetBucketOptions().GetOptions().(type) {
	case *distribution.Distribution_BucketOptions_LinearBuckets:
		if o != nil {
			linear = o.LinearBuckets
		}
	case *distribution.Distribution_BucketOptions_ExponentialBuckets:
		if o != nil {
			exponential = o.ExponentialBuckets
		}
	case *distribution.Distribution_BucketOptions_ExplicitBuckets:
		if o != nil {
			explicit = o.ExplicitBuckets
		}
	}
	return linear, exponential, explicit
}

func bucketKind(d *distribution.Distribution) string {
	switch linear, exponential, _ := BucketsOf(d); {
	case linear != nil:
		return "linear_buckets"
	case exponential != nil:
		return "exponential_buckets"
	}
	return "explicit_buckets"
}

// checkBucketOptions returns the number of buckets, underflow and overflow
// included, or 0 if the options are malformed.
func (s *Scanner) checkBucketOptions(d *distribution.Distribution) int64 {
	var finite int64
	switch linear, exponential, explicit := BucketsOf(d); {
	case linear != nil:
		finite = int64(linear.NumFiniteBuckets)
		if !s.above(d, "num_finite_buckets", float64(finite), 0) || !s.above(d, "width", linear.Width, 0) {
			return 0
		}
	case exponential != nil:
		finite = int64(exponential.NumFiniteBuckets)
		if !s.above(d, "num_finite_buckets", float64(finite), 0) ||
			!s.above(d, "growth_factor", exponential.GrowthFactor, 1) || !s.above(d, "scale", exponential.Scale, 0) {
			return 0
		}
	case explicit != nil:
		finite = int64(len(explicit.Bounds)) - 1
		if !s.checkBounds(explicit.Bounds) {
			return 0
		}
	default:
		s.refuse(rule.BucketOptions, s.distributionField("bucket_options"), "the distribution has no bucket options",
			invalid(pointField(s.point, "value"), "Bucket options must be specified for Distribution metric"))
		return 0
	}

	buckets := finite + 2
	if limit := int64(s.limits.Buckets); buckets > limit {
		// Whether the service counts all buckets, the finite ones or the counts sent is not stated.
		certain := finite > limit && int64(len(d.BucketCounts)) > limit
		s.refuseUnlessLenient(!certain, rule.BucketLimit, s.distributionField("bucket_options"),
			fmt.Sprintf("the distribution has %d buckets, underflow and overflow included; the limit is %d", buckets, limit),
			invalid(pointField(s.point, "value"), "Distribution metric has too many buckets."))
	}
	return buckets
}

func (s *Scanner) above(d *distribution.Distribution, name string, value, floor float64) bool {
	if value > floor {
		return true
	}
	options := "bucket_options." + bucketKind(d)
	s.refuseDistribution(rule.BucketOptions, options+"."+name, fmt.Sprintf("%s is %g, and must be above %g", name, value, floor),
		fmt.Sprintf("|%s| has a |%s| of %g which is not greater than %.1f.", options, name, value, floor))
	return false
}

func (s *Scanner) checkBounds(bounds []float64) bool {
	const field = "bucket_options.explicit_buckets.bounds"
	if len(bounds) == 0 {
		s.refuseDistribution(rule.BucketOptions, field, "the explicit buckets have no bound; they need at least one",
			"|explicit_buckets.bounds| does not have at least one entry.")
		return false
	}
	for i := 1; i < len(bounds); i++ {
		if bounds[i] > bounds[i-1] {
			continue
		}
		s.refuseDistribution(rule.BucketOptions, fmt.Sprintf("%s[%d]", field, i),
			fmt.Sprintf("bound %d is %g, and must be above the %g before it", i, bounds[i], bounds[i-1]),
			fmt.Sprintf("|explicit_buckets.bounds| entry %d has a value of %g which is less than the value of entry %d which is %g", i, bounds[i], i-1, bounds[i-1]))
		return false
	}
	if first, last := bounds[0], bounds[len(bounds)-1]; !isFinite(first) || math.IsInf(last, 0) {
		s.warn(rule.BucketOptions, s.distributionField(field),
			fmt.Sprintf("the bounds run from %g to %g; the underflow and overflow buckets already reach infinity", first, last))
	}
	return true
}
