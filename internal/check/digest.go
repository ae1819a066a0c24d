package check

import (
	"encoding/binary"
	"math"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/genproto/googleapis/api/distribution"
)

// digest hashes a value that has passed. A number is its own digest.
func (s *Scanner) digest(value *monitoringpb.TypedValue) uint64 {
	switch v := value.Value.(type) {
	case *monitoringpb.TypedValue_Int64Value:
		return uint64(v.Int64Value)
	case *monitoringpb.TypedValue_DoubleValue:
		return math.Float64bits(v.DoubleValue)
	case *monitoringpb.TypedValue_StringValue:
		return xxh3.HashString(v.StringValue)
	case *monitoringpb.TypedValue_DistributionValue:
		s.scratch = appendDistribution(s.scratch[:0], v.DistributionValue)
		return xxh3.Hash(s.scratch)
	}
	if value.GetBoolValue() {
		return 1
	}
	return 0
}

func appendDistribution(b []byte, d *distribution.Distribution) []byte {
	linear, exponential, explicit := BucketsOf(d)
	b = appendInts(b, d.Count, int64(linear.GetNumFiniteBuckets()), int64(exponential.GetNumFiniteBuckets()),
		int64(len(d.BucketCounts)), int64(len(explicit.GetBounds())))
	b = appendFloats(b, d.Mean, d.SumOfSquaredDeviation, d.Range.GetMin(), d.Range.GetMax(),
		linear.GetWidth(), linear.GetOffset(), exponential.GetGrowthFactor(), exponential.GetScale())
	b = appendFloats(appendInts(b, d.BucketCounts...), explicit.GetBounds()...)
	for _, e := range d.Exemplars {
		b = appendInts(appendFloats(b, e.Value), Micros(e.Timestamp))
		for _, attachment := range e.Attachments {
			b = append(append(b, attachment.TypeUrl...), attachment.Value...)
		}
	}
	return b
}

func appendInts(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, uint64(v))
	}
	return b
}

func appendFloats(b []byte, values ...float64) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(v))
	}
	return b
}
