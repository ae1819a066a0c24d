package otlp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// fill sets most fields of m at random. It sets ids only if withIDs.
func fill(r *rand.Rand, m protoreflect.Message, depth int, withIDs bool) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if r.IntN(5) == 0 || depth > 9 || !withIDs && strings.HasSuffix(string(field.Name()), "_id") ||
			field.ContainingOneof() != nil && r.IntN(2) == 0 {
			continue
		}
		switch {
		case field.IsList():
			for range 1 + r.IntN(2) {
				if entries := m.Mutable(field).List(); field.Message() != nil {
					fill(r, entries.AppendMutable().Message(), depth+1, withIDs)
				} else {
					entries.Append(randomScalar(r, field))
				}
			}
		case field.Message() != nil:
			fill(r, m.Mutable(field).Message(), depth+1, withIDs)
		default:
			m.Set(field, randomScalar(r, field))
		}
	}
}

func randomScalar(r *rand.Rand, field protoreflect.FieldDescriptor) protoreflect.Value {
	pick := func(values ...any) protoreflect.Value { return protoreflect.ValueOf(values[r.IntN(len(values))]) }
	switch field.Kind() {
	case protoreflect.StringKind:
		return pick("a", "http.route", "}\"\\\n", "é😀")
	case protoreflect.BytesKind:
		return pick([]byte{0xfb, 0xff, 1, 2, 3, 4, 5, 6})
	case protoreflect.BoolKind:
		return pick(true, false)
	case protoreflect.DoubleKind:
		return pick(0.0, -0.25, 1e300, math.NaN(), math.Inf(-1), r.Float64())
	case protoreflect.Int32Kind, protoreflect.Sint32Kind:
		return pick(int32(-3), int32(math.MaxInt32))
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return pick(int64(0), int64(math.MinInt64), r.Int64())
	case protoreflect.Uint32Kind:
		return pick(uint32(1), uint32(math.MaxUint32))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return pick(uint64(7), uint64(math.MaxUint64))
	}
	return pick(protoreflect.EnumNumber(1), protoreflect.EnumNumber(2))
}

func requireDecodes(t *testing.T, want *metricspb.MetricsData, text []byte) {
	t.Helper()
	resources, err := DecodeJSON(text)
	require.NoError(t, err, "%s", text)
	require.True(t, proto.Equal(want, &metricspb.MetricsData{ResourceMetrics: resources}), "%s", text)
}

func TestEveryFieldRoundTrips(t *testing.T) {
	for seed := range uint64(100) {
		want := &metricspb.MetricsData{}
		fill(rand.New(rand.NewPCG(seed, 0)), want.ProtoReflect(), 0, true)
		requireDecodes(t, want, EncodeJSON(want))
	}
}

// Apart from ids, protojson is an independent oracle in both directions.
func TestAgreesWithProtojson(t *testing.T) {
	for seed := range uint64(40) {
		want, got := &metricspb.MetricsData{}, &metricspb.MetricsData{}
		fill(rand.New(rand.NewPCG(seed, 1)), want.ProtoReflect(), 0, false)
		text, err := protojson.MarshalOptions{
			UseProtoNames: seed&1 == 0, UseEnumNumbers: seed&2 == 0, Multiline: seed&4 == 0, EmitUnpopulated: seed&8 == 0,
		}.Marshal(want)
		require.NoError(t, err)
		requireDecodes(t, want, text)
		require.NoError(t, protojson.Unmarshal(EncodeJSON(want), got))
		require.True(t, proto.Equal(want, got))
	}
}

func withPoint(point string) string {
	return `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"gauge":{"dataPoints":[` + point + `]}}]}]}]}`
}

