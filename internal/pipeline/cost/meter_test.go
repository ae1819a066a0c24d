package cost

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/api/distribution"
	metricpb "google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

const latency = "workload.googleapis.com/latency"

// A rig feeds a meter, and asks it for a report as often as the relay does.
type rig struct {
	Meter
	now time.Time
}

func newRig() *rig { return &rig{now: time.Unix(1_800_000_000, 0)} }

func (r *rig) add(key series.Key, ts *monitoringpb.TimeSeries, now time.Time) {
	r.Add(key, ts, ts.Points[0], now)
}

func histogram(metricType string, end time.Time) *monitoringpb.TimeSeries {
	return &monitoringpb.TimeSeries{
		Metric:     &metricpb.Metric{Type: metricType, Labels: map[string]string{}},
		MetricKind: metricpb.MetricDescriptor_CUMULATIVE,
		Points: []*monitoringpb.Point{{
			Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(end)},
			Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_DistributionValue{DistributionValue: &distribution.Distribution{}}},
		}},
	}
}

// export sends a histogram on each of four routes, for the users [from, to).
func (r *rig) export(metricType string, from, to int) {
	ts := histogram(metricType, r.now)
	key := state.KeyOf(metricType)
	for user := from; user < to; user++ {
		ts.Metric.Labels["user_id"] = strconv.Itoa(user)
		for route := range 4 {
			ts.Metric.Labels["route"] = strconv.Itoa(route)
			r.add(state.Derive(key, uint64(4*user+route)), ts, r.now)
		}
	}
}

// run calls export at an interval, and returns the report from just before the next one is due.
func (r *rig) run(times int, interval time.Duration, export func()) (report *Report) {
	for range times {
		export()
		for next := r.now.Add(interval); r.now.Before(next); {
			r.now = r.now.Add(10 * time.Second)
			report = r.Report(r.now)
		}
	}
	return report
}

func TestAnIncidentAndItsCure(t *testing.T) {
	r := newRig()
	quiet := func() { r.export(latency, 0, 1) }
	before := r.run(5, time.Minute, quiet)
	// One distribution a minute costs $0.8622 a month.
	assert.InDelta(t, 4*0.8622, before.Monthly, 0.001)
	assert.Equal(t, Usage{Series: 4, PointsPerMinute: 4, Monthly: before.Monthly}, before.Usage)

	r.export(latency, 0, 2500)
	during := r.Report(r.now.Add(time.Second)).Top[0]
	assert.InDelta(t, 8622, during.Monthly, 1)
	assert.Equal(t, Metric{
		Type: latency, Usage: Usage{Series: 10_000, Growth: 9996, PointsPerMinute: 10_000, Monthly: during.Monthly},
		Growing: true, Multiplier: &Multiplier{OfMetric, "user_id", 2500},
		Config: "transforms:\n  - metric: 'workload\\.googleapis\\.com/latency'\n    without: [user_id]\n",
	}, during)

	assert.True(t, r.run(50, time.Minute, func() { r.export(latency, 0, 2500) }).Top[0].Growing)
	assert.Zero(t, r.run(15, time.Minute, func() { r.export(latency, 0, 2500) }).Growth, "it has not grown for an hour")

	after := r.run(1, time.Minute, quiet)
	assert.Equal(t, Usage{Series: 4, Growth: -9996, PointsPerMinute: 4, Monthly: before.Monthly}, after.Usage)
	assert.Equal(t, "route", after.Top[0].Multiplier.Key)

	r.run(70, time.Minute, func() {})
	assert.Empty(t, r.followed)
	assert.Empty(t, r.metrics)
}

func TestWhatIsNoGrowth(t *testing.T) {
	r := newRig()
	both := func(first int) {
		r.export(latency, first, first+500)
		r.now = r.now.Add(50 * time.Second)
		r.export(latency, 1000, 2000)
		r.now = r.now.Add(10 * time.Second)
		assert.False(t, r.Report(r.now).Top[0].Growing)
	}
	for range 3 {
		both(0)
		assert.Zero(t, r.Report(r.now).Growth, "the senders that a new relay finds")
	}
	for range 3 {
		both(500)
	}
	assert.Zero(t, r.Report(r.now).Growth, "series that replace others")
}

