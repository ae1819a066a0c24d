package otlp

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/series"
)

var allMappings = append(Mappings(), GoSDK)

func named(name string, m *metricspb.Metric) *metricspb.Metric {
	m.Name = name
	return m
}

// everyForm returns an export with a metric of each form.
func everyForm(end int) []*metricspb.ResourceMetrics {
	return exportOf(till(),
		gaugeOf("oven.heat", number(0, end, 1, "oven.id", "a")),
		counterOf(asCumulative, number(1, end, 1)),
		named("refunds", deltaOf(end-10, end, 1)),
		histogramOf(asCumulative, 1, end, []float64{1}, 1, 2),
		exponentialOf(asDelta, end-10, end, 0, 0, 1),
		summaryOf(1, end, 1))
}

func TestTelemetryTypes(t *testing.T) {
	export := everyForm(20)
	export[0].ScopeMetrics[0].Metrics = append(export[0].ScopeMetrics[0].Metrics, gaugeOf("custom.googleapis.com/own", number(0, 20, 1)))
	r := newMapper(t, Config{Mapping: Telemetry}).Map(export)
	assert.Empty(t, newJudge(t).check(r))
	var got []string
	for _, ts := range seriesOf(r) {
		got = append(got, fmt.Sprint(strings.TrimPrefix(ts.Metric.Type, prometheusPrefix), " ", ts.MetricKind, " ", ts.ValueType, " ", ts.Resource.Type))
	}
	assert.Equal(t, []string{
		"oven.heat/gauge GAUGE DOUBLE prometheus_target",
		"sales/counter CUMULATIVE DOUBLE prometheus_target",
		"refunds/delta DELTA DOUBLE prometheus_target",
		"waits/histogram CUMULATIVE DISTRIBUTION prometheus_target",
		"sizes/histogram:delta DELTA DISTRIBUTION prometheus_target",
		"queue_sum/summary:counter CUMULATIVE DOUBLE prometheus_target",
		"queue_count/summary CUMULATIVE DOUBLE prometheus_target",
		"queue/summary GAUGE DOUBLE prometheus_target",
		"custom.googleapis.com/own GAUGE INT64 generic_task",
		"target_info/gauge GAUGE DOUBLE prometheus_target",
	}, got)
	assert.Equal(t, map[string]string{"oven.id": "a", "otel_scope_name": "meter"}, seriesOf(r)[0].Metric.Labels)
	assert.Equal(t, map[string]string{projectKey: "shop", cloudRegion: "europe-west4"}, seriesOf(r)[9].Metric.Labels)
}

func TestTelemetryTargets(t *testing.T) {
	for want, resource := range map[string]attributes{
		"map[cluster:c instance:p:app job:shop/till location:us-east1-b namespace:shop]": pairs(
			cloudRegion, "us-east1", cloudZone, "us-east1-b", k8sCluster, "c", k8sPod, "p", k8sContainer, "app", serviceName, "till", serviceNamespace, "shop"),
		"map[cluster:__run__ instance:i job:f location: namespace:]": pairs(cloudPlatform, "gcp_cloud_run", serviceName, "unknown_service:go", faasName, "f", faasInstance, "i"),
		"map[cluster: instance:h job:j location:l namespace:shop]":   pairs("job", "j", "location", "l", "instance", "", hostID, "h", serviceNamespace, "shop"),
	} {
		assert.Equal(t, want, fmt.Sprint(prometheusTarget(resource, Telemetry).message.Labels))
	}
}

