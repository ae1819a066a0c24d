package payload

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func glob(t testing.TB, pattern string) []string {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func savedAs(t *testing.T, data []byte, format Format) map[string][]byte {
	saved := map[string][]byte{"plain": data}
	if format != Binary {
		utf16 := func(order unicode.Endianness, text []byte) []byte {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(text)
			require.NoError(t, err)
			return encoded
		}
		saved["bom"] = append([]byte("\ufeff"), data...)
		saved["crlf"] = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
		saved["blank lines"] = bytes.ReplaceAll(data, []byte("\n"), []byte("\n \n"))
		saved["utf-16le"] = utf16(unicode.LittleEndian, saved["crlf"])
		saved["utf-16be"] = utf16(unicode.BigEndian, data)
	}
	return saved
}

func TestEveryFormGivesTheSameSeries(t *testing.T) {
	var want, list monitoringpb.CreateTimeSeriesRequest
	require.NoError(t, protojson.Unmarshal(readFile(t, fixture.Testdata("forms", "rest-request.json")), &want))
	require.NoError(t, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(readFile(t, fixture.Testdata("forms", "list-response.json")), &list))
	unnamed := []string{"curl-body-no-name.json", "go-rest-client.json", "list-response.json", "python-to-dict-array.json"}
	restTakes := []string{"curl-body-no-name.json", "go-rest-client.json", "python-to-json.json", "rest-request.json"}

	for _, path := range glob(t, fixture.Testdata("forms", "*")) {
		name := filepath.Base(path)
		for way, data := range savedAs(t, readFile(t, path), formatOf(name)) {
			t.Run(name+"/"+way, func(t *testing.T) {
				for _, src := range []Source{
					FromReader(name, bytes.NewReader(data)),
					FromReader(name, iotest.OneByteReader(bytes.NewReader(data))),
					FromReader(name+".gz", bytes.NewReader(gzipped(t, data))),
				} {
					chunks := collect(t, src, Auto)
					require.Equal(t, "[..]", sketch(chunks))
					if name == "list-response.json" {
						requireSeries(t, list.TimeSeries, chunks)
					} else {
						requireSeries(t, want.TimeSeries, chunks)
					}
					assert.Equal(t, !slices.Contains(unnamed, name), chunks[0].Named)
					assert.Equal(t, chunks[0].Named, chunks[0].Name == want.Name)
					assert.Equal(t, slices.Contains(restTakes, name), len(faultsOf(chunks, rule.PayloadForm)) == 0)
				}
			})
		}
	}
}

func TestPayloadsGiveOnlyTheirExpectedFaults(t *testing.T) {
	for _, e := range fixture.Expectations(t) {
		chunks := collect(t, Source{Name: e.Path}, Auto)
		assert.Empty(t, faultsOf(chunks, rule.PayloadForm), e.File)
		if e.Rule != string(rule.PayloadSyntax) {
			assert.Empty(t, syntaxFaults(chunks), e.File)
			continue
		}
		assert.Len(t, syntaxFaults(chunks), 1, e.File)
		assert.NotNil(t, chunks[e.Request].Series[e.Series].Fault, e.File)
	}
}

func TestRealRequestsMatchProtojson(t *testing.T) {
	for _, path := range glob(t, fixture.Corpus(t, "real", "*.jsonl")) {
		var want []*monitoringpb.TimeSeries
		for line := range bytes.Lines(readFile(t, path)) {
			var req monitoringpb.CreateTimeSeriesRequest
			require.NoError(t, protojson.Unmarshal(line, &req))
			want = append(want, req.TimeSeries...)
		}
		chunks := collect(t, Source{Name: path}, Auto)
		requireSeries(t, want, chunks)
		assert.Empty(t, faultsOf(chunks, rule.PayloadForm), path)
	}
}

func TestWhatMakesARequest(t *testing.T) {
	bareText := strings.TrimSuffix(strings.TrimPrefix(goodText, "time_series {"), "}")
	for _, tc := range []struct {
		name        string
		format      Format
		input, want string
		warns       bool
	}{
		{"JSON Lines", JSON, request(good) + "\n" + request(good, good), "[.][..]", false},
		{"no line breaks", JSON, request(good) + request(good), "[.][.]", false},
		{"files with marks, joined", JSON, "\ufeff" + request(good) + "\ufeff" + request(good), "[.][.]", false},
		{"empty object", JSON, `{}`, "[]", false},
		{"null series", JSON, `{"name":null,"timeSeries":null}`, "[]", false},
		{"loose time", JSON, request(strings.Replace(good, "11T11", "11 11", 1)), "[.]", true},
		{"array of units", JSON, `[{"unit":"s"},{"unit":"s"}]`, "[..]", true},
		{"empty array", JSON, `[]`, "[]", true},
		{"stream of series", JSON, good + "\n" + good, "[.][.]", true},
		{"series that starts with its unit", JSON, `{"unit":"s","points":[]}`, "[.]", true},
		{"list that starts with its unit", JSON, `{"unit":"s","timeSeries":[` + good + `,` + good + `]}`, "[..]", true},
		{"array of series", JSON, "[" + good + "," + good + "]", "[..]", true},
		{"array of requests", JSON, "[" + request(good) + "," + request(good) + "]", "[.][.]", true},
		{"array of arrays", JSON, "[[" + good + "," + good + "],[" + good + "]]", "[..][.]", true},
		{"mixed array", JSON, "[" + good + "," + request(good, good) + "," + good + "]", "[.][..][.]", true},
		{"text, names first", Text, strings.Repeat(`name: "a" `+goodText+goodText+"\n", 2), "[..][..]", true},
		{"text, names last", Text, strings.Repeat(goodText+goodText+` name: "a"`+"\n", 2), "[..][..]", true},
		{"text, name in the middle", Text, goodText + ` name: "a" ` + goodText, "[..]", true},
		{"text list", Text, "# comment\ntime_series: [{unit: 'a' \"b\"}, <>]; next_page_token: ''", "[..]", true},
		{"text series", Text, bareText + bareText, "[.][.]", true},
		{"binary, joined", Binary, strings.Repeat("\x12\x00\x12\x00\x1a\x01a", 2), "[..][..]", true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			chunks := read(t, tc.format, tc.input)
			assert.Equal(t, tc.want, sketch(chunks), syntaxFaults(chunks))
			warnings := faultsOf(chunks, rule.PayloadForm)
			assert.Equal(t, tc.warns, len(warnings) > 0)
			assert.LessOrEqual(t, len(warnings), 1)
		})
	}
}

