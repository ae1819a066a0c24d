package relay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

const (
	int64Type  = metric.MetricDescriptor_INT64
	doubleType = metric.MetricDescriptor_DOUBLE
	levelType  = "custom.googleapis.com/shop/level"
)

// repairing has the command's default for --repair.
func repairing() Config {
	return Config{Writer: writer.Config{Repair: repair.IDs[validate.Rule](repair.All())}}
}

// storedOf returns the series of the metrics whose types end so, once all is delivered.
func (r *rig) storedOf(suffix string) []*monitoringpb.TimeSeries {
	r.stored()
	return slices.DeleteFunc(r.service.Series(fixture.Project), func(ts *monitoringpb.TimeSeries) bool { return !strings.HasSuffix(ts.Metric.Type, suffix) })
}

func number(p *monitoringpb.Point) float64 {
	return float64(p.Value.GetInt64Value()) + p.Value.GetDoubleValue()
}

func oldestFirst(ts *monitoringpb.TimeSeries) []*monitoringpb.Point {
	return slices.SortedFunc(slices.Values(ts.Points), func(a, b *monitoringpb.Point) int {
		return a.Interval.EndTime.AsTime().Compare(b.Interval.EndTime.AsTime())
	})
}

// numbers returns every stored number of some series.
func numbers(all []*monitoringpb.TimeSeries) (values []float64) {
	for _, ts := range all {
		for _, p := range oldestFirst(ts) {
			values = append(values, number(p))
		}
	}
	return values
}

// totalOf adds up the last value of each run of each series.
func totalOf(all []*monitoringpb.TimeSeries) (total float64) {
	for _, ts := range all {
		runs := map[time.Time]float64{}
		for _, p := range oldestFirst(ts) {
			runs[p.Interval.StartTime.AsTime()] = number(p)
		}
		for _, last := range runs {
			total += last
		}
	}
	return total
}

// replaceDescriptor changes a metric behind the relay's back.
func (r *rig) replaceDescriptor(md *metric.MetricDescriptor) {
	r.deleteDescriptor(md.Type)
	_, err := r.direct().CreateMetricDescriptor(r.Context(), &monitoringpb.CreateMetricDescriptorRequest{Name: fixture.Name, MetricDescriptor: md})
	require.NoError(r, err)
}

func (r *rig) deleteDescriptor(metricType string) {
	_ = r.direct().DeleteMetricDescriptor(r.Context(), &monitoringpb.DeleteMetricDescriptorRequest{Name: fixture.Name + descriptorsPath + metricType})
}

func level(value *monitoringpb.TypedValue) *monitoringpb.TimeSeries {
	ts := fixture.Gauge(0, time.Now(), 0)
	ts.ValueType, ts.Points[0].Value = 0, value
	return ts
}

func levelDescriptor(valueType metric.MetricDescriptor_ValueType) *metric.MetricDescriptor {
	return &metric.MetricDescriptor{Type: levelType, MetricKind: metric.MetricDescriptor_GAUGE, ValueType: valueType}
}

func (r *rig) assertNothingLost() {
	r.Helper()
	assert.Zero(r, r.relay.Snapshot().Lost, r.log.String())
}

// restartAt moves the bubble's clock on, while no relay has timers to run.
func (r *rig) restartAt(now time.Time) {
	r.stop()
	time.Sleep(time.Until(now))
	r.start()
}

func TestPipelinesFromPublicReports(t *testing.T) {
	rows, err := os.ReadFile(fixture.Testdata("pipelines", "expected.jsonl"))
	require.NoError(t, err)
	for line := range bytes.Lines(rows) {
		var row struct {
			File   string
			Expect []struct {
				Metric string
				Suffix string `json:"metric_suffix"`
				Total  *float64
				Last   []float64
			}
		}
		require.NoError(t, json.Unmarshal(line, &row))
		t.Run(row.File, func(t *testing.T) {
			exports, err := os.ReadFile(fixture.Testdata("pipelines", row.File))
			require.NoError(t, err)
			inRig(t, repairing(), func(r *rig) {
				r.restartAt(fixture.Now())
				for export := range bytes.Lines(exports) {
					resp := r.do(http.MethodPost, "/v1/metrics", bytes.NewReader(export), "Content-Type", "application/json")
					require.Equal(r, "{}", strings.TrimSpace(resp.body))
				}
				for _, want := range row.Expect {
					stored := r.storedOf(want.Metric + want.Suffix)
					if want.Total != nil {
						assert.Equal(r, *want.Total, totalOf(stored))
						continue
					}
					var last []float64
					for _, ts := range stored {
						last = append(last, number(oldestFirst(ts)[len(ts.Points)-1]))
					}
					assert.ElementsMatch(r, want.Last, last)
				}
				r.assertNothingLost()
			})
		})
	}
}

