package relay

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

func TestRoutesShowAnOutage(t *testing.T) {
	inRig(t, Config{Writer: writer.Config{MaxSpoolBytes: 1 << 20}}, func(r *rig) {
		assert.Contains(r, r.get("/").body, ">Waiting for points</h1>")
		require.Error(r, r.write(fixture.Gauge(0, time.Now(), 1), withBadKey(fixture.Gauge(1, time.Now(), 1))))
		r.stored()
		page := r.get("/").body
		assert.Contains(r, page, ">Delivering</h1>")
		assert.Contains(r, page, "00:00: 1 written, 1 lost")
		assert.Contains(r, page, "&lt;b&gt;x&lt;/b&gt;")
		assert.NotContains(r, page, "<b>x")

		r.fail("permission-denied")
		for range 30 {
			require.NoError(r, r.write(fixture.Gauges(10, time.Now())...))
			time.Sleep(10 * time.Second)
		}
		page = r.get("/").body
		for _, want := range []string{">Not delivering</h1>", "since Jan 1 00:02:00 UTC (4 min 59 s)", "roles/monitoring.metricWriter", "the oldest is 5 min 0 s old", "full in "} {
			assert.Contains(r, page, want)
		}
		metrics := r.get("/metrics").body
		for _, want := range []string{
			`tsgate_delivering{project="demo-project"} 0`,
			`tsgate_paused_since_timestamp_seconds{project="demo-project",rule="permission-denied"} 9.4668492e+08`,
			`tsgate_points_pending{project="demo-project"} 300`,
			`tsgate_oldest_pending_seconds{project="demo-project"} 300`,
			`tsgate_points_ended_total{project="demo-project",state="written"} 1`,
			`tsgate_points_lost_total{project="demo-project",rule="label-key-format"} 1`,
		} {
			assert.Contains(r, metrics, want+"\n")
		}

		var stats struct{ Points, Written, Rejected, Dropped, Unknown, Spooled, SpoolBytes, SpoolFullSeconds float64 }
		require.NoError(r, json.Unmarshal([]byte(r.get("/tsgate/stats").body), &stats))
		assert.Equal(r, []float64{302, 1, 1, 0, 0, 300}, []float64{stats.Points, stats.Written, stats.Rejected, stats.Dropped, stats.Unknown, stats.Spooled})
		assert.InEpsilon(r, (1<<20-stats.SpoolBytes)/(stats.SpoolBytes/300), stats.SpoolFullSeconds, 0.1)

		r.fail()
		r.stored()
		assert.Contains(r, r.get("/").body, ">Delivering</h1>")
		time.Sleep(3 * time.Hour)
		assert.NotContains(r, r.get("/").body, "<rect", "the charts cover the last hour")
	})
}

// Small requests fill the memory that tracks them long before they fill the disk.
func TestTheForecastCoversTheBoundOnWaitingRequests(t *testing.T) {
	inRig(t, Config{Memory: 24 << 20}, func(r *rig) {
		r.fail("unavailable")
		var expected time.Time
		for id := 0; r.write(fixture.Gauge(id, time.Now(), 1)) == nil; id++ {
			if time.Sleep(time.Second); id == 600 {
				expected = time.Now().Add(time.Duration(*r.relay.Snapshot().SpoolFullSeconds) * time.Second)
			}
		}
		assert.WithinDuration(r, expected, time.Now(), time.Minute)
		assert.Less(r, r.relay.Snapshot().SpoolBytes, int64(1<<30)/50)
	})
}

func TestReleasedRoutesRemain(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		for _, path := range fixture.Released(r, "relay-routes.txt") {
			assert.Equal(r, http.StatusOK, r.get(path).code, path)
		}
	})
}

func TestReleasedMetricsRemain(t *testing.T) {
	inStrictRig(t, Config{Writer: writer.Config{MaxSpoolBytes: 1 << 20}}, func(r *rig) {
		// Some metrics appear only after a repair, a loss, or minutes of an outage.
		require.Error(r, r.write(withBadKey(fixture.Gauge(0, time.Now(), 1)), fixture.Gauge(1, time.Now().Add(-48*time.Hour), 1)))
		r.fail("permission-denied")
		for range 30 {
			require.NoError(r, r.write(fixture.Gauges(10, time.Now())...))
			time.Sleep(10 * time.Second)
		}
		withoutValues := regexp.MustCompile(`="[^"]*"`).ReplaceAllString(r.get("/metrics").body, "")
		names := slices.Compact(regexp.MustCompile(`(?m)^tsgate_\S+`).FindAllString(withoutValues, -1))
		assert.ElementsMatch(r, fixture.Released(r, "relay-metrics.txt"), names, "add a new metric to the newest relay-metrics.txt; never remove one")
	})
}

func TestReleasedStatsRemain(t *testing.T) {
	fields := jsonFields(reflect.TypeFor[status.Snapshot](), "")
	assert.ElementsMatch(t, fixture.Released(t, "relay-stats.txt"), fields, "add a new field to the newest relay-stats.txt; never remove one")
}

// jsonFields returns the path of each plain value in a type's JSON, such as "projects.pause.rule".
func jsonFields(of reflect.Type, prefix string) (paths []string) {
	switch of.Kind() {
	case reflect.Pointer, reflect.Slice:
		return jsonFields(of.Elem(), prefix)
	case reflect.Struct:
		for field := range of.Fields() {
			switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
			case name == "" && field.Anonymous:
				paths = append(paths, jsonFields(field.Type, prefix)...)
			case name != "" && name != "-":
				inner := jsonFields(field.Type, prefix+name+".")
				if paths = append(paths, inner...); len(inner) == 0 {
					paths = append(paths, prefix+name)
				}
			}
		}
	}
	return paths
}
