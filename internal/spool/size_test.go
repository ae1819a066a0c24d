package spool

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// fleet returns records of the series of 100 Kubernetes pods, with random values. Of every ten
// metrics, some are distributions. Unless they are shuffled, a pod's series come together.
func fleet(distributions int, shuffled bool) (records [][]Entry) {
	random := rand.New(rand.NewPCG(1, 2))
	var entries []Entry
	for pod := range 100 {
		resource := &monitoredres.MonitoredResource{Type: "k8s_container", Labels: map[string]string{
			"project_id": "p", "location": "us-central1-" + string(rune('a'+pod%3)), "cluster_name": fmt.Sprint("production-", pod%3),
			"namespace_name": fmt.Sprint("shop-", pod%10), "pod_name": fmt.Sprintf("checkout-7d9f8b6c5d-%05x", random.IntN(1<<20)),
			"container_name": fmt.Sprint("server-", pod%2),
		}}
		start, end := sampleTime.Add(-time.Duration(random.Int64N(1e14))), sampleTime.Add(time.Duration(random.Int64N(1e10)))
		for i := range 200 {
			name, route := i/5, i%5+5*(pod%2)
			ts := &monitoringpb.TimeSeries{Resource: resource, MetricKind: metric.MetricDescriptor_CUMULATIVE, Metric: &metric.Metric{
				Type: fmt.Sprintf("workload.googleapis.com/checkout_server_metric_%02d", name),
				Labels: map[string]string{
					"method": []string{"GET", "POST", "PUT"}[route%3], "route": fmt.Sprint("/api/v1/carts/{cart}/step", route),
					"status": strconv.Itoa(200 + 100*(route%4)), "version": fmt.Sprintf("v1.%d.0", 20+pod%3),
				},
			}}
			point := fixture.Point(start, end, fixture.Int(random.Int64N(1e7)))
			if name%10 < distributions {
				point.Value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: randomHistogram(random)}
			} else if name%2 == 1 {
				ts.MetricKind, point = metric.MetricDescriptor_GAUGE, fixture.Point(time.Time{}, end, fixture.Double(random.Float64()))
			}
			ts.Points = append(ts.Points, point)
			entries = append(entries, entryOf("p", ts))
		}
	}
	if shuffled {
		random.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })
	}
	for i := range entries {
		entries[i].Ordinal, entries[i].Position.Series = i%200, i
	}
	return slices.Collect(slices.Chunk(entries, 200))
}

// randomHistogram has the buckets that OpenTelemetry gives a histogram by default.
func randomHistogram(random *rand.Rand) *distribution.Distribution {
	d := &distribution.Distribution{
		Mean: 100 * random.Float64(), SumOfSquaredDeviation: 1e6 * random.Float64(),
		BucketOptions: fixture.Bounds(0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000),
	}
	for range 16 {
		count := random.Int64N(10_000)
		d.Count, d.BucketCounts = d.Count+count, append(d.BucketCounts, count)
	}
	return d
}

func TestWaitingPointIsSmall(t *testing.T) {
	for distributions, most := range map[int]float64{0: 40, 3: 80} {
		for _, shuffled := range []bool{false, true} {
			dir, records := t.TempDir(), fleet(distributions, shuffled)
			s, _ := mustOpen(t, dir)
			headers, err := appendEntriesTo(s, "p", false, records...)
			require.NoError(t, err)
			size := float64(folderBytes(t, dir)) / float64(200*len(records))
			t.Logf("%d0%% distributions, shuffled %t: %.1f bytes a point", distributions, shuffled, size)
			assert.LessOrEqual(t, size, most)
			assert.Equal(t, records[0], mustRead(t, s, headers[0].ID))
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	s, _ := mustOpen(b, b.TempDir())
	records := fleet(0, true)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		_, err := s.Encode("p", false, records[i%len(records)])
		require.NoError(b, err)
	}
}

func BenchmarkRead(b *testing.B) {
	s, _ := mustOpen(b, b.TempDir())
	headers, err := appendEntriesTo(s, "p", false, fleet(0, true)...)
	require.NoError(b, err)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		mustRead(b, s, headers[i%len(headers)].ID)
	}
}

// BenchmarkReplay opens a spool with 400 MB of state, from commits of 10 points.
func BenchmarkReplay(b *testing.B) {
	dir, state := b.TempDir(), make([]byte, 1000)
	s, _ := mustOpen(b, dir)
	points, err := s.Encode("p", false, entriesFor("p", 0, 10))
	require.NoError(b, err)
	for range 400 {
		var wait func()
		for range 1000 {
			wait = s.Begin(Commit{State: state, Records: func() ([]Record, error) { return []Record{points}, nil }, Stored: func(h []Header, _ error) { s.Discard(h[0].ID) }})
		}
		wait()
	}
	require.NoError(b, s.Close())
	for b.Loop() {
		replayed := 0
		s, _, err := Open(dir, Options{Restore: func(state []byte) { replayed += len(state) }})
		require.NoError(b, err)
		require.Equal(b, 400_000_000, replayed)
		require.NoError(b, s.Close())
	}
}
