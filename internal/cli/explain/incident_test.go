package explain_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/cli/explain"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/reply"
)

const (
	outage   = "rpc error: code = Unavailable desc = The service is currently unavailable."
	denied   = "rpc error: code = PermissionDenied desc = The caller does not have permission"
	invalid  = "rpc error: code = InvalidArgument desc = "
	backward = "Points must be written in order. One or more of the points specified had an older end time than the most recent point."
	twoOfTen = "\nerror details: name = Unknown  desc = total_point_count:10 success_point_count:8 errors:{status:{code:3} point_count:2}"
)

// collector prints an error as a Collector's exporter logs it.
func collector(second int, exporter, signal, err string, dropped int) string {
	return fmt.Sprintf("2026-05-11T12:00:%02d.000Z\terror\tinternal/queue_sender.go:57\tExporting failed. Dropping data.\t"+
		`{"resource": {"service.name": "otelcol"}, "otelcol.component.id": %q, "otelcol.component.kind": "exporter", "otelcol.signal": %q, "error": %s, "dropped_items": %d}`+
		"\ngo.opentelemetry.io/collector/exporter/exporterhelper/internal.NewQueueSender.func1\n\tgo.opentelemetry.io/collector/exporter@v1.72.0/queue_sender.go:57\n",
		second, exporter, signal, jsonString(err), dropped)
}

func run(t *testing.T, report explain.Report, log string) {
	t.Helper()
	_, err := explain.Run(t.Context(), report, []explain.Log{{Reader: strings.NewReader(log)}})
	require.NoError(t, err)
}

func textOf(t *testing.T, log string) string {
	t.Helper()
	var out strings.Builder
	run(t, explain.NewText(&out, terminal.Palette{}, nil), log)
	return out.String()
}

// digests gives a line for each object of the JSON report.
func digests(t *testing.T, log string) (all []string) {
	t.Helper()
	var out strings.Builder
	run(t, explain.NewJSON(&out, nil), log)
	for line := range strings.Lines(out.String()) {
		var r struct {
			Code, Call, Exporter, Time string
			Lost                       struct{ Min, Max json.RawMessage }
			Parts                      []struct {
				Rule   string
				Series []int
			}
		}
		require.NoError(t, json.Unmarshal([]byte(line), &r))
		all = append(all, strings.Join(strings.Fields(fmt.Sprintf("%s %v %s %s..%s %s %s", r.Code, r.Parts, r.Call, r.Lost.Min, r.Lost.Max, r.Exporter, r.Time)), " "))
	}
	return all
}

type logCases map[string]struct {
	log  string
	want []string
}

func (cases logCases) check(t *testing.T) {
	t.Helper()
	for name, tc := range cases {
		assert.Equal(t, tc.want, digests(t, tc.log), name)
	}
}

