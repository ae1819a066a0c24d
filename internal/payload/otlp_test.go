package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

const point = `{"timeUnixNano":"1","asInt":"1"}`

func gauge(points ...string) string {
	return `{"name":"m","gauge":{"dataPoints":[` + strings.Join(points, ",") + `]}}`
}

func export(metrics ...string) string {
	return `{"resourceMetrics":[{"resource":{},"scopeMetrics":[{"scope":{},"metrics":[` + strings.Join(metrics, ",") + `]}]}]}`
}

// tally draws each export in brackets, with its count of good data points, "x" and a count
// for each fault that cost some, and "!" for any other fault.
func tally(chunks []*Chunk) string {
	var b strings.Builder
	for _, c := range chunks {
		if c.First {
			b.WriteString("[")
		}
		if c.Export != nil {
			fmt.Fprint(&b, c.Export.Points)
		}
		for _, s := range c.Series {
			fmt.Fprint(&b, "x", s.Points)
		}
		b.WriteString(strings.Repeat("!", len(c.Faults)))
		if c.Last {
			b.WriteString("]")
		} else if c.IsRequest {
			b.WriteString(" ")
		}
	}
	return b.String()
}

func exportsOf(chunks []*Chunk) (all []*metricspb.MetricsData) {
	for _, c := range chunks {
		all = append(all, &metricspb.MetricsData{ResourceMetrics: c.Export.Resources})
	}
	return all
}

func toBinary(t testing.TB, text string) []byte {
	resources, err := otlp.DecodeJSON([]byte(text))
	require.NoError(t, err)
	wire, err := proto.Marshal(&metricspb.MetricsData{ResourceMetrics: resources})
	require.NoError(t, err)
	return wire
}

func withLength(wire []byte) []byte {
	return append([]byte{0, byte(len(wire) >> 16), byte(len(wire) >> 8), byte(len(wire))}, wire...)
}

