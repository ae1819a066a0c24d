package relay

import (
	"math"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// scrape sends samples, and lets a scrape interval pass.
func (r *rig) scrape(all ...prompb.TimeSeries) {
	res := r.remoteWrite(samples(all...))
	require.Equal(r, http.StatusNoContent, res.code, res.body)
	time.Sleep(15 * time.Second)
}

func TestFallsOfAPrometheusCounter(t *testing.T) {
	type reading struct{ second, value float64 }
	for name, c := range map[string]struct {
		sent []reading
		want float64
	}{
		"a replica's sample is sent twice":      {[]reading{{0, 1e6}, {15, 1e6 + 10}, {15.02, 1e6 + 9}, {15.02, 1e6 + 9}, {30, 1e6 + 20}}, 20},
		"a replica brings an earlier process":   {[]reading{{60, 5}, {0, 1e6}, {75, 10}, {90, 15}}, 10},
		"a second load test passes the first":   {[]reading{{0, 0}, {15, 100}, {600, 60}, {615, 120}}, 220},
		"the next sample confirms a small fall": {[]reading{{0, 0}, {15, 100}, {30, 60}, {30, 60}, {45, 70}}, 170},
	} {
		inRig(t, withLocation(Config{}), func(r *rig) {
			first := time.Now().Add(-time.Hour)
			for _, s := range c.sent {
				r.scrape(sample(first.Add(time.Duration(s.second*float64(time.Second))), s.value, "c_total"))
			}
			assert.Equal(r, map[string]float64{"c_total/counter": c.want}, r.prometheusTotals(), name)
			assert.Empty(r, r.losses(), name)
		})
	}
}

func TestNegativeSumOfASummaryIsNoReset(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		for _, sum := range []float64{-100, -110, -120, -130} {
			r.scrape(sample(time.Now(), -10, "s", "quantile", "0.5"), sample(time.Now(), sum, "s_sum"))
		}
		assert.Equal(r, -30.0, r.prometheusTotals()["s_sum/summary:counter"])
	})
}

func TestHistogramKeepsItsCountsWhenABucketComesOrGoes(t *testing.T) {
	fewer, more := []string{"2", "+Inf"}, []string{"1", "2", "+Inf"}
	for _, bounds := range [][2][]string{{fewer, more}, {more, fewer}} {
		inRig(t, withLocation(Config{}), func(r *rig) {
			for i := range 6 {
				now, count := time.Now(), float64(100+10*i)
				parts := []prompb.TimeSeries{sample(now, count, "h_sum"), sample(now, count, "h_count")}
				for _, bound := range bounds[i/3] {
					parts = append(parts, sample(now, count, "h_bucket", "le", bound))
				}
				r.scrape(parts...)
			}
			time.Sleep(5 * time.Minute)
			assert.Equal(r, map[string]float64{"h/histogram": 50}, r.prometheusTotals(), bounds)
		})
	}
}

func TestNaNHidesNoOtherValueOfAMergedGauge(t *testing.T) {
	for merge, want := range map[string]float64{"max": 5, "mean": 4} {
		inRig(t, withLocation(Config{Transforms: transformsOf(t, "transforms: [{without: [instance], gauge: "+merge+"}]")}), func(r *rig) {
			quantile := func(instance string, value float64) prompb.TimeSeries {
				return sample(time.Now(), value, "s", "quantile", "0.5", "instance", instance)
			}
			r.scrape(quantile("a", math.NaN()), quantile("b", 3), quantile("c", 5), quantile("d", math.NaN()))
			assert.Equal(r, want, r.prometheusTotals()["s/summary"])
			r.scrape(quantile("b", math.NaN()), quantile("d", math.NaN()))
			assert.Equal(r, 5.0, r.prometheusTotals()["s/summary"])
		})
	}
}

func TestWaitingSampleOfAProjectThatIsNowForbiddenIsReported(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		r.scrape(sample(time.Now(), 7, "job:vus", "project_id", "other-project"))
		r.cfg.Projects = []string{fixture.Project}
		r.restart()
		assert.Zero(r, r.stored())
		assert.EqualValues(r, 1, r.lost())
	})
}

func TestStatusShowsWhatWaits(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		now := time.Now()
		r.scrape(sample(now, 7, "job:vus", "a", "1"), sample(now, 7, "job:vus", "a", "2"), sample(now, 1, "h_bucket", "le", "1"))
		assert.Contains(r, r.get("/metrics").body, "tsgate_waiting_samples 3")
		r.restart()
		assert.Contains(r, r.get("/").body, "the rest of a histogram: 3.")
		assert.Equal(r, 2, r.stored())
		assert.Zero(r, r.relay.Snapshot().Totals.WaitingSamples)
	})
}