func TestACollectorsLog(t *testing.T) {
	const from = " googlecloud 2026-05-11T12:00:00.000Z"
	logCases{
		"the summary counts, not the batch": {
			collector(0, "googlecloud", "metrics", invalid+preamble+"timeSeries[0-2]: "+backward+twoOfTen, 900),
			[]string{"INVALID_ARGUMENT [{point-order [0 1 2]}] write 2..2" + from},
		},
		"a refused batch": {collector(0, "googlecloud", "metrics", denied, 900), []string{"PERMISSION_DENIED [{permission-denied []}] write 900..900" + from}},
		"joined errors share a batch": {
			collector(0, "googlecloud", "metrics", outage+"\n"+outage, 301),
			[]string{"UNAVAILABLE [{service-transient []}] write 0..151" + from, "UNAVAILABLE [{service-transient []}] write 0..150" + from},
		},
		"a full queue":  {collector(0, "googlecloud", "metrics", "sending queue is full", 77), []string{"RESOURCE_EXHAUSTED [{buffer-full []}] write 77..77" + from}},
		"unknown words": {collector(0, "googlecloud", "metrics", "no luck", 7), []string{"UNKNOWN [{unclassified []}] write 0..7" + from}},
		"an old Collector, whose processor repeats the error": {
			`{"level":"error","ts":1778500800.25,"msg":"Dropping data because sending_queue is full.","kind":"exporter","name":"googlecloud/a","dropped_items":12}` + "\n" +
				`{"level":"warn","ts":1778500800.26,"msg":"Sender failed","kind":"processor","name":"batch","error":"sending_queue is full"}`,
			[]string{"RESOURCE_EXHAUSTED [{buffer-full []}] write 12..12 googlecloud/a 2026-05-11T12:00:00.25Z"},
		},
		"a retry loses nothing yet": {
			strings.Replace(collector(0, "otlp", "metrics", outage, 0), "Dropping data.", "Will retry the request after interval.", 1),
			[]string{"UNAVAILABLE [{service-transient []}] write 0..0 otlp 2026-05-11T12:00:00.000Z"},
		},
		"other signals and backends": {
			collector(0, "googlecloud", "traces", denied, 1) + collector(1, "googlecloud", "logs", "sending queue is full", 1) +
				collector(2, "prometheusremotewrite", "metrics", "context deadline exceeded", 1) + collector(3, "kafka", "metrics", "sending queue is full", 1), nil,
		},
		"inside Cloud Logging's JSON": {
			`{"textPayload":` + jsonString(collector(0, "googlecloud", "metrics", "sending queue is full", 5)) + `,"timestamp":"2026-05-11T12:00:00.000Z"}`,
			[]string{"RESOURCE_EXHAUSTED [{buffer-full []}] write 5..5" + from},
		},
		"behind kubectl's prefix": {
			"[pod/otel-0/otelcol] " + strings.ReplaceAll(collector(0, "googlecloud", "metrics", denied, 3), "\n", "\n[pod/otel-0/otelcol] "),
			[]string{"PERMISSION_DENIED [{permission-denied []}] write 3..3" + from},
		},
	}.check(t)
}

func TestOtherProgramsLogs(t *testing.T) {
	const key = invalid + preamble + "timeSeries[1]: " + badKey
	logCases{
		"Telegraf's agent repeats its output": {
			"2026-05-11T12:00:00Z E! [outputs.stackdriver] Unable to write to Stackdriver: " + key + "\n2026-05-11T12:00:00Z E! [agent] Error writing to outputs.stackdriver: " + key,
			[]string{"INVALID_ARGUMENT [{label-key-format [1]}] write 1..1 2026-05-11T12:00:00Z"},
		},
		"Prometheus gives the batch's size": {
			`ts=2026-05-11T12:00:00Z level=error component=gcm_exporter msg="send batch" size=200 err="` + denied + `"`,
			[]string{"PERMISSION_DENIED [{permission-denied []}] write 200..200 2026-05-11T12:00:00Z"},
		},
		"Java's time and call are on the line before": {
			"May 11, 2026 1:00:00 PM io.opentelemetry.Exporter\nWARNING: Failed to create metric descriptors\nio.grpc.StatusRuntimeException: DEADLINE_EXCEEDED: deadline exceeded after 11s",
			[]string{"DEADLINE_EXCEEDED [{service-transient []}] descriptor 0..0 May 11, 2026 1:00:00 PM"},
		},
		"Node wraps the message in brackets": {
			"Error: metrics export failed (error Error: Send TimeSeries failed: " + preamble + backward + ": timeSeries[2])",
			[]string{"INVALID_ARGUMENT [{point-order [2]}] write 1..1"},
		},
		"klog and syslog": {
			"E0511 12:00:00.123456 1 sd.go:58] googleapi: Error 403: Request had insufficient authentication scopes., forbidden\nMay 11 12:00:01 host till[7]: " + key,
			[]string{"PERMISSION_DENIED [{access-scope []}] write 1..null E0511 12:00:00.123456", "INVALID_ARGUMENT [{label-key-format [1]}] write 1..1 May 11 12:00:01"},
		},
		"a read, by its words or by its caller": {
			"rpc error: code = PermissionDenied desc = Permission monitoring.timeSeries.list denied (or the resource may not exist).\n" +
				"Traceback (most recent call last):\n  File \"q.py\", line 1, in list_time_series\ngoogle.api_core.exceptions.DeadlineExceeded: 504 Deadline Exceeded",
			[]string{"PERMISSION_DENIED [{permission-denied []}] read 0..0", "DEADLINE_EXCEEDED [{service-transient []}] read 0..0"},
		},
		"an SDK's traces": {
			"2026/05/11 12:00:00 traces export: " + outage + "\n2026/05/11 12:00:01 rpc error: code = PermissionDenied desc = Cloud Trace API has not been used in project 1 before", nil,
		},
		"a pause that needs a person": {
			`level=ERROR msg="tsgate: calls to a project keep failing; its points wait" rule=billing-disabled count=1 example="PERMISSION_DENIED: Billing account disabled"`,
			[]string{"PERMISSION_DENIED [{billing-disabled []}] write 0..0"},
		},
		"the writer's log counts only losses": {
			`time=2026-05-11T12:00:00Z level=WARN msg="tsgate: retrying points" rule=service-transient count=200 example="UNAVAILABLE: The service is currently unavailable."` + "\n" +
				`time=2026-05-11T12:01:00Z level=ERROR msg="tsgate: points not written" rule=point-order count=31 example="INVALID_ARGUMENT: ` + backward + `"`,
			[]string{"INVALID_ARGUMENT [{point-order []}] write 31..31 2026-05-11T12:01:00Z"},
		},
	}.check(t)
}

