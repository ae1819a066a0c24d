package explain_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/cli/explain"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

const (
	preamble = reply.Preamble + ": "
	tooOften = "One or more points were written more frequently than the maximum sampling period configured for the metric."
	badKey   = `Field metric.labels had an invalid value of "a-b": Label key contains invalid characters.`
	noise    = "2026-05-11T12:00:00Z INFO it's \"fine\", a job in the past is done\n"
)

func scan(t testing.TB, log string) []explain.Found {
	t.Helper()
	var all []explain.Found
	for found, err := range explain.Scan(strings.NewReader(log)) {
		require.NoError(t, err)
		if !found.Unrelated {
			all = append(all, found)
		}
	}
	return all
}

// oneLine hides how a message's own line breaks were read, which may be as folds.
func oneLine(message string) string {
	return strings.NewReplacer(":\n", ": ", "two\nlines", "twolines", "two lines", "twolines", "\n", " ").Replace(message)
}

// checkWrappers reads a status in every wrapper: alone, and three times in a log.
func checkWrappers(t *testing.T, st *status.Status, want []replytest.Cause) {
	t.Helper()
	direct := reply.FromError(st.Err(), 0)
	for wrapper, w := range wrappers {
		text := w.print(st)
		for log, times := range map[string]int{text: 1, noise + text + "\n" + text + "\n" + noise + text + "\n" + noise: 3} {
			all := scan(t, log)
			if !assert.Len(t, all, times, "%s: %s", wrapper, text) {
				continue
			}
			for _, found := range all {
				assert.Equal(t, want, replytest.Causes(found.Reply), "%s: %s", wrapper, text)
				assert.Equal(t, oneLine(st.Message()), oneLine(found.Message), wrapper)
				if !w.noCode {
					assert.Equal(t, st.Code(), found.Code, "%s: %s", wrapper, text)
				}
				if !w.noCounts {
					assert.Equal(t, direct.Summary, found.Summary, "%s: %s", wrapper, text)
				}
			}
		}
	}
}

func TestCorpusInEveryWrapper(t *testing.T) {
	for _, sample := range replytest.Corpus(t) {
		t.Run(sample.ID, func(t *testing.T) { checkWrappers(t, sample.Status(), sample.Causes(t)) })
	}
}

func ownStatuses() []*status.Status {
	example := fixture.Gauge(1, fixture.Now(), 1)
	example.Metric.Labels["error"] = "it's; rpc error: code = Internal desc = timeSeries[7] <ü😀>"
	return []*status.Status{
		reply.PartialFailure(9, []reply.Refusal{
			{Series: []int{0, 1, 2}, Example: example, Code: codes.FailedPrecondition, Reason: tooOften, Failed: 1},
			{Series: []int{4}, Example: example, Code: codes.Internal, Reason: reply.Wording(rule.ServiceTransient, "")},
		}),
		reply.PartialFailure(1, []reply.Refusal{{Series: []int{0}, Code: codes.InvalidArgument, Reason: badKey}}),
		status.New(codes.Internal, reply.Preamble+":\nAn internal error occurred: timeSeries[3]"),
		status.New(codes.InvalidArgument, preamble+tooOften+": global{} timeSeries[1]: a.b/c{k:two\nlines}; "+tooOften+": global{} timeSeries[2]: a.b/c{}"),
		status.New(codes.InvalidArgument, `Field timeSeries[4].metric.labels[1] had an invalid value of "k": Unrecognized metric label.`),
		status.New(codes.PermissionDenied, reply.Wording(rule.PermissionDenied, "")),
		status.New(codes.ResourceExhausted, reply.Wording(rule.RequestQuota, "demo")),
		status.New(codes.DeadlineExceeded, "context deadline exceeded"),
		status.New(codes.Unavailable, "HTTP/2 error code: NO_ERROR\nReceived Goaway\nsession_timed_out"),
	}
}