func TestPayloadsAreSavedIfThatKeepsTheirMeaning(t *testing.T) {
	beyondRepair := map[string]string{
		"duplicate-series.json": "series-duplicate", "older-end-time.jsonl": "point-order",
		"value-type-changed.jsonl": "value-type-mismatch", "metric-kind-changed.jsonl": "metric-kind-mismatch",
		"too-old.json": "point-past", "in-the-future.json": "point-future",
		"own-company-domain.json": "metric-domain-unsupported", "string-custom.json": "value-type-unsupported",
		"resource-type-empty.json": "resource-type", "resource-not-writable.json": "resource-not-writable",
		"location-not-a-region.json": "resource-location", "project-mismatch.json": "resource-project",
		"dist-infinite-mean.json": "distribution-stats",
	}
	files, err := os.ReadDir(fixture.Testdata("payloads"))
	require.NoError(t, err)
	for _, file := range files {
		name := file.Name()
		if !strings.Contains(name, ".json") || strings.HasPrefix(name, "parse-") || name == "empty-request.json" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(fixture.Testdata("payloads", name))
			require.NoError(t, err)
			inRig(t, repairing(), func(r *rig) {
				r.restartAt(fixture.Now())
				metrics := map[string]bool{}
				for requests := json.NewDecoder(bytes.NewReader(text)); requests.More(); time.Sleep(time.Second) {
					var raw json.RawMessage
					var req monitoringpb.CreateTimeSeriesRequest
					require.NoError(r, requests.Decode(&raw))
					require.NoError(r, protojson.Unmarshal(raw, &req))
					for _, ts := range req.TimeSeries {
						metrics[ts.Metric.Type] = true
					}
					_ = r.write(req.TimeSeries...) // the losses are compared below
				}
				stored := r.storedOf("")
				var lost []string
				for _, l := range r.relay.Snapshot().Losses {
					lost = append(lost, string(l.Rule))
				}
				require.Equal(r, beyondRepair[name], strings.Join(lost, ","), r.log.String())
				for _, ts := range stored {
					delete(metrics, ts.Metric.Type)
				}
				isBaseline := name == "cumulative-zero-interval.json" // its counter has no true start time
				assert.True(r, len(lost) > 0 || len(metrics) == 0 || isBaseline, "not stored: %v", metrics)
			})
		})
	}
}

func TestNumberTypeFollowsTheDescriptor(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		send := func(values ...*monitoringpb.TypedValue) {
			for _, value := range values {
				require.NoError(r, r.write(level(value)))
				time.Sleep(6 * time.Second)
			}
		}
		requireStored := func(valueType metric.MetricDescriptor_ValueType, want ...float64) {
			stored := r.service.Series(fixture.Project)
			require.Equal(r, want, numbers(stored))
			require.Equal(r, valueType, stored[0].ValueType)
		}
		r.replaceDescriptor(levelDescriptor(doubleType))
		send(fixture.Int(1), fixture.Double(1.5), fixture.Int(2))
		requireStored(doubleType, 1, 1.5, 2)

		r.stop()
		r.start()
		requests := r.service.Stats().Requests
		send(fixture.Int(3))
		assert.Equal(r, requests+1, r.service.Stats().Requests, "the type is remembered across a restart")

		r.replaceDescriptor(levelDescriptor(int64Type))
		send(fixture.Int(4), fixture.Double(5), fixture.Int(6))
		requireStored(int64Type, 4, 5, 6)

		time.Sleep(time.Minute)
		send(fixture.Int(7))
		r.deleteDescriptor(levelType)
		send(fixture.Double(8), fixture.Double(8.5), fixture.Int(9))
		requireStored(doubleType, 8, 8.5, 9)
		r.assertNothingLost()

		r.replaceDescriptor(levelDescriptor(int64Type))
		send(fixture.Double(0.5))
		assert.Empty(r, r.storedOf(""), "a fraction is never rounded")
		assert.EqualValues(r, 1, r.relay.Snapshot().Lost)
		assert.Contains(r, r.log.String(), "`rename` transform")
	})
}

