package relay

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// noStart is an unset start time in OTLP.
var noStart = time.Unix(0, 0)

// count exports one point of the counter "orders", which ends now.
func (r *rig) count(start time.Time, value int64, resource ...string) {
	r.Helper()
	r.export(withAttributes(orders(cumulative, dataPoint(start, time.Now(), value)), resource...))
}

// countEvery exports each value after a pause.
func (r *rig) countEvery(pause time.Duration, start time.Time, values ...int64) {
	r.Helper()
	for _, value := range values {
		time.Sleep(pause)
		r.count(start, value)
	}
}

func exportOf(m *metricspb.Metric, resource ...string) *colmetricspb.ExportMetricsServiceRequest {
	export := withAttributes(orders(cumulative), resource...)
	export.ResourceMetrics[0].ScopeMetrics[0].Metrics[0] = m
	return export
}

// settled stops the relay, and requires that nothing was erased or reported as lost.
func (r *rig) settled() []*monitoringpb.TimeSeries {
	r.Helper()
	r.stop()
	assert.Zero(r, r.service.Stats().Overlapped, "erased points")
	assert.Empty(r, r.losses())
	return r.service.Series(fixture.Project)
}

func values(ts *monitoringpb.TimeSeries) (all []int64) {
	for _, p := range ts.Points {
		all = append(all, countOf(p))
	}
	return all
}

