package explain

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

func TestLosses(t *testing.T) {
	const (
		order    = "timeSeries[0-9]: Points must be written in order."
		sampling = "timeSeries[10-14]: One or more points were written more frequently than the maximum sampling period."
		twins    = "timeSeries[15,16]: Duplicate TimeSeries encountered."
	)
	type want = map[rule.ID]string
	for name, tc := range map[string]struct {
		parts    []string
		failures map[codes.Code]int
		total    string
		byRule   want
	}{
		"validation names exactly": {[]string{twins}, nil, "2 points", want{rule.SeriesDuplicate: "2 points"}},
		"storage names a group":    {[]string{order}, nil, "between 1 and 10 points", want{rule.PointOrder: "between 1 and 10 points"}},
		"no index":                 {[]string{"Duplicate TimeSeries encountered."}, nil, "at least 1 point", want{rule.SeriesDuplicate: "at least 1 point"}},
		"cut": {
			[]string{twins, "timeSeries[1"}, nil, "at least 3 points",
			want{rule.SeriesDuplicate: "at least 2 points", rule.Unclassified: "at least 1 point"},
		},
		"the summary leaves a remainder": {
			[]string{order, twins}, map[codes.Code]int{codes.InvalidArgument: 5}, "5 points",
			want{rule.PointOrder: "3 points", rule.SeriesDuplicate: "2 points"},
		},
		"the summary counts by code": {
			[]string{order, sampling}, map[codes.Code]int{codes.InvalidArgument: 2, codes.FailedPrecondition: 4}, "6 points",
			want{rule.PointOrder: "2 points", rule.SamplingPeriod: "4 points"},
		},
		"two groups share a count": {
			[]string{order, sampling}, map[codes.Code]int{codes.InvalidArgument: 8}, "8 points",
			want{rule.PointOrder: "between 3 and 7 points", rule.SamplingPeriod: "between 1 and 5 points"},
		},
		"fewer named than failed": {
			[]string{twins}, map[codes.Code]int{codes.InvalidArgument: 3}, "3 points", want{rule.SeriesDuplicate: "between 2 and 3 points"},
		},
	} {
		var summary *reply.Summary
		if tc.failures != nil {
			summary = &reply.Summary{Total: 20, Failures: tc.failures}
			summary.Written = 20 - summary.Failed()
		}
		total, byRule := losses(reply.Parse(codes.InvalidArgument, reply.Preamble+": "+strings.Join(tc.parts, "; "), summary, 0))
		got := want{}
		for id, lost := range byRule {
			got[id] = lost.String()
		}
		assert.Equal(t, tc.total, total.String(), name)
		assert.Equal(t, tc.byRule, got, name)
	}
}

func TestLossOfAWholeRequest(t *testing.T) {
	for message, want := range map[string]string{
		reply.Wording(rule.PermissionDenied, ""):   "every point of 1 request",
		reply.Wording(rule.ServiceTransient, ""):   "perhaps every point of 1 request with no verdict",
		reply.Wording(rule.ListFilter, ""):         "no points",
		"Field timeSeries[4] had an invalid value": "at least 1 point",
	} {
		total, _ := losses(reply.Parse(codes.InvalidArgument, message, nil, 0))
		assert.Equal(t, want, total.String(), message)
	}
}