func TestSpooledPointsAndTotalsAreConverted(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		r.replaceDescriptor(levelDescriptor(int64Type))
		r.replaceDescriptor(&metric.MetricDescriptor{Type: ordersType, MetricKind: metric.MetricDescriptor_CUMULATIVE, ValueType: doubleType})
		r.fail("unavailable")
		for i := range 5 {
			start := time.Now()
			time.Sleep(10 * time.Second)
			require.NoError(r, r.write(level(fixture.Double(float64(i)))))
			r.export(orders(delta, dataPoint(start, time.Now(), 2)))
		}
		r.stop()
		r.fail()
		r.start()
		assert.Equal(r, []float64{0, 1, 2, 3, 4}, numbers(r.storedOf(levelType)))
		r.export(orders(delta, dataPoint(time.Now().Add(-time.Second), time.Now(), 2)))
		assert.Equal(r, []float64{2, 4, 6, 8, 10, 12}, numbers(r.storedOf(ordersType)))
		r.assertNothingLost()
	})
}

func TestNewMetricWithBothNumberTypesIsDouble(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		fraction := fixture.Gauge(1, time.Now(), 0)
		fraction.ValueType, fraction.Points[0].Value = 0, fixture.Double(0.5)
		require.NoError(r, r.write(level(fixture.Int(1)), fraction))
		assert.ElementsMatch(r, []float64{1, 0.5}, numbers(r.storedOf("")))
	})
}

// inUnit changes an export's metric, and the service that sends it.
func inUnit(unit string, export *colmetricspb.ExportMetricsServiceRequest) *colmetricspb.ExportMetricsServiceRequest {
	export.ResourceMetrics[0].Resource.Attributes = attributes("service.name", "in "+unit)
	export.ResourceMetrics[0].ScopeMetrics[0].Metrics[0].Unit = unit
	return export
}

func latency(unit string, start time.Time, sum float64, bounds ...float64) *colmetricspb.ExportMetricsServiceRequest {
	export := orders(cumulative)
	export.ResourceMetrics[0].ScopeMetrics[0].Metrics[0].Data = &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{
		AggregationTemporality: cumulative, DataPoints: []*metricspb.HistogramDataPoint{{
			StartTimeUnixNano: uint64(start.UnixNano()), TimeUnixNano: uint64(time.Now().UnixNano()),
			Count: 2, Sum: &sum, ExplicitBounds: bounds, BucketCounts: []uint64{0, 2, 0},
		}},
	}}
	return inUnit(unit, export)
}

func TestUnitsAreConverted(t *testing.T) {
	for name, prepare := range map[string]func(r *rig){
		"from an earlier run": func(r *rig) {
			r.export(latency("ms", time.Now().Add(-time.Minute), 200, 70, 550))
			r.stop()
			r.start()
		},
		"from the descriptor": func(r *rig) {
			r.replaceDescriptor(&metric.MetricDescriptor{
				Type: ordersType, MetricKind: metric.MetricDescriptor_CUMULATIVE, ValueType: metric.MetricDescriptor_DISTRIBUTION, Unit: "ms",
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, repairing(), func(r *rig) {
				prepare(r)
				r.export(latency("s", time.Now().Add(-time.Minute), 0.2, 0.07, 0.55))
				stored := r.storedOf("")
				require.True(r, slices.ContainsFunc(stored, func(ts *monitoringpb.TimeSeries) bool { return ts.Metric.Labels["service_name"] == "in s" }))
				for _, ts := range stored {
					d := ts.Points[0].Value.GetDistributionValue()
					assert.InDelta(r, 100, d.Mean, 1e-9)
					assert.Equal(r, []float64{70, 550}, d.BucketOptions.GetExplicitBuckets().Bounds)
				}
				assert.Contains(r, r.get("/tsgate/stats").body, `unit-mismatch`)
				assert.Contains(r, r.get("/").body, "which is the unit of "+ordersType)
			})
		})
	}
}

