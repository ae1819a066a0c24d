package reply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/replytest"
)

const preamble = reply.Preamble + ": "

type causes = []replytest.Cause

// forms write a part in each way that the service has, escaping nothing.
var forms = map[string]func(list, value, reason string) string{
	"2018": func(list, _, reason string) string { return reason + ": timeSeries[" + list + "]" },
	"2022": func(list, value, reason string) string {
		return fmt.Sprintf("%s: global{} timeSeries[%s]: %s{k%s,ab}", reason, list, metricType, value)
	},
	"2023": func(list, value, reason string) string {
		return fmt.Sprintf("%s: generic_task{job:%s} timeSeries[%s]: %s{k:%s}", reason, value, list, metricType, value)
	},
	"2024": func(list, _, reason string) string { return "timeSeries[" + list + "]: " + reason },
	"2024 storage": func(list, value, reason string) string {
		return fmt.Sprintf("timeSeries[%s]: write for resource=generic_task{job:%s} failed with: %s", list, value, reason)
	},
	"2025": func(list, value, reason string) string {
		return fmt.Sprintf(`timeSeries[%s] (example metric.type="%s", metric.labels={"k": "%s"}): write for resource=generic_task{job:%s} failed with: %s`,
			list, metricType, value, value, reason)
	},
	"2026": func(list, value, reason string) string {
		return fmt.Sprintf(`timeSeries[%s] (metric.type="%s", metric.labels={"k": "%s"}, resource.type="global", resource.labels={}): %s`,
			list, metricType, value, reason)
	},
}

func twoParts(form func(list, value, reason string) string, value string) (string, causes) {
	return preamble + form("0-2,5", value, outOfOrder) + "; " + form("3,4", value, internalFault),
		causes{cause(rule.PointOrder, 0, 1, 2, 5), cause(rule.ServiceTransient, 3, 4)}
}

func TestLabelValuesDoNotFoolAnyForm(t *testing.T) {
	values := []string{
		"", "plain", "a; b", "timeSeries[7]", "; timeSeries[7]: " + internalFault, ": timeSeries[7]; " + tooOften,
		`say "hi"`, `"`, `C:\dir\`, "{", "}", "{a:b}", "a}; b", "}; " + tooOften, "} failed with: " + tooOften, "line\nbreak", "): ",
	}
	for name, form := range forms {
		for _, value := range values {
			message, want := twoParts(form, value)
			got := reply.Parse(codes.Internal, message, nil, 10)
			require.Equal(t, want, replytest.Causes(got), "%s: %s", name, message)
			assert.False(t, got.Cut, "%s: %s", name, message)
			assert.Equal(t, outOfOrder, got.Parts[0].Reason)
			assert.True(t, got.Partial && got.Parts[0].Storage)
		}
	}
}

func TestEchoesDoNotFool(t *testing.T) {
	const hostile = "x; timeSeries[7]: " + internalFault
	for reason, id := range map[string]rule.ID{
		`Field metric.labels had an invalid value of "` + hostile + `": Label key contains invalid characters.`:           rule.LabelKeyFormat,
		`Field metric.labels had an invalid value of "a": ` + internalFault + `": Label key contains invalid characters.`: rule.LabelKeyFormat,
		`Field metric.labels had an invalid value of "a" ` + hostile + `": Label key contains invalid characters.`:        rule.LabelKeyFormat,
		`Field metric.labels had an invalid value of "a\": Label key contains invalid characters.`:                        rule.LabelKeyFormat,

		`unrecognized metric label "` + hostile + `"`:                                     rule.LabelUnknown,
		"Unrecognized resource label: " + internalFault:                                   rule.ResourceLabelUnknown,
		"Monitored resource (" + hostile + ") has too many time series (custom metrics).": rule.SeriesCardinality,
	} {
		for _, name := range []string{"2018", "2024", "2026"} {
			message := preamble + forms[name]("1", "v", reason) + "; " + forms[name]("2", "v", badKey)
			got := reply.Parse(codes.InvalidArgument, message, nil, 10)
			assert.Equal(t, causes{cause(id, 1), cause(rule.LabelKeyFormat, 2)}, replytest.Causes(got), message)
			assert.False(t, got.Cut, message)
		}
	}
}

