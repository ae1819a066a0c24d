package otlp

import "github.com/tsgate/tsgate/internal/series"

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

// value is a data point's value.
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

// finite returns the number of an exponential histogram's positive buckets.
func (b *buckets) finite() int64 { return int64(len(b.counts)) - 1 }

// fit scales an exponential histogram down to at most maxFinite positive buckets.
func (b *buckets) fit(maxFinite int) {
	steps := series.StepsToFit(b.offset, b.offset+b.finite()-1, maxFinite)
	positive, offset := series.JoinBuckets(b.counts[1:], b.offset, steps)
	b.counts, b.scale, b.offset = b.counts[:1+len(positive)], b.scale-steps, offset
}
