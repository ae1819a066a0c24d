package emulator_test

import (
	"math"
	"math/rand/v2"
	"net/http"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var counterType = fixture.Counter(0, now, now, 0).GetMetric().GetType()

func TestATotalAddsUpTheLastValueOfEachRun(t *testing.T) {
	r := start(t, emulator.Config{})
	histogram := fixture.Histogram(1, ago(90), ago(80))
	require.NoError(t, r.write(fixture.Counter(1, ago(90), ago(80), 5), fixture.Counter(2, ago(90), ago(80), 100), histogram, fixture.Gauge(1, ago(80), 7)))
	require.NoError(t, r.write(fixture.Counter(1, ago(90), ago(70), 8)))
	require.NoError(t, r.write(fixture.Counter(1, ago(65), ago(60), 20)))

	count := histogram.GetPoints()[0].GetValue().GetDistributionValue().GetCount()
	assert.Equal(t, map[string]float64{counterType: 128, histogram.GetMetric().GetType(): float64(count)}, r.Totals())
	assert.True(t, r.AssertTotal(t, counterType, 128))
	r.AssertNothingLost(t)

	failed := &failures{TB: t}
	assert.False(t, r.AssertTotal(failed, counterType, 129))
	assert.Contains(t, failed.text, ": 128, want 129")
	assert.False(t, r.AssertTotal(failed, level, 0), "a gauge has no total, not even 0")
	assert.Contains(t, failed.text, "No cumulative or delta point")
}

func TestAnErasedPointIsLostButADeletedOneIsNot(t *testing.T) {
	r := start(t, emulator.Config{})
	require.NoError(t, r.write(fixture.Counter(1, ago(90), ago(80), 5)))
	require.NoError(t, r.write(fixture.Counter(1, ago(90), ago(70), 8)))
	require.NoError(t, r.write(fixture.Counter(1, ago(75), ago(60), 20)))
	r.AssertNothingRefused(t)
	r.AssertTotal(t, counterType, 25)

	failed := &failures{TB: t}
	assert.False(t, r.AssertNothingLost(failed))
	assert.Contains(t, failed.text, "1 erased by an overlapping start time")
	assert.Contains(t, failed.text, `1 of "`+counterType+`"`)

	require.NoError(t, r.client.DeleteMetricDescriptor(t.Context(), &monitoringpb.DeleteMetricDescriptorRequest{
		Name: "projects/" + fixture.Project + "/metricDescriptors/" + counterType,
	}))
	stats := r.Stats()
	assert.Equal(t, []int{3, 1, 1}, []int{stats.Erased, stats.Overlapped, stats.Lost})
	assert.Empty(t, r.Totals())
}

func TestRetentionChangesNoTotal(t *testing.T) {
	for _, retain := range []int{1, 3, 20, 1000} {
		r, random := start(t, emulator.Config{RetainPoints: retain}), rand.New(rand.NewPCG(1, 2))
		var starts, values [6]int
		counted := 0
		for second := 2000; second > 0; second -= 10 {
			id, increase := random.IntN(len(starts)), random.IntN(100)
			if starts[id] == 0 || random.IntN(4) == 0 {
				starts[id], values[id] = second+1, 0
			}
			values[id] += increase
			counted += increase
			require.NoError(t, r.write(fixture.Counter(id, ago(starts[id]), ago(second), int64(values[id]))))
			require.True(t, r.AssertTotal(t, counterType, float64(counted)), "retaining %d", retain)
		}
	}
}

func TestTotalsOfDoubles(t *testing.T) {
	r := start(t, emulator.Config{})
	write := func(id int, value float64) {
		ts := fixture.Counter(id, ago(20), ago(10), 0)
		ts.ValueType, ts.Points[0].Value = 0, fixture.Double(value)
		require.NoError(t, r.write(ts))
	}
	write(1, 0.1)
	write(2, 0.2)
	r.AssertTotal(t, counterType, 0.3)

	write(3, math.Inf(1))
	assert.False(t, r.AssertTotal(&failures{TB: t}, counterType, 0.3))
	assert.JSONEq(t, `{"totals":{"`+counterType+`":"+Inf"}}`, r.serveREST().do(http.MethodGet, "/tsgate/totals", "").body)
}
