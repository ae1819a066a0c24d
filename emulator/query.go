package emulator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator/internal/filter"
)

// maxListedPoints is the service's default and greatest page of ListTimeSeries.
const maxListedPoints = 100_000

// A query is a checked ListTimeSeries request.
type query struct {
	text   string
	filter *filter.Filter
	// Points match if their end is in [from, to], in microseconds.
	from, to int64
	// instant is set if the interval has no length, so that only gauges match.
	instant, headers bool
	pageSize         int
	cursor           cursor
}

// A cursor is where a page starts: a series, and the newest end time left in it.
type cursor struct {
	slot int
	end  int64
}

const cursorFormat = "%d_%d"

func (s service) ListTimeSeries(ctx context.Context, req *monitoringpb.ListTimeSeriesRequest) (*monitoringpb.ListTimeSeriesResponse, error) {
	return serve(ctx, s.Server, listTimeSeries, req.GetName(), "", func(c *call, _ string) (*monitoringpb.ListTimeSeriesResponse, error) {
		q, err := parseQuery(req)
		if err != nil {
			return nil, err
		}
		return s.list(c.project, q)
	})
}

func parseQuery(req *monitoringpb.ListTimeSeriesRequest) (*query, error) {
	start, end := req.GetInterval().GetStartTime(), req.GetInterval().GetEndTime()
	if !start.IsValid() {
		start = end
	}
	switch {
	case proto.Size(req.GetAggregation()) > 0 || proto.Size(req.GetSecondaryAggregation()) > 0:
		return nil, unimplemented("aggregation")
	case req.GetOrderBy() != "":
		return nil, unimplemented("orderBy")
	case req.GetFilter() == "":
		return nil, invalidArgument("Request was missing field filter.")
	case end == nil:
		return nil, invalidArgument("Request was missing field interval.endTime.")
	case !end.IsValid():
		return nil, invalidArgument("Field interval.endTime had an invalid value: It is not a valid time.")
	case start.AsTime().After(end.AsTime()):
		return nil, invalidArgument("Field interval.startTime had an invalid value: The start time must not be later than the end time.")
	}

	q := &query{
		text: req.GetFilter(), from: start.AsTime().UnixMicro(), to: end.AsTime().UnixMicro(),
		headers:  req.GetView() == monitoringpb.ListTimeSeriesRequest_HEADERS,
		pageSize: pageSize(req.GetPageSize(), maxListedPoints), cursor: cursor{end: math.MaxInt64},
	}
	if q.instant = q.from == q.to; !q.instant {
		q.from++ // an interval that is read leaves out its start
	}
	if token := req.GetPageToken(); token != "" {
		_, err := fmt.Sscanf(token, cursorFormat, &q.cursor.slot, &q.cursor.end)
		if err != nil || q.cursor.slot < 0 || token != fmt.Sprintf(cursorFormat, q.cursor.slot, q.cursor.end) {
			return nil, errPageToken
		}
	}
	var err error
	if q.filter, err = parseFilter(q.text); err == nil && !slices.Contains(q.filter.Selectors(), filter.MetricType) {
		err = filterError(q.text, "The filter must specify a single metric type.")
	}
	return q, err
}

// list needs s.mu.
func (s *Server) list(project string, q *query) (*monitoringpb.ListTimeSeriesResponse, error) {
	var types []string
	for _, m := range s.store.Metrics() {
		if m.Project == project && q.filter.MayMatch(project, m.Type) {
			types = append(types, m.Type)
		}
	}
	if len(types) > 1 {
		return nil, filterError(q.text, "The filter matches more than one metric, and a request is limited to a single one.")
	}

	resp, room := &monitoringpb.ListTimeSeriesResponse{}, q.pageSize
	for stored := range s.store.All(project, q.cursor.slot) {
		if !slices.Contains(types, stored.Type) {
			continue
		}
		ts := stored.Header()
		if !q.selects(project, ts) {
			continue
		}
		to, limit := q.to, room+1 // one more point shows whether there is another page
		if stored.Slot == q.cursor.slot {
			to = min(to, q.cursor.end)
		}
		if q.headers {
			limit = 1
		}
		points := stored.Points(q.from, to, limit)
		taken := min(room, len(points))
		if room -= taken; taken > 0 {
			if !q.headers {
				ts.Points = points[:taken]
			}
			resp.TimeSeries = append(resp.TimeSeries, ts)
		}
		if taken < len(points) {
			resp.NextPageToken = fmt.Sprintf(cursorFormat, stored.Slot, points[taken].GetInterval().GetEndTime().AsTime().UnixMicro())
			break
		}
	}
	return resp, nil
}

func (q *query) selects(project string, ts *monitoringpb.TimeSeries) bool {
	return (!q.instant || ts.GetMetricKind() == metric.MetricDescriptor_GAUGE) && q.filter.Match(&filter.Subject{
		Project:    project,
		MetricType: ts.GetMetric().GetType(), MetricLabels: ts.GetMetric().GetLabels(),
		ResourceType: ts.GetResource().GetType(), ResourceLabels: ts.GetResource().GetLabels(),
	})
}

func parseFilter(text string) (*filter.Filter, error) {
	f, err := filter.Parse(text)
	if unsupported, ok := errors.AsType[*filter.UnsupportedError](err); ok {
		return nil, unimplemented(unsupported.What)
	}
	if err != nil {
		return nil, filterError(text, err.Error())
	}
	return f, nil
}

func filterError(text, explanation string) error {
	return status.Errorf(codes.InvalidArgument, "Field filter had an invalid value of %.500q: %s", text, explanation)
}

func invalidArgument(message string) error { return status.Error(codes.InvalidArgument, message) }

var errPageToken = invalidArgument("Field pageToken had an invalid value: It was not returned by this method.")

func pageSize(asked int32, most int) int {
	if asked <= 0 {
		return most
	}
	return min(int(asked), most)
}
