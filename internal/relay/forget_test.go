package relay

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

func TestTotalsOutlastWhatIsForgotten(t *testing.T) {
	jitterAroundASilence := func(scope string) func(*rig) {
		return func(r *rig) {
			start, value := time.Now().Add(time.Minute), int64(1000)
			for _, silence := range []time.Duration{time.Hour, 30 * time.Hour} {
				time.Sleep(silence)
				for _, jitter := range []time.Duration{0, time.Second, -time.Second, 0, time.Second, -time.Second} {
					time.Sleep(time.Minute)
					value += 10
					export := orders(cumulative, dataPoint(start.Add(jitter), time.Now(), value))
					export.ResourceMetrics[0].ScopeMetrics[0].Scope = &commonpb.InstrumentationScope{Name: scope}
					r.export(export)
				}
				start = start.Add(time.Second)
			}
		}
	}
	for name, test := range map[string]struct {
		traffic func(r *rig)
		total   int64
	}{
		"a worker outlives a newer one by days": {func(r *rig) {
			start := time.Now()
			r.countEvery(time.Minute, start, 10)
			r.countEvery(time.Minute, time.Now(), 5)
			for hour := range int64(50) {
				r.countEvery(time.Hour, start, 20+10*hour)
			}
		}, 515},
		"a worker is back after a day, and another joins it": {func(r *rig) {
			r.countEvery(time.Minute, noStart, 0, 0)
			time.Sleep(time.Minute)
			start := time.Now()
			r.countEvery(time.Minute, start, 10)
			r.countEvery(30*time.Hour, start, 20)
			r.countEvery(time.Minute, time.Now(), 5)
			r.countEvery(time.Minute, start, 30, 40)
		}, 45},
		"a worker first counts days after the one that it replaced": {func(r *rig) {
			first, second := time.Now(), time.Now().Add(90*time.Second)
			r.countEvery(time.Minute, first, 10, 20, 30)
			r.countEvery(72*time.Hour, second, 5)
		}, 35},
		"a receiver's start time jitters around a day of silence": {jitterAroundASilence("otelcol/redisreceiver"), 1060 + 50},
		"another start time jitters around a day of silence":      {jitterAroundASilence("scraper"), 1060 + 50},
	} {
		t.Run(name, func(t *testing.T) {
			inStrictRig(t, Config{}, func(r *rig) {
				test.traffic(r)
				r.settled()
				assert.Equal(r, test.total, r.total())
			})
		})
	}
}

func TestShortRunsOnOneSpoolForgetDeadStreams(t *testing.T) {
	inStrictRig(t, Config{Memory: smallHeap}, func(r *rig) {
		const runs = 40
		perRun := r.relay.Snapshot().Totals.StreamLimit / 20
		for run := range int64(runs) {
			var points []*metricspb.NumberDataPoint
			for id := range int(perRun) {
				points = append(points, dataPoint(time.Now().Add(-time.Second-time.Duration(id)*time.Microsecond), time.Now(), 1, "id", strconv.Itoa(id%10)))
			}
			r.export(orders(cumulative, points...))
			r.count(noStart, 100+run)
			r.stop()
			time.Sleep(3 * time.Hour)
			r.restart()
		}
		r.settled()
		assert.Equal(r, runs*perRun+runs-1, r.total())
	})
}

func TestMergedRunningSumsOutlastADayOfSilence(t *testing.T) {
	inRig(t, Config{Transforms: transformsOf(t, "transforms: [{without: [aisle]}]")}, func(r *rig) {
		for _, aisle := range []string{"1", "2"} {
			r.export(exportOf(upDown(delta, dataPoint(time.Now().Add(-time.Minute), time.Now(), 10, "aisle", aisle))))
			time.Sleep(30 * time.Hour)
		}
		assert.Equal(r, []int64{10, 20}, values(r.settled()[0]))
	})
}
