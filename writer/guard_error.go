package writer

import (
	"cmp"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// serviceError words losses, which are in the request's order, as the service would.
// It counts one point a series, so a series fails if any of its points did.
func serviceError(req *monitoringpb.CreateTimeSeriesRequest, losses []Loss) error {
	var (
		refusals reply.Refusals
		only     *scheduler.Cause // the cause, if there is just one
		previous = -1
	)
	for _, loss := range losses {
		if !loss.LostData() || loss.Series == previous {
			continue
		}
		previous, only = loss.Series, cmp.Or(only, loss.cause)
		refusals.Add(loss.Series, req.TimeSeries[loss.Series], loss.code(), loss.cause.Text)
	}
	switch everySeries := refusals.Parts() == 1 && len(losses) == pointsIn(req); {
	case everySeries && only.Err != nil:
		return only.Err
	case everySeries && only.Rule == rule.RequestName:
		return status.Error(only.Code, only.Text)
	}
	return refusals.Status(len(req.TimeSeries)).Err()
}

func pointsIn(req *monitoringpb.CreateTimeSeriesRequest) (n int) {
	for _, ts := range req.TimeSeries {
		n += max(1, len(ts.GetPoints()))
	}
	return n
}
