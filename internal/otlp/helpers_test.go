package otlp

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const (
	asDelta      = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	asCumulative = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE
)

// epoch is second 0 of the tests' times. It is an hour before the checker's clock.
var epoch = fixture.Now().Add(-time.Hour)

// second returns a time in OTLP's form. Second 0 is an unset time.
func second(n int) uint64 {
	if n == 0 {
		return 0
	}
	return uint64(epoch.Add(time.Duration(n) * time.Second).UnixNano())
}

func newChecker(t testing.TB) *check.Checker {
	c, err := check.New(check.Config{Now: fixture.Now})
	require.NoError(t, err)
	return c
}

func newMapper(t testing.TB, cfg Config) *Mapper {
	if cfg.Checker == nil {
		cfg.Checker = newChecker(t)
	}
	m, err := New(cfg)
	require.NoError(t, err)
	return m
}

func pairs(keysAndValues ...string) (a attributes) {
	for i := 0; i < len(keysAndValues); i += 2 {
		a = append(a, stringAttribute(keysAndValues[i], keysAndValues[i+1]))
	}
	return a
}

// till returns the attributes of a resource that every mapping takes, and then more.
func till(more ...string) attributes {
	return pairs(append([]string{projectKey, "shop", cloudRegion, "europe-west4", serviceName, "till", serviceInstance, "till-1"}, more...)...)
}

func exportOf(resource attributes, metrics ...*metricspb.Metric) []*metricspb.ResourceMetrics {
	return []*metricspb.ResourceMetrics{{
		Resource:     &resourcepb.Resource{Attributes: resource},
		ScopeMetrics: []*metricspb.ScopeMetrics{{Scope: &commonpb.InstrumentationScope{Name: "meter"}, Metrics: metrics}},
	}}
}

func number(start, end int, value int64, keysAndValues ...string) *metricspb.NumberDataPoint {
	return &metricspb.NumberDataPoint{
		Attributes: pairs(keysAndValues...), StartTimeUnixNano: second(start), TimeUnixNano: second(end),
		Value: &metricspb.NumberDataPoint_AsInt{AsInt: value},
	}
}

func gaugeOf(name string, points ...*metricspb.NumberDataPoint) *metricspb.Metric {
	return &metricspb.Metric{Name: name, Data: &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: points}}}
}

func counterOf(temporality metricspb.AggregationTemporality, points ...*metricspb.NumberDataPoint) *metricspb.Metric {
	return &metricspb.Metric{Name: "sales", Data: &metricspb.Metric_Sum{
		Sum: &metricspb.Sum{AggregationTemporality: temporality, IsMonotonic: true, DataPoints: points},
	}}
}

func sumOf(counts []uint64) (sum uint64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// histogramOf has one data point, whose mean is 2.
func histogramOf(temporality metricspb.AggregationTemporality, start, end int, bounds []float64, counts ...uint64) *metricspb.Metric {
	return &metricspb.Metric{Name: "waits", Data: &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{
		AggregationTemporality: temporality,
		DataPoints: []*metricspb.HistogramDataPoint{{
			StartTimeUnixNano: second(start), TimeUnixNano: second(end),
			Count: sumOf(counts), Sum: new(2 * float64(sumOf(counts))), ExplicitBounds: bounds, BucketCounts: counts,
		}},
	}}}
}

func exponentialOf(temporality metricspb.AggregationTemporality, start, end int, scale, offset int32, counts ...uint64) *metricspb.Metric {
	return &metricspb.Metric{Name: "sizes", Data: &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: &metricspb.ExponentialHistogram{
		AggregationTemporality: temporality,
		DataPoints: []*metricspb.ExponentialHistogramDataPoint{{
			StartTimeUnixNano: second(start), TimeUnixNano: second(end), Count: sumOf(counts), Sum: new(1.0), Scale: scale,
			Positive: &metricspb.ExponentialHistogramDataPoint_Buckets{Offset: offset, BucketCounts: counts},
		}},
	}}}
}

func summaryOf(start, end, quantiles int) *metricspb.Metric {
	dp := &metricspb.SummaryDataPoint{StartTimeUnixNano: second(start), TimeUnixNano: second(end), Count: 4, Sum: 10}
	for i := range quantiles {
		dp.QuantileValues = append(dp.QuantileValues, &metricspb.SummaryDataPoint_ValueAtQuantile{Quantile: float64(i) / 16, Value: float64(i)})
	}
	return &metricspb.Metric{Name: "queue", Data: &metricspb.Metric_Summary{Summary: &metricspb.Summary{DataPoints: []*metricspb.SummaryDataPoint{dp}}}}
}

// manyPoints returns n data points of different series, which end at second 10.
func manyPoints(n, start int) (points []*metricspb.NumberDataPoint) {
	for i := range n {
		points = append(points, number(start, 10, 1, "http.route", fmt.Sprint("/aisle/", i), "http.request.method", "GET", "status", "200"))
	}
	return points
}

// requireAccounted checks that every data point has exactly one outcome.
func requireAccounted(t testing.TB, r *Result, findings []Finding) {
	t.Helper()
	c := r.Counts
	require.Equal(t, CountPoints(r.export), c.Points)
	require.Equal(t, c.Points, c.Mapped+c.Baseline+c.Stale+c.Resent+c.Refused, "%+v", c)
	refused := 0
	for _, f := range findings {
		refused += f.Points
	}
	require.Equal(t, c.Refused, refused)
}

// seriesOf returns the series as they were mapped.
func seriesOf(r *Result) (all []*monitoringpb.TimeSeries) {
	for _, p := range r.Batch.Points {
		all = append(all, p.Series)
	}
	return all
}

// A judge checks exports as lint does.
type judge struct {
	pipeline *pipeline.Pipeline
	history  *check.History
	// sent has the series of the last export, as they left the pipeline.
	sent []*monitoringpb.TimeSeries
}

func newJudge(t testing.TB) *judge {
	checker := newChecker(t)
	return &judge{pipeline: pipeline.New(pipeline.Config{Checker: checker, Plain: true}), history: checker.NewHistory(check.Replay)}
}

func (j *judge) check(r *Result) []Finding {
	outputs := j.pipeline.Run(&r.Batch)
	j.sent = nil
	for _, out := range outputs {
		j.sent = append(j.sent, out.Series)
	}
	return r.Check(outputs, j.history, check.Target{}, nil)
}

func deltaOf(start, end int, value int64) *metricspb.Metric {
	return counterOf(asDelta, number(start, end, value))
}
