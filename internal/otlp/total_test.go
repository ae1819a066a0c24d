package otlp

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func deltaOf(start, end int, value int64) *metricspb.Metric {
	return counterOf(asDelta, number(start, end, value))
}

func TestDeltasAreAddedUp(t *testing.T) {
	notANumber, upDown := deltaOf(10, 20, 0), func(start, end int, value int64) *metricspb.Metric {
		m := deltaOf(start, end, value)
		m.GetSum().IsMonotonic = false
		return m
	}
	notANumber.GetSum().DataPoints[0].Value = &metricspb.NumberDataPoint_AsDouble{AsDouble: math.NaN()}
	miscounted := histogramOf(asDelta, 10, 20, []float64{1}, 1, 1)
	miscounted.GetHistogram().DataPoints[0].Count = 9

	runSteps(t, map[string][]step{
		"in order":      {{deltaOf(1, 10, 3), "1.001s 10s 3"}, {deltaOf(10, 20, 4), "1.001s 20s 7"}, {deltaOf(40, 50, 1), "1.001s 50s 8"}},
		"with no start": {{deltaOf(0, 10, 3), "9.999s 10s 3"}, {deltaOf(0, 20, 3), "9.999s 20s 6"}},
		"resent": {
			{deltaOf(1, 10, 3), "1.001s 10s 3"}, {deltaOf(1, 10, 3), "1.001s 10s 3 resent"},
			{deltaOf(10, 20, 4), "1.001s 20s 7"}, {deltaOf(1, 10, 3), "1.001s 20s 7 resent"},
		},
		"late": {
			{deltaOf(10, 20, 4), "10.001s 20s 4"}, {deltaOf(1, 10, 3), "10.001s 20.000001s 7"},
			{deltaOf(1, 10, 3), "10.001s 20.000001s 7 resent"}, {deltaOf(20, 30, 1), "10.001s 30s 8"},
		},
		"from two writers": {{deltaOf(1, 30, 4), "1.001s 30s 4"}, {deltaOf(5, 25, 4), "1.001s 30.000001s 8"}},
		"up and down":      {{upDown(1, 10, 5), "- 10s 5"}, {upDown(10, 20, -2), "- 20s 3"}},
		"overflow":         {{deltaOf(1, 10, math.MaxInt64), "1.001s 10s 9223372036854775807"}, {deltaOf(10, 20, 2), "10.001s 20s 2"}},
		"faulty ones leave no trace": {
			{deltaOf(1, 10, 3), "1.001s 10s 3"}, {deltaOf(10, 9000, 1), "point-future"}, {notANumber, "series-incomplete"},
			{deltaOf(10, 0, 1), "series-incomplete"}, {deltaOf(10, 20, 1), "1.001s 20s 4"},
		},
		"histograms": {
			{histogramOf(asDelta, 1, 10, []float64{1}, 1, 2), "1.001s 10s [1 2]"},
			{miscounted, "bucket-sum"},
			{histogramOf(asDelta, 10, 20, []float64{1}, 1, 1, 1), "bucket-counts"},
			{histogramOf(asDelta, 10, 20, []float64{2, 1}, 1, 1, 1), "bucket-options"},
			{histogramOf(asDelta, 10, 20, []float64{1}, 4), "1.001s 20s [5 2]"},
			{histogramOf(asDelta, 20, 30, []float64{1, 2}, 1, 1, 1), "20.001s 30s [1 1 1]"},
		},
		"histograms with no bounds": {{histogramOf(asDelta, 1, 10, nil, 2), "1.001s 10s [0 2]"}, {histogramOf(asDelta, 10, 20, nil, 3), "1.001s 20s [0 5]"}},
		"exponential histograms": {
			{exponentialOf(asDelta, 1, 10, 20, 0), "1.001s 10s [0 0]"},
			{exponentialOf(asDelta, 10, 20, 1, 2, 1, 1, 1), "1.001s 20s [0 1 1 1 0]"},
			{exponentialOf(asDelta, 20, 30, 0, -1, 5), "1.001s 30s [0 5 0 2 1 0]"},
			{exponentialOf(asDelta, 30, 40, 99, 0, 5), "bucket-options"},
		},
	})
}

func TestEqualDeltasOfTwoProcessesBothCount(t *testing.T) {
	m := newMapper(t, Config{Mapping: GoogleCloud})
	m.Map(exportOf(till("process.pid", "1"), deltaOf(1, 10, 3)))
	assert.Equal(t, "1.001s 10.000001s 6", outcome(m.Map(exportOf(till("process.pid", "2"), deltaOf(1, 10, 3)))))
}

func TestADeltaThatIsResentWithOthersCountsOnce(t *testing.T) {
	m := newMapper(t, Config{Mapping: GoogleCloud})
	m.Map(exportOf(till(), deltaOf(1, 10, 3)))
	r := m.Map(exportOf(till(), deltaOf(1, 10, 3), deltaOf(10, 20, 4)))
	assert.Equal(t, Counts{Points: 2, Mapped: 1, Resent: 1}, r.Counts)
	assert.EqualValues(t, 7, seriesOf(r)[1].Points[0].Value.GetInt64Value())
}

