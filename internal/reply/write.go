package reply

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Refusal is one part of a reply to be written.
type Refusal struct {
	// Series holds the positions to name, in any order.
	Series []int
	// Example is the series whose labels are shown. It may be nil.
	Example *monitoringpb.TimeSeries
	Code    codes.Code
	// Reason gains the service's mark of a storage error if it is one.
	Reason string
	// Failed is what the summary counts. Zero means len(Series).
	Failed int
}

// PartialFailure returns the reply, in the current wording and with a summary,
// to a request of total series. With no refusals it returns nil, which is OK.
func PartialFailure(total int, refusals []Refusal) *status.Status {
	if len(refusals) == 0 {
		return nil
	}
	parts := make([]string, len(refusals))
	failures := map[codes.Code]int{}
	for i, refusal := range refusals {
		parts[i] = refusal.text()
		failures[cmp.Or(refusal.Code, codes.InvalidArgument)] += cmp.Or(refusal.Failed, len(refusal.Series))
	}
	all := slices.Sorted(maps.Keys(failures))
	summary := &monitoringpb.CreateTimeSeriesSummary{TotalPointCount: int32(total), SuccessPointCount: int32(total)}
	for _, code := range all {
		summary.SuccessPointCount -= int32(failures[code])
		summary.Errors = append(summary.Errors, &monitoringpb.CreateTimeSeriesSummary_Error{
			Status: &spb.Status{Code: int32(code)}, PointCount: int32(failures[code]),
		})
	}
	st := status.New(topCode(all), Preamble+": "+strings.Join(parts, separator))
	detailed, err := st.WithDetails(summary)
	if err != nil {
		return st // only for the code OK, which was replaced above
	}
	return detailed
}

// precedence orders the codes of a reply's parts. Only INTERNAL over
// INVALID_ARGUMENT has been seen; the rest follows it in putting first what a
// client may retry.
var precedence = []codes.Code{
	codes.Internal, codes.Unavailable, codes.DeadlineExceeded, codes.Aborted, codes.ResourceExhausted, codes.InvalidArgument,
}

func topCode(all []codes.Code) codes.Code {
	for _, code := range precedence {
		if slices.Contains(all, code) {
			return code
		}
	}
	return all[0]
}

func (r Refusal) text() string {
	reason := strings.ToValidUTF8(r.Reason, "\uFFFD")
	if !strings.HasPrefix(reason, "write for resource") && new(parser).whole(r.Code, reason)[0].Storage {
		reason = storageFailed + reason
	}
	if len(r.Series) == 0 {
		return reason
	}
	head := indexOpen + FormatIndexes(r.Series) + "]"
	if r.Example == nil {
		return head + ": " + reason
	}
	example := ""
	if len(r.Series) > 1 {
		example = "example "
	}
	metric, resource := r.Example.GetMetric(), r.Example.GetResource()
	return fmt.Sprintf("%s (%smetric.type=%q, metric.labels=%s, resource.type=%q, resource.labels=%s): %s",
		head, example, metric.GetType(), formatLabels(metric.GetLabels()), resource.GetType(), formatLabels(resource.GetLabels()), reason)
}

func formatLabels(labels map[string]string) string {
	pairs := make([]string, 0, len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, fmt.Sprintf("%q: %q", key, labels[key]))
	}
	return "{" + strings.Join(pairs, ", ") + "}"
}
