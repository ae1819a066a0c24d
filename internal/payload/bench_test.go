package payload

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const benchmarkSeries = 10_000

// containerLines returns JSON Lines of series with five labels on k8s_container.
func containerLines(b *testing.B, distributionsInTen int) []byte {
	var lines []byte
	req, end := fixture.Request(), fixture.Now()
	for i := range benchmarkSeries {
		s := fixture.Counter(i, end.Add(-time.Hour), end, int64(i))
		if i%10 < distributionsInTen {
			s = fixture.Histogram(i, end.Add(-time.Hour), end)
		}
		s.Metric.Labels = map[string]string{"method": "GET", "code": "200", "route": fmt.Sprint("/v1/items/", i%50), "shard": fmt.Sprint(i), "tier": "web"}
		s.Resource = &monitoredres.MonitoredResource{Type: "k8s_container", Labels: map[string]string{
			"project_id": fixture.Project, "location": "us-central1", "cluster_name": "prod",
			"namespace_name": "shop", "pod_name": fmt.Sprint("cart-", i/100), "container_name": "app",
		}}
		if req.TimeSeries = append(req.TimeSeries, s); len(req.TimeSeries) == ChunkSize {
			line, err := protojson.Marshal(req)
			require.NoError(b, err)
			lines, req.TimeSeries = append(append(lines, line...), '\n'), nil
		}
	}
	return lines
}

// BenchmarkRead takes turns with protojson, and reports its own time as a share of that.
func BenchmarkRead(b *testing.B) {
	for _, mix := range []struct {
		name          string
		distributions int
	}{{"scalars", 0}, {"distributions", 3}} {
		b.Run(mix.name, func(b *testing.B) {
			lines := containerLines(b, mix.distributions)
			var ours, theirs time.Duration
			for b.Loop() {
				start, series := time.Now(), 0
				for c, err := range Read(FromReader("input", bytes.NewReader(lines)), JSON) {
					require.NoError(b, err)
					require.Nil(b, c.Series[0].Fault)
					series += len(c.Series)
				}
				ours += time.Since(start)
				require.Equal(b, benchmarkSeries, series)

				start = time.Now()
				for line := range bytes.Lines(lines) {
					require.NoError(b, protojson.Unmarshal(line, &monitoringpb.CreateTimeSeriesRequest{}))
				}
				theirs += time.Since(start)
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N*benchmarkSeries), "ns/series")
			b.ReportMetric(ours.Seconds()/theirs.Seconds(), "x-protojson")
		})
	}
}
