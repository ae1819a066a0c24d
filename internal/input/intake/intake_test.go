package intake

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/server"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/wire"
)

func gateOf(decoded int) *Gate {
	return NewGate(Limits{Requests: 2, Body: 8 << 20, Bodies: 256 << 10, Decoded: decoded})
}

func encode(t testing.TB, m proto.Message) []byte {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	require.NoError(t, err)
	return encoded
}

func unread(r io.Reader) server.Body {
	return server.Body{Reader: r, Size: -1, SetDeadline: func(time.Time) {}}
}

func TestRequestsPastTheLimitAreBusy(t *testing.T) {
	g := gateOf(1)
	leave, _ := g.Enter()
	_, err := g.Enter()
	require.NoError(t, err)
	_, err = g.Enter()
	assert.ErrorIs(t, err, ErrBusy)
	leave()
	_, err = g.Enter()
	assert.NoError(t, err)
}

// tricklingReader makes bodies grow side by side.
type tricklingReader struct{ io.Reader }

func (r tricklingReader) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return r.Reader.Read(p)
}

func TestBodiesThatEachNeedMoreThanTheBudgetAllArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, content := gateOf(1), bytes.Repeat([]byte("tsgate"), 100_000)
		var clients sync.WaitGroup
		for range 10 {
			clients.Go(func() {
				body, err := g.Receive(t.Context(), unread(tricklingReader{bytes.NewReader(content)}), TimeSeries)
				if assert.NoError(t, err) {
					assert.True(t, bytes.Equal(content, body.Bytes))
					body.Release()
				}
			})
		}
		clients.Wait()
		assert.Equal(t, []any{g.limits.Bodies, false}, []any{g.bodies.free, g.bodies.overdrawn})
	})
}

func TestBodyWaitsForMemoryOnlyHalfOfTheCallersTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, content := gateOf(1), make([]byte, 1<<20)
		_, err := g.Receive(t.Context(), unread(bytes.NewReader(content)), TimeSeries)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		began := time.Now()
		_, err = g.Receive(ctx, unread(bytes.NewReader(content)), TimeSeries)
		assert.ErrorIs(t, err, ErrBusy)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestCompressedBodyIsChargedAndBounded(t *testing.T) {
	g := gateOf(1)
	receive := func(content []byte) (*Body, error) {
		src := unread(bytes.NewReader(snappy.Encode(nil, content)))
		src.Encoding = "snappy"
		return g.Receive(t.Context(), src, Format{})
	}
	content := bytes.Repeat([]byte("tsgate"), 20_000)
	body, err := receive(content)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, body.Bytes))
	assert.Equal(t, g.limits.Bodies-len(content), g.bodies.free)
	body.Release()

	_, err = receive(make([]byte, g.limits.Body+1))
	assert.ErrorIs(t, err, ErrTooLarge)
	assert.Equal(t, []any{g.limits.Bodies, false}, []any{g.bodies.free, g.bodies.overdrawn})
}

func TestExportMayOutgrowItsJSONUpToTheLimit(t *testing.T) {
	text := `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"histogram":{"dataPoints":[{"bucketCounts":[` +
		strings.Repeat("0,", 9999) + `7]}]}}]}]}]}`
	receive := func(limit int) (*Body, error) {
		src := unread(strings.NewReader(text))
		src.JSON = true
		return NewGate(Limits{Body: limit, Bodies: 1 << 20}).Receive(t.Context(), src, Export)
	}
	body, err := receive(90_000)
	require.NoError(t, err)
	var got metricspb.MetricsData
	require.NoError(t, proto.Unmarshal(body.Bytes, &got))
	counts := got.GetResourceMetrics()[0].GetScopeMetrics()[0].GetMetrics()[0].GetHistogram().GetDataPoints()[0].GetBucketCounts()
	assert.Equal(t, append(make([]uint64, 9999), 7), counts)

	_, err = receive(80_000)
	assert.ErrorIs(t, err, ErrTooLarge)
}