func TestTotalsAreExact(t *testing.T) {
	fourWorkers := func(resource ...string) func(*rig) {
		return func(r *rig) {
			began := time.Now()
			for round := range int64(5) {
				time.Sleep(10 * time.Second)
				for worker := range 4 {
					r.count(began.Add(time.Duration(worker)*time.Millisecond), 20*(round+1), resource...)
				}
			}
		}
	}
	for name, test := range map[string]struct {
		traffic func(r *rig)
		total   float64
	}{
		"four workers":                 {fourWorkers(), 400},
		"four workers of one instance": {fourWorkers("service.instance.id", "host"), 400},
		"three short runs of the relay": {func(r *rig) {
			for range 3 {
				r.countEvery(100*time.Millisecond, time.Now(), 10)
				r.restart()
			}
		}, 30},
		"eight jobs of one second": {func(r *rig) {
			for range 8 {
				r.countEvery(time.Second, time.Now(), 10)
			}
		}, 80},
		"no start time, across a restart and a crash": {func(r *rig) {
			r.countEvery(time.Minute, noStart, 1000, 7000)
			r.restart()
			r.countEvery(time.Minute, noStart, 13_000)
			r.crash(r.readDisk())
			r.countEvery(time.Minute, noStart, 20_000)
		}, 19_000},
		"a start time that is always the end": {func(r *rig) {
			for _, value := range []int64{1000, 1010, 1020, 5, 10} {
				time.Sleep(time.Minute)
				r.count(time.Now(), value)
			}
		}, 30},
		"a moved end, a new worker inside it, and a restart": {func(r *rig) {
			r.countEvery(time.Second, time.Now(), 50_000, 55_000)
			r.restart()
			second := time.Now()
			r.countEvery(time.Minute, second, 1000)
			r.restart()
			r.countEvery(time.Minute, second, 7000)
		}, 62_000},
		"five equal deltas in one export, sent twice": {func(r *rig) {
			export := orders(delta, slices.Repeat([]*metricspb.NumberDataPoint{dataPoint(time.Now().Add(-time.Second), time.Now(), 1)}, 5)...)
			r.export(export)
			r.export(export)
		}, 5},
		"deltas of which only some have been seen": {func(r *rig) {
			seen := dataPoint(time.Now().Add(-time.Second), time.Now(), 1)
			r.export(orders(delta, seen))
			r.export(orders(delta, seen, dataPoint(time.Now().Add(-time.Second), time.Now(), 10, "id", "new")))
		}, 12},
		"deltas that a Collector splits anew": {func(r *rig) {
			a, b := dataPoint(time.Now().Add(-time.Second), time.Now(), 1, "id", "a"), dataPoint(time.Now().Add(-time.Second), time.Now(), 10, "id", "b")
			r.export(orders(delta, a, b))
			r.export(orders(delta, a))
			r.export(orders(delta, b))
		}, 11},
		"an old writer joins, and then brings a new set of labels": {func(r *rig) {
			began, longAgo := time.Now(), time.Now().Add(-72*time.Hour)
			for round := range int64(3) {
				time.Sleep(time.Minute)
				r.export(orders(cumulative, dataPoint(began, time.Now(), round+1), dataPoint(began, time.Now(), 0, "id", "late")))
				points := []*metricspb.NumberDataPoint{dataPoint(longAgo, time.Now(), 1_000_000+10*round), dataPoint(longAgo, time.Now(), 100*round, "id", "late")}
				r.export(orders(cumulative, points[:min(round+1, 2)]...))
			}
		}, 3 + 20 + 200},
		"an old start time that jitters": {func(r *rig) {
			longAgo := time.Now().Add(-time.Hour)
			for i, jitter := range []time.Duration{0, time.Second, 0, -time.Second, 2 * time.Second, time.Second} {
				r.countEvery(30*time.Second, longAgo.Add(jitter), 1000+10*int64(i))
			}
		}, 1050},
		"old workers that started together": {func(r *rig) {
			longAgo := time.Now().Add(-time.Hour)
			for round := range int64(3) {
				time.Sleep(time.Minute)
				r.count(longAgo, 1000+round)
				r.count(longAgo.Add(time.Second), 5000+10*round)
			}
		}, 1002 + 20},
		"jobs of a quarter of an hour that count at their end": {func(r *rig) {
			began := time.Now()
			time.Sleep(15 * time.Minute)
			for job := range 8 {
				r.countEvery(20*time.Second, began.Add(time.Duration(1+job)*time.Minute), 1000)
			}
		}, 8000},
		"workers that are older than the relay use a counter for the first time": {func(r *rig) {
			longAgo, sdk := time.Now().Add(-time.Hour), []string{"telemetry.sdk.language", "go"}
			for minute := range 20 {
				time.Sleep(time.Minute)
				for worker := range 4 {
					// Go's SDK gives each instrument its own start time.
					start := longAgo.Add(time.Duration(worker) * time.Millisecond)
					r.export(exportOf(histogram(cumulative, histogramPoint(start, time.Now(), []float64{1}, uint64(minute+1), 0)), sdk...))
					if minute >= 15+worker {
						r.count(start.Add(20*time.Microsecond), 5, sdk...)
					}
				}
			}
		}, 20},
		"a Collector adds an attribute to a running process": {func(r *rig) {
			start := time.Now().Add(time.Second)
			r.countEvery(10*time.Minute, start, 1000, 2000)
			for _, value := range []int64{2000, 2010} {
				time.Sleep(time.Minute)
				r.count(start, value, "deployment.environment", "prod")
			}
		}, 2010},
		"a scraper restarts, and its baseline is overtaken": {func(r *rig) {
			r.countEvery(time.Minute, time.Now().Add(time.Minute), 1_000_000, 1_000_060)
			restarted := time.Now().Add(time.Minute)
			r.countEvery(2*time.Minute, restarted, 1_000_180)
			r.export(orders(cumulative, dataPoint(restarted, restarted, 1_000_120)))
			r.countEvery(time.Minute, restarted, 1_000_240)
		}, 240},
		"a start time that jitters, and a new set of labels": {func(r *rig) {
			longAgo := time.Now().Add(-72 * time.Hour)
			for i := range int64(10) {
				time.Sleep(time.Minute)
				start := longAgo.Add(time.Duration(i%2) * time.Second)
				points := []*metricspb.NumberDataPoint{dataPoint(start, time.Now(), 1_000_000+10*i), dataPoint(start, time.Now(), i, "code", "500")}
				r.export(orders(cumulative, points[:min(1+i/3, 2)]...))
			}
		}, 1_000_090 + 9},
		"a Collector's receiver whose young start time jitters": {func(r *rig) {
			began := time.Now()
			for i := range 400 {
				time.Sleep(2 * time.Second)
				export := orders(cumulative, dataPoint(began.Add(time.Duration(i*37%997)*time.Millisecond), time.Now(), int64(i+1)))
				export.ResourceMetrics[0].ScopeMetrics[0].Scope = &commonpb.InstrumentationScope{Name: "otelcol/redisreceiver"}
				r.export(export)
			}
		}, 400},
		"a fall with no new start time":      {func(r *rig) { r.countEvery(time.Minute, time.Now(), 100, 150, 20, 30) }, 180},
		"a fall that the next point outruns": {func(r *rig) { r.countEvery(time.Minute, noStart, 0, 10, 2, 12, 20) }, 30},
		"a large fall that is confirmed":     {func(r *rig) { r.countEvery(time.Minute, noStart, 9000, 9001, 5000, 5001) }, 5002},
		"a large fall, and then silence":     {func(r *rig) { r.countEvery(time.Minute, noStart, 9000, 9001, 5000) }, 5001},
		"a leap, and then silence":           {func(r *rig) { r.countEvery(time.Minute, noStart, 0, 5_000_000) }, 5_000_000},
		"a clock that is set back": {func(r *rig) {
			start := time.Now().Add(-5 * time.Minute)
			for i, skew := range []time.Duration{3 * time.Minute, 3 * time.Minute, 0, 0} {
				time.Sleep(30 * time.Second)
				r.export(orders(cumulative, dataPoint(start, time.Now().Add(skew), 10*int64(i+1))))
			}
		}, 40},
		"a stream that is silent for half a day": {func(r *rig) {
			first, second := time.Now(), time.Now().Add(time.Second)
			r.countEvery(time.Minute, first, 10)
			r.countEvery(time.Minute, second, 100)
			r.countEvery(12*time.Hour, first, 11)
		}, 111},
		"a stream that was forgotten comes back": {func(r *rig) {
			first, second := time.Now(), time.Now().Add(time.Second)
			r.countEvery(time.Minute, first, 1000)
			r.countEvery(time.Minute, second, 1)
			r.countEvery(10*time.Hour, second, 2, 3, 4)
			r.countEvery(time.Minute, first, 1000, 1005)
		}, 1009},
	} {
		t.Run(name, func(t *testing.T) {
			inStrictRig(t, Config{}, func(r *rig) {
				test.traffic(r)
				r.settled()
				assert.Equal(r, test.total, r.service.Total(ordersType))
			})
		})
	}
}

