package otlp

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/wire"
)

func encode(t testing.TB, m proto.Message) []byte {
	encoded, err := proto.Marshal(m)
	require.NoError(t, err)
	return encoded
}

func attribute(key, value string) []*commonpb.KeyValue {
	return []*commonpb.KeyValue{{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}}}
}

// hasTwoKinds reports whether any metric of an export has two kinds of data.
func hasTwoKinds(export []byte) (found bool) {
	visit := visitor(func(_ int, body []byte, m proto.Message) bool {
		kinds := map[protowire.Number]bool{}
		_, isMetric := m.(*metricspb.Metric)
		for f := wire.Read(body); isMetric && f.Next(); {
			if metricData.ByNumber(f.Number) != nil {
				kinds[f.Number] = true
			}
		}
		found = found || len(kinds) > 1
		return true
	})
	for f := wire.Read(export); f.Find(resourcesNumber); {
		visit.resource(0, f.Value())
	}
	return found
}

// FuzzDecode compares Decode with the protobuf library.
func FuzzDecode(f *testing.F) {
	labels := attribute("route", "/cart")
	number := []*metricspb.NumberDataPoint{
		{Attributes: labels, StartTimeUnixNano: 1, TimeUnixNano: 2, Value: &metricspb.NumberDataPoint_AsInt{AsInt: -3}},
		{Flags: 1, Value: &metricspb.NumberDataPoint_AsDouble{AsDouble: 0.5}, Exemplars: []*metricspb.Exemplar{{FilteredAttributes: labels}}},
		{Attributes: slices.Repeat(labels, 200)},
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
			for _, number := range []protowire.Number{metricsNumber, scopesNumber, resourcesNumber} {
				encoded = wire.Append(nil, number, encoded)
			}
			f.Add(encoded)
		}
	}
	for seed := range uint64(20) {
		data := &metricspb.MetricsData{}
		fill(rand.New(rand.NewPCG(seed, 2)), data.ProtoReflect(), 0, true)
		encoded := encode(f, data)
		f.Add(encoded)
		f.Add(encoded[:len(encoded)/2])
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		want := &metricspb.MetricsData{}
		wantErr := library.Unmarshal(encoded, want)
		got, err := Decode(encoded)
		if wantErr != nil {
			// The library also reads the points of a kind of data that a later kind replaces.
			assert.True(t, err != nil || hasTwoKinds(encoded), "want %v", wantErr)
			return
		}
		require.NoError(t, err)
		assert.True(t, proto.Equal(want, &metricspb.MetricsData{ResourceMetrics: got}))
	})
}

// BenchmarkDecode shows what the decoder buys on 1,000 data points of 5 attributes.
func BenchmarkDecode(b *testing.B) {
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
			_, err := Decode(encoded)
			require.NoError(b, err)
		}
	})
}