func TestTheTelemetryAPI(t *testing.T) {
	message := reply.TelemetryFailure([]reply.TelemetryError{
		{Message: reply.TelemetryNoInstance, Points: 3}, {Message: reply.TelemetryGlobalLocation, Points: 4, Metric: "till.sales"},
	}).Message()
	const both = "INVALID_ARGUMENT [{resource-label-missing []} {resource-location []}] write 7..7"
	logCases{
		"bare":     {message, []string{both}},
		"Go, gRPC": {"failed to upload metrics: " + invalid + message, []string{both}},
		"Java":     {"WARNING: Failed to export metrics. Server responded with gRPC status code 3. Error message: " + message, []string{both}},
		"Python":   {"Failed to export metrics to telemetry.googleapis.com, error code: StatusCode.INVALID_ARGUMENT", []string{"INVALID_ARGUMENT [{unclassified []}] write 1..null"}},
		"a Collector, HTTP": {
			collector(0, "otlphttp", "metrics", "Permanent error: "+invalid+"error exporting items, request to https://telemetry.googleapis.com/v1/metrics "+
				"responded with HTTP Status Code 400, Message="+message+", Details=[]", 7),
			[]string{both + " otlphttp 2026-05-11T12:00:00.000Z"},
		},
		"cut short": {invalid + message[:150], []string{"INVALID_ARGUMENT [{resource-label-missing []}] write 3..null"}},
	}.check(t)
}

func TestPartsOfReplies(t *testing.T) {
	logCases{
		"a part alone": {backward + ": timeSeries[4,9]", []string{"INVALID_ARGUMENT [{point-order [4 9]}] write 1..2"}},
		"the tail of a list": {
			"7] had an invalid value: Duplicate TimeSeries encountered.; Field timeSeries[8] had an invalid value: Duplicate TimeSeries encountered.",
			[]string{"INVALID_ARGUMENT [{series-duplicate []} {series-duplicate [8]}] write 2..null"},
		},
		"labels left out":  {preamble + "timeSeries[0-2] (...): write for resource failed: " + backward, []string{"INVALID_ARGUMENT [{point-order [0 1 2]}] write 1..3"}},
		"indexes left out": {preamble + `timeSeries[N] (metric.type="a.b/c", ...): ` + backward, []string{"INVALID_ARGUMENT [{point-order []}] write 1..null"}},
		"broken by hand": {
			"Error while sending googleapi: \nError 400: " + preamble + "\nUnknown metric: a.b/c: timeSeries[1]; \nUnknown metric: a.b/d: timeSeries[2], \nbadRequest",
			[]string{"INVALID_ARGUMENT [{metric-unknown [1]} {metric-unknown [2]}] write 2..2"},
		},
		"quoted in Markdown": {
			"> " + invalid + "One or more\n> TimeSeries could not be written: Unknown metric:\n> a.b/c: timeSeries[1]",
			[]string{"INVALID_ARGUMENT [{metric-unknown [1]}] write 1..1"},
		},
		"prose after a reply is no part of it": {
			invalid + preamble + "Unknown metric: a.b/c: timeSeries[1]\nAny ideas?", []string{"INVALID_ARGUMENT [{metric-unknown [1]}] write 1..1"},
		},
	}.check(t)
}

