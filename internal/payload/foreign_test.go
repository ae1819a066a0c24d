package payload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestForeignFormatsAreNamed(t *testing.T) {
	for _, tc := range [][2]string{
		{"metric:\n  type: a\n", "YAML"},
		{"name: projects/p\r\ntimeSeries:\r\n- metric: {}\r\n", "YAML"},
		{"---\nname: a\n", "YAML"},
		{"# HELP up Is it up.\n# TYPE up gauge\nup 1\n", "Prometheus"},
		{`http_requests_total{code="200"} 1.5e3 1778500740` + "\n", "Prometheus"},
		{"time,metric,value\n1,a,2\n", "CSV"},
		{"\ufefftime;value\r\n1;2,5\r\n", "CSV"},
		{`[metric:{type:"a"} metric:{type:"b"}]`, "Go slice"},
		{"orders:1|c\n", "StatsD"},
		{"cpu,host=a load=0.5 1778500740\n", "InfluxDB"},
		{"<!DOCTYPE html>", "HTML"},
		{"PK\x03\x04", "zip"},
		{"\x28\xb5\x2f\xfd", "zstd"},
		{"2026-05-11T12:00:00Z\tinfo\tResourceMetrics #0\nResource SchemaURL:\n", "debug exporter"},
		{`{"type":"custom.googleapis.com/a","metricKind":"GAUGE"}`, "--descriptors"},
	} {
		for _, format := range []Format{JSON, Text} {
			faults := faultsOf(read(t, format, tc[0]), rule.PayloadSyntax)
			require.Len(t, faults, 1, tc[0])
			assert.Contains(t, faults[0].Message, tc[1])
			assert.Contains(t, faults[0].Fix, "OTLP/JSON")
		}
	}
}

func TestFilesThatOnlyLookForeignAreRead(t *testing.T) {
	for text, format := range map[string]Format{
		"sent 5\n" + request(good):                               JSON,
		"a,b\nc,d\n" + request(good):                             JSON,
		"# TYPE a counter\n" + goodText:                          Text,
		"  name: 'projects/p'\n  time_series: [\n  {unit: 's'}]": Text,
		"metric_kind: 1\n  unit: 's'\n":                          Text,
		"metric:\n  { type: 'a' }\n":                             Text,
	} {
		assert.Len(t, values(read(t, format, text)), 1, text)
	}
}

func TestForeignCorpusIsNamed(t *testing.T) {
	for _, path := range glob(t, fixture.Corpus(t, "foreign", "*")) {
		if strings.HasSuffix(path, "openmetrics.txt") {
			assert.Equal(t, []string{"2 orders_total/counter map[store:s0] 3 0-1778500740"}, mapPage(collect(t, Source{Name: path}, Auto)))
			continue
		}
		assert.Regexp(t, `^\[1:1 this looks like .*; tsgate reads only [^\]]*\]$`, fmt.Sprint(syntaxFaults(collect(t, Source{Name: path}, Auto))))
	}
}

func TestRESTTakesWholeSeconds(t *testing.T) {
	for time, warnings := range map[string]int{`{"seconds":1}`: 0, `{"seconds":"1","nanos":5}`: 0, `{"seconds":1.5}`: 1, `{"seconds":{"low":1,"high":0}}`: 1} {
		chunks := read(t, JSON, request(`{"points":[{"interval":{"endTime":`+time+`}}]}`))
		assert.Len(t, faultsOf(chunks, rule.PayloadForm), warnings, time)
	}
}
