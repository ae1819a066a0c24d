package pipeline_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/traffic"
)

// The keys and the values of each list are alike, so a repair that loses anything joins two of them.
var (
	long      = strings.Repeat("x", 1024)
	closeKeys = []string{
		"a_b", "a-b", "a b", "a.b", "a\xffb", "a\xfeb", "a,b", "5x", "key_5x", "", "key_", "pod_name", "rack", "tsgate_labels", "tsgate_renamed",
		long[:100], long[:101], long[:100] + "y", long[:100] + "-",
	}
	closeValues = []string{"", "1", `1",a_b="1`, "v\xff", "v\xfe", "v\uFFFD", long, long + "a", long + "b", long + "\xff"}
)

// neighbour returns a series that differs from few others, and by little.
func neighbour(random *rand.Rand) *monitoringpb.TimeSeries {
	pick := func(list []string) string { return list[random.IntN(len(list))] }
	ts := fixture.Gauge(0, fixture.Now(), 1)
	ts.Metric.Type, ts.Metric.Labels = fmt.Sprint("custom.googleapis.com/m", random.IntN(3)), map[string]string{}
	for i := range []int{0, 0, 0, 28, 29, 30, 33}[random.IntN(7)] {
		ts.Metric.Labels[fmt.Sprint("k", i)] = "1"
	}
	for range random.IntN(3) {
		ts.Metric.Labels[pick(closeKeys)] = pick(closeValues[:2+random.IntN(len(closeValues)-1)])
	}
	switch random.IntN(8) {
	case 0:
		ts.Resource.Labels["job"] = pick(closeValues)
	case 1:
		ts.Resource.Labels[pick(closeKeys)] = "1"
	case 2:
		ts.Resource = &monitoredres.MonitoredResource{Type: "k8s_pod", Labels: map[string]string{
			"location": "", "cluster_name": pick(closeValues), "namespace_name": "", "pod_name": pick(closeValues),
		}}
	}
	return ts
}

func TestNoRepairMakesTwoSeriesOne(t *testing.T) {
	repaired := map[rule.ID]bool{}
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		checker, err := check.New(check.Config{Now: fixture.Now, Lenient: seed%2 == 0})
		require.NoError(t, err)
		p, service := pipeline.New(pipeline.Config{Checker: checker, Repairs: repair.All()}), checker.NewHistory(check.Planned)
		storedAs, origins := map[series.Key]series.Key{}, map[series.Key]*monitoringpb.TimeSeries{}
		for i := range 1000 {
			ts := neighbour(random)
			ts.Points[0].Interval.EndTime.Seconds -= int64(10 * (1000 - i))
			ts.Points[0].Interval.StartTime = nil
			given, labels := series.KeyOf(fixture.Project, ts), maps.Clone(ts.Metric.Labels)
			var b traffic.Batch
			b.AppendSeries(traffic.Destination{Project: fixture.Project}, 0, ts)
			out := p.Run(&b)
			require.Len(t, out, 1, "seed %d: %v", seed, b.Points[0].Finding)
			require.Nil(t, check.FirstError(service.Apply(fixture.Request(out[0].Series))), "seed %d", seed)
			require.Equal(t, labels, ts.Metric.Labels, "the input is not changed")

			stored := series.KeyOf(fixture.Project, out[0].Series)
			if other := origins[stored]; other != nil && series.KeyOf(fixture.Project, other) != given {
				require.Fail(t, "two series became one", "seed %d:\n%v\n%v", seed, other, ts)
			}
			if earlier, seen := storedAs[given]; seen {
				require.Equal(t, earlier, stored, "seed %d: one series became two: %v", seed, ts)
			}
			storedAs[given], origins[stored] = stored, ts
			for _, change := range b.Points[0].Repairs {
				repaired[change.Rule] = true
			}
		}
	}
	require.ElementsMatch(t, []rule.ID{
		rule.InvalidUTF8, rule.LabelKeyFormat, rule.LabelKeyLength, rule.LabelValueLength, rule.LabelCount, rule.ResourceLabelUnknown, rule.ResourceLocation,
	}, repair.IDs[rule.ID](repaired))
}

// BenchmarkRun shows what valid series pay for the repairs.
func BenchmarkRun(b *testing.B) {
	for name, repairs := range map[string]repair.Rules{"thinning": {rule.SamplingPeriod: true}, "all": repair.All()} {
		b.Run("repair="+name, func(b *testing.B) {
			now := fixture.Now()
			checker, err := check.New(check.Config{Now: func() time.Time { return now }, Lenient: true})
			require.NoError(b, err)
			p, all := pipeline.New(pipeline.Config{Checker: checker, Repairs: repairs}), fixture.Gauges(200, now)
			var batch traffic.Batch
			for b.Loop() {
				now, batch.Points = now.Add(10*time.Second), batch.Points[:0]
				for i, ts := range all {
					ts.Points[0].Interval.EndTime.Seconds = now.Unix()
					batch.AppendSeries(traffic.Destination{Project: fixture.Project}, i, ts)
				}
				require.Len(b, p.Run(&batch), len(all))
			}
		})
	}
}
