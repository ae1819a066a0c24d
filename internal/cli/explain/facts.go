package explain

import (
	"cmp"
	"strconv"
	"strings"
	"sync"

	"github.com/tsgate/tsgate/internal/reply/phrase"
)

// Words of the Collector, of tsgate's writer and of the service.
const (
	queueFull    = "sending queue is full"
	oldQueueFull = "sending_queue is full"
	exportFailed = "Exporting failed. "
	willRetry    = "Will retry the request"
	writerLoss   = "tsgate: points not written"
	relayLoss    = "tsgate: OTLP data points not written"
	writerPaused = "tsgate: calls to a project keep failing"
	summaryType  = "CreateTimeSeriesSummary"
)

// facts is what the text around a message says. No log format is parsed as such:
// a field is a known key and the value after it, as JSON, logfmt, YAML and text
// protos all print one.
type facts struct {
	clues
	time                    string
	component, kind, signal string // of the Collector
	name                    string // the component's id, in a Collector before 0.120
	dropped                 int    // the size of the batch that the program gave up
	errorText, rule         string
	count                   int // of the writer's log line

	status, infoReason string
	counts             summaryCounts
}

// clues is the set of telling phrases in a text.
type clues uint16

const (
	clueRead clues = 1 << iota
	clueDescriptor
	clueWrite
	clueOtherSignal
	clueWillRetry
	clueQueueFull
	clueExportFailed
	clueOwnLog // a line of tsgate's own log
	clueWriterLoss
	clueWriterPaused
	clueRepeat // the line repeats an error that another line has reported
	clueAudit
	clueSummary
)

// A factReader takes the text that follows a key. It is nil for a phrase that is only a clue.
type factReader struct {
	clues clues
	read  func(f *facts, value string)
}

var factSet = sync.OnceValue(func() *phrase.Set[*factReader] {
	all := map[string]*factReader{}
	clue := func(c clues, phrases ...string) {
		for _, text := range phrases {
			all[text] = &factReader{clues: c}
		}
	}
	key := func(read func(*facts, string), keys ...string) {
		for _, text := range keys {
			all[text] = &factReader{read: read}
		}
	}
	clue(clueRead, "ListTimeSeries", "list_time_series", "QueryTimeSeries", "query_time_series", "ListMetricDescriptors", "list_metric_descriptors",
		"timeSeries.list", "timeSeries.query", "Descriptors.list", "Descriptors.get", "permission to see metric", "cannot find metric(s)",
		"retrieving time series", "listing time series", "time series queries", "googlecloudmonitoring", "inputs.stackdriver")
	clue(clueDescriptor, "send metric descriptor", "create metric descriptor", "creating metric descriptor", "CreateMetricDescriptor",
		"create descriptor", "creating descriptor", "create MetricDescriptor", "creating MetricDescriptor", "create_metric_descriptor", "metricDescriptors.create")
	clue(clueWrite, "CreateTimeSeries", "create_time_series", "timeSeries.create")
	clue(clueOtherSignal, "traces export", "export traces", "upload traces", "export spans", "exporting spans", "span export", "SpanExporter",
		"Cloud Trace", "cloudtrace", "BatchWriteSpans", "batch_write_spans", "traces.write", "/v1/traces", "dropped_spans",
		"logs export", "export logs", "upload logs", "LogExporter", "Cloud Logging API", "logEntries.create", "WriteLogEntries", "/v1/logs", "dropped_log_records")
	clue(clueWillRetry, willRetry)
	clue(clueQueueFull, queueFull, oldQueueFull)
	clue(clueExportFailed, exportFailed)
	clue(clueOwnLog, `"tsgate: `, "ERROR tsgate: ", "WARN tsgate: ", "INFO tsgate: ")
	clue(clueWriterLoss, writerLoss, relayLoss)
	clue(clueWriterPaused|clueWillRetry, writerPaused)
	clue(clueRepeat, "[agent] Error writing to")
	clue(clueAudit, "protoPayload")
	clue(clueSummary, summaryType)

	key(func(f *facts, v string) { f.time = cmp.Or(timeValue(v), f.time) }, "timestamp")
	key(func(f *facts, v string) { f.time = cmp.Or(f.time, timeValue(v)) }, "time", `"ts"`)
	key(func(f *facts, v string) { f.component = word(v) }, "otelcol.component.id", "component_name")
	key(func(f *facts, v string) { f.kind = cmp.Or(componentKind(word(v)), f.kind) }, "otelcol.component.kind", "component_kind", "kind")
	key(func(f *facts, v string) { f.signal = word(v) }, "otelcol.signal", "data_type")
	key(func(f *facts, v string) { f.name = cmp.Or(f.name, word(v)) }, "name")
	key(func(f *facts, v string) { f.dropped = number(v) }, "dropped_items", "rejected_items", "dropped_data_points", `batch" size`)
	key(func(f *facts, v string) { f.errorText, _, _ = strings.Cut(v, `"`) }, "error", "example")
	key(func(f *facts, v string) { f.rule = word(v) }, "rule")
	key(func(f *facts, v string) { f.count = number(v) }, "count")
	key(func(f *facts, v string) { f.status = cmp.Or(f.status, upperWord(v)) }, "status")
	key(func(f *facts, v string) { f.infoReason = cmp.Or(f.infoReason, upperWord(v)) }, "reason")

	key(func(f *facts, v string) { f.counts.setTotal(v) }, "total_point_count", "totalPointCount")
	key(func(f *facts, v string) { f.counts.setWritten(v) }, "success_point_count", "successPointCount")
	key(func(f *facts, v string) { f.counts.addFailed(v) }, "point_count", "pointCount")
	key(func(f *facts, v string) { f.counts.addCode(v) }, "code")
	key(func(f *facts, _ string) { f.counts.inErrors = true }, "errors")
	return phrase.NewSet(all)
})