func TestRepliesLaidOutByHand(t *testing.T) {
	three := []string{"INVALID_ARGUMENT [{point-order [0 1 2]}] write 1..3"}
	logCases{
		"a list on its own line":    {invalid + preamble + backward + "\ntimeSeries[0-2]", three},
		"a list after a blank line": {invalid + preamble + backward + ":\n\ntimeSeries[0-2]", three},
		"a part after a blank line": {invalid + preamble + "\n\ntimeSeries[0-2]\n: " + backward, three},
		"a list in a quoted string": {`{"error":` + jsonString(invalid+preamble+backward+":\ntimeSeries[0-2]") + "}", three},
		"a label on each line":      {preamble + backward + ":\n\nk8s_node{\n  location:a,\n  node_name:b\n}\n\ntimeSeries[0-2]: a.b/c{\n  d:e\n}", three},
		"padded lines":              {preamble + backward + ":   \n  \nk8s_node{  \n  location:a  \n}   \n  \ntimeSeries[0-2]: a.b/c{}  ", three},
		"a part on each line": {
			invalid + preamble + "\ntimeSeries[0-2]: " + backward + "\ntimeSeries[4]: Unknown metric: a.b/c",
			[]string{"INVALID_ARGUMENT [{point-order [0 1 2]} {metric-unknown [4]}] write 2..4"},
		},
		"prose after a blank line": {invalid + preamble + backward + ": a{b:c} timeSeries[0-2]: a.b/c{d:e}\n\nAny ideas?", three},
	}.check(t)

	all := scan(t, "error: >-\n  "+invalid+preamble+"\n  "+backward+"\nstack_trace: none\n")
	require.Len(t, all, 1)
	assert.Equal(t, backward, all[0].Parts[0].Reason, "a YAML block ends at the next key")
}

func TestLinesThatAPagerCut(t *testing.T) {
	const lead, when = "May 11 12:00:00 host till[1]: ", " May 11 12:00:00"
	logCases{
		"in the preamble": {lead + "One or more TimeSeries could n>", []string{"UNKNOWN [{unclassified []}] write 1..null" + when}},
		"by systemctl":    {lead + "One or more TimeSeries could not be wri…", []string{"UNKNOWN [{unclassified []}] write 1..null" + when}},
		"after the code":  {lead + "rpc error: code = InvalidArgument de>", []string{"INVALID_ARGUMENT [{unclassified []}] write 1..null" + when}},
		"in the code":     {lead + "rpc error: code = PermissionDen>", []string{"PERMISSION_DENIED [{permission-denied []}] write 1..null" + when}},
		"too early":       {lead + "rpc error: code = Un>", nil},
	}.check(t)
	assert.Contains(t, textOf(t, lead+invalid+preamble+"Points must be writ>\nlines 1-20/20 (END)"), "--no-pager")
}

