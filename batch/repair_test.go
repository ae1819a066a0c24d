package batch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

type histogram = distribution.Distribution

func labelled(labels map[string]string) *timeSeries {
	ts := gaugeAt(0, 0)
	ts.Metric.Labels = labels
	return ts
}

func numbered(n int) map[string]string {
	labels := map[string]string{}
	for i := range n {
		labels[fmt.Sprintf("k%02d", i)] = "v"
	}
	return labels
}

func valued(value *monitoringpb.TypedValue) *timeSeries {
	return changed(gaugeAt(0, 0), func(ts *timeSeries) { ts.ValueType, ts.Points[0].Value = 0, value })
}

func spread(change func(*histogram)) *timeSeries {
	ts := fixture.Histogram(0, now.Add(-time.Hour), now)
	change(ts.Points[0].Value.GetDistributionValue())
	return ts
}

func changed(ts *timeSeries, change func(*timeSeries)) *timeSeries {
	change(ts)
	return ts
}

func exponential(finite int32, growth float64, counts ...int64) *timeSeries {
	return spread(func(d *histogram) {
		d.BucketOptions.Options = &distribution.Distribution_BucketOptions_ExponentialBuckets{
			ExponentialBuckets: &distribution.Distribution_BucketOptions_Exponential{NumFiniteBuckets: finite, GrowthFactor: growth, Scale: 1},
		}
		d.BucketCounts = counts
	})
}

