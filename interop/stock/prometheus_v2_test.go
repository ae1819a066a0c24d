package stock

import (
	"bytes"
	"io"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

// remoteWrite requires that the relay takes a request, and returns the counts of its reply.
func remoteWrite(t *testing.T, relay *program.Relay, message string, req interface{ Marshal() ([]byte, error) }) (written []string) {
	t.Helper()
	body, err := req.Marshal()
	require.NoError(t, err)
	post, err := http.NewRequestWithContext(t.Context(), http.MethodPost, relay.HTTP+"/api/v1/write", bytes.NewReader(snappy.Encode(nil, body)))
	require.NoError(t, err)
	post.Header.Set("Content-Type", "application/x-protobuf;proto="+message)
	post.Header.Set("Content-Encoding", "snappy")
	res, err := http.DefaultClient.Do(post)
	require.NoError(t, err)
	defer res.Body.Close() //nolint:errcheck // it is only read
	text, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusNoContent, res.StatusCode, string(text))
	for _, kind := range []string{"Samples", "Histograms", "Exemplars"} {
		written = append(written, res.Header.Get("X-Prometheus-Remote-Write-"+kind+"-Written"))
	}
	return written
}

// newest returns the newest distribution of a histogram.
func newest(t *testing.T, srv *emulator.Server, name string) (d *distribution.Distribution) {
	t.Helper()
	var end time.Time
	for _, ts := range srv.Series(work.Project) {
		for _, p := range ts.GetPoints() {
			if at := p.GetInterval().GetEndTime().AsTime(); ts.GetMetric().GetType() == prometheusDomain+name+"/histogram" && at.After(end) {
				d, end = p.GetValue().GetDistributionValue(), at
			}
		}
	}
	require.NotNil(t, d, name)
	return d
}

// assertSameBuckets checks that each of Prometheus' buckets lies within the stored one that has its count.
func assertSameBuckets(t *testing.T, want *histogram.FloatHistogram, got *distribution.Distribution) {
	t.Helper()
	layout := got.GetBucketOptions().GetExponentialBuckets()
	counts := make([]int64, layout.GetNumFiniteBuckets()+2)
	for buckets := want.AllBucketIterator(); buckets.Next(); {
		b, i := buckets.At(), 0
		if b.Lower > 0 && b.Count > 0 {
			index := func(bound float64) int {
				return 1 + int(math.Floor(math.Log(bound/layout.GetScale())/math.Log(layout.GetGrowthFactor())))
			}
			i = index(b.Lower * 1.0001)
			require.Equal(t, i, index(b.Upper*0.9999))
		}
		counts[i] += int64(b.Count)
	}
	assert.Equal(t, counts, append(got.GetBucketCounts(), make([]int64, len(counts)-len(got.GetBucketCounts()))...))
	assert.LessOrEqual(t, len(counts), 200)
}

var (
	narrowHistogram = &histogram.Histogram{
		Schema: 3, Count: 21, Sum: 42, ZeroThreshold: 1e-9, ZeroCount: 2,
		NegativeSpans: []histogram.Span{{Offset: 1, Length: 1}}, NegativeBuckets: []int64{3},
		PositiveSpans: []histogram.Span{{Offset: -5, Length: 2}, {Offset: 20, Length: 2}}, PositiveBuckets: []int64{4, -3, 5, -1},
	}
	wideHistogram = &histogram.FloatHistogram{
		Schema: 8, Count: 6, Sum: 3000, PositiveSpans: []histogram.Span{{Offset: -2001, Length: 2}, {Offset: 4500, Length: 1}}, PositiveBuckets: []float64{1, 2, 3},
	}
)

