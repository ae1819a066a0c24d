package relay

import (
	"encoding/json"
	"fmt"
	"html"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// transformsOf parses a file that has only transforms.
func transformsOf(t testing.TB, file string) *transform.Set {
	var document struct{ Transforms yaml.Node }
	require.NoError(t, yaml.Unmarshal([]byte(file), &document))
	set, err := transform.Parse(&document.Transforms)
	require.NoError(t, err, file)
	return set
}

// writeCarts writes a gauge for each of some users, and lets a minute pass.
func (r *rig) writeCarts(users int) {
	var series []*monitoringpb.TimeSeries
	for user := range users {
		ts := fixture.Gauge(0, time.Now(), 1)
		ts.Metric.Type, ts.Metric.Labels = "custom.googleapis.com/carts", map[string]string{"user_id": "<b>" + strconv.Itoa(user)}
		series = append(series, ts)
	}
	require.NoError(r.T, r.write(series...))
	time.Sleep(time.Minute)
}

func (r *rig) cost() (report cost.Report, filtered int) {
	var stats struct {
		Cost     cost.Report
		Filtered int
	}
	require.NoError(r.T, json.Unmarshal([]byte(r.get("/tsgate/stats").body), &stats))
	return stats.Cost, stats.Filtered
}

func TestThePageNamesAnIncidentAndItsCureWorks(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.writeCarts(1)
		r.writeCarts(1)
		assert.Contains(t, r.get("/").body, ">Delivering</h1>")

		r.writeCarts(1500)
		page := r.get("/").body
		assert.Contains(t, page, "the number of series is growing</h1>")
		assert.Contains(t, page, "1,500 series (&#43;1,499 in the last hour), 1,500 points a minute.")
		assert.Contains(t, page, "$129 a month")
		assert.Contains(t, r.get("/metrics").body, `tsgate_metric_growing{metric="custom.googleapis.com/carts"} 1`)

		shown := regexp.MustCompile(`(?s)<pre>(.*?)</pre>`).FindStringSubmatch(page)[1]
		r.relay.SetTransforms(transformsOf(t, html.UnescapeString(shown)))
		r.writeCarts(1500)
		before := r.service.Stats().Stored
		r.writeCarts(1500)
		assert.Equal(t, 1, r.service.Stats().Stored-before)
		report, _ := r.cost()
		assert.InDelta(t, 0.0862, report.Monthly, 0.0001)
		assert.Contains(t, r.get("/").body, ">Delivering</h1>")
	})
}

func TestFilteredPointsAreCountedAndAreNoLoss(t *testing.T) {
	inRig(t, Config{Transforms: transformsOf(t, "transforms: [{max_series: 3}]")}, func(r *rig) {
		r.writeCarts(10)
		report, filtered := r.cost()
		assert.Equal(t, []int{3, 3, 7}, []int{r.service.Stats().Stored, report.Series, filtered})
		assert.Zero(t, r.relay.Snapshot().Lost)
		assert.Contains(t, r.get("/").body, "and 7 filtered")
		assert.Contains(t, r.get("/metrics").body, "tsgate_points_filtered_total 7\n")
	})
}

func TestMetricsNameOnlyTheDearest(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		for i := range 100 {
			ts := fixture.Gauge(0, time.Now(), 1)
			ts.Metric.Type = fmt.Sprint("custom.googleapis.com/m", i)
			require.NoError(t, r.write(ts))
		}
		synctest.Wait()
		metrics := r.get("/metrics").body
		assert.Contains(t, metrics, "tsgate_series 100\n")
		assert.Equal(t, 10, strings.Count(metrics, "tsgate_metric_series{"))
	})
}

func TestStreamsThatAReloadMergesAreShownAsMerged(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		start := time.Now()
		for n := range int64(2) {
			time.Sleep(time.Minute)
			r.export(orders(cumulative, dataPoint(start, time.Now(), n+1, "user", "a"), dataPoint(start, time.Now(), n+1, "user", "b")))
			r.relay.SetTransforms(transformsOf(t, "transforms: [{without: [user]}]"))
		}
		assert.EqualValues(t, 1, r.relay.Snapshot().Totals.MergedSeries)
	})
}