// The deltas are shuffled, so most are far later than a series remembers one by one.
func TestNoOrderOfArrivalLosesOrRepeatsACount(t *testing.T) {
	const deltas, senders = 300, 4
	random := rand.New(rand.NewPCG(1, 2))
	var exports [][]*metricspb.ResourceMetrics
	var want int64
	for i := range deltas {
		n := random.Uint64N(5)
		want += int64(n)
		export := exportOf(till(), deltaOf(1+10*i, 10+10*i, int64(n)), exponentialOf(asDelta, 1+10*i, 10+10*i, random.Int32N(9), random.Int32N(900)-450, n))
		for range 1 + random.IntN(3) {
			exports = append(exports, export)
		}
	}
	random.Shuffle(len(exports), func(i, j int) { exports[i], exports[j] = exports[j], exports[i] })

	m := newMapper(t, Config{Mapping: GoogleCloud})
	var wg sync.WaitGroup
	for sender := range senders {
		wg.Go(func() {
			for i := sender; i < len(exports); i += senders {
				m.Map(exports[i]).Release()
			}
		})
	}
	wg.Wait()

	r := m.Map(exportOf(till(), deltaOf(3500, 3510, 0), exponentialOf(asDelta, 3500, 3510, 0, 0)))
	assert.Empty(t, r.Check(newChecker(t).NewHistory(check.Replay), check.Target{}, nil))
	assert.Equal(t, want, seriesOf(r)[0].Points[0].Value.GetInt64Value())
	assert.Equal(t, want, seriesOf(r)[1].Points[0].Value.GetDistributionValue().Count)
}

func TestARestartOrAnEvictionIsAResetThatTheServiceTakes(t *testing.T) {
	history := newChecker(t).NewHistory(check.Replay)
	send := func(m *Mapper, metric *metricspb.Metric) string {
		r := m.Map(exportOf(till(), metric))
		assert.Empty(t, r.Check(history, check.Target{}, nil))
		return outcome(r)
	}
	send(newMapper(t, Config{Mapping: GoogleCloud}), deltaOf(1, 10, 3))

	restarted := newMapper(t, Config{Mapping: GoogleCloud, MaxSeries: 5})
	assert.Equal(t, "10.001s 20s 4", send(restarted, deltaOf(10, 20, 4)))
	send(restarted, counterOf(asDelta, manyPoints(50, 10, 20)...))
	assert.Equal(t, 5, restarted.state.entries.Len())
	assert.Equal(t, "20.001s 30s 1", send(restarted, deltaOf(20, 30, 1)))
}

func TestATotalThatStartsBeforeTheStoredOneIsMovedOnce(t *testing.T) {
	history := newChecker(t).NewHistory(check.Replay)
	send := func(m *Mapper, metric *metricspb.Metric) string {
		r := m.Map(exportOf(till(), metric))
		if findings := r.Check(history, check.Target{}, nil); len(findings) > 0 {
			if findings[0].Rule == rule.StartOrder {
				m.StartRefused(r.Batches[0].Request())
			}
			return string(findings[0].Rule)
		}
		return outcome(r)
	}
	send(newMapper(t, Config{Mapping: GoogleCloud}), deltaOf(10, 20, 1))

	restarted := newMapper(t, Config{Mapping: GoogleCloud})
	assert.Equal(t, "point-order", send(restarted, deltaOf(1, 10, 2)))
	assert.Equal(t, "start-order", send(restarted, deltaOf(20, 30, 4)))
	assert.Equal(t, "30.001s 40s 14", send(restarted, deltaOf(30, 40, 8)))

	send(newMapper(t, Config{Mapping: GoogleCloud}), deltaOf(45, 50, 1))
	assert.Equal(t, "start-order", send(restarted, deltaOf(40, 60, 1)))
	assert.Equal(t, "start-order", send(restarted, deltaOf(60, 70, 1)))
}

func TestStateIsBoundedBySizeAndAge(t *testing.T) {
	now := fixture.Now()
	checker, err := check.New(check.Config{Now: func() time.Time { return now }})
	require.NoError(t, err)
	m := newMapper(t, Config{Mapping: GoogleCloud, MaxSeries: 100, Checker: checker})
	for i := range 200 {
		metric := exponentialOf(asDelta, 1, 10, 0, 0, make([]uint64, 190)...)
		metric.Name += string(rune('A' + i))
		m.Map(exportOf(till(), metric))
	}
	assert.Less(t, m.state.entries.Len(), 15, "a large histogram counts as many series")
	assert.Equal(t, 100, m.state.groups.Len())

	now = now.Add(25 * time.Hour)
	m.Map(exportOf(till(), deltaOf(1, 10, 1)))
	assert.Equal(t, 1, m.state.entries.Len())
	assert.Equal(t, 1, m.state.weight)
}
