package main

import (
	"bytes"
	"testing"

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

func TestEncodedFlushAdvancesAsItsSeriesDo(t *testing.T) {
	start, end := epoch()
	series := work.Mixed.Fleet(work.RequestSize, start, end)
	later := work.Later(series, period)

	flush := encodeSeries(series)
	flush.advance()
	var got request
	require.NoError(t, proto.Unmarshal(flush.requests[0], &got))
	assert.True(t, proto.Equal(work.Request(later...), &got))

	export := encodeOTLP(series)
	export.advance()
	stamp := export.stamp(end.Add(period))
	assert.Equal(t, len(series), bytes.Count(export.requests[0], stamp))
}
