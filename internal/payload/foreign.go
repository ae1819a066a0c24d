package payload

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// sniffBytes is how much of a file's start foreignFormat looks at.
const sniffBytes = 4 << 10

// foreignFormats are files that users mistake for payloads. Each pattern is for the
// start of a file, after its blank lines and "#" comments.
var foreignFormats = []struct {
	pattern *regexp.Regexp
	name    string
}{
	{regexp.MustCompile(`^PK\x03\x04`), "a zip archive or a spreadsheet"},
	{regexp.MustCompile(`^PAR1`), "a Parquet file"},
	{regexp.MustCompile(`^<[?!a-zA-Z]`), "XML or HTML"},
	{regexp.MustCompile(`^&?\[\s*(metric|resource):\s*[<{]`), "a Go slice of series printed with %v, in which nothing separates the series"},
	{regexp.MustCompile(`^(---\s|- +\w+:|(\w+: [^\n{<]*\n)*\w+: *\r?\n( *- | +\w+:))`), "YAML"},
	{regexp.MustCompile(`^[\w.-]+:[-+]?[\d.]+\|(c|g|ms|h|s|d)\b`), "StatsD lines"},
	{regexp.MustCompile(`^[\w.-]+(,[\w.-]+=[^ ,]+)* [\w.-]+=[-\d"tf]\S*( \d+)?\r?(\n|$)`), "InfluxDB line protocol"},
	{regexp.MustCompile(`(?m)\bResourceMetrics #0\r?$`), "the output of the Collector's debug exporter (its file exporter writes OTLP/JSON)"},
}

var (
	leadingComments = regexp.MustCompile(`^(\s|#.*)*`)
	descriptorJSON  = regexp.MustCompile(`^[\[\s]*\{\s*("name":\s*"[^"]*",\s*)?("metricDescriptors?"|"type":\s*"[\w.]+/)`)
	// A log may have lines of JSON among others, and those are read.
	jsonLine = regexp.MustCompile(`(?m)^[\[\s]*\{\s*"`)
)

// foreignFormat returns a message if a file that starts with head is plainly not in
// the given format, or in any other that tsgate reads. Otherwise it returns "".
func foreignFormat(head []byte, format Format) string {
	head = head[:min(len(head), sniffBytes)]
	switch {
	case !formats[format].isText:
		return ""
	case looksLikePage(head):
		if format == Prometheus {
			return ""
		}
		return "this looks like Prometheus or OpenMetrics text; use --input prometheus, or leave --input out"
	case looksLikeBinaryOTLP(head):
		return "this is not text; if it is binary OTLP, use --input otlp-binary"
	case descriptorJSON.Match(head) && !bytes.Contains(head, []byte(`"points"`)):
		return "this looks like a file of metric descriptors, not of time series; give it with --descriptors"
	case jsonLine.Match(head):
		return ""
	}
	name := foreignName(head[len(leadingComments.Find(head)):])
	if name == "" {
		return ""
	}
	return "this looks like " + name + "; tsgate reads only timeSeries.create requests (JSON, text proto or binary proto), OTLP metrics and Prometheus pages"
}

var (
	pageComment = regexp.MustCompile(`^(\s|#.*)*# (TYPE \S+ [a-z]+|EOF)\s`)
	// requestStart is a line that starts a request in JSON or in text proto.
	requestStart = regexp.MustCompile(`(?m)^([\[\s]*\{\s*"\w+"\s*:|(name|time_series)\s*(:\s*["{<\[]|[{<]\s*\w+\s*[:{<]))`)
	pageSample   = regexp.MustCompile(`^(([a-zA-Z_:][\w:]*)?\w(\{\s*\})?[ \t]+([-+]?(\.?\d[\d.eE+-]*|Inf)|NaN)([ \t]+[\d.]+)?( #.*)?\s*?(\n|$)|[\w:]+ ?\{\s*"?[\w.]+"?\s*=|\{"[^"\n]+"[,}])`)
)

// looksLikePage reports whether a file that starts with head is in one of Prometheus' text formats.
func looksLikePage(head []byte) bool {
	head = head[:min(len(head), sniffBytes)]
	return (pageComment.Match(head) || pageSample.Match(head[len(leadingComments.Find(head)):])) && !requestStart.Match(head)
}

// looksLikeBinaryOTLP looks for an export's first field and the field that starts it.
func looksLikeBinaryOTLP(head []byte) bool {
	if len(head) > 4 && head[0] == 0 && head[4] == '\n' {
		head = head[4:] // the length that the Collector's file exporter puts first
	}
	_, n := protowire.ConsumeVarint(head[min(1, len(head)):])
	// The tag of both fields is a line feed, so only a control character proves that it is not text.
	return n > 0 && len(head) > n+1 && head[0] == '\n' && head[n+1] == '\n' && bytes.IndexByte(head, 0x12) > 0
}

func foreignName(head []byte) string {
	if bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) {
		return "zstd data, which must be unpacked first"
	}
	for _, f := range foreignFormats {
		if f.pattern.Match(head) {
			return f.name
		}
	}
	for _, separator := range ",;\t" {
		rows := csv.NewReader(bytes.NewReader(head))
		rows.Comma = separator
		header, _ := rows.Read()
		if _, err := rows.Read(); err == nil && len(header) > 1 && !strings.ContainsAny(strings.Join(header, ""), "{}[]<>:") {
			return "a table, such as CSV"
		}
	}
	return ""
}