func TestEachRepair(t *testing.T) {
	type labels = map[string]string
	exemplars := func(a, b float64) *timeSeries {
		return spread(func(d *histogram) { d.Exemplars = []*distribution.Distribution_Exemplar{{Value: a}, {Value: b}} })
	}
	starting := func(at time.Time, kind metric.MetricDescriptor_MetricKind) *timeSeries {
		return changed(gaugeAt(0, 0), func(ts *timeSeries) { ts.MetricKind, ts.Points[0].Interval.StartTime = kind, timestamppb.New(at) })
	}
	text := func(n int) *timeSeries {
		return changed(gaugeAt(0, 0), func(ts *timeSeries) {
			ts.Metric.Type, ts.Points[0].Value = "agent.googleapis.com/a", fixture.String(strings.Repeat("x", n))
		})
	}
	valid := spread(func(*histogram) {})
	covered := map[validate.Rule]bool{"sampling-period": true}
	for _, c := range []struct {
		rule       validate.Rule
		given, out *timeSeries
	}{
		{"invalid-utf8", labelled(labels{"k": "caf\xe9"}), labelled(labels{"k": "caf\uFFFD~f8ff58fcba2a97c3"})},
		{"label-key-format", labelled(labels{"a.b": "v"}), labelled(labels{"a_b": "v", "tsgate_renamed": "a.b"})},
		{"label-key-format", labelled(labels{"5xx": "v"}), labelled(labels{"key_5xx": "v", "tsgate_renamed": "5xx"})},
		{"label-key-format", labelled(labels{"a.b": "1", "a_b": "2"}), labelled(labels{"a_b": "2", "a_b_" + series.Fingerprint("a.b")[:8]: "1", "tsgate_renamed": "a.b"})},
		{"label-count", labelled(numbered(31)), changed(labelled(numbered(29)), func(ts *timeSeries) { ts.Metric.Labels["tsgate_labels"] = `k29="v",k30="v"` })},
		{"label-key-length", labelled(labels{strings.Repeat("k", 101): "v"}), labelled(labels{strings.Repeat("k", 83) + "_ea2402ad7ef59afb": "v"})},
		{"label-value-length", labelled(labels{"k": "x" + strings.Repeat("é", 1024)}), labelled(labels{"k": "x" + strings.Repeat("é", 503) + "~" + series.Fingerprint("x"+strings.Repeat("é", 1024))})},
		{"string-length", text(1025), text(1024)},
		{"gauge-interval", starting(now.Add(-time.Minute), metric.MetricDescriptor_GAUGE), starting(now, metric.MetricDescriptor_GAUGE)},
		{"gauge-interval", starting(now.Add(-time.Minute), 0), starting(now, 0)},
		{"interval-empty", fixture.Counter(0, time.Time{}, now, 1), fixture.Counter(0, now, now.Add(time.Millisecond), 1)},
		{
			"resource-label-missing",
			changed(gaugeAt(0, 0), func(ts *timeSeries) { delete(ts.Resource.Labels, "job") }),
			changed(gaugeAt(0, 0), func(ts *timeSeries) { ts.Resource.Labels["job"] = "" }),
		},
		{
			"resource-label-unknown",
			changed(labelled(nil), func(ts *timeSeries) { ts.Resource.Labels["rack"] = "7" }),
			labelled(labels{"rack": "7", "tsgate_renamed": "resource.rack"}),
		},
		{
			"resource-location",
			changed(labelled(nil), func(ts *timeSeries) {
				ts.Resource.Type, ts.Resource.Labels = "k8s_node", labels{"cluster_name": "shed", "node_name": "n1"}
			}),
			changed(labelled(labels{"cluster_name": "shed", "node_name": "n1"}), func(ts *timeSeries) {
				ts.Resource.Labels = labels{"location": "global", "namespace": "", "job": "k8s_node", "task_id": "cluster_name=shed,node_name=n1"}
			}),
		},
		{
			"value-type-mismatch",
			changed(valued(fixture.Int(1)), func(ts *timeSeries) { ts.ValueType = metric.MetricDescriptor_DOUBLE }),
			valued(fixture.Int(1)),
		},
		{"bucket-counts", exponential(2, 2, 1, 1, 1, 1, 0, 0), exponential(2, 2, 1, 1, 1, 1)},
		{
			"distribution-stats",
			spread(func(d *histogram) { d.Count, d.BucketCounts, d.Mean = 0, nil, 3 }),
			spread(func(d *histogram) { d.Count, d.BucketCounts, d.Mean, d.SumOfSquaredDeviation = 0, nil, 0, 0 }),
		},
		{"bucket-sum", spread(func(d *histogram) { d.Count = 0 }), valid},
		{"bucket-limit", exponential(300, 2, 1, 1, 1, 1), exponential(150, 4, 1, 2, 1)},
		{
			"bucket-options",
			spread(func(d *histogram) { d.BucketOptions, d.BucketCounts = fixture.Bounds(), []int64{4} }),
			spread(func(d *histogram) { d.BucketOptions, d.BucketCounts = fixture.Bounds(0), []int64{0, 4} }),
		},
		{"exemplar-order", exemplars(2, 1), exemplars(1, 2)},
		{"distribution-range", spread(func(d *histogram) { d.Range = &distribution.Distribution_Range{} }), valid},
	} {
		covered[c.rule] = true
		plan := split(t, fixture.Request(c.given), c.rule)
		require.Len(t, plan.Repairs, 1, c.rule)
		assert.Equal(t, c.rule, plan.Repairs[0].Rule)
		assert.True(t, proto.Equal(c.out, seriesOf(plan)[0]), "%s gave %v", c.rule, seriesOf(plan)[0])

		others := slices.DeleteFunc(batch.Repairable(), func(id validate.Rule) bool { return id == c.rule })
		assert.Empty(t, split(t, fixture.Request(c.given), others...).Repairs, "%s was not asked for", c.rule)
	}
	assert.Len(t, covered, len(batch.Repairable()))
}

func TestRepairsThatNeedThePipelineAreRefused(t *testing.T) {
	for _, id := range []validate.Rule{validate.RuleMetricKindUnsupported, validate.RuleUnitMismatch} {
		assert.NotContains(t, batch.Repairable(), id)
		_, err := batch.New(batch.Config{Repair: []validate.Rule{id}})
		assert.ErrorContains(t, err, "repaired only by otelexporter and the tsgate command")
	}
}

func TestNumbersTakeTheTypeOfTheirMetric(t *testing.T) {
	of := func(i int, value *monitoringpb.TypedValue) *timeSeries {
		return changed(gaugeAt(i, 0), func(ts *timeSeries) { ts.ValueType, ts.Points[0].Value = 0, value })
	}
	plan := split(t, fixture.Request(of(0, fixture.Int(1)), of(1, fixture.Double(2)), of(2, fixture.Double(2.5))), "value-type-mismatch")
	assert.Equal(t, []string{"2.0 value-type-mismatch"}, lossesOf(plan))
	assert.EqualValues(t, 2, seriesOf(plan)[1].Points[0].Value.GetInt64Value())
}

