package payload

import (
	"bytes"
	"testing"
	"unicode/utf8"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func FuzzJSON(f *testing.F) {
	f.Add([]byte(request(good, good) + "\n[" + good + "]\n" + good))
	f.Add(readFile(f, fixture.Testdata("payloads", "dist-exemplars-unsorted.json")))
	fuzz(f, JSON, "*.json", protojson.Unmarshal)
}

func FuzzText(f *testing.F) {
	f.Add([]byte(goodText + `time_series: [{unit: '\x41\101\u0041'}, <>] # comment`))
	fuzz(f, Text, "*.txtpb", prototext.Unmarshal)
}

func FuzzBinary(f *testing.F) { fuzz(f, Binary, "*.binpb", proto.Unmarshal) }

// fuzz checks the promises of Chunk for any input, and that where both Read and
// the protobuf library take it, they agree.
func fuzz(f *testing.F, format Format, seeds string, unmarshal func([]byte, proto.Message) error) {
	for _, path := range glob(f, fixture.Testdata("forms", seeds)) {
		f.Add(readFile(f, path))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		chunks := collect(t, FromReader("input", bytes.NewReader(data)), format)
		checkSequence(t, chunks, formats[format].isText)

		var want monitoringpb.CreateTimeSeriesRequest
		if len(syntaxFaults(chunks)) == 0 && unmarshal(data, &want) == nil {
			requireSeries(t, want.TimeSeries, chunks)
		}
	})
}

func checkSequence(t *testing.T, chunks []*Chunk, isText bool) {
	require.NotEmpty(t, chunks)
	open, requests := false, 0
	for _, c := range chunks {
		require.Equal(t, c.IsRequest && !open, c.First)
		require.True(t, c.IsRequest || !open && len(c.Series) == 0 && len(c.Faults) > 0)
		if c.First {
			require.Equal(t, requests, c.Request)
			requests++
		}
		open = c.IsRequest && !c.Last
		checkChunk(t, c, isText)
	}
	require.False(t, open)
}

func checkChunk(t *testing.T, c *Chunk, isText bool) {
	positions := []Position{c.Locate(-1, "name"), c.Locate(-1, "time_series")}
	faults := c.Faults
	for _, s := range c.Series {
		require.NotEqual(t, s.Value == nil, s.Fault == nil)
		positions = append(positions, c.Locate(s.Index, `metric.labels["rack"]`), c.Locate(s.Index, "points[0].value"))
		if s.Fault != nil {
			require.Positive(t, s.Points)
			faults = append(faults, *s.Fault)
		}
	}
	for _, f := range faults {
		require.True(t, utf8.ValidString(f.Message), f.Message)
		require.NotRegexp(t, `^$|[\x00-\x1f]`, f.Message)
		positions = append(positions, f.Position)
	}
	for _, p := range positions {
		require.Equal(t, !isText, p == Position{})
		line, caret := c.Excerpt(p)
		require.LessOrEqual(t, caret, len(line))
		require.NotContains(t, line, "\n")
	}
}
