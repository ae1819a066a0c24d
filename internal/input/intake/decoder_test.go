package intake

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/wire"
)

// FuzzDecoder compares the decoder with the protobuf library. It decodes two series with
// one decoder, and decoders are reused, so that one series cannot leak into the next.
func FuzzDecoder(f *testing.F) {
	now := fixture.Now()
	previous := encode(f, fixture.Histogram(0, now.Add(-time.Hour), now))
	for _, ts := range fixture.Messy(rand.New(rand.NewPCG(1, 0)), now, 60, 0.3).GetTimeSeries() {
		if encoded, err := proto.Marshal(ts); err == nil {
			f.Add(previous, encoded)
			f.Add(slices.Concat(previous, encoded), encoded[:len(encoded)/2])
			previous = encoded
		}
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := decoders.Get().(*decoder)
		defer d.release()
		for _, encoded := range [][]byte{first, second} {
			want := &monitoringpb.TimeSeries{}
			wantErr := proto.Unmarshal(encoded, want)
			got, err := d.decode(encoded)
			switch {
			case err != nil:
				require.Error(t, wantErr)
				return
			case wantErr != nil:
				require.ErrorContains(t, wantErr, "invalid UTF-8")
			default:
				assert.True(t, proto.Equal(want, got), "want %v, got %v", want, got)
			}
		}
	})
}

// FuzzExportDecoder compares the decoder of exports with the protobuf library.
func FuzzExportDecoder(f *testing.F) {
	labels := attribute("route", "/cart")
	number := []*metricspb.NumberDataPoint{
		{Attributes: labels, StartTimeUnixNano: 1, TimeUnixNano: 2, Value: &metricspb.NumberDataPoint_AsInt{AsInt: -3}},
		{Flags: 1, Value: &metricspb.NumberDataPoint_AsDouble{AsDouble: 0.5}, Exemplars: []*metricspb.Exemplar{{FilteredAttributes: labels}}},
		{Attributes: slices.Repeat(labels, attributesPerBlock+1)},
	}
	var merged []byte
	for _, m := range []*metricspb.Metric{
		{Data: &metricspb.Metric_Gauge{Gauge: &metricspb.Gauge{DataPoints: number}}},
		{Data: &metricspb.Metric_Sum{Sum: &metricspb.Sum{DataPoints: number[:2], IsMonotonic: true}}, Unit: "By"},
		{Data: &metricspb.Metric_Histogram{Histogram: &metricspb.Histogram{DataPoints: []*metricspb.HistogramDataPoint{
			{Attributes: labels, Count: 1, BucketCounts: []uint64{0, 1}, ExplicitBounds: []float64{5}},
		}}}},
		{Data: &metricspb.Metric_ExponentialHistogram{ExponentialHistogram: &metricspb.ExponentialHistogram{
			DataPoints: []*metricspb.ExponentialHistogramDataPoint{{Attributes: labels, Scale: -1}},
		}}},
		{Data: &metricspb.Metric_Summary{Summary: &metricspb.Summary{DataPoints: []*metricspb.SummaryDataPoint{{Attributes: labels}}}}},
	} {
		// Encodings in a row are one metric, whose last kind of data wins.
		merged = append(merged, encode(f, m)...)
		for _, encoded := range [][]byte{encode(f, m), merged} {
			for _, number := range []protowire.Number{scopeMetrics, resourceScopes, exportResources} {
				encoded = wire.Append(nil, number, encoded)
			}
			f.Add(encoded)
		}
	}
	f.Add(encode(f, randomExport(rand.New(rand.NewPCG(3, 0)))))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		want := &metricspb.MetricsData{}
		wantErr := library.Unmarshal(encoded, want)
		got, err := decodeExport(encoded)
		require.Equal(t, wantErr == nil, err == nil, "want %v, got %v", wantErr, err)
		assert.True(t, err != nil || proto.Equal(want, &metricspb.MetricsData{ResourceMetrics: got}))
	})
}

// BenchmarkDecodeExport shows what the decoder buys on 1,000 data points of 5 attributes.
func BenchmarkDecodeExport(b *testing.B) {
	gauge := &metricspb.Gauge{}
	for i := range 1000 {
		p := &metricspb.NumberDataPoint{TimeUnixNano: 1, Value: &metricspb.NumberDataPoint_AsInt{AsInt: 1}}
		for _, values := range []int{2, 3, 5, 7, 100} {
			p.Attributes = append(p.Attributes, attribute("key_"+strconv.Itoa(values), "value "+strconv.Itoa(i%values))...)
		}
		gauge.DataPoints = append(gauge.DataPoints, p)
	}
	scope := &metricspb.ScopeMetrics{Metrics: []*metricspb.Metric{{Data: &metricspb.Metric_Gauge{Gauge: gauge}}}}
	encoded := encode(b, &metricspb.MetricsData{ResourceMetrics: []*metricspb.ResourceMetrics{{ScopeMetrics: []*metricspb.ScopeMetrics{scope}}}})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, library.Unmarshal(encoded, &metricspb.MetricsData{}))
		}
	})
	b.Run("decoder", func(b *testing.B) {
		for b.Loop() {
			_, err := decodeExport(encoded)
			require.NoError(b, err)
		}
	})
}

// BenchmarkDecode shows what the decoder buys, measuring included, on 200 series of 11 labels.
func BenchmarkDecode(b *testing.B) {
	req := fixture.Request(fixture.Gauges(200, fixture.Now())...)
	for _, ts := range req.TimeSeries {
		for i := range 6 {
			ts.Metric.Labels["label_"+strconv.Itoa(i)] = "a typical value"
		}
	}
	encoded, err := proto.Marshal(req)
	require.NoError(b, err)
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, proto.Unmarshal(encoded, &monitoringpb.CreateTimeSeriesRequest{}))
		}
	})
	b.Run("decoder", func(b *testing.B) {
		g := gateOf(64 << 20)
		for b.Loop() {
			measured, err := g.Series(encoded)
			require.NoError(b, err)
			require.NoError(b, measured.Decode(b.Context(), func(Piece) error { return nil }))
		}
	})
}

// BenchmarkBuffer shows what reuse buys for the body of a full request.
func BenchmarkBuffer(b *testing.B) {
	content := make([]byte, 90<<10)
	var kept []byte
	b.Run("new", func(b *testing.B) {
		for b.Loop() {
			kept = append(make([]byte, 0, len(content)+1), content...)
		}
	})
	b.Run("reused", func(b *testing.B) {
		for b.Loop() {
			kept = append(newBuffer(len(content)+1), content...)
			recycle(kept)
		}
	})
}
