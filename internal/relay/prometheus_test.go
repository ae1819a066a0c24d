package relay

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/pipeline/transform"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const (
	writePath = "/api/v1/write"
	version1  = "application/x-protobuf"
	version2  = version1 + ";proto=io.prometheus.write.v2.Request"
)

func withLocation(cfg Config) Config {
	cfg.OTLP.Resource = map[string]string{"location": "us-east1"}
	return cfg
}

func sample(at time.Time, value float64, name string, labels ...string) prompb.TimeSeries {
	ts := prompb.TimeSeries{Samples: []prompb.Sample{{Timestamp: at.UnixMilli(), Value: value}}}
	for pair := range slices.Chunk(append([]string{"job", "shop", "__name__", name}, labels...), 2) {
		ts.Labels = append(ts.Labels, prompb.Label{Name: pair[0], Value: pair[1]})
	}
	return ts
}

func samples(all ...prompb.TimeSeries) *prompb.WriteRequest {
	return &prompb.WriteRequest{Timeseries: all}
}

// remoteWrite sends a request of either version. Later headers replace earlier ones.
func (r *rig) remoteWrite(req interface{ Marshal() ([]byte, error) }, headers ...string) response {
	body, err := req.Marshal()
	require.NoError(r, err)
	contentType := version1
	if _, ok := req.(*writev2.Request); ok {
		contentType = version2
	}
	return r.do(http.MethodPost, writePath, bytes.NewReader(snappy.Encode(nil, body)),
		append([]string{"Content-Type", contentType, "Content-Encoding", "snappy"}, headers...)...)
}

// lastOfEachRun returns the values that a query adds up. A gauge has one.
func lastOfEachRun(ts *monitoringpb.TimeSeries) (values []*monitoringpb.TypedValue) {
	points := slices.Clone(ts.Points)
	slices.SortFunc(points, func(a, b *monitoringpb.Point) int {
		return b.Interval.EndTime.AsTime().Compare(a.Interval.EndTime.AsTime())
	})
	for i, p := range points {
		if i == 0 || ts.MetricKind != metric.MetricDescriptor_GAUGE && !p.Interval.StartTime.AsTime().Equal(points[i-1].Interval.StartTime.AsTime()) {
			values = append(values, p.Value)
		}
	}
	return values
}

// prometheusTotals waits, and returns what a query adds up for each Prometheus metric.
func (r *rig) prometheusTotals() map[string]float64 {
	r.stored()
	totals := map[string]float64{}
	for _, ts := range r.service.Series(fixture.Project) {
		for _, value := range lastOfEachRun(ts) {
			totals[strings.TrimPrefix(ts.Metric.Type, "prometheus.googleapis.com/")] += value.GetDoubleValue() + float64(value.GetDistributionValue().GetCount())
		}
	}
	return totals
}

func (res response) written() string {
	const prefix = "X-Prometheus-Remote-Write-"
	return fmt.Sprint(res.code, " ", res.header.Get(prefix+"Samples-Written"), " ", res.header.Get(prefix+"Histograms-Written"), " ", res.header.Get(prefix+"Exemplars-Written"))
}

func TestRemoteWriteReplies(t *testing.T) {
	inRig(t, withLocation(Config{Tokens: Tokens{Write: []string{"secret"}}, Projects: []string{fixture.Project}}), func(r *rig) {
		up, other := sample(time.Now(), 1, "up"), sample(time.Now(), 1, "up", "project_id", "other-project")
		write := func(req *prompb.WriteRequest, headers ...string) response {
			return r.remoteWrite(req, append(headers, "Authorization", "Bearer secret")...)
		}
		assert.Equal(r, http.StatusUnauthorized, r.remoteWrite(samples(up)).code)
		assert.Equal(r, http.StatusOK, r.get(writePath, "Authorization", "Bearer secret").code)
		assert.Equal(r, "204 0 0 0", write(samples()).written())
		assert.Equal(r, "415 0 0 0", write(samples(up), "Content-Encoding", "gzip").written())
		assert.Equal(r, "415 0 0 0", write(samples(up), "Content-Type", "application/json").written())
		assert.Equal(r, "415 0 0 0", write(samples(up), "Content-Type", version1+";proto=other").written())
		assert.Equal(r, "400 0 0 0", write(samples(up), "Content-Type", version2).written())
		assert.Equal(r, "400 0 0 0", write(samples(up), "Content-Encoding", "zstd").written())
		assert.Equal(r, "403 0 0 0", write(samples(other)).written())
		assert.Zero(r, r.stored())

		assert.Equal(r, "400 1 0 0", write(samples(other, up)).written())
		res := write(samples(sample(time.Now().Add(-48*time.Hour), 1, "old_total"), sample(time.Now(), 2, "up", "a", "b")))
		assert.Equal(r, "400 1 0 0", res.written())
		assert.Contains(r, res.body, `point-past (1 rejected): old_total{job="shop"}: the timestamp`)
		assert.Equal(r, map[string]float64{"up/gauge": 3}, r.prometheusTotals())
	})
}

func TestRemoteWriteTakesZstd(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		body, err := samples(sample(time.Now(), 1, "up")).Marshal()
		require.NoError(r, err)
		encoder, err := zstd.NewWriter(nil)
		require.NoError(r, err)
		res := r.do(http.MethodPost, writePath, bytes.NewReader(encoder.EncodeAll(body, nil)), "Content-Type", version1, "Content-Encoding", "zstd")
		assert.Equal(r, "204 1 0 0", res.written())
		assert.Equal(r, 1, r.stored())
	})
}

