package payload

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/rule"
)

// good is a short valid series, and goodText the same in text proto.
const (
	good     = `{"metric":{"type":"m"},"points":[{"interval":{"endTime":"2026-05-11T11:59:50Z"},"value":{"int64Value":"1"}}]}`
	goodText = `time_series { metric { type: "m" } points { interval { end_time { seconds: 1 } } value { int64_value: 1 } } }`
)

func request(series ...string) string {
	return `{"name":"projects/p","timeSeries":[` + strings.Join(series, ",") + `]}`
}

func collect(t require.TestingT, src Source, format Format) []*Chunk {
	var chunks []*Chunk
	for c, err := range Read(src, format) {
		require.NoError(t, err)
		chunks = append(chunks, c)
	}
	return chunks
}

func read(t require.TestingT, format Format, input string) []*Chunk {
	return collect(t, FromReader("input", strings.NewReader(input)), format)
}

func values(chunks []*Chunk) (all []*monitoringpb.TimeSeries) {
	for _, c := range chunks {
		for _, s := range c.Series {
			all = append(all, s.Value)
		}
	}
	return all
}

func faultsOf(chunks []*Chunk, id rule.ID) (all []Fault) {
	for _, c := range chunks {
		for _, s := range c.Series {
			if s.Fault != nil && s.Fault.Rule == id {
				all = append(all, *s.Fault)
			}
		}
		for _, f := range c.Faults {
			if f.Rule == id {
				all = append(all, f)
			}
		}
	}
	return all
}

// syntaxFaults returns the syntax faults as "line:column message".
func syntaxFaults(chunks []*Chunk) (all []string) {
	for _, f := range faultsOf(chunks, rule.PayloadSyntax) {
		all = append(all, fmt.Sprintf("%d:%d %s", f.Position.Line, f.Position.Column, f.Message))
	}
	return all
}

// sketch draws each request in brackets, with "." for a series, "x" for a faulty
// one and "!" for any other syntax fault.
func sketch(chunks []*Chunk) string {
	var b strings.Builder
	for _, c := range chunks {
		if c.First {
			b.WriteString("[")
		}
		for _, s := range c.Series {
			if s.Fault != nil {
				b.WriteString("x")
			} else {
				b.WriteString(".")
			}
		}
		b.WriteString(strings.Repeat("!", len(faultsOf([]*Chunk{{Faults: c.Faults}}, rule.PayloadSyntax))))
		if c.Last {
			b.WriteString("]")
		}
	}
	return b.String()
}

func requireSeries(t require.TestingT, want []*monitoringpb.TimeSeries, chunks []*Chunk) {
	require.Empty(t, syntaxFaults(chunks))
	got := values(chunks)
	require.Len(t, got, len(want))
	for i := range want {
		require.True(t, proto.Equal(want[i], got[i]), "series %d:\nwant %v\n got %v", i, want[i], got[i])
	}
}

func gzipped(t testing.TB, data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.Bytes()
}