func TestPiecesOfARequestComeOldestFirst(t *testing.T) {
	now, req := fixture.Now(), fixture.Request()
	for age := range 200 {
		end := now.Add(-time.Duration(age) * time.Minute)
		req.TimeSeries = append(req.TimeSeries, fixture.Gauge(0, end, 1), fixture.Counter(0, now.Add(-20*time.Hour), end, 1))
	}
	measured, err := gateOf(64 << 10).Series(encode(t, req))
	require.NoError(t, err)
	var ends []int64
	require.NoError(t, measured.Decode(t.Context(), func(piece Piece) error {
		require.Less(t, len(piece.Series), measured.Len)
		for _, ts := range piece.Series {
			ends = append(ends, ts.GetPoints()[0].GetInterval().GetEndTime().GetSeconds())
		}
		return nil
	}))
	assert.Len(t, ends, measured.Len)
	assert.IsNonDecreasing(t, ends)
}

func attribute(key, value string) []*commonpb.KeyValue {
	return []*commonpb.KeyValue{{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}}}
}

// randomExport has levels of very different sizes, so that each gets divided.
func randomExport(random *rand.Rand) *metricspb.MetricsData {
	data, id := &metricspb.MetricsData{}, 0
	name := func() string { id++; return strconv.Itoa(id) }
	for range 1 + random.IntN(3) {
		rm := &metricspb.ResourceMetrics{Resource: &resourcepb.Resource{Attributes: attribute("r", name())}, SchemaUrl: name()}
		for range 1 + random.IntN(3) {
			sm := &metricspb.ScopeMetrics{Scope: &commonpb.InstrumentationScope{Name: name()}}
			for range 1 + random.IntN(3) {
				sum := &metricspb.Sum{IsMonotonic: true}
				for range 1 << random.IntN(8) {
					sum.DataPoints = append(sum.DataPoints, &metricspb.NumberDataPoint{Attributes: attribute("p", name())})
				}
				sm.Metrics = append(sm.Metrics, &metricspb.Metric{Name: name(), Data: &metricspb.Metric_Sum{Sum: sum}, Metadata: attribute("m", name())})
			}
			rm.ScopeMetrics = append(rm.ScopeMetrics, sm)
		}
		data.ResourceMetrics = append(data.ResourceMetrics, rm)
	}
	return data
}

// flatten lists each data point with all that surrounds it.
func flatten(resources []*metricspb.ResourceMetrics) (points []string) {
	values := func(all []*commonpb.KeyValue) (joined string) {
		for _, kv := range all {
			joined += kv.GetValue().GetStringValue() + "+"
		}
		return joined
	}
	for _, rm := range resources {
		for _, sm := range rm.GetScopeMetrics() {
			for _, m := range sm.GetMetrics() {
				for _, p := range m.GetSum().GetDataPoints() {
					points = append(points, strings.Join([]string{
						values(rm.GetResource().GetAttributes()), rm.GetSchemaUrl(), sm.GetScope().GetName(),
						m.GetName(), values(m.GetMetadata()), strconv.FormatBool(m.GetSum().GetIsMonotonic()), values(p.GetAttributes()),
					}, " "))
				}
			}
		}
	}
	return points
}

func TestDividingAnExportKeepsEveryPointInItsPlace(t *testing.T) {
	divided := 0
	for seed := range uint64(10) {
		data := randomExport(rand.New(rand.NewPCG(seed, 0)))
		text, err := protojson.MarshalOptions{Multiline: seed%2 == 0, UseProtoNames: seed%3 == 0}.Marshal(data)
		require.NoError(t, err)
		for isJSON, content := range map[bool][]byte{false: encode(t, data), true: text} {
			g, src := gateOf(128<<10), unread(bytes.NewReader(content))
			src.JSON = isJSON
			body, err := g.Receive(t.Context(), src, Export)
			require.NoError(t, err)
			var got []string
			require.NoError(t, g.DecodeExport(t.Context(), body.Bytes, func(resources []*metricspb.ResourceMetrics) error {
				got = append(got, flatten(resources)...)
				divided++
				return nil
			}))
			require.Equal(t, flatten(data.ResourceMetrics), got, "seed %d, JSON %t", seed, isJSON)
		}
	}
	assert.Greater(t, divided, 60)
}