func TestSenderKeepsSamplesThatHaveNoLocation(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		located := sample(time.Now(), 1, "up", "location", "us-east1")
		res := r.remoteWrite(samples(located, sample(time.Now(), 1, "up", "a", "b")))
		assert.Equal(r, http.StatusServiceUnavailable, res.code)
		assert.Contains(r, res.body, "--resource location=REGION")
		assert.Zero(r, r.stored())
		assert.False(r, r.relay.LostWrite())
		assert.Equal(r, http.StatusNoContent, r.remoteWrite(samples(located)).code)
	})
}

func TestLargeRemoteWriteIsTakenInPieces(t *testing.T) {
	inRig(t, withLocation(Config{Memory: 64 << 20}), func(r *rig) {
		req := &prompb.WriteRequest{Metadata: []prompb.MetricMetadata{{MetricFamilyName: "g", Type: prompb.MetricMetadata_GAUGE}}}
		for i := range 10_000 {
			req.Timeseries = append(req.Timeseries, sample(time.Now(), 1, "g", "i", fmt.Sprint(i)))
		}
		assert.Equal(r, "204 10000 0 0", r.remoteWrite(req).written())
		assert.Equal(r, map[string]float64{"g/gauge": 10_000}, r.prometheusTotals())
	})
}

func TestSamplesThatWaitedAreReleasedAtOnce(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		req := samples()
		for i := range 20_000 {
			req.Timeseries = append(req.Timeseries, sample(time.Now(), 1, "g", "i", fmt.Sprint(i)))
		}
		r.remoteWrite(req)
		r.remoteWrite(&prompb.WriteRequest{Metadata: []prompb.MetricMetadata{{MetricFamilyName: "g", Type: prompb.MetricMetadata_GAUGE}}})
		time.Sleep(1500 * time.Millisecond)
		assert.EqualValues(r, 20_000, r.relay.Snapshot().Points)
	})
}

func TestUntypedGaugeLosesNothing(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		for _, value := range []float64{50, 70, 20, 90, 85, 10, 1e7, 3, -4, 60, 59, 61, 30} {
			assert.Equal(r, http.StatusNoContent, r.remoteWrite(samples(sample(time.Now(), value, "vus"))).code)
			time.Sleep(15 * time.Second)
		}
		totals := r.prometheusTotals()
		assert.Equal(r, 30.0, totals["vus/unknown"])
		assert.Contains(r, totals, "vus/unknown:counter")
		assert.Zero(r, r.relay.Snapshot().Lost)
	})
}

func TestReplicasAreCopies(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		write := func(at time.Time, count float64) {
			res := r.remoteWrite(samples(sample(at, count, "c_total"), sample(at, count, "up"),
				sample(at, count, "h_bucket", "le", "1"), sample(at, count, "h_bucket", "le", "+Inf"), sample(at, count, "h_sum"), sample(at, count, "h_count")))
			assert.Equal(r, http.StatusNoContent, res.code, res.body)
		}
		// The second replica scrapes 7 s later, and now and then delivers first.
		for i := range 20 {
			first, count := time.Now(), 1000+float64(10*i)
			if time.Sleep(15 * time.Second); i%3 == 1 {
				write(first.Add(7*time.Second), count+5)
			}
			write(first, count)
			write(first.Add(7*time.Second), count+5)
		}
		assert.Equal(r, map[string]float64{"c_total/counter": 195, "h/histogram": 195, "up/gauge": 1195}, r.prometheusTotals())
		assert.Zero(r, r.relay.Snapshot().Lost)
	})
}

func TestHistogramThatNeverCompletesIsLost(t *testing.T) {
	inRig(t, withLocation(Config{}), func(r *rig) {
		assert.Equal(r, "204 1 0 0", r.remoteWrite(samples(sample(time.Now(), 1, "h_bucket", "le", "1"))).written())
		r.stop()
		r.start()
		assert.Zero(r, r.stored())
		assert.EqualValues(r, 1, r.relay.Snapshot().Lost)
		assert.Contains(r, r.get("/").body, "histogram-incomplete")
	})
}

func TestLastRunLeavesNoSampleWaiting(t *testing.T) {
	for lastRun, stored := range map[bool]int{false: 0, true: 1} {
		inRig(t, withLocation(Config{LastRun: lastRun}), func(r *rig) {
			r.remoteWrite(samples(sample(time.Now(), 7, "k6_vus")))
			r.stop()
			assert.Equal(r, stored, r.stored())
		})
	}
}

func TestTransformsApplyToRemoteWrite(t *testing.T) {
	var rules yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(`[{metric: '.*/c_total/counter', without: [user]}, {metric: '.*/up/gauge', drop: true}]`), &rules))
	set, err := transform.Parse(rules.Content[0])
	require.NoError(t, err)
	inRig(t, withLocation(Config{Transforms: set}), func(r *rig) {
		for i := range 3 {
			now, count := time.Now(), float64(i)
			r.remoteWrite(samples(sample(now, 1, "up"), sample(now, 5+count, "c_total", "user", "a"), sample(now, 10*count, "c_total", "user", "b")))
			time.Sleep(time.Minute)
		}
		assert.Equal(r, map[string]float64{"c_total/counter": 22}, r.prometheusTotals())
		assert.Len(r, r.service.Series(fixture.Project), 1)
	})
}
