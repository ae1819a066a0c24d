package prometheus

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

// A slot is the memory of one series. A Request keeps its slots for its next use.
type slot struct {
	series.Slot
	metric metric.Metric
	// histogram is made on first use.
	histogram *distributionSlot
}

type distributionSlot struct {
	series.DistributionSlot
	// counts are the buckets' counts before they are rounded.
	counts []float64
}

type slots struct {
	all  []*slot
	used int
}

// peek returns the slot of the next point.
func (s *slots) peek() *slot {
	if s.used == len(s.all) {
		next := new(slot)
		next.Series.Metric, next.metric.Labels = &next.metric, map[string]string{}
		s.all = append(s.all, next)
	}
	return s.all[s.used]
}

func (s *slot) distribution() *distributionSlot {
	if s.histogram == nil {
		s.histogram = new(distributionSlot)
	}
	return s.histogram
}

func (r *Request) emitNumber(metricType string, kind traffic.Kind, s *Sample, start int64) {
	if kind != traffic.Gauge && (math.IsNaN(s.Value) || math.IsInf(s.Value, 0)) {
		r.Refuse(s.Series, s.Position, s.fault(rule.SeriesIncomplete, "the value is %g, which a counter cannot have", s.Value))
		return
	}
	r.slots.peek().SetDouble(s.Value)
	r.emit(metricType, kind, s, start)
}

// emitDistribution adds a point whose value is the next slot's distribution.
func (r *Request) emitDistribution(metricType string, kind traffic.Kind, s *Sample) *traffic.Point {
	to := r.slots.peek()
	to.SetDistribution(&to.histogram.Message)
	return r.emit(metricType, kind, s, s.Start)
}

func (r *Request) emit(metricType string, kind traffic.Kind, s *Sample, start int64) *traffic.Point {
	to := r.slots.peek()
	r.slots.used++
	to.metric.Type, to.Series.Resource = metricType, &s.target.resource
	clear(to.metric.Labels)
	for _, l := range s.labels {
		to.metric.Labels[l.Name] = l.Value
	}
	to.SetEnd(time.UnixMilli(s.Time))
	if start >= s.Time {
		start = 0
	}
	if kind == traffic.Gauge {
		to.Series.MetricKind, start = metric.MetricDescriptor_GAUGE, 0
	} else {
		// Until the totals table has chosen a start, the series has one that the rules accept.
		to.Series.MetricKind = metric.MetricDescriptor_CUMULATIVE
		to.SetStart(time.UnixMilli(cmp.Or(start, s.Time-1)))
	}
	r.Batch.Points = append(r.Batch.Points, traffic.Point{
		Destination: traffic.Destination{Project: s.target.project()}, Series: &to.Series,
		Position: prepare.Position{Series: s.Position}, Kind: kind, Producer: &s.target.producer, Start: start * 1000,
	})
	return &r.Batch.Points[len(r.Batch.Points)-1]
}

// emitClassic takes the count from the +Inf bucket, as Google does. A client may read
// _count a moment apart from the buckets.
func (a *Assembler) emitClassic(h *histogram, s *scrape) {
	r := a.request
	d := r.slots.peek().distribution()
	bounds := s.appendBounds(d.Bounds()[:0])
	d.setFiniteBounds(bounds[:len(bounds)-1])
	var below float64
	for i, b := range s.buckets {
		if d.counts[i], below = b.count-below, b.count; d.counts[i] < 0 {
			r.Refuse(h.series, s.position, h.series.fault(rule.BucketCounts,
				`the bucket le="%g" has %g, and the one before it %g; each must include those before it`, b.bound, b.count, b.count-d.counts[i]))
			return
		}
	}
	if err := d.finish(s.sum); err != nil {
		r.Refuse(h.series, s.position, h.series.fault(rule.BucketCounts, "%v", err))
		return
	}
	d.Message.Exemplars = h.takeExemplars(s.time)
	n, point := a.catalogue.name(h.series.name), Sample{Series: h.series, Position: s.position, Time: s.time, Start: s.start}
	if point.Start == 0 && n.own.signs&hasCreated != 0 {
		point.Start = a.startAt(h.key, s.time)
	}
	r.emitDistribution(n.metricType(histogramForm), traffic.Counter, &point)
}

func (d *distributionSlot) setFiniteBounds(finite []float64) {
	d.SetBounds(finite)
	d.resize(len(finite) + 1)
}

func (d *distributionSlot) resize(buckets int) {
	d.counts = slices.Grow(d.counts[:0], buckets)[:buckets]
	clear(d.counts)
}

// maxCount leaves room to add counts up.
const maxCount = 1 << 62

// finish fills in the message from the counts. A count may be a fraction, as in the result
// of a rule. It is the running total that is rounded, so that the errors do not add up.
func (d *distributionSlot) finish(sum float64) error {
	m := &d.Message
	m.Count, m.Mean, m.SumOfSquaredDeviation, m.BucketCounts = 0, 0, 0, m.BucketCounts[:0]
	var total float64
	for _, count := range d.counts {
		if total += count; !(count >= 0 && total < maxCount) {
			return fmt.Errorf("a bucket has the count %g", count)
		}
		rounded := int64(math.Round(total))
		m.Count, m.BucketCounts = rounded, append(m.BucketCounts, rounded-m.Count)
	}
	if m.Count > 0 && !math.IsNaN(sum) && !math.IsInf(sum, 0) {
		m.Mean = sum / float64(m.Count)
	}
	switch {
	case m.BucketOptions.GetExplicitBuckets() == nil:
	case len(d.Bounds()) == 0:
		// A distribution needs one bound.
		d.SetBounds(append(d.Bounds(), 0))
		m.BucketCounts = append(m.BucketCounts[:0], 0, m.Count)
	default:
		m.SumOfSquaredDeviation = series.EstimateDeviation(m, d.Bounds())
	}
	return nil
}