func TestLineEndsChangeNothing(t *testing.T) {
	log := collector(0, "googlecloud", "metrics", denied, 9) + invalid + preamble + "\n" + backward + ": timeSeries[0-2]" + twoOfTen + "\n" + outage + "\n"
	want := digests(t, log)
	require.Len(t, want, 3)
	for _, end := range []string{"\r", "\r\n", "\r\r\n"} {
		text := strings.ReplaceAll(log, "\n", end)
		assert.Equal(t, want, digests(t, text), "%q", end)
		var lines []int
		for found, err := range explain.Scan(iotest.OneByteReader(strings.NewReader(text))) {
			require.NoError(t, err)
			lines = append(lines, found.Line)
		}
		assert.Equal(t, []int{1, 4, 7}, lines, "%q", end)
	}
}

func TestVerdictsThatTheWordsAloneWouldGetWrong(t *testing.T) {
	const internal = preamble + "Internal error encountered. Please retry after a few seconds.: "
	logCases{
		"a descriptor with a key twice": {
			invalid + `Field metricDescriptor.labels[1].key had an invalid value of "a": Duplicate label key encountered.`,
			[]string{"INVALID_ARGUMENT [{descriptor-invalid []}] descriptor 0..0"},
		},
		"a descriptor, in new words": {
			invalid + `Field metricDescriptor.unit had an invalid value of "a": No.`, []string{"INVALID_ARGUMENT [{unclassified []}] descriptor 0..0"},
		},
		"a write that creates a descriptor": {
			invalid + `Field metricDescriptor.metricKind had an invalid value of "DELTA": When creating metric a.b/c: the DELTA metric kind is not supported.`,
			[]string{"INVALID_ARGUMENT [{metric-kind-unsupported []}] write 1..null"},
		},
		"a quota with no name": {"rpc error: code = ResourceExhausted desc = No.", []string{"RESOURCE_EXHAUSTED [{request-quota []}] write 1..null"}},
		"an empty location":    {internal + "k8s_node{location:,node_name:a} timeSeries[0]: a.b/c{}", []string{"INTERNAL [{resource-location [0]}] write 1..1"}},
		"another empty label":  {internal + "k8s_node{location:a,node_name:} timeSeries[0]: a.b/c{zone:}", []string{"INTERNAL [{service-transient [0]}] write 1..1"}},
	}.check(t)
}

func TestASummaryIsFoundWhereverItStands(t *testing.T) {
	entry := func(failed, second int) string {
		return fmt.Sprintf(`{"insertId":"a","protoPayload":{"status":{"code":3,"details":[{"@type":"type.googleapis.com/google.monitoring.v3.CreateTimeSeriesSummary",`+
			`"errors":[{"pointCount":%d,"status":{"code":9}}],"successPointCount":%d,"totalPointCount":10},{"@type":"other"}],"message":%q}},`+
			`"receiveTimestamp":"2026-05-11T13:00:00Z","timestamp":"2026-05-11T12:00:0%dZ"}`, failed, 10-failed, preamble+"timeSeries[0-2]: "+tooOften, second)
	}
	indent := func(text string) string { return string(must(json.MarshalIndent(json.RawMessage(text), "", "  "))) }
	const quiet = `{"insertId":"b","protoPayload":{"status":{}},"timestamp":"2026-05-11T11:00:00Z"}`
	array := "[" + quiet + "," + entry(1, 1) + "," + entry(2, 2) + "]"
	want := []string{
		"INVALID_ARGUMENT [{sampling-period [0 1 2]}] write 1..1 2026-05-11T12:00:01Z",
		"INVALID_ARGUMENT [{sampling-period [0 1 2]}] write 2..2 2026-05-11T12:00:02Z",
	}
	yaml := func(failed int) string {
		return fmt.Sprintf("---\ninsertId: a\nprotoPayload:\n  status:\n    code: 3\n    details:\n    - '@type': type.googleapis.com/google.monitoring.v3.CreateTimeSeriesSummary\n"+
			"      errors:\n      - pointCount: %d\n        status:\n          code: 9\n      successPointCount: %d\n      totalPointCount: 10\n"+
			"    message: '%s'\nseverity: ERROR\ntimestamp: '2026-05-11T12:00:0%[1]dZ'\n",
			failed, 10-failed, strings.Join(betweenWords(preamble+"timeSeries[0-2]: "+tooOften, 70, "      "), "\n"))
	}
	logCases{
		"lines":             {quiet + "\n" + entry(1, 1) + "\n" + entry(2, 2), want},
		"an array":          {array, want},
		"an indented array": {indent(array), want},
		"a list of the API": {indent(`{"entries":` + array + "}"), want},
		"YAML":              {yaml(1) + yaml(2), want},
		"around its messages": {
			"write_gcm: Server response contains errors:\n" + indent(`{"summary":{"totalPointCount":9,"successPointCount":4,"errors":[`+
				`{"status":{"code":3,"message":"`+backward+`"},"pointCount":2},{"status":{"code":9,"message":"`+tooOften+`"},"pointCount":3}]}}`),
			[]string{"INVALID_ARGUMENT [{point-order []} {sampling-period []}] write 5..5"},
		},
		"with no message": {
			`{"@type":"type.googleapis.com/google.monitoring.v3.CreateTimeSeriesSummary","totalPointCount":9,"errors":[{"status":{"code":3},"pointCount":9}]}`,
			[]string{"INVALID_ARGUMENT [{unclassified []}] write 9..9"},
		},
	}.check(t)
}

