package query

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator/internal/query/filter"
	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/rule"
)

// A Source is the data of one project.
type Source struct {
	Project string
	Store   *store.Store
	// Lock guards Store. A query holds it for short steps, and never while a filter
	// runs, so a slow filter does not delay a write.
	Lock sync.Locker
	// Descriptor returns a metric's descriptor, or nil. It is called without Lock.
	Descriptor func(metricType string) *metric.MetricDescriptor
}

// maxListedPoints is the service's default and greatest page of ListTimeSeries.
const maxListedPoints = 100_000

// A seriesQuery is a checked ListTimeSeries request.
type seriesQuery struct {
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

// TimeSeries answers ListTimeSeries.
func (s Source) TimeSeries(ctx context.Context, req *monitoringpb.ListTimeSeriesRequest) (*monitoringpb.ListTimeSeriesResponse, error) {
	q, err := parseSeriesQuery(ctx, req)
	if err != nil {
		return nil, err
	}
	metricType, err := s.selectMetric(ctx, q)
	if err != nil {
		return nil, err
	}
	resp := &monitoringpb.ListTimeSeriesResponse{}
	if metricType == "" {
		return resp, nil
	}
	unit, room := s.Descriptor(metricType).GetUnit(), q.pageSize
	for slot := q.cursor.slot; resp.NextPageToken == ""; slot++ {
		view, ts := s.next(metricType, slot)
		if ts == nil {
			break
		}
		slot, ts.Unit = view.Slot, unit
		selected := q.selects(s.Project, ts)
		if err := ended(ctx); err != nil {
			return nil, err
		}
		if selected {
			room -= s.addToPage(resp, q, view, ts, room)
		}
	}
	if resp.TimeSeries != nil {
		resp.Unit = unit
	}
	return resp, nil
}

// selectMetric returns the one metric with points that the filter can match, or "".
func (s Source) selectMetric(ctx context.Context, q *seriesQuery) (string, error) {
	var held []string
	s.Lock.Lock()
	for _, m := range s.Store.Metrics() {
		if m.Project == s.Project {
			held = append(held, m.Type)
		}
	}
	s.Lock.Unlock()

	excluded := func(metricType string) bool { return ctx.Err() != nil || !q.filter.MayMatch(s.Project, metricType) }
	held, named := slices.DeleteFunc(held, excluded), slices.DeleteFunc(q.filter.MetricTypes(), excluded)
	switch {
	case ctx.Err() != nil:
		return "", ended(ctx)
	case len(held) > 1:
		return "", filterError(q.text, "The filter matches more than one metric, and a request is limited to a single one.")
	case len(held) == 1:
		return held[0], nil
	case len(named) > 0 && !slices.ContainsFunc(named, s.mayExist):
		return "", status.Errorf(codes.NotFound, "Cannot find metric(s) that match type = %.1000q. "+
			"If a metric was created recently, it could take up to 10 minutes to become available. Please try again soon.", named[0])
	}
	return "", nil
}

// mayExist is true of every metric in Google's own domains, since the emulator has no list of them.
func (s Source) mayExist(metricType string) bool {
	domain := rule.DomainOf(metricType)
	return domain != rule.Foreign && !domain.UserDefined() || s.Descriptor(metricType) != nil
}

// next returns the metric's first series from a slot on, and its header. The header is nil
// if there is none.
func (s Source) next(metricType string, from int) (store.Series, *monitoringpb.TimeSeries) {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	for view := range s.Store.All(s.Project, from) {
		if view.Type == metricType {
			return view, view.Header()
		}
	}
	return store.Series{}, nil
}

// addToPage adds a series' points to a page that has room for so many, and returns how many
// it added. If some are left over, it sets the page's token.
func (s Source) addToPage(page *monitoringpb.ListTimeSeriesResponse, q *seriesQuery, view store.Series, ts *monitoringpb.TimeSeries, room int) int {
	to, limit := q.to, room+1 // one more point shows whether there is another page
	if view.Slot == q.cursor.slot {
		to = min(to, q.cursor.end)
	}
	if q.headers {
		limit = 1
	}
	s.Lock.Lock()
	points := view.Points(q.from, to, limit)
	s.Lock.Unlock()

	taken := min(room, len(points))
	if taken > 0 {
		if !q.headers {
			ts.Points = points[:taken]
		}
		page.TimeSeries = append(page.TimeSeries, ts)
	}
	if taken < len(points) {
		page.NextPageToken = fmt.Sprintf(cursorFormat, view.Slot, points[taken].GetInterval().GetEndTime().AsTime().UnixMicro())
	}
	return taken
}

func parseSeriesQuery(ctx context.Context, req *monitoringpb.ListTimeSeriesRequest) (*seriesQuery, error) {
	start, end := req.GetInterval().GetStartTime(), req.GetInterval().GetEndTime()
	if !start.IsValid() {
		start = end
	}
	switch {
	case proto.Size(req.GetAggregation()) > 0 || proto.Size(req.GetSecondaryAggregation()) > 0:
		return nil, Unimplemented("aggregation")
	case req.GetOrderBy() != "":
		return nil, Unimplemented("orderBy")
	case req.GetFilter() == "":
		return nil, invalidArgument("Request was missing field filter.")
	case end == nil:
		return nil, invalidArgument("Request was missing field interval.endTime.")
	case !end.IsValid():
		return nil, invalidArgument("Field interval.endTime had an invalid value: It is not a valid time.")
	case start.AsTime().After(end.AsTime()):
		return nil, invalidArgument("Field interval.startTime had an invalid value: The start time must not be later than the end time.")
	}

	q := &seriesQuery{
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
	if q.filter, err = parseFilter(ctx, q.text); err == nil && !slices.Contains(q.filter.Selectors(), filter.MetricType) {
		err = filterError(q.text, "The filter must specify a single metric type.")
	}
	return q, err
}

func (q *seriesQuery) selects(project string, ts *monitoringpb.TimeSeries) bool {
	return (!q.instant || ts.GetMetricKind() == metric.MetricDescriptor_GAUGE) && q.filter.Match(&filter.Subject{
		Project:    project,
		MetricType: ts.GetMetric().GetType(), MetricLabels: ts.GetMetric().GetLabels(),
		ResourceType: ts.GetResource().GetType(), ResourceLabels: ts.GetResource().GetLabels(),
	})
}