func TestEveryWrapper(t *testing.T) {
	for i, st := range ownStatuses() {
		t.Run(strconv.Itoa(i), func(t *testing.T) { checkWrappers(t, st, replytest.Causes(reply.FromError(st.Err(), 0))) })
	}
}

func TestUnknownWordsInAWrapperGoByTheCode(t *testing.T) {
	st := status.New(codes.Unavailable, "Come back later.")
	for wrapper, w := range wrappers {
		all := scan(t, w.print(st))
		if wrapper == "bare" {
			assert.Empty(t, all)
		} else if assert.Len(t, all, 1, wrapper) {
			assert.Equal(t, rule.ServiceTransient, all[0].Parts[0].Rule, wrapper)
		}
	}
}

func TestLogs(t *testing.T) {
	const (
		timeout = "rpc error: code = DeadlineExceeded desc = context deadline exceeded"
		refusal = "rpc error: code = InvalidArgument desc = " + preamble + "timeSeries[1]: " + badKey
		counts  = "error details: name = Unknown  desc = total_point_count:3  success_point_count:2  errors:{status:{code:3}  point_count:1}"
		late    = "1 DeadlineExceeded service-transient []"
		refused = "1 InvalidArgument label-key-format [1]"
	)
	inside := func(s string) string { return strings.Trim(jsonString(s), `"`) }
	for name, tc := range map[string]struct {
		log  string
		want []string
	}{
		"joined":              {"[" + timeout + "; " + timeout + "; flush: " + refusal + "]", []string{late, late, refused}},
		"joined with details": {`{"error":` + jsonString(refusal+"\n"+counts+"; "+refusal+"\n"+timeout) + "}", []string{refused + " 2/3", refused, late}},
		"wrapped twice":       {"rpc error: code = Unknown desc = flush: " + refusal, []string{refused}},
		"syslog":              {"May 11 till[7]: " + refusal + "\nMay 11 till[7]: " + counts, []string{refused + " 2/3"}},
		"details come first":  {"#012" + tooOften + "\n" + noise, []string{"1 FailedPrecondition sampling-period []"}},
		"flattened":           {refusal + " " + counts, []string{refused + " 2/3"}},
		"copied from json":    {inside(refusal + "\n" + counts), []string{refused + " 2/3"}},
		"cut inside json":     {`{"error":"` + inside(refusal), []string{refused}},
		"escaped by gson":     {`{"m":"` + strings.ReplaceAll(inside(refusal), "=", `\u003d`) + `"}`, []string{refused}},
		"coloured":            {"\x1b[31m" + refusal + "\x1b[0m", []string{refused}},
		"one line of entries": {`[{"text":"` + timeout + `"},{"text":"` + timeout + `"}]`, []string{late, late}},
		"pretty entries": {
			"[\n  {\n    \"text\": \"" + timeout + "\"\n  },\n  {\n    \"text\": \"" + timeout + "\"\n  }\n]",
			[]string{"3" + late[1:], "6" + late[1:]},
		},
		"indented": {"    " + tooOften + "\n    " + tooOften, []string{"1 FailedPrecondition sampling-period []", "2 FailedPrecondition sampling-period []"}},
		"audit log": {
			`{"protoPayload":{"status":{"code":3,"message":"` + tooOften + `"}}}`, []string{"1 InvalidArgument sampling-period []"},
		},
		"python unpacked": {
			"InvalidArgument: 400 " + preamble + "timeSeries[1]: " + badKey +
				" [total_point_count: 3\nsuccess_point_count: 2\nerrors {\n  status {\n    code: 3\n  }\n  point_count: 1\n}\n]",
			[]string{refused + " 2/3"},
		},
		"node summary": {
			"Error: 3 INVALID_ARGUMENT: " + preamble + "timeSeries[1]: " + badKey +
				"\n  statusDetails: [\n    CreateTimeSeriesSummary { errors: [Array], totalPointCount: 3, successPointCount: 2 }\n  ]",
			[]string{refused + " 2/3"},
		},
		"error info": {
			"rpc error: code = PermissionDenied desc = No.\nerror details: name = ErrorInfo reason = SERVICE_DISABLED domain = googleapis.com",
			[]string{"1 PermissionDenied api-disabled []"},
		},
		"a timeout about metrics": {noise + "12:00:00 failed to upload metrics: context deadline exceeded", []string{"2" + late[1:]}},
		"one pasted line":         {"read tcp 127.0.0.1:1: connection reset by peer", []string{"1 Unavailable service-transient []"}},
		"other programs' errors": {
			noise + "12:00:00 ERROR db: connection refused\nERROR cache: context deadline exceeded\nERROR connection refused by db\n" +
				`{"code":404,"message":"no such cart"}` + "\n12:00:03 INTERNAL: hello", nil,
		},
		"empty": {"", nil},
	} {
		var got []string
		for _, f := range scan(t, tc.log) {
			text := fmt.Sprintf("%d %s %s %v", f.Line, f.Code, f.Parts[0].Rule, f.Parts[0].Series)
			if f.Summary != nil {
				text += fmt.Sprintf(" %d/%d", f.Summary.Written, f.Summary.Total)
			}
			got = append(got, text)
			assert.False(t, f.Cut, name)
		}
		assert.Equal(t, tc.want, got, name)
	}
}