func TestConvertedDeltasAddUpBeforeTheyAreRounded(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		send := func(unit string, value int64) {
			start := time.Now()
			time.Sleep(10 * time.Second)
			r.export(inUnit(unit, orders(delta, dataPoint(start, time.Now(), value))))
		}
		send("KiBy", 1)
		send("MiBy", 1)
		for range 8 {
			send("By", 256)
		}
		assert.EqualValues(r, 1+1024+2, totalOf(r.storedOf("")))
		r.assertNothingLost()
	})
}

func TestUnitsThatCannotBeConvertedAreReported(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		in := func(unit string) *colmetricspb.ExportMetricsServiceRequest {
			return inUnit(unit, orders(cumulative, dataPoint(time.Now().Add(-time.Minute), time.Now(), 3)))
		}
		r.export(in("{order}"))
		r.export(in("1"))
		resp, err := r.otlp.Export(r.Context(), in("By"))
		require.NoError(r, err)
		assert.Zero(r, resp.GetPartialSuccess().GetRejectedDataPoints())
		assert.Contains(r, resp.GetPartialSuccess().GetErrorMessage(), "unit-mismatch")
		assert.Contains(r, r.log.String(), "rule=unit-mismatch")
		assert.Equal(r, []float64{3, 3, 3}, numbers(r.storedOf("")))
	})
}

func TestCounterWithNoKindIsTotalledAfterARestart(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		counter := func(start time.Time, value int64) *monitoringpb.TimeSeries {
			ts := fixture.Counter(0, start, time.Now(), value)
			ts.MetricKind = 0
			return ts
		}
		first, second := time.Now(), time.Now().Add(time.Second)
		r.fail("unavailable")
		_, err := r.metrics.CreateMetricDescriptor(r.Context(), &monitoringpb.CreateMetricDescriptorRequest{Name: fixture.Name, MetricDescriptor: &metric.MetricDescriptor{
			Type: counter(first, 0).Metric.Type, MetricKind: metric.MetricDescriptor_CUMULATIVE, ValueType: int64Type,
		}})
		require.NoError(r, err)
		r.stop()
		r.start()
		for i := range int64(3) {
			time.Sleep(10 * time.Second)
			require.NoError(r, r.write(counter(first, 10*(i+1))))
			time.Sleep(time.Second)
			require.NoError(r, r.write(counter(second, i+1)))
		}
		r.fail()
		assert.EqualValues(r, 33, totalOf(r.storedOf("")))
		r.assertNothingLost()
	})
}

// withKeys returns a gauge whose labels are prefix0, prefix1 and so on, all with one value.
func withKeys(prefix string, n int, value string) *monitoringpb.TimeSeries {
	ts := fixture.Gauge(0, time.Now(), 1)
	ts.Metric.Labels = map[string]string{}
	for i := range n {
		ts.Metric.Labels[prefix+strconv.Itoa(i)] = value
	}
	return ts
}

func TestLabelsThatAddUpPastTheLimitArePacked(t *testing.T) {
	for _, first := range []int{20, 29, 30, 45} {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			inRig(t, repairing(), func(r *rig) {
				for range 2 {
					require.NoError(r, r.write(withKeys("a", first, "x"), withKeys("b", 20, "x"), withKeys("b", 20, "y")))
					require.NoError(r, r.write(withKeys("c", 1, "x"), withKeys("c", 1, "y"), withKeys("c", 40, "y")))
					r.stored()
					r.assertNothingLost()
					r.stop()
					r.start()
				}
				stored := r.storedOf("")
				require.Len(r, stored, 6)
				assert.Len(r, numbers(stored), 12)
				assert.Equal(r, first <= 30, slices.ContainsFunc(stored, func(ts *monitoringpb.TimeSeries) bool {
					return maps.Equal(ts.Metric.Labels, withKeys("a", first, "x").Metric.Labels)
				}), "a series that fits is left alone")
			})
		})
	}
}