func TestTheFixFitsTheFault(t *testing.T) {
	sampling := func(second string) string {
		return tooOften + " {Metric: a.googleapis.com/b, Timestamps: {Youngest Existing: '2026/05/11-04:00:00.000', New: '2026/05/11-04:00:" + second + ".000'}}"
	}
	for _, tc := range []struct{ log, want, never string }{
		{"Request had insufficient authentication scopes.", "auth/monitoring.write", "roles/"},
		{"Permission monitoring.timeSeries.list denied (or the resource may not exist).", "roles/monitoring.viewer", "metricWriter"},
		{"Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable timeframe.", "clock", "gcloud auth"},
		{"Request was missing field metricDescriptor.valueType: The descriptor does not have the value type set.", "lost    no points", "each point"},
		{reply.TelemetryTooManyPoints, "OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "tsgate batch"},
		{reply.TelemetryNoInstance, "service.instance.id", "Add the label"},
		{sampling("20"), "metric's own period", "once in 5 seconds"},
		{sampling("01"), "once in 5 seconds", "metric's own period"},
		{collector(0, "googlecloud/a", "metrics", outage, 9), "googlecloud/a:\n              project: PROJECT_ID\n              metric: {endpoint:", "retry_on_failure"},
		{collector(0, "googlemanagedprometheus", "metrics", outage, 9), "tsgate serve", "experimental_wal_config"},
		{collector(0, "otlp", "metrics", outage, 9), "retry_on_failure", "use_insecure"},
		{collector(0, "otlp", "metrics", invalid+reply.TelemetryTooManyPoints, 900), "send_batch_max_size: 200", "sending_queue"},
	} {
		got := textOf(t, tc.log)
		assert.Contains(t, got, tc.want)
		assert.NotContains(t, got, tc.never)
	}
}

func TestTimesAreOrderedWhateverTheLogsOrder(t *testing.T) {
	var log string
	for _, second := range []int{20, 30, 10, 15} {
		log += collector(second, "googlecloud", "metrics", denied, 1)
	}
	assert.Contains(t, textOf(t, log), "when    2026-05-11T12:00:10.000Z to 2026-05-11T12:00:30.000Z\n")
}

func TestTheReportIsBoundedWhateverTheLogHolds(t *testing.T) {
	var log strings.Builder
	for i := range 1100 {
		log.WriteString(collector(0, fmt.Sprint("googlecloud/", i%250), "metrics", invalid+preamble+fmt.Sprintf("timeSeries[0]: Unknown metric: a.b/%d", i), 1))
		fmt.Fprintf(&log, "12:00:00 %stimeSeries[0]: Value type for metric a.b/%d must be INT64, but is DOUBLE.\n", invalid+preamble, i)
	}
	got := textOf(t, log.String())
	assert.Contains(t, got, "2,200 replies, 201 causes.")
	assert.Contains(t, got, "and at least 995 more")
}
