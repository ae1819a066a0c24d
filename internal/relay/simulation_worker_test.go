package relay

import (
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

const (
	ordersType = "workload.googleapis.com/orders"
	waitsType  = "workload.googleapis.com/waits"
	sizesType  = "workload.googleapis.com/sizes"
)

// history is what a worker says of its past.
type history int

const (
	young history = iota
	old
	withoutStart
	withDeltas
)

// A worker is one process of the service "till". Nothing in its series tells it from another.
type worker struct {
	history history
	// pid is empty for a worker whose resource is the same as others'.
	pid                  string
	skew, interval       time.Duration
	start, last, due     time.Time
	exports, lifetime    int
	jumped, hasAllLabels bool

	// counts has the orders of each set of labels.
	counts []int64
	bounds []float64
	waits  []uint64
	// sizes has the buckets of an exponential histogram at scale 0, from the index -8.
	sizes [16]uint64
}

func (s *simulation) addWorker(h history) *worker {
	s.born++
	w := &worker{history: h, lifetime: 1 + s.random.IntN(60), counts: []int64{0}, bounds: [][]float64{{1, 10}, {1, 5, 20}}[s.born/6%2]}
	w.interval = []time.Duration{time.Second, 3 * time.Second, 10 * time.Second, time.Minute, 5 * time.Minute}[s.random.IntN(5)]
	if s.chance(3) {
		w.skew = s.between(-2*time.Minute, 2*time.Minute)
	}
	if h == withoutStart || s.chance(2) {
		w.pid = strconv.Itoa(s.born)
	}
	if s.chance(4) {
		w.lifetime = 1
	}
	time.Sleep(s.between(time.Millisecond, time.Second))
	w.start, w.waits = w.now(), make([]uint64, len(w.bounds)+1)
	if h == old || h == withoutStart {
		w.start, w.counts[0], w.waits[0], w.sizes[8] = w.start.Add(-s.between(time.Hour, 100*time.Hour)), 1_000_000, 5000, 7000
	}
	w.last, w.due = w.start, time.Now().Add(s.between(time.Millisecond, w.interval))
	s.workers = append(s.workers, w)
	return w
}

func (w *worker) now() time.Time { return time.Now().Add(w.skew) }

// export does some work, and returns the worker's next export.
func (w *worker) export(s *simulation) *colmetricspb.ExportMetricsServiceRequest {
	// An export that is overtaken by a step of its clock looks like a second writer's, and is reported.
	// One that is dated before its worker's first looks like a piece of that, and is a baseline.
	if !w.jumped && w.exports > 1 && time.Duration(w.exports-1)*w.interval > 3*time.Minute && s.chance(20) && len(s.unsent) == 0 {
		w.skew, w.jumped = w.skew+s.between(-2*time.Minute, 2*time.Minute), true
	}
	if w.history == withDeltas {
		clear(w.counts)
		clear(w.waits)
		clear(w.sizes[:])
	}
	if w.exports > 0 || w.history == young || w.history == withDeltas {
		w.work(s)
	}
	export := w.message(s)
	w.exports, w.last, w.due = w.exports+1, w.now(), time.Now().Add(w.interval)
	return export
}

func (w *worker) work(s *simulation) {
	// A new set of labels has the process' start time. With none, it would be a baseline.
	if w.history != withoutStart && !w.hasAllLabels && len(w.counts) < 4 && s.chance(8) {
		w.counts = append(w.counts, 0)
	}
	for i := range w.counts {
		n := s.random.Int64N(4)
		w.counts[i] += n
		s.counted[ordersType] += float64(n)
	}
	for range s.random.IntN(3) {
		w.waits[s.random.IntN(len(w.waits))]++
		w.sizes[s.random.IntN(len(w.sizes))]++
		s.counted[waitsType]++
		s.counted[sizesType]++
	}
}

func (w *worker) message(s *simulation) *colmetricspb.ExportMetricsServiceRequest {
	temporality, start := cumulative, w.start
	switch w.history {
	case withDeltas:
		temporality, start = delta, w.last
	case withoutStart:
		start = time.Unix(0, 0)
	}
	var points []*metricspb.NumberDataPoint
	for i, n := range w.counts {
		points = append(points, dataPoint(start, w.now(), n, "aisle", strconv.Itoa(i)))
	}
	export := withAttributes(orders(temporality, points...), "telemetry.sdk.name", "opentelemetry", "process.pid", w.pid)

	waits := histogramPoint(start, w.now(), w.bounds, slices.Clone(w.waits)...)
	// An SDK sends only the buckets that are in use, and lowers the scale as they spread.
	sizes := &metricspb.ExponentialHistogramDataPoint{
		StartTimeUnixNano: waits.StartTimeUnixNano, TimeUnixNano: waits.TimeUnixNano, Positive: &metricspb.ExponentialHistogramDataPoint_Buckets{},
	}
	if w.exports > 10 {
		sizes.Scale = -1
	}
	for i, n := range w.sizes {
		if index := int32(i-8) >> -sizes.Scale; n > 0 {
			buckets := sizes.Positive
			if sizes.Count == 0 {
				buckets.Offset = index
			}
			buckets.BucketCounts = append(buckets.BucketCounts, make([]uint64, int(index-buckets.Offset)+1-len(buckets.BucketCounts))...)
			buckets.BucketCounts[index-buckets.Offset] += n
			sizes.Count += n
		}
	}
	scope := export.ResourceMetrics[0].ScopeMetrics[0]
	scope.Metrics = append(scope.Metrics, histogram(temporality, waits), &metricspb.Metric{Name: "sizes", Data: &metricspb.Metric_ExponentialHistogram{
		ExponentialHistogram: &metricspb.ExponentialHistogram{AggregationTemporality: temporality, DataPoints: []*metricspb.ExponentialHistogramDataPoint{sizes}},
	}})
	if w.history == withDeltas {
		change := s.random.Int64N(9) - 4
		s.level += change
		scope.Metrics = append(scope.Metrics, upDown(delta, dataPoint(start, w.now(), change)))
	}
	return export
}

// histogramPoint has the mean 2.
func histogramPoint(start, end time.Time, bounds []float64, counts ...uint64) *metricspb.HistogramDataPoint {
	p := &metricspb.HistogramDataPoint{StartTimeUnixNano: uint64(start.UnixNano()), TimeUnixNano: uint64(end.UnixNano()), ExplicitBounds: bounds, BucketCounts: counts}
	for _, n := range counts {
		p.Count += n
	}
	p.Sum = new(2 * float64(p.Count))
	return p
}

func histogram(temporality metricspb.AggregationTemporality, points ...*metricspb.HistogramDataPoint) *metricspb.Metric {
	return &metricspb.Metric{Name: "waits", Data: &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{AggregationTemporality: temporality, DataPoints: points}}}
}

func upDown(temporality metricspb.AggregationTemporality, points ...*metricspb.NumberDataPoint) *metricspb.Metric {
	return &metricspb.Metric{Name: "queue", Data: &metricspb.Metric_Sum{Sum: &metricspb.Sum{AggregationTemporality: temporality, DataPoints: points}}}
}

func countOf(p *monitoringpb.Point) int64 {
	return p.Value.GetInt64Value() + p.Value.GetDistributionValue().GetCount()
}