func TestService(t *testing.T) {
	chunks := read(t, JSON, `{"createServiceTimeSeriesRequests":[`+request(good)+`],"createTimeSeriesRequests":[`+request(good)+`]}`)
	require.Equal(t, "[.][.]", sketch(chunks))
	assert.True(t, chunks[0].Service)
	assert.False(t, chunks[1].Service)

	chunks = read(t, JSON, `{"tsgate":{"version":1,"service":true,"why":[{"a":null}]},"timeSeries":[`+good+`]}`+"\n"+
		`{"timeSeries":[`+good+`],"tsgate":{"rule":"point-past"}}`)
	require.Equal(t, "[.][.]", sketch(chunks))
	assert.True(t, chunks[0].Service)
	assert.False(t, chunks[1].Service)
	assert.Empty(t, faultsOf(chunks, rule.PayloadForm))
}

func TestDialects(t *testing.T) {
	for dialect, canonical := range map[string]string{
		`{"value":{"int64Value":{"low":-1,"high":1,"unsigned":false},"value":"int64Value"}}`: `{"value":{"int64Value":"8589934591"}}`,
		`{"value":{"Value":null},"interval":null}`:                                           `{"value":{}}`,
		`{"value":{"int64_value":4.20e1}}`:                                                   `{"value":{"int64Value":"42"}}`,
		`{"value":{"int64Value":9007199254740993}}`:                                          `{"value":{"int64Value":"9007199254740993"}}`,
		`{"value":{"doubleValue":"1.5"}}`:                                                    `{"value":{"doubleValue":1.5}}`,
		`{"interval":{"endTime":"2026-05-11T14:00:00+02:00"}}`:                               `{"interval":{"endTime":"2026-05-11T12:00:00Z"}}`,
		`{"interval":{"endTime":"2026-05-11 12:00:00.25+00:00"}}`:                            `{"interval":{"endTime":"2026-05-11T12:00:00.250Z"}}`,
		`{"interval":{"endTime":"2026-05-11T07:00:00-0500"}}`:                                `{"interval":{"endTime":"2026-05-11T12:00:00Z"}}`,
		`{"interval":{"endTime":{"seconds":1778500800.123}}}`:                                `{"interval":{"endTime":"2026-05-11T12:00:00.123Z"}}`,
		`{"interval":{"endTime":{"seconds":1778500800.5,"nanos":5e8}}}`:                      `{"interval":{"endTime":"2026-05-11T12:00:00.500Z"}}`,
		`{"interval":{"endTime":{"seconds":"1778500800"}}}`:                                  `{"interval":{"endTime":"2026-05-11T12:00:00Z"}}`,
		`{"interval":{"endTime":{"seconds":-0.25}}}`:                                         `{"interval":{"endTime":"1969-12-31T23:59:59.750Z"}}`,
	} {
		want := &monitoringpb.TimeSeries{}
		require.NoError(t, protojson.Unmarshal([]byte(`{"points":[`+canonical+`]}`), want))
		requireSeries(t, []*monitoringpb.TimeSeries{want}, read(t, JSON, request(`{"points":[`+dialect+`]}`)))
	}
}

func TestInvalidUTF8IsPassedOn(t *testing.T) {
	for _, tc := range []struct {
		format      Format
		input, want string
	}{
		{JSON, "{\"metric\":{\"labels\":{\"k\":\"caf\xe9\"}}}", "caf\xe9"},
		{JSON, "\ufeff" + "{\"metric\":{\"labels\":{\"k\":\"\\t\xff\"}}}", "\t\xff"},
		{JSON, `{"metric":{"labels":{"k":"\ud83d\u0041\ud83d\ude00\udc00"}}}`, "\xed\xa0\xbdA😀\xed\xb0\x80"},
		{Text, "metric { labels { key: 'k' value: 'caf\\351 \\xff \xe9 \\u00e9' } }", "caf\xe9 \xff \xe9 é"},
		{Binary, "\x12\x0a\x0a\x08\x12\x06\x0a\x01k\x12\x01\xff", "\xff"},
	} {
		chunks := read(t, tc.format, tc.input)
		require.Empty(t, syntaxFaults(chunks))
		assert.Equal(t, map[string]string{"k": tc.want}, values(chunks)[0].Metric.Labels)
	}
}