func TestRemoteWrite2(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	relay := startRelay(t, service, prometheusFlags...)
	now := time.Now().UnixMilli()
	start, symbols := now-60_000, writev2.NewSymbolTable()
	series := func(kind writev2.Metadata_MetricType, name string, more ...string) writev2.TimeSeries {
		all := labels.FromStrings(append(more, "__name__", name, "job", "shop")...)
		return writev2.TimeSeries{LabelsRefs: symbols.SymbolizeLabels(all, nil), Metadata: writev2.Metadata{Type: kind, HelpRef: symbols.Symbolize("Help.")}}
	}
	scalar := func(kind writev2.Metadata_MetricType, v float64, name string, more ...string) writev2.TimeSeries {
		ts := series(kind, name, more...)
		ts.Samples = []writev2.Sample{{Value: v, Timestamp: now, StartTimestamp: start}}
		return ts
	}
	const counter, gauge, classic = writev2.Metadata_METRIC_TYPE_COUNTER, writev2.Metadata_METRIC_TYPE_GAUGE, writev2.Metadata_METRIC_TYPE_HISTOGRAM
	native := func(name string, h writev2.Histogram) writev2.TimeSeries {
		ts := series(classic, name)
		ts.Histograms = []writev2.Histogram{h}
		return ts
	}
	// Until Prometheus 3.7, the start time was field 6 of the series.
	early := scalar(counter, 8, "early_total")
	early.Samples[0].StartTimestamp = 0
	early.XXX_unrecognized = protowire.AppendVarint(protowire.AppendTag(nil, 6, protowire.VarintType), uint64(start))
	narrow := native("narrow", writev2.FromIntHistogram(start, now, narrowHistogram))
	narrow.Exemplars = []writev2.Exemplar{{LabelsRefs: symbols.SymbolizeLabels(labels.FromStrings("trace_id", "ab", "span_id", "cd"), nil), Value: 4.5, Timestamp: now}}
	req := &writev2.Request{Timeseries: []writev2.TimeSeries{
		scalar(counter, 7, "orders"), scalar(gauge, -2, "oven.heat"), scalar(gauge, math.Float64frombits(value.StaleNaN), "gone"), early, narrow,
		native("wide", writev2.FromFloatHistogram(start, now, wideHistogram)),
		native("custom", writev2.FromIntHistogram(start, now, &histogram.Histogram{
			Schema: histogram.CustomBucketsSchema, Count: 5, Sum: 20, CustomValues: []float64{1, 5}, PositiveSpans: []histogram.Span{{Offset: 1, Length: 2}}, PositiveBuckets: []int64{2, 1},
		})),
	}}
	req.Symbols = symbols.Symbols()
	for range 2 {
		assert.Equal(t, []string{"4", "3", "1"}, remoteWrite(t, relay, "io.prometheus.write.v2.Request", req))
	}

	awaitValues(t, srv, map[string]float64{
		"orders": 7, "oven.heat": -2, "early_total": 8, "narrow_count": 21, "narrow_sum": 42, "wide_count": 6,
		"custom le=1": 0, "custom le=5": 2, "custom_count": 5,
	})
	_, types := storedValues(srv)
	assert.Equal(t, map[string][]string{
		"orders": {"counter"}, "oven.heat": {"gauge"}, "early_total": {"counter"}, "narrow": {"histogram"}, "wide": {"histogram"}, "custom": {"histogram"},
	}, types)
	assertSameBuckets(t, narrowHistogram.ToFloat(nil), newest(t, srv, "narrow"))
	assertSameBuckets(t, wideHistogram, newest(t, srv, "wide"))
	assert.Len(t, newest(t, srv, "narrow").GetExemplars(), 1)
}

// Version 1.0 has no start time, so the first sample is a baseline. A client lowers the
// schema as its histogram widens.
func TestNativeHistogramInRemoteWrite1(t *testing.T) {
	t.Parallel()
	srv, service := startService(t, emulator.Config{})
	relay := startRelay(t, service, prometheusFlags...)
	baseline := narrowHistogram.ToFloat(nil)
	later, err := baseline.CopyToSchema(1)
	require.NoError(t, err)
	later, _, _, err = later.Add(wideHistogram)
	require.NoError(t, err)
	for i, h := range []*histogram.FloatHistogram{baseline, later} {
		remoteWrite(t, relay, "prometheus.WriteRequest", &prompb.WriteRequest{Timeseries: []prompb.TimeSeries{{
			Labels:     []prompb.Label{{Name: "__name__", Value: "wait"}},
			Histograms: []prompb.Histogram{prompb.FromFloatHistogram(time.Now().Add(time.Duration(i-1)*time.Minute).UnixMilli(), h)},
		}}})
	}
	awaitValues(t, srv, map[string]float64{"wait_count": 6, "wait_sum": 3000})
	assertSameBuckets(t, wideHistogram, newest(t, srv, "wait"))
}
