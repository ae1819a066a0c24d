package relay

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// TestConservationUnderTransforms is TestConservation with random transforms, which are often reloaded.
func TestConservationUnderTransforms(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			simulate(t, rand.New(rand.NewPCG(seed, 26)), func(s *simulation) {
				if s.chance(15) {
					s.reload()
				}
			})
		})
	}
}

// renamedSuffix is added to a metric by a rename. The metric's total is that of both types.
const renamedSuffix = "_renamed"

// reload gives the relay new transforms, which its successors get too. They leave the queue's
// series as they are, because a level that has moved has no total to compare.
func (s *simulation) reload() {
	pick := func(choices ...string) string { return choices[s.random.IntN(len(choices))] }
	var entries []string
	for range s.random.IntN(4) {
		entries = append(entries, "{"+pick(
			"metric: '(.*/orders)'", "metric: '(.*/(orders|waits|sizes).*)'", "metric: '(.*/(waits|sizes))'", "metric: '(.*/orders)', labels: {aisle: '[02]'}",
		)+", "+pick(
			"without: [aisle]", "without: [aisle, node_id, task_id]", "by: []", "by: [aisle]", "promote: [process.pid]",
			"rename: $1"+renamedSuffix, "interval: 30s", "interval: 3m", "max_series: 1", "max_series: 3", "promote: [process.pid], max_series: 4",
		)+"}")
	}
	file := "transforms: [" + strings.Join(entries, ", ") + "]"
	s.Log(file)
	s.cfg.Transforms = transformsOf(s, file)
	s.relay.SetTransforms(s.cfg.Transforms)
}

// storedTotal returns a metric's total, under all of the names that it has had.
func (s *simulation) storedTotal(metricType string) (total float64) {
	for name, part := range s.service.Totals() {
		if strings.ReplaceAll(name, renamedSuffix, "") == metricType {
			total += part
		}
	}
	return total
}

func TestRunningSumLeavesTheSeriesThatAReloadMovesItFrom(t *testing.T) {
	inRig(t, Config{Transforms: transformsOf(t, "transforms: [{without: [aisle]}]")}, func(r *rig) {
		for range 2 {
			start := time.Now()
			time.Sleep(time.Minute)
			r.export(exportOf(upDown(delta, dataPoint(start, time.Now(), 1), dataPoint(start, time.Now(), 100, "aisle", "7"))))
			r.relay.SetTransforms(nil)
		}
		stored := map[string][]int64{}
		for _, ts := range r.settled() {
			stored[ts.Metric.Labels["aisle"]] = values(ts)
		}
		assert.Equal(r, map[string][]int64{"": {101, 2}, "7": {200}}, stored)
	})
}

// Some SDKs give each label set the time of its first use as its start.
func TestNewLabelSetOfALiveProcessReplacesNoOtherProcess(t *testing.T) {
	inRig(t, Config{Transforms: transformsOf(t, "transforms: [{without: [aisle]}]")}, func(r *rig) {
		a, b := time.Now(), time.Now().Add(time.Second)
		time.Sleep(time.Minute)
		r.export(exportOf(upDown(cumulative, dataPoint(a, time.Now(), 1, "aisle", "1")), "process.pid", "1"))
		time.Sleep(30 * time.Second)
		r.export(exportOf(upDown(cumulative, dataPoint(b, time.Now(), 100, "aisle", "1")), "process.pid", "2"))
		time.Sleep(30 * time.Second)
		for _, value := range []int64{10, 20} {
			now := time.Now()
			r.export(exportOf(upDown(cumulative, dataPoint(now.Add(-time.Second), now, value, "aisle", "2"), dataPoint(a, now, 1, "aisle", "1")), "process.pid", "1"))
			time.Sleep(20 * time.Second)
		}
		assert.Equal(r, []int64{1, 101, 111, 121}, values(r.settled()[0]))
	})
}