func TestOneStreamKeepsItsPoints(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		began := time.Now().Add(-time.Hour)
		r.fail("unavailable")
		// The fourth is a restart, and the last two are repeated and late.
		given := [][3]int{{0, 10, 1}, {0, 30, 3}, {0, 20, 2}, {40, 50, 1}, {40, 70, 3}, {40, 70, 3}, {40, 60, 2}}
		for _, p := range given {
			r.export(orders(cumulative, dataPoint(began.Add(time.Duration(p[0])*time.Second), began.Add(time.Duration(p[1])*time.Second), int64(p[2]))))
		}
		r.fail()
		r.stored()
		var stored [][3]int
		for _, p := range r.settled()[0].Points {
			since := func(t *timestamppb.Timestamp) int { return int(t.AsTime().Sub(began) / time.Second) }
			stored = append(stored, [3]int{since(p.Interval.StartTime), since(p.Interval.EndTime), int(countOf(p))})
		}
		assert.Equal(r, [][3]int{{0, 10, 1}, {0, 20, 2}, {0, 30, 3}, {40, 50, 1}, {40, 60, 2}, {40, 70, 3}}, stored)
	})
}

func TestAPointFromAClockThatWasSetBackIsNotSortedIn(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		r.fail("unavailable")
		start := time.Now().Add(-5 * time.Minute)
		r.export(orders(cumulative, dataPoint(start, start.Add(time.Minute), 1)))
		r.export(orders(cumulative, dataPoint(start, time.Now(), 2)))
		afterTheJump := orders(cumulative, dataPoint(start, time.Now().Add(-time.Minute), 4))
		r.export(afterTheJump)
		time.Sleep(time.Minute)
		r.export(afterTheJump)
		r.fail()
		r.stored()
		assert.Equal(r, []int64{1, 2, 4}, values(r.settled()[0]))
	})
}

// The fast clock takes the series four minutes ahead, and so every other writer's points too.
func TestStoppingSendsTheLastCountOfASeriesThatIsAheadOfTheClock(t *testing.T) {
	inStrictRig(t, Config{Transforms: transformsOf(t, "transforms: [{interval: 30s}]")}, func(r *rig) {
		start := time.Now()
		time.Sleep(time.Second)
		r.export(orders(cumulative, dataPoint(start.Add(-time.Second), time.Now().Add(4*time.Minute), 100)))
		r.countEvery(35*time.Second, start, 1, 2)
		r.fail("latency=1s")
		r.stop()
		assert.Equal(r, 102.0, r.service.Total(ordersType))
	})
}

func TestAnUnchangedValueFromAClockThatWasSetBackIsNotSortedIn(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		r.fail("unavailable")
		start := time.Now().Add(-5 * time.Minute)
		r.countEvery(10*time.Second, start, 3, 6)
		r.export(orders(cumulative, dataPoint(start, time.Now().Add(-time.Minute), 6)))
		r.fail()
		r.stored()
		assert.Equal(r, []int64{3, 6}, values(r.settled()[0]))
	})
}

