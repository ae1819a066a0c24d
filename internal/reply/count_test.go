package reply_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

func atLeast(n int) reply.Count { return reply.Count{Least: n, Most: n, Open: true} }

func between(least, most int) reply.Count { return reply.Count{Least: least, Most: most} }

func TestFailuresAreBoundedByTheTextAndTheSummary(t *testing.T) {
	const (
		order    = "timeSeries[0-9]: Points must be written in order."
		sampling = "timeSeries[10-14]: One or more points were written more frequently than the maximum sampling period."
		twins    = "timeSeries[15,16]: Duplicate TimeSeries encountered."
	)
	type want = map[rule.ID]reply.Count
	for name, tc := range map[string]struct {
		parts    []string
		failures map[codes.Code]int
		total    reply.Count
		byRule   want
	}{
		"validation names exactly": {[]string{twins}, nil, reply.Exactly(2), want{rule.SeriesDuplicate: reply.Exactly(2)}},
		"storage names a group":    {[]string{order}, nil, between(1, 10), want{rule.PointOrder: between(1, 10)}},
		"no index":                 {[]string{"Duplicate TimeSeries encountered."}, nil, atLeast(1), want{rule.SeriesDuplicate: atLeast(1)}},
		"cut": {
			[]string{twins, "timeSeries[1"}, nil, atLeast(3),
			want{rule.SeriesDuplicate: atLeast(2), rule.Unclassified: atLeast(1)},
		},
		"the summary leaves a remainder": {
			[]string{order, twins}, map[codes.Code]int{codes.InvalidArgument: 5}, reply.Exactly(5),
			want{rule.PointOrder: reply.Exactly(3), rule.SeriesDuplicate: reply.Exactly(2)},
		},
		"the summary counts by code": {
			[]string{order, sampling}, map[codes.Code]int{codes.InvalidArgument: 2, codes.FailedPrecondition: 4}, reply.Exactly(6),
			want{rule.PointOrder: reply.Exactly(2), rule.SamplingPeriod: reply.Exactly(4)},
		},
		"two groups share a count": {
			[]string{order, sampling}, map[codes.Code]int{codes.InvalidArgument: 8}, reply.Exactly(8),
			want{rule.PointOrder: between(3, 7), rule.SamplingPeriod: between(1, 5)},
		},
		"fewer named than failed": {
			[]string{twins}, map[codes.Code]int{codes.InvalidArgument: 3}, reply.Exactly(3), want{rule.SeriesDuplicate: between(2, 3)},
		},
	} {
		var summary *reply.Summary
		if tc.failures != nil {
			summary = &reply.Summary{Total: 20, Failures: tc.failures}
			summary.Written = 20 - summary.Failed()
		}
		r := reply.Parse(codes.InvalidArgument, preamble+strings.Join(tc.parts, "; "), summary, 0)
		total, byRule := r.Failures()
		got := want{}
		for _, c := range byRule {
			got[c.Rule] = c.Count
		}
		assert.Equal(t, tc.total, total, name)
		assert.Equal(t, tc.byRule, got, name)
	}
}
