package writer

import (
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
)

// serviceError words losses, which are in the request's order, as the service would.
// It counts one point a series, so a series fails if any of its points did.
func serviceError(req *monitoringpb.CreateTimeSeriesRequest, losses []Loss) error {
	type reason struct {
		rule rule.ID
		text string
	}
	var (
		refusals []reply.Refusal
		parts    = map[reason]int{}
		first    *cause
		previous = -1
	)
	for _, loss := range losses {
		if loss.Redundant || loss.Series == previous {
			continue
		}
		previous = loss.Series
		key := reason{loss.cause.rule, loss.cause.text}
		if _, seen := parts[key]; !seen {
			parts[key] = len(refusals)
			refusal := reply.Refusal{Example: req.TimeSeries[loss.Series], Code: loss.cause.code, Reason: loss.cause.text}
			if loss.cause.rule == rule.InvalidUTF8 {
				refusal.Code = codes.InvalidArgument // gRPC's INTERNAL would invite a retry
			}
			refusals = append(refusals, refusal)
			first = loss.cause
		}
		part := &refusals[parts[key]]
		part.Series = append(part.Series, loss.Series)
	}
	switch everySeries := len(refusals) == 1 && len(losses) == pointsIn(req); {
	case len(refusals) == 0:
		return nil
	case everySeries && first.err != nil:
		return first.err
	case everySeries && first.rule == rule.RequestName:
		return status.Error(first.code, first.text)
	}
	return reply.PartialFailure(len(req.TimeSeries), refusals).Err()
}

func pointsIn(req *monitoringpb.CreateTimeSeriesRequest) (n int) {
	for _, ts := range req.TimeSeries {
		n += max(1, len(ts.GetPoints()))
	}
	return n
}
