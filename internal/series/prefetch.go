package series

import (
	"iter"
	"runtime"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
)

// prefetchAhead is about as many series as fit in the first-level cache.
const prefetchAhead = 25

// Prefetched yields each series with its index, having read ahead of it.
//
// A series is a dozen small objects that are seldom in a cache. Checking it waits for
// each in turn; a loop that does nothing else lets the processor fetch many at once.
func Prefetched(all []*monitoringpb.TimeSeries) iter.Seq2[int, *monitoringpb.TimeSeries] {
	return func(yield func(int, *monitoringpb.TimeSeries) bool) {
		for i, ts := range all {
			if i%prefetchAhead == 0 {
				runtime.KeepAlive(touch(all[i:min(i+prefetchAhead, len(all))]))
			}
			if !yield(i, ts) {
				return
			}
		}
	}
}

// touch returns a sum only so that the compiler keeps the reads.
//
//go:noinline
func touch(some []*monitoringpb.TimeSeries) (sum int) {
	for _, ts := range some {
		sum += len(ts.GetMetric().GetLabels()) + len(ts.GetResource().GetLabels())
		if name := ts.GetMetric().GetType(); name != "" {
			sum += int(name[0])
		}
	}
	for _, ts := range some {
		if points := ts.GetPoints(); len(points) > 0 {
			interval := points[0].GetInterval()
			sum += int(interval.GetEndTime().GetNanos() + interval.GetStartTime().GetNanos())
			if v, _ := points[0].GetValue().GetValue().(*monitoringpb.TypedValue_DistributionValue); v != nil {
				sum += touchDistribution(v.DistributionValue)
			}
		}
	}
	return sum
}

func touchDistribution(d *distribution.Distribution) (sum int) {
	if counts := d.GetBucketCounts(); len(counts) > 0 {
		sum += int(counts[0] + counts[len(counts)-1])
	}
	if o, _ := d.GetBucketOptions().GetOptions().(*distribution.Distribution_BucketOptions_ExplicitBuckets); o != nil {
		if bounds := o.ExplicitBuckets.GetBounds(); len(bounds) > 0 {
			sum += int(bounds[0] + bounds[len(bounds)-1])
		}
	}
	return sum
}
