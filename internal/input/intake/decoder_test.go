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
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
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