func TestOTLPInEveryEncoding(t *testing.T) {
	text := readFile(t, fixture.Testdata("otlp", "shop.otlp.jsonl"))
	var want []*metricspb.MetricsData
	var framed []byte
	var sorted bytes.Buffer
	for line := range bytes.Lines(text) {
		resources, err := otlp.DecodeJSON(line)
		require.NoError(t, err)
		want = append(want, &metricspb.MetricsData{ResourceMetrics: resources})
		framed = append(framed, withLength(toBinary(t, string(line)))...)
		// With sorted keys, a metric's name and a scope follow their data points.
		var tree map[string]any
		require.NoError(t, json.Unmarshal(line, &tree))
		indented, err := json.MarshalIndent(tree, "", " ")
		require.NoError(t, err)
		sorted.Write(indented)
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(bytes.ReplaceAll(sorted.Bytes(), []byte("\n"), []byte("\r\n")))
	require.NoError(t, err)

	for name, chunks := range map[string][]*Chunk{
		"plain":     read(t, Auto, string(text)),
		"sorted":    read(t, Auto, sorted.String()),
		"UTF-16":    read(t, Auto, string(wide)),
		"gzip":      read(t, Auto, string(gzipped(t, text))),
		"unknown":   read(t, Auto, strings.ReplaceAll(string(text), `{"res`, `{"new":[1],"res`)),
		"recording": read(t, Auto, strings.ReplaceAll(string(text), `{"resourceM`, `{"tsgate":{"version":2},"resourceM`)),
		"trickle":   collect(t, FromReader("", iotest.OneByteReader(bytes.NewReader(text))), Auto),
		"binary":    read(t, OTLPBinary, string(gzipped(t, framed))),
	} {
		require.Equal(t, "[10][10]", tally(chunks), name)
		for i, got := range exportsOf(chunks) {
			assert.True(t, proto.Equal(want[i], got), name)
		}
	}
}

func TestOTLPFaults(t *testing.T) {
	line := export(gauge(point)) + "\n"
	const traces = `{"resourceSpans":[{"scopeSpans":[{"spans":[{"name":"a"}]}]}]}` + "\n"
	for _, tc := range []struct{ text, want, message string }{
		{export(gauge(point, "\n"+`{"asInt":true}`, point)), "[2x1]", "2:10 asInt: expected a 64-bit integer, found true"},
		{export(gauge(`{"asDouble":-Infinity}`, point, `{"asDouble":NaN}`, `{"asInt":NaN}`)), "[3x1]", "asInt: expected a 64-bit integer, found NaN"},
		{export(gauge(point, "null")), "[1x1]", "dataPoints: expected an object, found null"},
		{export(`{"gauge":{"dataPoints":[{},{}]},"name":5}`, gauge(point)), "[1x2]", "name: expected a string"},
		{export(`{"gauge":{"dataPoints":[{}]},"summary":{"dataPoints":[{}]}}`), "[0x2]", "beside a field that excludes it"},
		{strings.Replace(export(gauge(point, point)), `"resource":{}`, `"resource":{"attributes":{}}`, 1), "[0x2]", "attributes: expected an array"},
		{`{"resourceMetrics":{}}` + line, "[0!][1]", "resourceMetrics: expected an array, found an object"},
		{export(gauge(point), gauge(point, point+";", point)) + "\n" + line, "[1x3][1]", `expected ',' or ']', found ";"`},
		{traces + traces + line + `{"resourceLogs":[]}`, "![1]!", "1:1 this is an export of OTLP traces, not of metrics"},
		{traces[:30] + "\n" + line, "![1]", "OTLP traces"},
		{`{"resourceMetrics":[],"resourceLogs":[]}`, "[0!]", "also holds OTLP logs"},
		{"[" + line + "," + line + "]", "[1][1]", ""},
		{line + request(good) + line, "[1][x1][1]", ""},
	} {
		chunks := read(t, JSON, tc.text)
		assert.Equal(t, tc.want, tally(chunks), tc.text)
		assert.Contains(t, strings.Join(syntaxFaults(chunks), "\n"), tc.message, tc.text)
	}
}

func TestAnOTLPLineCutAnywhereCostsNoOtherLine(t *testing.T) {
	whole := export(gauge(point), gauge(`{"attributes":[{"key":"k","value":{"intValue":1}}],"new":[1],"timeUnixNano":2}`))
	for end := 1; end < len(whole); end++ {
		text := whole + "\n" + whole[:end] + "\n" + whole + "\n" + whole + "\n"
		chunks := read(t, JSON, text)
		require.Len(t, syntaxFaults(chunks), 1, text)
		require.Regexp(t, `^\[2\].*\[2\]\[2\]$`, tally(chunks), text)
		// Inside an unknown field, the fault shows only where the JSON stops being valid.
		if !strings.HasSuffix(strings.TrimSuffix(whole[:end], "1"), `"new":[`) {
			require.Regexp(t, "^2:", syntaxFaults(chunks)[0], text)
		}
		require.Len(t, syntaxFaults(read(t, JSON, whole[:end])), 1, whole[:end])
	}
}

func TestALargeExportSpansChunksAndKeepsItsSites(t *testing.T) {
	const count = chunk.ExportSize + 10
	points := slices.Repeat([]string{point}, count)
	points[3], points[count-1] = `{"flags":-1}`, "\n"+`{"attributes":[{"key":"a"},`+"\n  "+`{"key":"b"}]}`
	text := export(gauge(point), `{"sum":{"dataPoints":[`+strings.Join(points, ",")+`],"isMonotonic":true},"name":"late"}`)
	chunks := read(t, JSON, text)
	require.Equal(t, "[9995x1 15]", tally(chunks))
	assert.Equal(t, 4, chunks[0].Series[0].Index)

	last := chunks[1]
	metric := last.Export.Resources[0].ScopeMetrics[0].Metrics[0]
	assert.Equal(t, "late", metric.Name)
	assert.True(t, metric.GetSum().IsMonotonic)
	site := last.SiteOf(Location{Point: 14, Attribute: 1})
	assert.Equal(t, chunk.Site{
		Position: Position{Line: 3, Column: 3}, Point: count,
		Field: "resourceMetrics[0].scopeMetrics[0].metrics[1].sum.dataPoints[10009].attributes[1]",
	}, site)
	line, caret := last.Excerpt(site.Position)
	assert.True(t, strings.HasPrefix(line[caret:], `{"key":"b"}`), line)
	assert.Equal(t, Position{Line: 1, Column: 33}, last.PositionOf(Location{Scope: -1}))

	wire := toBinary(t, strings.Replace(text, `{"flags":-1}`, point, 1))
	assert.Equal(t, "[9996 15]", tally(read(t, OTLPBinary, string(wire))))
}

func TestAnExportStreams(t *testing.T) {
	metric := gauge(slices.Repeat([]string{point}, chunk.ExportSize/4)...)
	text := strings.NewReader(export(slices.Repeat([]string{metric}, 40)...))
	for _, err := range Read(FromReader("", text), JSON) {
		require.NoError(t, err)
		break
	}
	assert.Greater(t, text.Len(), int(text.Size()/2), "the first chunk comes before half is read")
}

func TestBinaryOTLPFaults(t *testing.T) {
	wire := string(toBinary(t, export(gauge(point, `{"attributes":[{"key":"KEY"}]}`))))
	signal := func(record string) string {
		for _, number := range []protowire.Number{2, 2, 1} {
			record = string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), record))
		}
		return record
	}
	for _, tc := range []struct {
		format              Format
		data, want, message string
	}{
		{OTLPBinary, strings.Replace(wire, "KEY", "K\xffY", 1), "[2]", ""},
		{OTLPBinary, strings.Replace(wire, "\x03KEY", "\x09KEY", 1), "[1x1]", "malformed wire format in KeyValue"},
		{OTLPBinary, wire + wire[:9], "[2!]", "cut short"},
		{OTLPBinary, string(withLength([]byte(wire))) + "\x00", "[2][0!]", "cut short"},
		{OTLPBinary, export(), "[0!]", "expected a resource of a binary OTLP export"},
		{OTLPBinary, signal("\x3912345678"), "[0!]", "OTLP traces"},
		{OTLPBinary, signal("\x0912345678"), "[0!]", "OTLP logs"},
		{Binary, wire, "!", "use --input otlp-binary"},
		{JSON, wire, "!", "use --input otlp-binary"},
		{JSON, string(withLength([]byte(wire))), "!", "use --input otlp-binary"},
	} {
		chunks := read(t, tc.format, tc.data)
		assert.Equal(t, tc.want, tally(chunks), "%q", tc.data)
		assert.Contains(t, strings.Join(syntaxFaults(chunks), "\n"), tc.message, "%q", tc.data)
	}
}