// After the restart, only the service knows that the late point is too close to the one before it.
// The series has begun a new run by then.
func TestALatePointThatIsSentTwiceIsNoLoss(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		start := time.Now()
		r.countEvery(10*time.Second, start, 1)
		late := orders(cumulative, dataPoint(start, time.Now().Add(time.Second), 2))
		r.restart()
		r.fail("unavailable")
		r.countEvery(10*time.Second, start, 3)
		r.export(late)
		r.export(late)
		r.countEvery(10*time.Second, time.Now().Add(time.Second), 10)
		r.fail()
		r.stored()
		assert.Equal(r, 13.0, r.service.Total(ordersType))
		assert.Empty(r, r.losses())
	})
}

func TestABaselineIsKeptAcrossARestart(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		start := time.Now()
		r.count(start, 1_000_000)
		r.countEvery(time.Minute, start, 1_000_060, 1_000_120)
		r.restart()
		r.countEvery(time.Minute, start, 1_000_180)
		assert.Equal(r, []int64{60, 120, 180}, values(r.settled()[0]))
	})
}

func TestAnSDKsFirstCountIsNoBaseline(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		r.count(time.Now(), 5, "telemetry.sdk.language", "nodejs")
		assert.Equal(r, []int64{5}, values(r.settled()[0]))
	})
}

func TestRefusedDeltasLeaveNoTrace(t *testing.T) {
	cfg := Config{}
	cfg.Writer.MaxSpoolBytes = 4 << 10
	inStrictRig(t, cfg, func(r *rig) {
		r.fail("unavailable")
		c := newTill(delta)
		var refused []*colmetricspb.ExportMetricsServiceRequest
		for range 30 {
			export := c.after(10 * time.Second)
			if _, err := r.otlp.Export(r.Context(), export); err != nil {
				refused = append(refused, export)
			}
		}
		require.NotEmpty(r, refused)
		r.fail()
		r.stored()
		assert.EqualValues(r, c.total-3*int64(len(refused)), r.service.Total(ordersType))
		r.restart()
		for _, export := range refused {
			r.export(export)
		}
		r.settled()
		assert.EqualValues(r, c.total, r.service.Total(ordersType))
	})
}

func TestWritersThatCannotBeToldApartGiveNoSpike(t *testing.T) {
	for name, firsts := range map[string][2]int64{
		"high and low": {1_000_000, 5}, "low and high": {5, 1_000_000}, "close": {1_000_000, 990_000},
	} {
		for _, apart := range []time.Duration{0, 30 * time.Second} {
			t.Run(name+"/"+apart.String(), func(t *testing.T) {
				inStrictRig(t, Config{}, func(r *rig) {
					for round := range int64(18) {
						for writer, first := range firsts {
							time.Sleep([]time.Duration{time.Minute - apart, apart}[writer])
							_, err := r.otlp.Export(r.Context(), orders(cumulative, dataPoint(noStart, time.Now(), first+round*int64(10-9*writer))))
							require.NoError(r, err)
						}
					}
					assert.Contains(r, r.get("/").body, "Writers that cannot be told apart")
					r.stop()
					assert.LessOrEqual(r, r.service.Total(ordersType), 187.0)
					assert.GreaterOrEqual(r, r.service.Total(ordersType), 16.0, "the higher writer is counted")
					assert.EqualValues(r, "shared-series", r.relay.Snapshot().Losses[0].Rule)
				})
			})
		}
	}
}

func TestHistogramsTakeTheNewestBounds(t *testing.T) {
	for _, temporality := range []metricspb.AggregationTemporality{cumulative, delta} {
		inStrictRig(t, Config{}, func(r *rig) {
			starts := []time.Time{time.Now(), time.Now().Add(time.Second)}
			for round := range uint64(4) {
				for i, bounds := range [][]float64{{1, 5, 10}, {5}} {
					time.Sleep(10 * time.Second)
					start, n := starts[i], round+1
					if temporality == delta {
						start, n = time.Now().Add(-20*time.Second), 1
					}
					r.export(exportOf(histogram(temporality, histogramPoint(start, time.Now(), bounds, slices.Repeat([]uint64{n}, len(bounds)+1)...))))
				}
			}
			points := r.settled()[0].Points
			assert.Equal(r, 24.0, r.service.Total(waitsType))
			assert.Equal(r, points[1].Interval.StartTime.AsTime(), points[7].Interval.StartTime.AsTime(), "there is one reset")
			last := points[7].Value.GetDistributionValue()
			assert.Equal(r, []float64{5}, last.BucketOptions.GetExplicitBuckets().Bounds)
			assert.Equal(r, []int64{10, 10}, last.BucketCounts)
			assert.InDelta(r, 2, last.Mean, 1e-9)
		})
	}
}

