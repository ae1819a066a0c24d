package stats

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// pointsAMonth is for a series that is written every minute.
const pointsAMonth = 43_800

func TestPriceOfOneSeries(t *testing.T) {
	tenInUse := []int64{0, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 9}
	explicit := &distribution.Distribution{BucketCounts: tenInUse, BucketOptions: fixture.Bounds(1)}
	exponential := &distribution.Distribution{BucketCounts: tenInUse, BucketOptions: &distribution.Distribution_BucketOptions{
		Options: &distribution.Distribution_BucketOptions_ExponentialBuckets{ExponentialBuckets: &distribution.Distribution_BucketOptions_Exponential{}},
	}}
	for _, tc := range []struct {
		metricType   string
		distribution *distribution.Distribution
		volume       string
		dollars      string
	}{
		{"custom.googleapis.com/a", nil, "0.33 MiB", "$0.0862"},
		{"workload.googleapis.com/a", explicit, "3.34 MiB", "$0.8622"},
		{"external.googleapis.com/user/a", exponential, "3.34 MiB", "$0.8622"},
		{"logging.googleapis.com/user/a", nil, "0.33 MiB", "$0.0862"},
		{"agent.googleapis.com/cpu/utilization", nil, "0.33 MiB", "$0.0862"},
		{"agent.googleapis.com/processes/rss_usage", nil, "0.02 MiB", "$0.0043"},
		{"prometheus.googleapis.com/a/gauge", nil, "43,800 samples", "$0.0026"},
		{"prometheus.googleapis.com/a/histogram", explicit, "525,600 samples", "$0.0315"},
		{"prometheus.googleapis.com/a/histogram", exponential, "142,350 samples", "$0.0085"},
		{"agent.googleapis.com/agent/uptime", nil, "0.00 MiB", "$0.00"},
		{"kubernetes.io/container/uptime", nil, "0.00 MiB", "$0.00"},
		{"compute.googleapis.com/instance/uptime", nil, "0.00 MiB", "$0.00"},
	} {
		ts := fixture.Gauge(0, fixture.Now(), 0)
		ts.Metric.Type = tc.metricType
		if tc.distribution != nil {
			ts.Points[0].Value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: tc.distribution}
		}
		bill := measure(t, Config{}, line(ts)).Cost
		assert.Equal(t, []string{tc.volume, tc.dollars}, []string{describeVolume(bill.Volume), cost.Dollars(bill.AtFirstPaidRate)}, tc.metricType)
	}
}

func TestTiers(t *testing.T) {
	for volume, want := range map[cost.Volume]string{
		{MiB: 150}:                "$0.00",
		{MiB: 250}:                "$25.80",
		{MiB: 300_000}:            "$51,461.30", // 99,850 × 0.258 + 150,000 × 0.151 + 50,000 × 0.061
		{Samples: 600e9}:          "$24,000.00", // 3,000 + 9,600 + 9,000 + 2,400
		{MiB: 250, Samples: 10e6}: "$26.40",
	} {
		assert.Equal(t, want, cost.Dollars(volume.Bill()))
	}
}

func TestInterval(t *testing.T) {
	var newestFirst []int
	for second := 1000; second > 0; second -= 10 {
		newestFirst = append(newestFirst, second)
	}
	for name, tc := range map[string]struct {
		ends       []int
		want       float64
		assumption string
	}{
		"one point":       {[]int{0}, 120, "every 120 s; the input has 1"},
		"one point twice": {[]int{0, 0}, 120, "every 120 s; the input has 1"},
		"steady":          {[]int{0, 30, 60}, 30, ""},
		"retries":         {[]int{0, 30, 0, 30, 60}, 30, ""},
		"a pause":         {[]int{0, 30, 60, 9000, 9030}, 30, ""},
		"newest first":    {newestFirst, 10, ""},
		"too frequent":    {[]int{0, 1, 2}, 5, "under 5 s apart"},
	} {
		var file strings.Builder
		for _, end := range tc.ends {
			ts := fixture.Gauge(0, fixture.Now().Add(time.Duration(end)*time.Second), 0)
			ts.Metric.Type = "prometheus.googleapis.com/a/gauge"
			file.WriteString(line(ts))
		}
		bill := measure(t, Config{Interval: 2 * time.Minute}, file.String()).Cost
		assert.Equal(t, pointsAMonth*60/tc.want, bill.Samples, name)
		assumptions := strings.Join(bill.Assumptions, "\n")
		assert.Contains(t, assumptions, tc.assumption, name)
		assert.Equal(t, tc.assumption != "", strings.Contains(assumptions, "the input has"), name)
	}
}

func TestMostExpensiveMetricsAndTheirMultipliers(t *testing.T) {
	var all []*monitoringpb.TimeSeries
	add := func(name, tier, user, task string) {
		ts := fixture.Gauge(0, fixture.Now(), 0)
		ts.Metric.Type, ts.Metric.Labels = "custom.googleapis.com/"+name, map[string]string{"tier": tier, "user": user}
		ts.Resource.Labels = map[string]string{"task_id": task}
		all = append(all, ts)
	}
	for _, value := range []string{"a", "b", "c"} {
		add("by_user", "web", value, value)
		add("by_user", "db", value, value)
		add("by_task", "web", "a", value)
	}
	add("alone", "web", "a", "a")
	rows := measure(t, Config{}, line(all...)).Cost.Metrics.Top
	require.Len(t, rows, 3)
	assert.Equal(t, &MetricCost{"custom.googleapis.com/by_user", cost.ByBytes, 6, cost.Volume{MiB: 2.005005}, 0.517291, &cost.Multiplier{Of: cost.OfMetric, Key: "user", Values: 3}}, rows[0])
	assert.Equal(t, &cost.Multiplier{Of: cost.OfResource, Key: "task_id", Values: 3}, rows[1].Multiplier)
	assert.Nil(t, rows[2].Multiplier)
}