func FuzzOTLPJSON(f *testing.F) {
	f.Add([]byte(export(gauge(point, `{"attributes":[{"key":"a"}],"asInt":[]}`)) + "\n" + `{"resourceLogs":[]}`))
	f.Add(bytes.SplitAfter(readFile(f, fixture.Testdata("otlp", "shop.otlp.jsonl")), []byte("\n"))[0])
	fuzzOTLP(f, JSON, otlp.DecodeJSON)
}

func FuzzOTLPBinary(f *testing.F) {
	line, _, _ := bytes.Cut(readFile(f, fixture.Testdata("otlp", "shop.otlp.jsonl")), []byte("\n"))
	f.Add(toBinary(f, string(line)))
	f.Add(withLength(toBinary(f, export(gauge(point)))))
	fuzzOTLP(f, OTLPBinary, func(wire []byte) ([]*metricspb.ResourceMetrics, error) {
		var data metricspb.MetricsData
		err := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(wire, &data)
		return data.ResourceMetrics, err
	})
}

// fuzzOTLP checks that every data point can be located, and that where both Read and a
// decoder of whole exports take the input, they agree.
func fuzzOTLP(f *testing.F, format Format, decode func([]byte) ([]*metricspb.ResourceMetrics, error)) {
	f.Fuzz(func(t *testing.T, data []byte) {
		chunks := collect(t, FromReader("input", bytes.NewReader(data)), format)
		checkSequence(t, chunks, formats[format].isText)
		for _, c := range chunks {
			if c.Export != nil {
				require.Equal(t, c.Export.Points, locateAll(t, c))
			}
		}
		want, err := decode(data)
		if err == nil && len(chunks) == 1 && chunks[0].Export != nil && len(syntaxFaults(chunks)) == 0 {
			require.True(t, proto.Equal(&metricspb.MetricsData{ResourceMetrics: want}, exportsOf(chunks)[0]))
		}
	})
}

func locateAll(t *testing.T, c *Chunk) (points int) {
	for i, resource := range c.Export.Resources {
		c.SiteOf(Location{Resource: i, Scope: -1, Metric: -1, Point: -1})
		for j, scope := range resource.ScopeMetrics {
			for k, m := range scope.Metrics {
				for n := range len(m.GetGauge().GetDataPoints()) + len(m.GetSum().GetDataPoints()) + len(m.GetSummary().GetDataPoints()) +
					len(m.GetHistogram().GetDataPoints()) + len(m.GetExponentialHistogram().GetDataPoints()) {
					site := c.SiteOf(Location{Resource: i, Scope: j, Metric: k, Point: n})
					line, caret := c.Excerpt(site.Position)
					require.LessOrEqual(t, caret, len(line))
					require.GreaterOrEqual(t, site.Point, points)
					points++
				}
			}
		}
	}
	return points
}