func TestProjectsAndDefaults(t *testing.T) {
	metric := gaugeOf("g", number(0, 10, 1))
	export := slices.Concat(
		exportOf(pairs(projectKey, "a", collectorProjectKey, "b"), metric), exportOf(pairs(collectorProjectKey, "b"), metric),
		exportOf(pairs(hostID, "own"), metric), exportOf(pairs(projectKey, "a", hostID, "second"), metric))
	got := func(cfg Config) (all []string) {
		r := newMapper(t, cfg).Map(export)
		requireAccounted(t, r, r.Findings)
		for i, p := range r.Batch.Points {
			all = append(all, fmt.Sprint(p.Project, " ", r.Origins[i].Resource, " ", p.Series.Resource.Labels["node_id"]))
		}
		return all
	}
	assert.Equal(t, []string{"a 0 default", "b 1 default", "c 2 own", "a 3 second"},
		got(Config{Mapping: GoogleCloud, Project: "c", Resource: map[string]string{hostID: "default"}}))
	assert.Equal(t, []string{"a 0 ", "b 1 ", "a 3 second"}, got(Config{Mapping: GoogleCloud}))
	assert.Equal(t, []string{"a 0 me", "b 1 me", "a 3 second"}, got(Config{Mapping: GoogleCloud, Owner: "me"}))
	assert.Equal(t, []string{"a 0 me", "b 1 me", "a 3 second-me"}, got(Config{Mapping: GoogleCloud, Owner: "me", Sibling: true}))
	assert.Contains(t, got(Config{Mapping: GoogleCloud, ProjectOptional: true}), " 2 own")
	assert.Empty(t, got(Config{Mapping: Telemetry, Project: "c"}))
	assert.Len(t, got(Config{Mapping: Telemetry, Preview: true}), 8, "four gauges, each with its target_info")
}

func TestALargeExponentialHistogramIsScaledDownForDelivery(t *testing.T) {
	export := exportOf(till(), exponentialOf(asCumulative, 1, 10, 3, -101, slices.Repeat([]uint64{1}, 400)...))
	d := seriesOf(newMapper(t, Config{Mapping: GoogleCloud}).Map(export))[0].Points[0].Value.GetDistributionValue()
	buckets := d.BucketOptions.GetExponentialBuckets()
	assert.Equal(t, slices.Concat([]int64{0, 1}, slices.Repeat([]int64{4}, 99), []int64{3, 0}), d.BucketCounts)
	assert.InEpsilon(t, math.Sqrt2, buckets.GrowthFactor, 1e-12)
	assert.InEpsilon(t, math.Exp2(-13), buckets.Scale, 1e-12)
}

func TestASplitExportGivesOneTargetInfo(t *testing.T) {
	m, judge := newMapper(t, Config{Mapping: ManagedPrometheus, Project: "shop"}), newJudge(t)
	var counts []int
	for _, end := range []int{10, 9, 12, 10, 15} {
		judge.check(m.Map(exportOf(till(), gaugeOf("g", number(0, end, 1)))))
		counts = append(counts, len(judge.sent))
	}
	assert.Equal(t, []int{3, 1, 1, 1, 3}, counts)
}

func TestATimeNear1970GivesAValidStart(t *testing.T) {
	early := number(0, 0, 1)
	early.TimeUnixNano = 5
	for _, temporality := range []metricspb.AggregationTemporality{asDelta, asCumulative} {
		r := newMapper(t, Config{Mapping: GoogleCloud}).Map(exportOf(till(), counterOf(temporality, early)))
		assert.NoError(t, seriesOf(r)[0].Points[0].Interval.StartTime.CheckValid())
		findings := newJudge(t).check(r)
		require.Len(t, findings, 1)
		assert.EqualValues(t, "point-past", findings[0].Rule)
	}
}

