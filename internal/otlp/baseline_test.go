package otlp

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

func TestCumulativePointsGetAStartTime(t *testing.T) {
	point := func(start, end int, value int64) *metricspb.Metric {
		return counterOf(asCumulative, number(start, end, value))
	}
	histogram := func(end int, bounds []float64, counts ...uint64) *metricspb.Metric {
		return histogramOf(asCumulative, 0, end, bounds, counts...)
	}
	stale, brief := point(1, 10, 0), point(1, 1, 2)
	stale.GetSum().DataPoints[0].Flags = uint32(metricspb.DataPointFlags_DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK)
	brief.GetSum().DataPoints[0].TimeUnixNano += 5

	runSteps(t, map[string][]step{
		"with their own":      {{point(1, 10, 5), "1s 10s 5"}, {point(1, 20, 2), "1s 20s 2"}, {stale, "stale"}},
		"under a microsecond": {{brief, "1s 1.000001s 2"}},
		"with none": {
			{point(0, 10, 100), "baseline"}, {point(0, 20, 105), "10s 20s 5"},
			// The Collector compares 50 with 5, and writes -50.
			{point(0, 30, 50), "29.999s 30s 50"}, {point(0, 40, 60), "29.999s 40s 60"},
		},
		"resent": {
			{point(0, 10, 100), "baseline"}, {point(0, 10, 100), "baseline"}, {point(0, 20, 105), "10s 20s 5"}, {point(0, 30, 107), "10s 30s 7"},
			{point(0, 20, 105), "10s 20s 5"}, {point(0, 40, 1), "39.999s 40s 1"}, {point(0, 40, 1), "39.999s 40s 1"},
		},
		"older than the baseline": {{point(0, 20, 5), "baseline"}, {point(0, 10, 4), "point-order"}},
		"start equal to end": {
			{point(10, 10, 100), "baseline"}, {point(10, 20, 105), "10s 20s 5"}, {point(30, 30, 2), "29.999s 30s 2"}, {point(30, 40, 3), "29.999s 40s 3"},
		},
		"a restart with a start": {{point(10, 10, 100), "baseline"}, {point(15, 20, 3), "15s 20s 3"}, {point(15, 30, 4), "15s 30s 4"}},
		"from the future":        {{point(0, 9000, 1), "- 2h30m0s 1"}, {point(0, 10, 1), "baseline"}, {point(0, 20, 2), "10s 20s 1"}},
		"histograms": {
			{histogram(10, []float64{1}, 5, 5), "baseline"}, {histogram(20, []float64{1}, 6, 8), "10s 20s [1 3]"},
			{histogram(30, []float64{1}, 1, 20), "29.999s 30s [1 20]"}, {histogram(40, []float64{2}, 1, 20), "baseline"},
		},
		"exponential histograms": {
			{exponentialOf(asCumulative, 0, 10, 0, 3, 5), "baseline"}, {exponentialOf(asCumulative, 0, 20, 0, 2, 1, 7, 1), "10s 20s [0 1 2 1 0]"},
		},
	})
}

func TestAnSDKsFirstCountIsNoBaseline(t *testing.T) {
	m, resource := newMapper(t, Config{Mapping: GoogleCloud}), till("telemetry.sdk.language", "nodejs")
	assert.Equal(t, "10s 10.001s 5", outcome(m.Map(exportOf(resource, counterOf(asCumulative, number(10, 10, 5))))))
	assert.Equal(t, "10s 20s 6", outcome(m.Map(exportOf(resource, counterOf(asCumulative, number(10, 20, 6))))))
}
