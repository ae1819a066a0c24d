package store

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func write(id int, metricType string, start, end int64, value *monitoringpb.TypedValue) *Write {
	ts := fixture.Gauge(id, time.Time{}, 0)
	ts.Metric.Type = metricType
	return &Write{Project: "p", Key: series.KeyOf("p", ts), Start: start, End: end, Value: value, Series: ts}
}

var values = []*monitoringpb.TypedValue{
	fixture.Int(math.MinInt64), fixture.Double(math.Inf(-1)), fixture.Double(0.1), fixture.String(""), fixture.String("text"),
	{Value: &monitoringpb.TypedValue_BoolValue{BoolValue: true}},
	fixture.Histogram(0, time.Time{}, time.Time{}).Points[0].Value,
}

// The model is a plain list of the points that are still held, in order of arrival.
func TestStoreAgreesWithAList(t *testing.T) {
	type held struct {
		*Write
		arrival int
	}
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 12).Draw(t, "limit")
		s := New(Limits{Points: limit, Bytes: math.MaxInt})
		var model []held
		added, clock := 0, int64(100)
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			metricType := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "metric")
			if rapid.IntRange(0, 15).Draw(t, "delete") == 15 {
				s.Delete(MetricID{"p", metricType})
				model = slices.DeleteFunc(model, func(h held) bool { return h.Series.Metric.Type == metricType })
				continue
			}
			clock += rapid.Int64Range(0, 3).Draw(t, "step")
			w := write(rapid.IntRange(0, 2).Draw(t, "id"), metricType, 1, clock, rapid.SampledFrom(values).Draw(t, "value"))
			s.Add(w)
			added++
			model = slices.DeleteFunc(model, func(h held) bool { return h.Key == w.Key && h.End == w.End || h.arrival <= added-limit })
			model = append(model, held{w, added})
		}

		found := 0
		for stored := range s.All("p", 0) {
			key := series.KeyOf("p", stored.Header())
			want := slices.DeleteFunc(slices.Clone(model), func(h held) bool { return h.Key != key })
			slices.Reverse(want)
			got := stored.Points(0, math.MaxInt64, math.MaxInt)
			require.NotEmpty(t, got)
			require.Len(t, got, len(want))
			for i, p := range got {
				require.Equal(t, want[i].End, p.Interval.EndTime.AsTime().UnixMicro())
				require.True(t, proto.Equal(want[i].Value, p.Value))
			}
			found += len(got)
		}
		c := s.Counts()
		require.Len(t, model, found)
		require.Equal(t, found, c.Points)
		require.Equal(t, added, c.Points+c.Resent+c.Erased+c.Evicted)
	})
}

func TestAResetErasesEveryIntervalThatItStartsIn(t *testing.T) {
	s := New(Limits{Points: 10, Bytes: math.MaxInt})
	for _, interval := range [][2]int64{{1, 10}, {1, 20}, {1, 30}, {15, 40}, {40, 50}} {
		s.Add(write(0, "a", interval[0], interval[1], values[0]))
	}
	assert.Equal(t, Counts{Series: 1, Points: 3, Erased: 2, Overlapped: 2}, s.Counts())
}

func TestBytesBoundEverything(t *testing.T) {
	const limit = 10_000
	s := New(Limits{Points: math.MaxInt, Bytes: limit})
	for i := range 5000 {
		s.Add(write(i, "metric"+string(rune('a'+i%1000)), 1, 2, values[i%len(values)]))
		require.LessOrEqual(t, s.bytes, limit)
	}
	assert.Equal(t, 5000, s.Counts().Points+s.Counts().Evicted)
	assert.Less(t, max(s.entries.len(), len(s.metrics), len(s.slots), s.log.len()), 50)

	for s.log.len() > 0 {
		s.evictOldest()
	}
	assert.Zero(t, s.bytes)
	assert.LessOrEqual(t, len(s.blobs.chunks)+len(s.log.pages), 2)
}

func TestValuesSurviveTheFreeingOfOlderOnes(t *testing.T) {
	s := New(Limits{Points: 700, Bytes: math.MaxInt})
	text := func(i int) string { return strings.Repeat(strconv.Itoa(i), i%97*(i%89)*2) } // a few pass chunkBytes
	for i := range 2000 {
		s.Add(write(0, "a", 1, int64(i+2), fixture.String(text(i))))
	}
	var points []*monitoringpb.Point
	for stored := range s.All("p", 0) {
		points = append(points, stored.Points(0, math.MaxInt64, math.MaxInt)...)
	}
	require.Len(t, points, 700)
	for i, p := range points {
		require.Equal(t, text(1999-i), p.Value.GetStringValue())
	}
}