func TestSpellings(t *testing.T) {
	const route = `{"key":"r","value":{"stringValue":"/{a}}/%d"}}`
	// These start alike, so they share a slot of the cache.
	routes := fmt.Sprintf(`{"attributes":[`+route+","+route+","+route+"]}", 1, 2, 1)
	for given, canonical := range map[string]string{
		routes: routes,
		`{"timeUnixNano":"9999999999999999999","asInt":"9223372036854775807"}`: `{"timeUnixNano":"9999999999999999999","asInt":"9223372036854775807"}`,
		`{"timeUnixNano":1778500760000000001,"asInt":-7}`:                      `{"timeUnixNano":"1778500760000000001","asInt":"-7"}`,
		`{"time_unix_nano" : 1.77850076e18,"as\u0044ouble":"1.5"}`:             `{"timeUnixNano":"1778500760000000000","asDouble":1.5}`,
		`{"new":{"a":[1,{"asInt":2}]},"asInt":null,"asDouble":2}`:              `{"asDouble":2}`,
		`{"exemplars":[{"spanId":"EEE19B7EC3C1B174","traceId":""}]}`:           `{"exemplars":[{"spanId":"eee19b7ec3c1b174"}]}`,
		`{"attributes":[{"key":"` + "\xff" + `","value":{"other":[]}}]}`:       `{"attributes":[{"key":"` + "\xff" + `","value":{}}]}`,
	} {
		resources, err := DecodeJSON([]byte(withPoint(given)))
		require.NoError(t, err, given)
		assert.Equal(t, withPoint(canonical), string(EncodeJSON(&metricspb.MetricsData{ResourceMetrics: resources})))
	}
}

func TestErrors(t *testing.T) {
	nested := strings.Repeat(`{"arrayValue":{"values":[`, 40)
	for _, test := range [][2]string{
		{``, "line 1, column 1: the JSON ends"},
		{`[]`, "expected an object, found an array"},
		{`{} {}`, "column 4: malformed JSON: expected nothing after the export"},
		{`{"resourceMetrics":[{},]}`, "column 23: malformed JSON: JSON allows no trailing comma"},
		{`{"resourceSpans":[]}`, "OTLP traces"},
		{`{"name":"projects/p","timeSeries":[{}]}`, "this is a timeSeries.create request"},
		{`{"resource_logs":[]}`, "OTLP logs"},
		{withPoint("\n" + `{"asInt":1.5}`), "line 2, column 10: asInt: expected a 64-bit integer, found the number 1.5"},
		{withPoint(`{"asInt":"9223372036854775808"}`), "expected a 64-bit integer"},
		{withPoint(`{"timeUnixNano":"18446744073709551616"}`), "expected an unsigned 64-bit integer"},
		{withPoint(`{"timeUnixNano":-1}`), "expected an unsigned 64-bit integer"},
		{withPoint(`{"asDouble":01}`), "malformed JSON"},
		{withPoint(`{"asInt":1,"asDouble":1}`), `"asDouble" is given twice, or beside`},
		{withPoint(`{"exemplars":[{"spanId":"7uGbfsPBsXQ="}]}`), "spanId: expected hex digits"},
		{withPoint(`{"attributes":[{"value":` + nested), "nested more than 100 deep"},
		{`{"unknown":` + strings.Repeat("[", 200), "nested more than 100 deep"},
		{withPoint(strings.Repeat("{},", 200_000) + "{}"), "mostly empty objects"},
	} {
		_, err := DecodeJSON([]byte(test[0]))
		assert.ErrorContains(t, err, test[1])
	}
}

// What decodes must be JSON, and must decode to the same again from the cache and from its encoding.
func FuzzDecodeJSON(f *testing.F) {
	f.Add([]byte(withPoint(`{"attributes":[{"key":"a\n","value":{"intValue":"1"}}],"asDouble":-1.5e3,"x":[null,true]}`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		resources, err := DecodeJSON(bytes.Clone(text))
		if err != nil {
			return
		}
		require.True(t, json.Valid(text))
		first := &metricspb.MetricsData{ResourceMetrics: resources}
		requireDecodes(t, first, text)
		requireDecodes(t, first, EncodeJSON(first))
	})
}

// BenchmarkDecodeJSON shows what the hand-written decoder buys, on an export of 500 points.
func BenchmarkDecodeJSON(b *testing.B) {
	points := make([]string, 500)
	for i := range points {
		points[i] = fmt.Sprintf(`{"attributes":[{"key":"id","value":{"stringValue":"%d"}},{"key":"route","value":{"stringValue":"/carts/{id}/step%d"}}],`+
			`"startTimeUnixNano":"1778500200000000000","timeUnixNano":"1778500760000000000","asInt":"%d"}`, i, i%10, i)
	}
	text := []byte(withPoint(strings.Join(points, ",")))
	var ours, theirs time.Duration
	for b.Loop() {
		start := time.Now()
		_, err := DecodeJSON(text)
		ours += time.Since(start)
		require.NoError(b, err)

		start = time.Now()
		require.NoError(b, protojson.Unmarshal(text, &metricspb.MetricsData{}))
		theirs += time.Since(start)
	}
	b.ReportMetric(ours.Seconds()/theirs.Seconds(), "x-protojson")
}