func TestCut(t *testing.T) {
	for name, tc := range map[string]struct {
		body string
		want causes
	}{
		"no parts":          {"", causes{cause(rule.Unclassified)}},
		"in the list":       {"timeSeries[0-2,1", causes{cause(rule.Unclassified, 0, 1, 2)}},
		"shortened list":    {"timeSeries[0,1,...]: " + badKey, causes{cause(rule.LabelKeyFormat, 0, 1)}},
		"after the list":    {"timeSeries[3]", causes{cause(rule.Unclassified, 3)}},
		"in the labels":     {`timeSeries[3] (metric.type="a", metric.labels={"k": "` + internalFault, causes{cause(rule.Unclassified, 3)}},
		"in the reason":     {"timeSeries[3]: Points must be written in ord", causes{cause(rule.Unclassified, 3)}},
		"by the service":    {"timeSeries[3]: " + outOfOrder + "...(length 1519)", causes{cause(rule.PointOrder, 3)}},
		"before a suffix":   {badKey + ": timeSeries[1]; " + badKey, causes{cause(rule.LabelKeyFormat, 1), cause(rule.LabelKeyFormat)}},
		"beyond the size":   {"timeSeries[9,10]: " + badKey, causes{cause(rule.LabelKeyFormat)}},
		"backwards":         {"timeSeries[5-2]: " + badKey, causes{cause(rule.LabelKeyFormat)}},
		"overflowing":       {"timeSeries[0-99999999999999999999]: " + badKey, causes{cause(rule.LabelKeyFormat)}},
		"two ways to parse": {forms["2023"]("1", "} timeSeries[7]: m{", outOfOrder), causes{cause(rule.PointOrder, 7)}},
	} {
		got := reply.Parse(codes.InvalidArgument, preamble+tc.body, nil, 10)
		assert.Equal(t, tc.want, replytest.Causes(got), name)
		assert.True(t, got.Cut && got.Partial, name)
	}
}

func TestSummary(t *testing.T) {
	const unknown = preamble + "timeSeries[1]: Something new; and long."
	failing := func(code codes.Code) *reply.Summary {
		return &reply.Summary{Total: 3, Written: 2, Failures: map[codes.Code]int{code: 1}}
	}
	t.Run("its codes come before the status code", func(t *testing.T) {
		got := reply.Parse(codes.InvalidArgument, unknown, failing(codes.Unavailable), 3)
		assert.Equal(t, causes{cause(rule.ServiceTransient, 1)}, replytest.Causes(got))
		assert.False(t, got.Cut, "the summary shows that no part is missing")

		got = reply.Parse(codes.Internal, unknown, failing(codes.InvalidArgument), 3)
		assert.Equal(t, causes{cause(rule.Unclassified, 1)}, replytest.Causes(got))
	})
	t.Run("a code that another part explains is not borrowed", func(t *testing.T) {
		both := &reply.Summary{Total: 3, Written: 1, Failures: map[codes.Code]int{codes.Internal: 1, codes.InvalidArgument: 1}}
		got := reply.Parse(codes.Internal, unknown+"; timeSeries[2]: "+internalFault, both, 3)
		assert.Equal(t, causes{cause(rule.Unclassified, 1), cause(rule.ServiceTransient, 2)}, replytest.Causes(got))
	})
	t.Run("it makes any reply partial", func(t *testing.T) {
		assert.True(t, reply.Parse(codes.InvalidArgument, badKey, failing(codes.InvalidArgument), 3).Partial)
	})
	t.Run("one that cannot be true is dropped", func(t *testing.T) {
		for _, s := range []*reply.Summary{
			{},
			{Total: 3, Written: 3},
			{Total: 3, Written: 1, Failures: map[codes.Code]int{codes.Internal: 1}},
			{Total: 3, Written: 2, Failures: map[codes.Code]int{codes.Internal: 2, codes.Aborted: -1}},
			{Total: 4, Written: 3, Failures: map[codes.Code]int{codes.Internal: 1}},
		} {
			got := reply.Parse(codes.InvalidArgument, preamble+"timeSeries[1]: "+badKey, s, 3)
			assert.Nil(t, got.Summary, "%+v", s)
			assert.True(t, got.Cut, "%+v", s)
		}
	})
}