func TestLabelsOfOtherWritersAreLearnedFromARefusal(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		md := levelDescriptor(int64Type)
		for key := range withKeys("a", 28, "").Metric.Labels {
			md.Labels = append(md.Labels, &label.LabelDescriptor{Key: key})
		}
		r.replaceDescriptor(md)
		for range 4 {
			require.NoError(r, r.write(withKeys("b", 5, "x")))
			time.Sleep(time.Minute)
		}
		stored := r.storedOf("")
		require.Len(r, stored, 1)
		assert.Equal(r, map[string]string{"b0": "x", "tsgate_labels": `b1="x",b2="x",b3="x",b4="x"`}, stored[0].Metric.Labels)
	})
}

func TestKeysThatCollideAreBothKept(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		start := time.Now()
		for i, order := range [][]string{
			{"http.status", "200", "http_status", "OK", "service.name", "oven"},
			{"service.name", "oven", "http_status", "OK", "http.status", "200"},
		} {
			time.Sleep(time.Minute)
			r.export(orders(cumulative, dataPoint(start, time.Now(), int64(i+1), order...)))
		}
		stored := r.storedOf("")
		require.Len(r, stored, 1)
		assert.Equal(r, map[string]string{
			"http_status": "OK", "http_status_53347b84": "200", "service_name": "till", "exported_service_name": "oven",
		}, stored[0].Metric.Labels)
		assert.Equal(r, []float64{1, 2}, numbers(stored))
	})
}

func TestKubernetesResourceWithNoLocation(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		send := func(pod string) {
			r.export(withAttributes(orders(cumulative, dataPoint(time.Now().Add(-time.Minute), time.Now(), 1)),
				"k8s.cluster.name", "shed", "k8s.namespace.name", "bakery", "k8s.pod.name", pod))
		}
		send("oven-0")
		require.NoError(r, r.relay.SetLocation("europe-west1"))
		send("oven-1")
		byType := map[string]*monitoringpb.TimeSeries{}
		for _, ts := range r.storedOf("") {
			byType[ts.Resource.Type] = ts
		}
		require.Len(r, byType, 2)
		assert.Equal(r, "europe-west1", byType["k8s_pod"].Resource.Labels["location"])
		assert.Equal(r, map[string]string{"cluster_name": "shed", "namespace_name": "bakery", "pod_name": "oven-0", "service_name": "till"},
			byType["generic_task"].Metric.Labels)
	})
}

func TestResourceWithNoZoneIsToldOfTheFlag(t *testing.T) {
	inRig(t, repairing(), func(r *rig) {
		export := orders(cumulative, dataPoint(time.Now().Add(-time.Minute), time.Now(), 1))
		resp, err := r.otlp.Export(r.Context(), withAttributes(export, "cloud.platform", "gcp_compute_engine"))
		require.NoError(r, err)
		assert.Contains(r, resp.GetPartialSuccess().GetErrorMessage(), "--resource cloud.availability_zone=ZONE")
	})
}

func TestLossNamesTheSettingThatWouldSaveThePoint(t *testing.T) {
	changed := func(change func(*monitoringpb.TimeSeries)) *monitoringpb.TimeSeries {
		ts := fixture.Counter(0, time.Now().Add(-time.Minute), time.Now(), 1)
		change(ts)
		return ts
	}
	setting := regexp.MustCompile(`adding \S+ to --repair|a rename transform|$`)
	inRig(t, Config{Writer: writer.Config{Repair: []validate.Rule{}}}, func(r *rig) {
		for want, ts := range map[string]*monitoringpb.TimeSeries{
			"adding label-count to --repair":                         withKeys("a", 31, "x"),
			"adding label-key-format,label-value-length to --repair": withKeys("a-", 1, strings.Repeat("x", 2000)),
			"adding metric-kind-unsupported to --repair":             changed(func(ts *monitoringpb.TimeSeries) { ts.MetricKind = metric.MetricDescriptor_DELTA }),
			"a rename transform":                                     changed(func(ts *monitoringpb.TimeSeries) { ts.Metric.Type = "example.com/a" }),
			"":                                                       changed(func(ts *monitoringpb.TimeSeries) { ts.Resource.Labels["location"] = "a/b" }),
		} {
			err := r.write(ts)
			require.Error(r, err)
			assert.Equal(r, want, setting.FindString(err.Error()))
			r.stored()
			assert.Contains(r, r.log.String(), want)
		}
	})
}