// Each restart follows the last point too closely for a reset of its own.
func TestARollbackTakesItsBoundsBack(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		for _, bounds := range [][]float64{{1, 5}, {5}, {1, 5}} {
			for n := range uint64(20) {
				time.Sleep(time.Second)
				r.export(exportOf(histogram(cumulative, histogramPoint(noStart, time.Now(), bounds, slices.Repeat([]uint64{n}, len(bounds)+1)...))))
			}
		}
		points := r.settled()[0].Points
		assert.Equal(r, 19.0*8, r.service.Total(waitsType))
		assert.Equal(r, []int64{19, 19, 19}, points[len(points)-1].Value.GetDistributionValue().BucketCounts)
	})
}

func TestUpDownCounters(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		for i, change := range []int64{100, 20, -35} {
			time.Sleep(time.Minute)
			if i == 2 {
				r.restart()
			}
			r.export(exportOf(upDown(delta, dataPoint(time.Now().Add(-time.Minute), time.Now(), change))))
		}
		assert.Equal(r, []int64{100, 120, 85}, values(r.settled()[0]))
	})
	inStrictRig(t, Config{}, func(r *rig) {
		level := func(pause time.Duration, start time.Time, value int64) {
			time.Sleep(pause)
			r.export(exportOf(upDown(cumulative, dataPoint(start, time.Now(), value))))
		}
		a, b := time.Now(), time.Now().Add(time.Second)
		level(time.Minute, a, 1)
		level(time.Minute, b, 10)
		c := time.Now().Add(time.Second)
		level(time.Minute, c, 100)
		level(time.Minute, a, 2)
		level(4*time.Minute+time.Second, a, 3)
		assert.Equal(r, []int64{1, 11, 100, 102, 3}, values(r.settled()[0]))
	})
}

func gaugeOf(value int64, resource ...string) *colmetricspb.ExportMetricsServiceRequest {
	points := []*metricspb.NumberDataPoint{dataPoint(noStart, time.Now(), value)}
	return exportOf(&metricspb.Metric{Name: "load", Data: &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: points}}}, resource...)
}

func TestGaugesOfDifferentResources(t *testing.T) {
	byContainer := func(r *rig) map[string][]int64 {
		all := map[string][]int64{}
		for _, ts := range r.settled() {
			all[ts.Metric.Labels["container_name"]] = values(ts)
		}
		return all
	}
	send := func(r *rig, value int64, container string) {
		time.Sleep(time.Minute)
		r.export(gaugeOf(value, "container.name", container, "host.arch", "arm64"))
	}
	t.Run("in one export", func(t *testing.T) {
		inStrictRig(t, Config{}, func(r *rig) {
			both := gaugeOf(1, "container.name", "a")
			both.ResourceMetrics = append(both.ResourceMetrics, gaugeOf(2, "container.name", "b").ResourceMetrics...)
			r.export(both)
			r.restart()
			send(r, 3, "b")
			assert.Equal(r, map[string][]int64{"a": {1}, "b": {2, 3}}, byContainer(r))
		})
	})
	t.Run("in turn", func(t *testing.T) {
		inStrictRig(t, Config{}, func(r *rig) {
			for i, container := range []string{"a", "b", "a", "b"} {
				send(r, int64(i), container)
			}
			assert.Equal(r, map[string][]int64{"": {0, 1}, "a": {2}, "b": {3}}, byContainer(r))
		})
	})
	t.Run("one replaces another", func(t *testing.T) {
		inStrictRig(t, Config{}, func(r *rig) {
			for i, container := range []string{"a", "a", "b", "b"} {
				send(r, int64(i), container)
			}
			assert.Equal(r, map[string][]int64{"": {0, 1, 2, 3}}, byContainer(r))
		})
	})
}

func TestGaugesOfIdenticalResourcesAreNamed(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		began := time.Now()
		for i := range 4 {
			time.Sleep(10 * time.Second)
			export := gaugeOf(int64(i), "telemetry.sdk.name", "opentelemetry")
			export.ResourceMetrics[0].ScopeMetrics[0].Metrics[0].GetGauge().DataPoints[0].StartTimeUnixNano = uint64(began.UnixNano()) + uint64(i%2)*1e6
			r.export(export)
		}
		page := r.get("/").body
		assert.Contains(r, page, "workload.googleapis.com/load")
		assert.Contains(r, page, "service.instance.id")
		assert.Equal(r, []int64{0, 1, 2, 3}, values(r.settled()[0]))
	})
}