func TestRates(t *testing.T) {
	for _, interval := range []time.Duration{10 * time.Second, time.Minute, 10 * time.Minute} {
		r := newRig()
		report := r.run(3, interval, func() { r.export(latency, 0, 25) })
		assert.InDelta(t, 100/interval.Minutes(), report.PointsPerMinute, 0.001, interval)
	}
	t.Run("series that have one point each", func(t *testing.T) {
		r, user := newRig(), 0
		report := r.run(60, 10*time.Second, func() { r.export(latency, user, user+25); user += 25 })
		assert.InEpsilon(t, 600, report.PointsPerMinute, 0.1)
	})
	t.Run("a merged series, which gets two points close together", func(t *testing.T) {
		r := newRig()
		for second := 0; second < 600; second, r.now = second+5, r.now.Add(5*time.Second) {
			if second%60 <= 5 {
				r.add(series.Key{}, histogram(latency, r.now), r.now)
			}
			if report := r.Report(r.now); second > 120 {
				assert.InEpsilon(t, 2, report.PointsPerMinute, 0.35, second)
			}
		}
	})
	t.Run("a backlog that arrives at once", func(t *testing.T) {
		r := newRig()
		for i := range 600 {
			r.add(series.Key{}, histogram(latency, r.now.Add(time.Duration(i-600)*time.Minute)), r.now)
		}
		assert.InDelta(t, 1, r.Report(r.now).PointsPerMinute, 0.001)
	})
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAMillionSeriesAndManyMetrics(t *testing.T) {
	empty, r := heapBytes(), newRig()
	others := func() {
		for i := range maxMetrics + 5000 {
			r.export(fmt.Sprint("custom.googleapis.com/m", i), 0, 1)
		}
	}
	r.run(2, time.Minute, func() { r.export(latency, 0, 1); others() })
	report := r.run(1, time.Minute, func() { r.export(latency, 0, 250_000); others() })
	assert.Less(t, heapBytes()-empty, int64(16<<20))
	assert.InEpsilon(t, 1_080_000, report.Series, 0.1)
	dearest := report.Top[0]
	assert.True(t, dearest.Growing && dearest.Estimated)
	assert.InEpsilon(t, 1_000_000, dearest.Series, 0.1)
	assert.Equal(t, "user_id", dearest.Multiplier.Key)
	assert.Len(t, report.Top, topMetrics, "no other metric is growing")

	report = r.run(5, time.Minute, func() { r.export(latency, 0, 20) })
	assert.Equal(t, 80, report.Series, "the figures are exact again")
	assert.False(t, report.Estimated)
}

func TestEachCureLoadsAndChangesItsMetric(t *testing.T) {
	for _, metricType := range []string{latency, "prometheus.googleapis.com/a:b/gauge", "custom.googleapis.com/it's (a+b) #1: <b>"} {
		for _, key := range []string{"", "user_id", "null", "http.route"} {
			for _, value := range []*monitoringpb.TypedValue{
				{Value: &monitoringpb.TypedValue_Int64Value{}}, {Value: &monitoringpb.TypedValue_BoolValue{}},
			} {
				r, batch := newRig(), traffic.Batch{}
				for i := range 3 {
					ts := histogram(metricType, r.now)
					if ts.MetricKind, ts.Points[0].Value = metricpb.MetricDescriptor_GAUGE, value; key != "" {
						ts.Metric.Labels[key] = strconv.Itoa(i)
					}
					r.add(series.KeyOf("p", ts), ts, r.now)
					batch.Points = append(batch.Points, traffic.Point{Series: ts, Kind: traffic.Gauge})
				}
				var document yaml.Node
				require.NoError(t, yaml.Unmarshal([]byte(r.Report(r.now).Top[0].Config), &document))
				set, err := transform.Parse(document.Content[0].Content[1])
				require.NoError(t, err)
				set.Apply(&batch, transform.Env{Store: state.New(false)})
				assert.Empty(t, set.Unused())
				assert.Empty(t, batch.Points[0].Series.Metric.Labels)
				assert.Equal(t, key == "", batch.Points[0].Outcome == traffic.Filtered)
			}
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	for _, count := range []int{1000, 40_000, 1_000_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			r, keys := newRig(), make([]series.Key, count)
			for i := range keys {
				keys[i] = state.Derive(series.Key{}, uint64(i))
			}
			ts, i := histogram(latency, r.now), 0
			for b.Loop() {
				r.add(keys[i%count], ts, r.now)
				i++
			}
		})
	}
}
