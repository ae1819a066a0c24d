package prometheus

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/prometheus"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/traffic"
)

const at = 1778500800000

func marshal(t require.TestingT, m interface{ Marshal() ([]byte, error) }) []byte {
	body, err := m.Marshal()
	require.NoError(t, err)
	return body
}

// assemble decodes a body in pieces of some cost, and returns how many points and losses it gives.
func assemble(v *version, body []byte, limit int) (read written, points int, err error) {
	if _, err := v.measure(body); err != nil {
		return read, 0, err
	}
	a, store := prometheus.NewAssembler(prometheus.Config{Project: fixture.Project, Resource: map[string]string{"location": "us-east1"}}), state.New(true)
	d := decoder{version: v, body: body, limit: limit, piece: a.NewRequest(), allow: func(string) error { return nil }}
	d.flush = func() error {
		a.Assemble(store, time.UnixMilli(at), d.piece)
		points += len(d.piece.Batch.Points) + len(d.piece.Batch.Unmapped)
		d.piece.Reset()
		return nil
	}
	err = d.decode()
	var rest traffic.Batch
	if a.Due(store, time.UnixMilli(at).Add(time.Hour), true, &rest) {
		panic("samples still wait after the final call")
	}
	return d.read, points + len(rest.Points) + len(rest.Unmapped), err
}

func labels(name string, more ...prompb.Label) []prompb.Label {
	return append(more, prompb.Label{Name: "__name__", Value: name})
}

var (
	two      = []prompb.Sample{{Value: 1, Timestamp: at - 15000}, {Value: 2, Timestamp: at}}
	request1 = &prompb.WriteRequest{
		Timeseries: []prompb.TimeSeries{
			{Labels: labels("g"), Samples: two}, {Labels: labels("h_sum"), Samples: two}, {Labels: labels("h_count"), Samples: two},
			{
				Labels: labels("h_bucket", prompb.Label{Name: "le", Value: "+Inf"}), Samples: two,
				Exemplars: []prompb.Exemplar{{Labels: labels("e"), Value: 1, Timestamp: at}},
			},
			{Labels: labels("n"), Histograms: []prompb.Histogram{{Timestamp: at, PositiveSpans: []prompb.BucketSpan{{Offset: -1, Length: 2}}, PositiveDeltas: []int64{2, -1}}}},
		},
		Metadata: []prompb.MetricMetadata{{Type: prompb.MetricMetadata_GAUGE, MetricFamilyName: "g"}},
	}
	request2 = &writev2.Request{
		Symbols: []string{"", "__name__", "c", "n"},
		Timeseries: []writev2.TimeSeries{
			{LabelsRefs: []uint32{1, 2}, Samples: []writev2.Sample{{Value: 1, Timestamp: at, StartTimestamp: at - 1000}}, Metadata: writev2.Metadata{Type: 1}},
			{
				LabelsRefs: []uint32{1, 3}, Exemplars: []writev2.Exemplar{{LabelsRefs: []uint32{2, 3}, Value: 1}},
				Histograms: []writev2.Histogram{{Timestamp: at, Schema: -53, CustomValues: []float64{1}, PositiveSpans: []writev2.BucketSpan{{Length: 1}}, PositiveCounts: []float64{2}}},
			},
		},
	}
)

func TestPiecesOfAnySizeGiveTheSamePoints(t *testing.T) {
	for _, limit := range []int{1, 4000, pieceCost} {
		read, points, err := assemble(version1, marshal(t, request1), limit)
		require.NoError(t, err)
		assert.Equal(t, written{samples: 8, histograms: 1, exemplars: 1}, read)
		assert.Equal(t, 5, points)
	}
}

func TestLimitsAndFaults(t *testing.T) {
	one := []writev2.Sample{{Timestamp: at}}
	with := func(symbol string, all ...writev2.TimeSeries) *writev2.Request {
		return &writev2.Request{Symbols: []string{"", "__name__", symbol}, Timeseries: all}
	}
	name := []uint32{1, 2}
	for message, req := range map[string]*writev2.Request{
		"over 1000000 symbols":    {Symbols: make([]string, maxSymbols+1)},
		"over 1000000 samples":    with("a", writev2.TimeSeries{LabelsRefs: name, Samples: make([]writev2.Sample, maxEntries+1)}),
		"over 1000 labels":        with("a", writev2.TimeSeries{LabelsRefs: slices.Repeat(name, maxLabels+1), Samples: one}),
		"bytes of labels":         with(strings.Repeat("a", 1<<20), slices.Repeat([]writev2.TimeSeries{{LabelsRefs: name, Samples: one}}, 257)...),
		"over 100000 spans":       with("a", writev2.TimeSeries{LabelsRefs: name, Histograms: []writev2.Histogram{{PositiveSpans: make([]writev2.BucketSpan, maxBuckets+1)}}}),
		"refers to symbol 3, but": with("a", writev2.TimeSeries{LabelsRefs: []uint32{1, 3}, Samples: one}),
		"has an odd length":       with("a", writev2.TimeSeries{LabelsRefs: []uint32{1}, Samples: one}),
	} {
		_, points, err := assemble(version2, marshal(t, req), pieceCost)
		assert.ErrorContains(t, err, message)
		assert.Zero(t, points)
		if strings.HasPrefix(message, "over") {
			assert.ErrorIs(t, err, intake.ErrTooLarge)
		}
	}
}

func TestManualStatesTheLimits(t *testing.T) {
	page, err := os.ReadFile(fixture.Testdata("..", "docs", "prometheus.md"))
	require.NoError(t, err)
	for _, limit := range []string{
		humanize.Comma(maxEntries) + " samples", humanize.Comma(maxSymbols) + " symbols", humanize.Comma(maxLabels) + " labels",
		humanize.Comma(maxBuckets) + " spans", humanize.IBytes(maxLabelBytes),
	} {
		assert.Contains(t, string(page), limit)
	}
}

// FuzzDecode checks that no body panics the decoder or the assembly, and that the decoder
// finds the entries that Prometheus' own messages have.
func FuzzDecode(f *testing.F) {
	f.Add(marshal(f, request1), false, uint16(0))
	f.Add(marshal(f, request2), true, uint16(60000))
	f.Fuzz(func(t *testing.T, body []byte, isVersion2 bool, limit uint16) {
		var want written
		var theirs error
		v := version1
		if isVersion2 {
			var req writev2.Request
			v, theirs = version2, req.Unmarshal(body)
			for _, ts := range req.Timeseries {
				want.samples, want.histograms = want.samples+len(ts.Samples), want.histograms+len(ts.Histograms)
			}
		} else {
			var req prompb.WriteRequest
			theirs = req.Unmarshal(body)
			for _, ts := range req.Timeseries {
				want.samples, want.histograms = want.samples+len(ts.Samples), want.histograms+len(ts.Histograms)
			}
		}
		read, points, err := assemble(v, body, int(limit))
		require.LessOrEqual(t, points, 2*read.samples+read.histograms)
		if read.exemplars = 0; err == nil && theirs == nil {
			require.Equal(t, want, read)
		}
	})
}
