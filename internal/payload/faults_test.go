package payload

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestAFaultySeriesCostsNoOther(t *testing.T) {
	point := func(p string) string { return `{"points":[` + p + `]}` }
	for series, want := range map[string]string{
		`{"metrik":{}}`:                                         `2:2 unknown field "metrik" in a series; did you mean "metric"?`,
		`{"metric_knd":1,"nor":2}`:                              `2:2 unknown field "metric_knd" in a series; did you mean "metric_kind"?`,
		`{"resource":{"zone":"a"}}`:                             `2:14 unknown field "zone" in a resource; if it is a label, move it under "labels"`,
		`{"metricKind":"gauge"}`:                                `2:15 metric_kind: unknown value "gauge"; did you mean "GAUGE"?`,
		`{"metricKind":1,"metric_kind":1}`:                      `2:17 field "metric_kind" is given twice`,
		`{"metric":{"labels":{"é":"","\u00e9":""}}}`:            `2:29 key "é" is given twice`,
		`{"metric":{"labels":{"a":null}}}`:                      `2:26 metric.labels["a"]: expected a string, found null`,
		`{"metric":{"labels":["a"]}}`:                           `2:21 metric.labels: expected an object, found an array`,
		`{"unit":"a","\u001b[2J":1}`:                            `2:13 unknown field "\x1b[2J" in a series; expected one of metric, resource, metadata, metricKind, valueType, points, unit, description`,
		`{"points":{}}`:                                         `2:11 points: expected an array, found an object`,
		`null`:                                                  `2:1 expected an object, found null`,
		`"x"`:                                                   `2:1 expected an object, found the string "x"`,
		point(`{"value":3}`):                                    `2:21 points[0].value: expected an object, found the number 3`,
		point(`{"value":{"int64Value":1.5}}`):                   `2:35 points[0].value.int64_value: expected a 64-bit integer, found the number 1.5`,
		point(`{"value":{"int64Value":1e19}}`):                  `2:35 points[0].value.int64_value: expected a 64-bit integer, found the number 1e19`,
		point(`{"value":{"int64Value":{}}}`):                    `2:35 points[0].value.int64_value: expected a 64-bit integer, found an object`,
		point(`{"value":{"doubleValue":"0x1p2"}}`):              `2:36 points[0].value.double_value: expected a number that fits a double, found the string "0x1p2"`,
		point(`{"value":{"boolValue":"true"}}`):                 `2:34 points[0].value.bool_value: expected true or false, found the string "true"`,
		point(`{"value":{"int64Value":NaN}}`):                   `2:35 points[0].value.int64_value: expected a 64-bit integer, found NaN`,
		point(`{"value":{"doubleValue":1NaN}}`):                 `2:36 points[0].value.double_value: expected a number that fits a double, found the number 1NaN`,
		point(`{"value":{"int64Value":1,"boolValue":true}}`):    `2:49 points[0].value.bool_value: a value can have only one field set`,
		point(`{"interval":{"endTime":"2026-05-11T12:00:00"}}`): `2:35 points[0].interval.end_time: expected an RFC 3339 time with a zone, such as "2026-05-11T12:00:00Z", found the string "2026-05-11T12:00:00"`,
		`{"unit":"a",}`:                                         `2:12 malformed JSON: invalid character ',' at start of value; JSON allows no trailing comma`,
		`{"unit":"a" "metric":{}}`:                              `2:13 malformed JSON: invalid character '"' after object value (expecting ',' or '}')`,
		`{"unit":"a,"metric":{}}`:                               `2:13 malformed JSON: invalid character 'm' after object value (expecting ',' or '}')`,
		`{"metric":{"type":"a"}`:                                `2:24 malformed JSON: the value is not closed; a bracket is missing, or the line was cut short`,
		`{'unit':'a'}`:                                          `2:2 malformed JSON: invalid character '\'' at start of value; JSON strings take straight double quotes`,
	} {
		chunks := read(t, JSON, request(good, "\n"+series, good))
		assert.Equal(t, "[.x.]", sketch(chunks), series)
		assert.Equal(t, []string{want}, syntaxFaults(chunks), series)
	}
}