func TestPointsThatComeTooOftenAreThinned(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		for i := range int64(12) {
			r.export(gaugeOf(i))
			time.Sleep(time.Second)
		}
		assert.Equal(r, 4, r.stored(), "the last one is sent with no further request")
		assert.Equal(r, []int64{0, 5, 10, 11}, values(r.settled()[0]))
		assert.Zero(r, r.service.Stats().Refused)
	})
}

func TestMergedSeriesAreShown(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		for i := range 3 {
			r.count(time.Now().Add(-time.Duration(i+1)*time.Second), 1)
		}
		r.restart()
		r.count(time.Now().Add(-time.Minute), 1)
		totals := r.relay.Snapshot().Totals
		assert.Equal(r, []int64{4, 1, 4}, []int64{totals.Streams, totals.MergedSeries, totals.Merged[0].Streams})
		assert.Contains(r, r.get("/").body, "4 streams")
		assert.Contains(r, r.get("/metrics").body, "tsgate_tracked_streams 4\n")
	})
}

func TestCreateTimeSeriesIsTotalledToo(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		series := func(kind metric.MetricDescriptor_MetricKind, id int, start time.Time, value int64) *monitoringpb.TimeSeries {
			ts := fixture.Gauge(id, time.Now(), 0)
			ts.Metric.Type, ts.MetricKind, ts.ValueType = ordersType, kind, metric.MetricDescriptor_INT64
			ts.Points[0].Interval.StartTime, ts.Points[0].Value.Value = timestamppb.New(start), &monitoringpb.TypedValue_Int64Value{Int64Value: value}
			return ts
		}
		began := time.Now()
		for round := range int64(3) {
			time.Sleep(time.Minute)
			for worker := range 2 {
				require.NoError(r, r.write(series(metric.MetricDescriptor_CUMULATIVE, 0, began.Add(time.Duration(worker)*time.Second), round+1)))
			}
			require.NoError(r, r.write(series(metric.MetricDescriptor_DELTA, 1, time.Now().Add(-time.Minute), 10), series(metric.MetricDescriptor_CUMULATIVE, 2, time.Now(), 5000+100*round)))
		}
		r.settled()
		assert.Equal(r, 236.0, r.service.Total(ordersType))
	})
}

func TestStateThatIsLostWhileWritersGoOn(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		named, first := []string{"service.instance.id", "host"}, time.Now()
		time.Sleep(time.Minute)
		r.count(first, 1000, named...)
		time.Sleep(time.Second)
		second := time.Now()
		time.Sleep(time.Minute)
		r.count(second, 50, named...)
		r.stop()
		r.cfg.Writer.SpoolDir = r.TempDir()
		r.start()
		for _, value := range []int64{1010, 1020, 1030} {
			time.Sleep(time.Minute)
			r.count(first, value, named...)
		}
		r.stop()
		assert.Equal(r, 1070.0, r.service.Total(ordersType), "only the first increase is in doubt")
		assert.EqualValues(r, 1, r.lost())
		assert.Zero(r, r.service.Stats().Overlapped)
	})
}

// Each bit of damage is in a different place, so some hit the state and some do not.
func TestDamageNeverGivesAFalseCount(t *testing.T) {
	noticed := 0
	for place := range 12 {
		inStrictRig(t, Config{}, func(r *rig) {
			began := time.Now()
			work := func(rounds ...int64) {
				for _, round := range rounds {
					time.Sleep(time.Minute)
					r.count(began, 1000+round)
					r.count(began.Add(time.Second), 1000+round)
				}
			}
			work(0, 1, 2)
			r.stored()
			left := r.readDisk()
			for _, content := range left {
				if len(content) > 100 {
					content[len(content)*(2*place+1)/24] ^= 1
				}
			}
			r.crash(left)
			work(3, 4, 5)
			r.stop()
			if total := r.service.Total(ordersType); r.lost() == 0 {
				assert.Equal(r, 2010.0, total)
			} else {
				noticed++
				assert.Contains(r, []float64{2008, 2010}, total)
			}
			assert.Zero(r, r.service.Stats().Overlapped)
		})
	}
	assert.Positive(t, noticed)
}

func TestLosingAllOfTheStateIsReported(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		r.countEvery(time.Minute, noStart, 100, 110)
		r.stored()
		left := r.readDisk()
		for name := range left {
			if name != "spool.db" {
				delete(left, name)
			}
		}
		r.crash(left)
		r.countEvery(time.Minute, noStart, 120, 130)
		r.stop()
		assert.Equal(r, []int64{20, 1}, []int64{r.total(), r.lost()})
	})
}