// A reused slot must show nothing of the series that it held before.
func TestReleaseChangesNoSeries(t *testing.T) {
	for _, mapping := range allMappings {
		cfg := Config{Mapping: mapping, Project: "shop"}
		reusing, fresh := newMapper(t, cfg), newMapper(t, cfg)
		for i := range 12 {
			export := everyForm(20 + 10*i)
			metrics := export[0].ScopeMetrics[0].Metrics
			metrics[3].GetHistogram().DataPoints[0].Exemplars = make([]*metricspb.Exemplar, i%3)
			metrics[i%6].Unit, metrics[i%5].Description = "s", "Text."
			export[0].ScopeMetrics[0].Metrics = slices.Concat(metrics[i%6:], metrics[:i%6])
			before := proto.CloneOf(export[0])

			r := reusing.Map(export)
			require.Equal(t, asJSON(seriesOf(fresh.Map(export))), asJSON(seriesOf(r)), "%s, export %d", mapping, i)
			require.True(t, proto.Equal(before, export[0]), "the export is not changed")
			r.Release()
		}
	}
}

func TestTheCacheOfNamesIsBoundedAndExact(t *testing.T) {
	var names prometheusNames
	for i := range maxNames + 10 {
		key := nameKey{name: fmt.Sprint("m.", i/2), unit: "s", form: sumForm, counter: i%2 == 0}
		want, _ := key.translate()
		for range 2 {
			got, _ := names.types(key)
			require.Equal(t, want, got)
		}
	}
	assert.LessOrEqual(t, len(names.known), maxNames)
}

func TestNewRefusesABadConfig(t *testing.T) {
	for want, cfg := range map[string]Config{
		"is not a mapping": {Mapping: "otlp"},
		"not a project":    {Mapping: GoogleCloud, Project: "projects/shop"},
	} {
		_, err := New(cfg)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzMap(f *testing.F) {
	for _, export := range [][]*metricspb.ResourceMetrics{everyForm(20), decode(f, strings.Split(readFile(f, "shop.otlp.jsonl"), "\n")[0]), exportOf(till(),
		exponentialOf(asDelta, 1, 10, 3, -5, 1, 2), exponentialOf(asDelta, 10, 20, 0, 700, 1),
		exponentialOf(asCumulative, 0, 30, 0, 3, 5), exponentialOf(asCumulative, 0, 40, 0, 2, 1, 7),
		histogramOf(asCumulative, 0, 10, []float64{1}, 5, 5), histogramOf(asCumulative, 0, 20, []float64{1}, 6), histogramOf(asDelta, 0, 30, nil))} {
		data, err := proto.Marshal(&metricspb.MetricsData{ResourceMetrics: export})
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var export metricspb.MetricsData
		if proto.Unmarshal(data, &export) != nil {
			return
		}
		for _, mapping := range allMappings {
			m, judge := newMapper(t, Config{Mapping: mapping, Project: "shop"}), newJudge(t)
			for range 2 {
				r := m.Map(export.ResourceMetrics)
				requireAccounted(t, r, r.Findings)
				requireAccounted(t, r, judge.check(r))
				r.Release()
			}
		}
	})
}

// BenchmarkMap shows what Release saves. An operation is 1,000 data points.
func BenchmarkMap(b *testing.B) {
	for _, temporality := range []metricspb.AggregationTemporality{asCumulative, asDelta} {
		export := exportOf(till(), counterOf(temporality, manyPoints(1000, 1)...))
		for _, release := range []bool{false, true} {
			b.Run(fmt.Sprintf("delta=%t/release=%t", temporality == asDelta, release), func(b *testing.B) {
				m := newMapper(b, Config{Mapping: GoogleCloud})
				b.ReportAllocs()
				for b.Loop() {
					if r := m.Map(export); release {
						r.Release()
					}
				}
			})
		}
	}
}

// BenchmarkNames shows what the two caches of names save.
func BenchmarkNames(b *testing.B) {
	var names prometheusNames
	var keys labelKeys
	var label string
	key := nameKey{name: "http.server.request.duration", unit: "s", form: histogramForm, counter: true}
	for name, run := range map[string]func(){
		"metric/translated": func() { key.translate() },
		"metric/cached":     func() { names.types(key) },
		"key/translated":    func() { label = series.LabelKey("http.request.method") },
		"key/cached":        func() { label = keys.at(0, "http.request.method").label },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
	runtime.KeepAlive(label)
}
