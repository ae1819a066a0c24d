package check

import (
	"fmt"
	"math"
	"strings"

	"google.golang.org/genproto/googleapis/api/distribution"

	"github.com/tsgate/tsgate/internal/rule"
)

func (s *Scanner) checkDistribution(d *distribution.Distribution) {
	buckets := s.checkBucketOptions(d)
	if s.checkStats(d) {
		s.checkBucketCounts(d, buckets)
	}
	s.checkExemplars(d)
	if d.Range != nil {
		s.warn(rule.DistributionRange, s.distributionField("range"),
			fmt.Sprintf("the distribution has a range, %g to %g, which the service does not keep", d.Range.Min, d.Range.Max))
	}
}

func (s *Scanner) distributionField(name string) string {
	return pointField(s.point, "value.distribution_value."+name)
}

func (s *Scanner) refuseDistribution(id rule.ID, field, message, reason string) {
	s.refuse(id, s.distributionField(field), message, invalid(pointField(s.point, "distributionValue"), "Distribution "+reason))
}

// checkStats reports whether the count can be compared with the buckets.
func (s *Scanner) checkStats(d *distribution.Distribution) bool {
	switch deviation := d.SumOfSquaredDeviation; {
	case d.Count < 0:
		s.refuseDistribution(rule.DistributionStats, "count", fmt.Sprintf("the count is %d, and cannot be negative", d.Count),
			fmt.Sprintf("value has a negative |count| of %d.", d.Count))
		return false
	case !isFinite(d.Mean):
		s.refuseDistribution(rule.DistributionStats, "mean", fmt.Sprintf("the mean is %g, and must be finite", d.Mean),
			"value with a non-finite |mean| of "+strings.ToLower(strings.TrimPrefix(fmt.Sprint(d.Mean), "+"))+".")
	case d.Count == 0 && hasSamples(d.BucketCounts):
		// The count is what is wrong, and bucket-sum says so.
	case d.Count == 0 && d.Mean != 0:
		s.refuseDistribution(rule.DistributionStats, "mean", fmt.Sprintf("the count is 0, so the mean must be 0, not %g", d.Mean),
			fmt.Sprintf("value with |count| of 0 has a non-zero |mean| value of %g.", d.Mean))
	case d.Count == 0 && deviation != 0:
		s.refuseDistribution(rule.DistributionStats, "sum_of_squared_deviation",
			fmt.Sprintf("the count is 0, so the sum of squared deviation must be 0, not %g", deviation),
			fmt.Sprintf("value with a |count| of 0 has a non-zero |sum_of_squared_deviation| value of %g.", deviation))
	case deviation < 0 || !isFinite(deviation):
		s.warn(rule.DistributionStats, s.distributionField("sum_of_squared_deviation"),
			fmt.Sprintf("the sum of squared deviation is %g, and should be finite and not negative", deviation))
	}
	return true
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func hasSamples(counts []int64) bool {
	for _, n := range counts {
		if n > 0 {
			return true
		}
	}
	return false
}

// checkBucketCounts checks the counts. buckets is their number by the options, or 0 if the
// options are malformed.
func (s *Scanner) checkBucketCounts(d *distribution.Distribution, buckets int64) {
	const field = "bucket_counts"
	if n := int64(len(d.BucketCounts)); buckets > 0 && n > buckets {
		s.refuseDistribution(rule.BucketCounts, field, fmt.Sprintf("there are %d bucket counts, but the options define %d buckets", n, buckets),
			fmt.Sprintf("value has %d |bucket_counts| fields, which is more than the %d buckets allowed by the bucketing options.", n, buckets))
		return
	}
	var sum int64
	overflowed := false
	for i, n := range d.BucketCounts {
		if n < 0 {
			s.refuseDistribution(rule.BucketCounts, fmt.Sprintf("%s[%d]", field, i), fmt.Sprintf("bucket %d has the count %d, and cannot be negative", i, n),
				fmt.Sprintf("bucket_counts(%d) has a negative count.", i))
			return
		}
		sum += n
		overflowed = overflowed || sum < 0
	}
	switch {
	case sum == d.Count && !overflowed:
	case len(d.BucketCounts) > 0:
		total := fmt.Sprint(sum)
		if overflowed {
			total = fmt.Sprint("more than ", int64(math.MaxInt64))
		}
		s.refuseDistribution(rule.BucketSum, "count", fmt.Sprintf("the bucket counts add up to %s, but the count is %d", total, d.Count),
			fmt.Sprintf("value has |bucket_counts| fields that sum to %s which does not equal the |count| field value of %d.", total, d.Count))
	case buckets > 0:
		s.warn(rule.BucketSum, s.distributionField(field), fmt.Sprintf("the count is %d, but there are no bucket counts", d.Count))
	}
}