func TestDividingJSONKeepsTheRequest(t *testing.T) {
	want := fixture.Request(fixture.Gauges(100, fixture.Now())...)
	text, err := protojson.Marshal(want)
	require.NoError(t, err)
	receive := func(text string) (*Body, error) {
		src := unread(strings.NewReader(text))
		src.JSON = true
		return gateOf(128<<10).Receive(t.Context(), src, TimeSeries)
	}
	body, err := receive(string(text))
	require.NoError(t, err)
	var got monitoringpb.CreateTimeSeriesRequest
	require.NoError(t, proto.Unmarshal(body.Bytes, &got))
	assert.True(t, proto.Equal(want, &got))

	for _, broken := range []string{string(text[:len(text)-1]), string(text[:len(text)/2]), string(text) + "{}", `{"x":1,` + string(text[1:]), `{"timeSeries":[],` + string(text[1:])} {
		_, err := receive(broken)
		assert.Error(t, err)
	}
}

// The estimate must cover what decoding really allocates, for dense input as for real.
func TestEstimateCoversDecoding(t *testing.T) {
	manyBuckets := fixture.Histogram(0, fixture.Now(), fixture.Now())
	manyBuckets.Points[0].Value.GetDistributionValue().BucketCounts = make([]int64, 100_000)
	manyLabels := fixture.Gauge(0, fixture.Now(), 1)
	for i := range 10_000 {
		manyLabels.Metric.Labels[strconv.Itoa(i)] = ""
	}
	for name, encoded := range map[string][]byte{
		"gauges":       encode(t, fixture.Request(fixture.Gauges(2000, fixture.Now())...)),
		"empty series": bytes.Repeat([]byte{0x12, 0}, 10_000),
		"many buckets": encode(t, fixture.Request(manyBuckets)),
		"many labels":  encode(t, fixture.Request(manyLabels)),
	} {
		req, err := gateOf(1 << 30).Series(encoded)
		require.NoError(t, err)
		var before, during runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		require.NoError(t, req.Decode(t.Context(), func(piece Piece) error {
			runtime.GC()
			runtime.ReadMemStats(&during)
			runtime.KeepAlive(piece)
			return nil
		}))
		assert.Less(t, int(during.HeapAlloc)-int(before.HeapAlloc), req.cost, name)
	}
}

// The estimate does not look inside a label, so decoding must find its faults.
func TestMalformedLabelIsRefused(t *testing.T) {
	cutShort := []byte{entryKey<<3 | byte(protowire.BytesType), 9, 'k'}
	encoded := wire.Append(nil, requestSeries, wire.Append(nil, seriesMetric, wire.Append(nil, metricLabels, cutShort)))
	req, err := gateOf(1 << 20).Series(encoded)
	require.NoError(t, err)
	assert.ErrorContains(t, req.Decode(t.Context(), nil), "not valid protobuf")
}

func TestDeepNestingIsRefused(t *testing.T) {
	value := &commonpb.AnyValue{}
	for range maxDepth {
		value = &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: &commonpb.ArrayValue{Values: []*commonpb.AnyValue{value}}}}
	}
	data := &metricspb.MetricsData{ResourceMetrics: []*metricspb.ResourceMetrics{{Resource: &resourcepb.Resource{Attributes: []*commonpb.KeyValue{{Value: value}}}}}}
	assert.ErrorContains(t, gateOf(1<<20).DecodeExport(t.Context(), encode(t, data), nil), "nested more than")
}

// FuzzRequest gives any bytes to every reader, under limits that divide them.
func FuzzRequest(f *testing.F) {
	for _, m := range []proto.Message{fixture.Request(fixture.Gauges(3, fixture.Now())...), randomExport(rand.New(rand.NewPCG(3, 0)))} {
		text, err := protojson.Marshal(m)
		require.NoError(f, err)
		f.Add(text)
		f.Add(encode(f, m))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		g := gateOf(16 << 10)
		for _, format := range []Format{TimeSeries, Export} {
			src := unread(bytes.NewReader(content))
			src.JSON = true
			if body, err := g.Receive(t.Context(), src, format); err == nil {
				body.Release()
			}
		}
		_ = g.DecodeExport(t.Context(), content, func([]*metricspb.ResourceMetrics) error { return nil })
		if req, err := g.Series(content); err == nil {
			seen := 0
			if req.Decode(t.Context(), func(piece Piece) error { seen += len(piece.Series); return nil }) == nil {
				assert.Equal(t, req.Len, seen)
			}
		}
		assert.Equal(t, g.limits.Bodies, g.bodies.free)
		assert.True(t, g.decoded.TryAcquire(int64(g.limits.Decoded)))
	})
}