func created(start time.Time, family string, labels ...string) prompb.TimeSeries {
	return sample(time.Now(), float64(start.Unix()), family+"_created", labels...)
}

func TestForgottenTargetThatComesBackToAnotherSeriesIsNotCountedAgain(t *testing.T) {
	inRig(t, withLocation(Config{Transforms: transformsOf(t, "transforms: [{max_series: 1}]")}), func(r *rig) {
		start := time.Now().Add(time.Minute)
		// The first to come back gets the cap's one place.
		for i, instances := range [][]string{{"a", "b"}, {"b", "a"}, {"a", "b"}} {
			time.Sleep(30 * time.Hour)
			for _, value := range []int{100 + 10*i, 110 + 10*i} {
				for _, instance := range instances {
					r.scrape(sample(time.Now(), float64(value), "c_total", "instance", instance), created(start, "c", "instance", instance))
				}
			}
		}
		assert.Equal(r, map[string]float64{"c_total/counter": 2 * 130}, r.prometheusTotals())
	})
}

func TestLateCreatedShowsAResetWithNoFall(t *testing.T) {
	counter := func(low, high float64) []prompb.TimeSeries {
		return []prompb.TimeSeries{sample(time.Now(), low+high, "m_total")}
	}
	histogram := func(low, high float64) []prompb.TimeSeries {
		now, count := time.Now(), low+high
		return []prompb.TimeSeries{
			sample(now, low, "m_bucket", "le", "1"), sample(now, count, "m_bucket", "le", "+Inf"), sample(now, count, "m_sum"), sample(now, count, "m_count"),
		}
	}
	for name, c := range map[string]struct {
		parts       func(low, high float64) []prompb.TimeSeries
		lows        [2]float64
		metric      string
		total, lost float64
	}{
		"a counter":                      {counter, [2]float64{10, 10}, "m_total/counter", 10 + 40, 0},
		"a histogram whose bucket falls": {histogram, [2]float64{10, 5}, "m/histogram", 10 + 35, 0},
		"a histogram with no such sign":  {histogram, [2]float64{10, 10}, "m/histogram", 40, 1},
		"a histogram that was empty":     {histogram, [2]float64{0, 10}, "m/histogram", 40, 0},
	} {
		inRig(t, withLocation(Config{}), func(r *rig) {
			for process, low := range c.lows {
				start := time.Now().Add(time.Minute)
				time.Sleep(10 * time.Minute)
				for i := range 3 {
					parts := c.parts(low, float64(process*10*(i+1)))
					if process == 0 || i > 0 {
						parts = append(parts, created(start, "m"))
					}
					r.scrape(parts...)
				}
			}
			assert.Equal(r, map[string]float64{c.metric: c.total}, r.prometheusTotals(), name)
			assert.EqualValues(r, c.lost, r.lost(), name)
		})
	}
}

func TestVeryLateCreatedReportsAResetWithNoFall(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		r.scrape(sample(time.Now(), 0, "m_total"))
		time.Sleep(10 * time.Minute)
		r.scrape(sample(time.Now(), 10, "m_total"))
		start := time.Now().Add(time.Second)
		time.Sleep(time.Minute)
		r.scrape(sample(time.Now(), 20, "m_total"))
		r.scrape(sample(time.Now(), 30, "m_total"))
		r.scrape(sample(time.Now(), 40, "m_total"), created(start, "m"))
		assert.Equal(r, map[string]float64{"m_total/counter": 40}, r.prometheusTotals())
		assert.EqualValues(r, 1, r.lost())
	})
}

// Each process' first samples are dated before its _created.
func TestATargetWhoseClockIsAheadIsCountedOnce(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		for range 3 {
			start := time.Now().Add(2 * time.Minute)
			for i := range 20 {
				r.scrape(sample(time.Now(), float64(10*i), "m_total"), created(start, "m"))
			}
		}
		assert.Equal(r, map[string]float64{"m_total/counter": 3 * 190}, r.prometheusTotals())
		assert.Zero(r, r.lost())
	})
}

func TestDeadPodsMakeRoom(t *testing.T) {
	inRig(t, withLocation(Config{Memory: smallHeap}), func(r *rig) {
		perPod := int(r.relay.Snapshot().Totals.StreamLimit / 20)
		for pod := range 60 {
			for value := range 2 {
				var all []prompb.TimeSeries
				for i := range perPod {
					all = append(all, sample(time.Now(), float64(value), "c_total", "instance", strconv.Itoa(pod), "i", strconv.Itoa(i)))
				}
				r.scrape(all...)
			}
			time.Sleep(20 * time.Minute)
		}
		assert.Empty(r, r.losses())
	})
}