func TestAFaultyTextSeriesCostsNoOther(t *testing.T) {
	for series, want := range map[string]string{
		`metrik {}`:                             `3:1 unknown field "metrik" in TimeSeries; did you mean "metric"?`,
		`metric_kind: GAUGD`:                    `3:14 metric_kind: unknown value "GAUGD"; did you mean "GAUGE"?`,
		`unit: 5`:                               `3:7 unit: expected a string, found 5`,
		`unit: "a" unit: "b"`:                   `3:11 field "unit" is given twice`,
		`metric { labels {} labels {} }`:        `3:20 key "" is given twice`,
		`points { value { int64_value: "1" } }`: `3:31 points[0].value.int64_value: expected a 64-bit integer, found the string "1"`,
		`unit: "a`:                              `3:11 malformed text proto: the string is not closed on its line`,
		`unit: "\q"`:                            `3:8 malformed text proto: invalid escape in a string`,
		`unit = "a"`:                            `3:6 malformed text proto: expected ':' or '{', found "="`,
	} {
		chunks := read(t, Text, goodText+"\ntime_series {\n"+series+" }\n"+goodText)
		assert.Equal(t, "[.x.]", sketch(chunks), series)
		assert.Equal(t, []string{want}, syntaxFaults(chunks), series)
	}
}

func TestFaultsAroundTheSeries(t *testing.T) {
	line := request(good) + "\n"
	for _, tc := range []struct {
		format               Format
		input, want, message string
	}{
		{JSON, "", "!", "1:1 the file is empty"},
		{JSON, "\ufeff" + " \r\n", "!", "the file is empty"},
		{Text, "# nothing", "!", "the file is empty"},
		{Binary, "", "!", "0:0 the file is empty"},
		{JSON, `{"name":5,"timeSeries":[` + good + `]}`, "[.!]", "1:9 name: expected a string, found the number 5"},
		{JSON, `{"name":"a","name":"b","timeSeries":[` + good + `]}`, "[.!]", `1:13 field "name" is given twice`},
		{JSON, `{"timeseries":[` + good + `]}`, "[.!]", `did you mean "timeSeries"?`},
		{JSON, `{"colour":{"a":[1]},"timeSeries":[` + good + `]}`, "[.!]", "expected one of name, timeSeries"},
		{JSON, `{"timeSeries":` + good + `}` + "\n" + line, "[!][.]", "time_series: expected an array, found an object"},
		{JSON, `{"timeSeries":[` + good + `,]}`, "[.!]", "no trailing comma"},
		{JSON, `{"timeSeries":[` + good + `],}`, "[.!]", "no trailing comma"},
		{JSON, `{"timeSeries":[` + good + good + `]}`, "[..!]", "a comma is missing"},
		{JSON, `{"name":"a" "timeSeries":[` + good + `]}`, "[.!]", "a comma is missing"},
		{JSON, `{"timeSeries":[` + good + ";\n" + good + ",\n" + good + `]}`, "[...!]", `found ";"`},
		{JSON, "{\n // note\n \"timeSeries\":[\n" + good + ",\n" + good + `]}`, "[..!]", "JSON allows no comments"},
		{JSON, "{\"timeSeries\":[\n // note\n " + good + ",\n" + good + `]}`, "[..!]", "JSON allows no comments"},
		{JSON, `{"timeSeries":[{"metric":{}},"points":[]},` + good + `]}`, "[..!]", "expected a series or ']'"},
		{JSON, `{name: "a", "timeSeries":[` + good + `]}`, "[.!]", "expected a field name in double quotes"},
		{JSON, `{"name":"a, "timeSeries":[` + good + `]}`, "[!]", `found "t"`},
		{JSON, `{"timeSeries":[` + good + ",\r\n\r\n" + line, "[.!][.]", "1:126 malformed JSON: the line ends in the middle"},
		{JSON, `{"tsgate":{"version":3},"timeSeries":[]}`, "[!]", "version 3, and this release reads up to version 2"},
		{JSON, `{"createMetricDescriptorRequests":[]}`, "!", "holds no request"},
		{JSON, line + "INFO: sent\nWARN: not sent\n" + line, "[.]![.]", `2:1 expected a JSON object or array, found "I"`},
		{JSON, request(good) + ",\n" + line, "[.]![.]", "drop the commas"},
		{JSON, "[1," + request(good) + "]", "![.]", "expected a request or a series, found the number 1"},
		{JSON, "[" + request(`{"unit":"a}`) + "," + request(good) + "]", "[x][.]", "malformed JSON"},
		{JSON, "```json\n" + line + "```", "![.]!", "remove the Markdown fence"},
		{JSON, `name: "projects/p"`, "!", "use --input text"},
		{JSON, "\x12\x00", "!", "use --input binary"},
		{JSON, "{\x00\"\x00n\x00a\x00m\x00e\x00", "[!]", "UTF-16"},
		{Text, line, "!", "use --input json"},
		{Text, `nam: "a" ` + goodText, "[.!]", `did you mean "name"?`},
		{Binary, line, "!", "byte 0: expected the name or a series"},
		{Binary, "\x12\x02\x78\x01\x12\x00", "[x.]", "unknown field number 15 in TimeSeries"},
		{Binary, "\x12\x02\x08\x01\x12\x00", "[x.]", "metric has the wrong wire type"},
		{Binary, "\x12\x00\x12\x05\x0a", "[.x]", "byte 2: the file ends in the middle"},
	} {
		chunks := read(t, tc.format, tc.input)
		assert.Equal(t, tc.want, sketch(chunks), tc.input)
		assert.Contains(t, strings.Join(syntaxFaults(chunks), "\n"), tc.message, tc.input)
	}
}