func factsIn(text string) (f facts) {
	for m := range factSet().All(text) {
		f.clues |= m.Value.clues
		// A key is a whole word, and not the end of a longer key.
		if m.Value.read == nil || m.Start > 0 && (isWordByte(text[m.Start-1]) || text[m.Start-1] == '.') {
			continue
		}
		if value, ok := valueAfter(text[m.End:]); ok {
			m.Value.read(&f, value)
		}
	}
	if f.component == "" && f.kind != "" {
		f.component = f.name
	}
	return f
}

// valueAfter skips the quotes and the sign between a key and its value.
func valueAfter(rest string) (value string, ok bool) {
	for i := range len(rest) {
		switch rest[i] {
		case ':', '=':
			ok = true
		case '"', '\'', '\\', ' ':
		default:
			return rest[i:], ok || rest[i] == '{'
		}
	}
	return "", false
}

// word returns the id, name or number that opens a value.
func word(value string) string {
	const longest = 128
	n := 0
	for n < min(len(value), longest) && (isWordByte(value[n]) || value[n] == '/' || value[n] == '.' || value[n] == '-') {
		n++
	}
	return value[:n]
}

// upperWord returns the constant, such as SERVICE_DISABLED, that opens a value, or "".
func upperWord(value string) string {
	if w := word(value); len(w) > 1 && !isDigit(w[0]) && w == strings.ToUpper(w) {
		return w
	}
	return ""
}

// leadingNumber reads the count that opens a value. Nine digits keep sums from overflowing.
func leadingNumber(value string) (n int, ok bool) {
	digits := 0
	for digits < len(value) && isDigit(value[digits]) {
		digits++
	}
	if digits == 0 || digits > 9 {
		return 0, false
	}
	n, err := strconv.Atoi(value[:digits])
	return n, err == nil
}

func number(value string) int {
	n, _ := leadingNumber(value)
	return n
}

func componentKind(value string) string {
	for _, kind := range []string{"exporter", "processor", "receiver", "connector", "extension"} {
		if strings.EqualFold(value, kind) {
			return kind
		}
	}
	return ""
}

// merge adds what another message's surroundings in the same entry say of the entry.
func (f *facts) merge(g *facts) {
	f.clues |= g.clues
	f.time, f.dropped = cmp.Or(f.time, g.time), cmp.Or(f.dropped, g.dropped)
	f.component, f.kind, f.signal = cmp.Or(f.component, g.component), cmp.Or(f.kind, g.kind), cmp.Or(f.signal, g.signal)
	f.rule, f.count = cmp.Or(f.rule, g.rule), cmp.Or(f.count, g.count)
}