func TestEncodingsChangeNothing(t *testing.T) {
	log := noise + pythonTrace(ownStatuses()[0]) + "\n" + javaTrace(ownStatuses()[2]) + "\n"
	want := scan(t, log)
	require.Len(t, want, 2)
	windows := strings.ReplaceAll(log, "\n", "\r\n")
	for _, saved := range []string{
		windows,
		"\uFEFF" + log,
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
		must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(log)),
	} {
		assert.Equal(t, want, scan(t, saved))
	}
}

func TestLimits(t *testing.T) {
	nested := tooOften
	for range 9 {
		nested = "m=" + strconv.Quote(nested)
	}
	for log, want := range map[string]string{
		noise + nested:                      "line 2 is quoted more than 8 times over",
		noise + strings.Repeat("x", 17<<20): "line 2 is longer than 16 MiB",
	} {
		var last error
		for _, err := range explain.Scan(strings.NewReader(log)) {
			last = err
		}
		assert.EqualError(t, last, want)
	}
}

func FuzzScan(f *testing.F) {
	for _, w := range wrappers {
		for _, st := range ownStatuses()[1:4] {
			f.Add(w.print(st))
		}
	}
	f.Fuzz(func(t *testing.T, log string) {
		var text, lines strings.Builder
		reports := []explain.Report{explain.NewText(&text, terminal.Palette{}, nil), explain.NewJSON(&lines, nil)}
		for found, err := range explain.Scan(strings.NewReader(log)) {
			if err != nil {
				break
			}
			for _, report := range reports {
				require.NoError(t, report.Add(found))
			}
		}
		for _, report := range reports {
			require.NoError(t, report.Close())
		}
		assert.Equal(t, terminal.EscapeLines(text.String()), text.String())
		for line := range strings.Lines(lines.String()) {
			assert.True(t, json.Valid([]byte(line)), line)
		}
	})
}

// BenchmarkScan shows linear time: the MB/s of each log hold as it grows.
func BenchmarkScan(b *testing.B) {
	for name, unit := range map[string]string{
		"noise":      noise,
		"collector":  wrappers["zap console"].print(ownStatuses()[0]) + "\n",
		"joined":     "rpc error: code = Unavailable desc = EOF; ",
		"strings":    `{"code":"context deadline exceeded"},`,
		"open":       "rpc error: code = Internal desc = {\n}{\n",
		"off topic":  `x: connection refused "a" `,
		"one entry":  " rpc error: code = Internal desc = x\n  },{\n",
		"bare parts": tooOften + " #012",
	} {
		for _, size := range []int{1 << 16, 1 << 20} {
			log := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				b.SetBytes(int64(len(log)))
				for b.Loop() {
					scan(b, log)
				}
			})
		}
	}
}
