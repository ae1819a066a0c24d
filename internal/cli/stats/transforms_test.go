package stats

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// Three tasks each write a gauge for ten users, once a minute, at different moments.
func TestPointsAMinuteAfterTransforms(t *testing.T) {
	var capture strings.Builder
	for minute := range 4 {
		for task := range 3 {
			var request []*monitoringpb.TimeSeries
			for user := range 10 {
				end := fixture.Now().Add(time.Duration(minute)*time.Minute + time.Duration(task)*7*time.Second + time.Duration(user)*time.Millisecond)
				ts := fixture.Gauge(0, end, 0)
				ts.Metric.Type, ts.Metric.Labels = "prometheus.googleapis.com/carts/gauge", map[string]string{"user": strconv.Itoa(user)}
				ts.Resource = &monitoredres.MonitoredResource{Type: "prometheus_target", Labels: map[string]string{
					"location": "us-east1", "cluster": "c", "namespace": "n", "job": "j", "instance": strconv.Itoa(task),
				}}
				request = append(request, ts)
			}
			capture.WriteString(line(request...))
		}
	}
	for config, want := range map[string]struct{ series, points, filtered int }{
		"- drop: false": {30, 30, 0},
		"- {labels: {user: '[0-3]'}, drop: true}":     {18, 18, 48},
		"- without: [user]":                           {30, 30, 0},
		"- {without: [user], gauge: sum}":             {3, 3, 0},
		"- {by: [], gauge: sum}":                      {1, 3, 0},
		"- {by: [], gauge: sum, interval: 60s}":       {1, 1, 0},
		"- interval: 5m":                              {30, 6, 0},
		"- max_series: 12":                            {12, 12, 72},
		"- rename: prometheus.googleapis.com/a/gauge": {30, 30, 0},
	} {
		var document yaml.Node
		require.NoError(t, yaml.Unmarshal([]byte(config), &document))
		set, err := transform.Parse(document.Content[0])
		require.NoError(t, err)
		got := measure(t, Config{Transforms: set}, capture.String()).Transforms
		assert.Equal(t, []int{30, 30 * pointsAMonth}, []int{got.Before.Series, int(got.Before.Samples)}, config)
		assert.Equal(t, []int{want.series, want.points * pointsAMonth, want.filtered}, []int{got.After.Series, int(got.After.Samples), got.Filtered}, config)
	}
}