func TestFinalPointIsKept(t *testing.T) {
	plan := split(t, fixture.Request(gaugeAt(0, 0, 1, 10, 11, 12)), "sampling-period")
	assert.Equal(t, []string{"0=0", "10=2", "15=4"}, timeline(plan))
	assert.Equal(t, []string{"0.1 sampling-period", "0.3 sampling-period"}, lossesOf(plan))
	assert.Equal(t, []batch.Repair{{
		Point: 4, Rule: "sampling-period", Message: "moved the series' final point from 2026-05-11T12:00:12Z to 2026-05-11T12:00:15Z",
	}}, plan.Repairs)
}

func TestRepairNeverInvents(t *testing.T) {
	for name, c := range map[string]struct {
		given []*timeSeries
		want  string
	}{
		"a bucket": {[]*timeSeries{exponential(2, 2, 1, 1, 1, 0, 1)}, "0.0 bucket-counts"},
		"a location": {
			[]*timeSeries{changed(gaugeAt(0, 0), func(ts *timeSeries) { delete(ts.Resource.Labels, "location") })}, "0.0 resource-label-missing",
		},
		"a backward interval": {[]*timeSeries{fixture.Counter(0, now.Add(time.Second), now, 1)}, "0.0 interval-empty"},
	} {
		assert.Equal(t, []string{c.want}, lossesOf(split(t, fixture.Request(c.given...), batch.Repairable()...)), name)
	}
}

func TestMergedBucketsKeepEachSampleWhereItBelongs(t *testing.T) {
	for _, n := range []int{200, 201, 397, 398, 1000} {
		bounds, counts := make([]float64, n), make([]int64, n+1)
		for i := range counts {
			counts[i] = 1
			if i < n {
				bounds[i] = float64(i)
			}
		}
		given := spread(func(d *histogram) {
			d.BucketOptions, d.BucketCounts, d.Count = fixture.Bounds(bounds...), counts, int64(n+1)
		})
		merged := seriesOf(split(t, fixture.Request(given), "bucket-limit"))[0].Points[0].Value.GetDistributionValue()
		require.Len(t, merged.BucketCounts, 200)
		below := int64(0)
		for i, bound := range merged.BucketOptions.GetExplicitBuckets().Bounds {
			below += merged.BucketCounts[i]
			require.EqualValues(t, bound+1, below, "%d bounds: samples below bound %d", n, i)
		}
	}
}

func TestRepairProperties(t *testing.T) {
	validator, err := validate.New(rules)
	require.NoError(t, err)
	repaired := map[validate.Rule]int{}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 1))
		req := fixture.Messy(random, now, 60, 0.4)
		plan := split(t, req, batch.Repairable()...)
		for _, r := range plan.Repairs {
			repaired[r.Rule]++
		}

		history := validator.NewHistory()
		for _, legal := range slices.Concat(plan.Rounds...) {
			for _, f := range history.Apply(legal) {
				require.True(t, f.Severity == validate.Warning && f.Rule != "distribution-range", "seed %d: %s", seed, f)
			}
		}

		again := split(t, fixture.Request(seriesOf(plan)...), batch.Repairable()...)
		require.Empty(t, again.Repairs, "seed %d", seed)
		require.Empty(t, again.Losses, "seed %d", seed)
		require.ElementsMatch(t, wire(t, seriesOf(plan)), wire(t, seriesOf(again)), "seed %d", seed)

		valid := fixture.Request(seriesOf(split(t, fixture.Messy(random, now, 60, 0)))...)
		untouched := split(t, valid, batch.Repairable()...)
		require.Empty(t, untouched.Repairs, "seed %d", seed)
		require.ElementsMatch(t, wire(t, valid.TimeSeries), wire(t, seriesOf(untouched)), "seed %d", seed)
	}
	notInMessy := []validate.Rule{"string-length", "label-count", "resource-location", "bucket-counts", "distribution-stats"}
	for _, id := range batch.Repairable() {
		assert.True(t, repaired[id] > 0 || slices.Contains(notInMessy, id), "%s is not exercised", id)
	}
}

func wire(t *testing.T, all []*timeSeries) (encoded []string) {
	for _, ts := range all {
		b, err := proto.MarshalOptions{Deterministic: true}.Marshal(ts)
		require.NoError(t, err)
		encoded = append(encoded, string(b))
	}
	return encoded
}
