package store

import (
	"math"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// BenchmarkSlotOf shows what it buys to try the next slot first. It reports the time to find
// series in their usual order, as a share of that of asking the index.
func BenchmarkSlotOf(b *testing.B) {
	s, keys := New(Limits{Points: math.MaxInt, Bytes: math.MaxInt}), make([]series.Key, 100_000)
	for i := range keys {
		w := write(i, "a", 1, 2, values[0])
		s.Add(w)
		keys[i] = w.Key
	}
	var inOrder, byIndex time.Duration
	for b.Loop() {
		began := time.Now()
		for _, key := range keys {
			s.lastSlot, _ = s.slotOf(key)
		}
		between := time.Now()
		for _, key := range keys {
			s.lastSlot = s.slots[key]
		}
		inOrder, byIndex = inOrder+between.Sub(began), byIndex+time.Since(between)
	}
	b.ReportMetric(inOrder.Seconds()/byIndex.Seconds(), "x")
}

// BenchmarkEncodeValue reports the time to encode a distribution, as a share of the library's.
func BenchmarkEncodeValue(b *testing.B) {
	value := fixture.Histogram(0, time.Time{}, time.Time{}).Points[0].Value
	var wire []byte
	var ours, library time.Duration
	for b.Loop() {
		began := time.Now()
		for range 1000 {
			wire, _ = series.AppendValue(wire[:0], value)
		}
		between := time.Now()
		for range 1000 {
			wire, _ = proto.MarshalOptions{}.MarshalAppend(wire[:0], value)
		}
		ours, library = ours+between.Sub(began), library+time.Since(between)
	}
	b.ReportMetric(ours.Seconds()/library.Seconds(), "x")
}