func TestUnknownTextFallsBackOnTheCode(t *testing.T) {
	for _, tc := range []struct {
		code           codes.Code
		whole, partial replytest.Cause
	}{
		{codes.Unavailable, cause(rule.ServiceTransient), cause(rule.ServiceTransient)},
		{codes.Internal, cause(rule.ServiceTransient), cause(rule.ServiceTransient)},
		{codes.DeadlineExceeded, cause(rule.ServiceTransient), cause(rule.ServiceTransient)},
		{codes.Aborted, cause(rule.ServiceTransient), cause(rule.ServiceTransient)},
		{codes.ResourceExhausted, cause(rule.RequestQuota), cause(rule.Unclassified)},
		{codes.PermissionDenied, cause(rule.PermissionDenied), cause(rule.Unclassified)},
		{codes.Unauthenticated, cause(rule.Unauthenticated), cause(rule.Unclassified)},
		{codes.NotFound, cause(rule.ProjectNotFound), cause(rule.Unclassified)},
		{codes.InvalidArgument, cause(rule.Unclassified), cause(rule.Unclassified)},
	} {
		assert.Equal(t, causes{tc.whole}, replytest.Causes(reply.Parse(tc.code, "No.", nil, 0)), tc.code)
		assert.Equal(t, causes{tc.partial}, replytest.Causes(reply.Parse(tc.code, preamble+"No.", nil, 0)), tc.code)
	}
}

func TestDescriptorErrorsGroupByRule(t *testing.T) {
	const busy = "Too many concurrent edits to the project configuration. Please try again."
	got := reply.Parse(codes.Aborted, "Errors during metric descriptor creation: {(metric: a.b/c, error: "+busy+
		"), (metric: a.b/d, error: Your metric descriptor quota has been exhausted.), (metric: a.b/e, error: "+busy+")}.", nil, 0)
	assert.Equal(t, []reply.Part{
		{Rule: rule.ServiceTransient, Retryable: true, Reason: busy, Metrics: []string{"a.b/c", "a.b/e"}},
		{Rule: rule.DescriptorQuota, Reason: "Your metric descriptor quota has been exhausted.", Metrics: []string{"a.b/d"}},
	}, got.Parts)
}

func TestRangesAreBoundedWithoutASize(t *testing.T) {
	got := reply.Parse(codes.InvalidArgument, preamble+strings.Repeat("timeSeries[0-1999]: "+badKey+"; ", 500), nil, 0)
	named := 0
	for _, part := range got.Parts {
		named += len(part.Series)
	}
	assert.Less(t, named, 70_000)
	assert.True(t, got.Cut)
}

// BenchmarkParse shows linear time: the MB/s of each text hold as it grows.
func BenchmarkParse(b *testing.B) {
	for name, unit := range map[string]string{
		"parts":          forms["2026"]("1", "v", badKey) + "; ",
		"open examples":  `timeSeries[1] (metric.type="a\"}): x; `,
		"open values":    `invalid value of "a" b; `,
		"open labels":    "x: global{k:v; ",
		"label endings":  forms["2023"]("1", "}; }", "x") + "; ",
		"storage marks":  "write for resource=a{} failed with: x; ",
		"open resources": "Monitored resource (a; ",
		"semicolons":     "timeSeries[1]: a; b; c: d",
		"bare echoes":    "resource label: ",
	} {
		for _, size := range []int{1 << 15, 1 << 19} {
			message := preamble + strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				b.SetBytes(int64(len(message)))
				for b.Loop() {
					reply.Parse(codes.InvalidArgument, message, nil, 200)
				}
			})
		}
	}
}