func TestALineCutAnywhereCostsNoOtherLine(t *testing.T) {
	for _, whole := range []string{request(good, good), good, "[" + good + "," + good + "]"} {
		clean := sketch(read(t, JSON, whole))
		for end := 1; end < len(whole); end++ {
			input := whole + "\n" + whole[:end] + "\n" + whole + "\n" + whole + "\n"
			chunks := read(t, JSON, input)
			if whole[0] == '[' && (whole[end-1] == ',' || whole[end-1] == '[') || whole == good && whole[end-1] == '[' {
				assert.NotEmpty(t, syntaxFaults(chunks)) // the next line is a legal continuation
				continue
			}
			require.Len(t, syntaxFaults(chunks), 1, input)
			require.True(t, strings.HasPrefix(syntaxFaults(chunks)[0], "2:"), "%s%s", input, syntaxFaults(chunks))
			require.True(t, strings.HasSuffix(sketch(chunks), clean+clean), "%s%s", input, sketch(chunks))
		}
	}
}

func TestATruncatedFileKeepsItsWholeSeries(t *testing.T) {
	whole := strings.TrimSpace(string(readFile(t, fixture.Testdata("forms", "rest-request.json"))))
	endOfFirst := strings.Index(whole, "\n    },") + len("\n    }")
	for end := 1; end < len(whole); end++ {
		chunks := read(t, JSON, whole[:end])
		require.Len(t, syntaxFaults(chunks), 1, whole[:end])
		require.Contains(t, syntaxFaults(chunks)[0], "cut short", whole[:end])
		require.Equal(t, end >= endOfFirst, strings.HasPrefix(sketch(chunks), "[."), whole[:end])
	}
	for end := len("time_series"); end < len(goodText); end++ {
		chunks := read(t, Text, goodText+goodText[:end])
		require.Len(t, syntaxFaults(chunks), 1)
		require.True(t, strings.HasPrefix(sketch(chunks), "[."))
	}
}

func TestPointsOfAFaultySeriesAreCounted(t *testing.T) {
	assert.Equal(t, 1, read(t, JSON, request(`{"x":1}`))[0].Series[0].Points)
	assert.Equal(t, 2, read(t, JSON, request(`{"x":1,"points":[{"interval":{}},{"interval":{}}]}`, good))[0].Series[0].Points)
	assert.Equal(t, 2, read(t, Text, `time_series { x: 1 points {} points {} }`)[0].Series[0].Points)
	assert.Equal(t, 2, read(t, Text, `time_series { = points { interval {} } points { interval {} } }`)[0].Series[0].Points)
	assert.Equal(t, 2, read(t, Binary, "\x12\x06\x78\x01\x2a\x00\x2a\x00")[0].Series[0].Points)
}