func TestTheLimitCostsNoKnownStream(t *testing.T) {
	inStrictRig(t, Config{Memory: smallHeap}, func(r *rig) {
		limit := int(r.relay.Snapshot().Totals.StreamLimit)
		all := func(value int64) {
			for first := 0; first < limit; first += 1000 {
				var points []*metricspb.NumberDataPoint
				for id := first; id < min(first+1000, limit); id++ {
					points = append(points, dataPoint(noStart, time.Now(), value, "id", strconv.Itoa(id)))
				}
				r.export(orders(cumulative, points...))
			}
		}
		all(100)
		resp, err := r.otlp.Export(r.Context(), orders(cumulative, dataPoint(noStart, time.Now(), 100, "id", "one more")))
		require.NoError(r, err)
		assert.Contains(r, resp.GetPartialSuccess().GetErrorMessage(), "series-limit (1 rejected)")
		r.export(orders(cumulative, dataPoint(time.Now().Add(-time.Second), time.Now(), 7, "id", "with a start")))
		r.export(gaugeOf(1))
		time.Sleep(50 * time.Minute)
		all(101)
		r.stored()
		assert.EqualValues(r, limit+7, r.service.Total(ordersType))
		assert.Equal(r, []int64{1, 2}, []int64{r.lost(), r.relay.Snapshot().Totals.UntrackedPoints})
		assert.Contains(r, r.log.String(), "series-limit")

		time.Sleep(65 * time.Minute)
		r.otlp.Export(r.Context(), orders(cumulative, dataPoint(noStart, time.Now(), 100, "id", "one more"))) //nolint:errcheck // it may be the one that asks for room
		time.Sleep(2 * time.Minute)
		assert.Less(r, r.relay.Snapshot().Totals.Streams, int64(2), "an hour of silence makes room in a full table")
	})
}

func TestAStuckProjectKeepsItsCountsAndBlocksNoOther(t *testing.T) {
	cfg := Config{}
	cfg.Writer.MaxSpoolBytes = 32 << 10
	inStrictRig(t, cfg, func(r *rig) {
		r.fail("permission-denied,project=stuck")
		began := time.Now()
		for round := range int64(100) {
			time.Sleep(10 * time.Second)
			export := withAttributes(orders(cumulative, dataPoint(began, time.Now(), round+1)), "gcp.project_id", "stuck")
			export.ResourceMetrics = slices.Concat(export.ResourceMetrics, gaugeOf(round, "gcp.project_id", "stuck").ResourceMetrics, gaugeOf(round).ResourceMetrics)
			_, err := r.otlp.Export(r.Context(), export)
			require.NoError(r, err)
		}
		r.stored()
		assert.Len(r, r.service.Series(fixture.Project)[0].Points, 100)
		assert.EqualValues(r, "buffer-full", r.relay.Snapshot().Losses[0].Rule)
		r.fail()
		r.stored()
		assert.Equal(r, 100.0, r.service.Total(ordersType))
	})
}

func TestAForbiddenProjectTouchesNoState(t *testing.T) {
	inStrictRig(t, Config{Projects: []string{fixture.Project}}, func(r *rig) {
		_, err := r.otlp.Export(r.Context(), withAttributes(orders(cumulative, dataPoint(noStart, time.Now(), 1)), "gcp.project_id", "other"))
		require.Error(r, err)
		assert.Zero(r, r.relay.Snapshot().Totals.Streams)
	})
}

func TestAFixedClockStillReleasesTheLastPoint(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		now := time.Now()
		r.cfg.Writer.Validate.Now = func() time.Time { return now }
		r.restart()
		r.countEvery(time.Second, now.Add(-time.Minute), 20, 23)
		r.stored()
		assert.Equal(r, 23.0, r.service.Total(ordersType))
	})
}

// The state's records outgrow it several times, and each crash comes at a new point of that cycle.
func TestCheckpointsKeepTheSpoolSmallAndTheTotalsExact(t *testing.T) {
	const series, rounds = 4000, 40
	inStrictRig(t, Config{}, func(r *rig) {
		largest := 0
		for round := range int64(rounds + 1) {
			time.Sleep(time.Minute)
			points := make([]*metricspb.NumberDataPoint, series)
			for id := range points {
				points[id] = dataPoint(noStart, time.Now(), 1000+round, "id", strconv.Itoa(id))
			}
			r.export(orders(cumulative, points...))
			left, size := r.readDisk(), 0
			for _, content := range left {
				size += len(content)
			}
			if largest = max(largest, size); round%7 == 6 {
				r.crash(left)
			}
		}
		r.settled()
		assert.EqualValues(r, series*rounds, r.service.Total(ordersType))
		assert.Less(r, largest, 8<<20, "all of the records would take twice that")
	})
}

