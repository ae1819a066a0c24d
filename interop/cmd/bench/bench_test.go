package main

import (
	"fmt"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/interop/internal/work"
)

func TestSinkCountsSeries(t *testing.T) {
	wire, err := proto.Marshal(manySeries(work.Mixed, 137)[0])
	require.NoError(t, err)

	var n int
	require.NoError(t, countingCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:99]), mem.SliceBuffer(wire[99:])}, &n))
	assert.Equal(t, 137, n)
	assert.Error(t, countingCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:len(wire)-1])}, &n))
}

func TestRatioIsTheMedianOfEachSamplesRatio(t *testing.T) {
	ours, theirs := figures{1, 2, 30}, figures{4, 1, 10}
	assert.Equal(t, "2x (2 against 4 s)", ratio("", ours, theirs, "s", target{}).measured())
	for want, targets := range map[string][]target{
		"yes":    {atMost(2), atLeast(2), under(2.1)},
		"**no**": {atMost(1.9), atLeast(2.1), under(2)},
		"-":      {{}},
	} {
		for _, target := range targets {
			r := ratio("", ours, theirs, "s", target)
			assert.Equal(t, want, r.holds(), r.goal())
		}
	}
}

func TestPercentile(t *testing.T) {
	var times figures
	for i := range 200 {
		times.add(float64(200 - i))
	}
	assert.InDelta(t, 198, times.percentile(99), 0)
}

func TestRemoteWriteLoadHasDistinctCountersThatGrow(t *testing.T) {
	const series = samplesPerRequest + work.PerPod
	l, last := remoteWriteLoad(series), map[string]prompb.Sample{}
	for range 2 {
		for _, request := range l.next() {
			var req prompb.WriteRequest
			require.NoError(t, req.Unmarshal(must(snappy.Decode(nil, request))))
			for _, ts := range req.Timeseries {
				id := fmt.Sprint(ts.Labels)
				require.Greater(t, ts.Samples[0].Value, last[id].Value)
				require.Greater(t, ts.Samples[0].Timestamp, last[id].Timestamp)
				last[id] = ts.Samples[0]
			}
		}
		assert.Len(t, last, series)
	}
}