func TestMoreShortStreamsOnOneSeriesThanTheTableHolds(t *testing.T) {
	inStrictRig(t, Config{Memory: smallHeap}, func(r *rig) {
		limit, streams := r.relay.Snapshot().Totals.StreamLimit, int64(0)
		for streams < 3*limit {
			time.Sleep(time.Minute)
			var points []*metricspb.NumberDataPoint
			for i := range 200 {
				points = append(points, dataPoint(time.Now().Add(-time.Second-time.Duration(i)*time.Microsecond), time.Now(), 1))
			}
			r.export(orders(cumulative, points...))
			streams += int64(len(points))
			require.LessOrEqual(r, r.relay.Snapshot().Totals.Streams, limit)
		}
		r.settled()
		assert.Equal(r, streams, r.total())
	})
}

func TestMoreWritersThatCannotBeToldApart(t *testing.T) {
	for name, test := range map[string]struct {
		every  time.Duration
		firsts []int64
	}{
		"three":             {time.Minute, []int64{1_000_000, 990_000, 995_000}},
		"every ten minutes": {10 * time.Minute, []int64{1_000_000, 990_000}},
	} {
		t.Run(name, func(t *testing.T) {
			inStrictRig(t, Config{}, func(r *rig) {
				for round := range int64(10) {
					for _, first := range test.firsts {
						time.Sleep(test.every / time.Duration(len(test.firsts)))
						_, err := r.otlp.Export(r.Context(), orders(cumulative, dataPoint(noStart, time.Now(), first+10*round)))
						require.NoError(r, err)
					}
				}
				r.stop()
				assert.EqualValues(r, 90, r.total(), "the highest writer is counted")
				assert.Positive(r, r.lost())
			})
		})
	}
}

func TestASlightFallThatNothingConfirmsIsNoReset(t *testing.T) {
	for name, resource := range map[string][]string{"an SDK": {"telemetry.sdk.language", "go"}, "another writer": nil} {
		t.Run(name, func(t *testing.T) {
			inStrictRig(t, Config{}, func(r *rig) {
				start := time.Now()
				for _, value := range []int64{1_000_000, 1_000_010, 1_000_005} {
					time.Sleep(time.Minute)
					_, err := r.otlp.Export(r.Context(), withAttributes(orders(cumulative, dataPoint(start, time.Now(), value)), resource...))
					require.NoError(r, err)
				}
				r.restart()
				assert.Equal(r, []int64{1_000_010, 1}, []int64{r.total(), r.lost()})
			})
		})
	}
}

// Google's exporters write deltas in this way.
func TestANewStartTimeForEachPointDoesNotFillTheTable(t *testing.T) {
	inStrictRig(t, Config{Memory: smallHeap}, func(r *rig) {
		const rounds, seriesCount = 240, 100
		for range rounds {
			start := time.Now()
			time.Sleep(10 * time.Second)
			var points []*metricspb.NumberDataPoint
			for id := range seriesCount {
				points = append(points, dataPoint(start, time.Now(), 1, "id", strconv.Itoa(id)))
			}
			r.export(orders(cumulative, points...))
		}
		r.settled()
		assert.EqualValues(r, rounds*seriesCount, r.total())
	})
}

func TestAnUpDownCounterThatStartsAtEachEndIsOneStream(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		for range 3 {
			time.Sleep(10 * time.Second)
			r.export(exportOf(upDown(cumulative, dataPoint(time.Now(), time.Now(), 7))))
		}
		assert.Zero(r, r.relay.Snapshot().Totals.MergedSeries)
		assert.Equal(r, []int64{7, 7, 7}, values(r.settled()[0]))
	})
}

func TestACountThatAResetOvertakesIsReported(t *testing.T) {
	inStrictRig(t, Config{}, func(r *rig) {
		r.countEvery(time.Minute, noStart, 100, 110)
		resent := orders(cumulative, dataPoint(noStart, time.Now(), 110))
		late := orders(cumulative, dataPoint(noStart, time.Now().Add(time.Minute), 120))
		r.countEvery(2*time.Minute, noStart, 5)
		r.export(resent)
		_, err := r.otlp.Export(r.Context(), late)
		require.NoError(r, err)
		r.stop()
		assert.Equal(r, []int64{15, 1}, []int64{r.total(), r.lost()})
	})
}
