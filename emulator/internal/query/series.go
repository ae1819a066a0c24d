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
	p := &page{query: q, room: q.pageSize, resp: &monitoringpb.ListTimeSeriesResponse{}}
	if metricType == "" {
		return p.resp, nil
	}
	p.unit = s.Descriptor(metricType).GetUnit()
	for slot := q.cursor.slot; !p.full(); {
		found := s.candidates(metricType, slot)
		if len(found) == 0 {
			break
		}
		slot = found[len(found)-1].Slot + 1
		found = slices.DeleteFunc(found, func(c candidate) bool { return ctx.Err() != nil || !q.selects(s.Project, c.header) })
		if err := ended(ctx); err != nil {
			return nil, err
		}
		s.Lock.Lock()
		for i := 0; i < len(found) && !p.full(); i++ {
			p.add(found[i])
		}
		s.Lock.Unlock()
	}
	return p.resp, nil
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

// A candidate is a series with the copy of its labels that the filter reads.
type candidate struct {
	store.Series
	header *monitoringpb.TimeSeries
}

// seriesPerStep is how many series a query reads each time that it takes the lock.
const seriesPerStep = 256

// candidates returns the metric's next few series, from a slot on.
func (s Source) candidates(metricType string, from int) (found []candidate) {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	for stored := range s.Store.All(s.Project, from) {
		if len(found) == seriesPerStep {
			break
		}
		if stored.Type == metricType {
			found = append(found, candidate{stored, stored.Header()})
		}
	}
	return found
}

// A page is a response that is being filled.
type page struct {
	query *seriesQuery
	unit  string
	// room is how many more points fit.
	room int
	resp *monitoringpb.ListTimeSeriesResponse
}

func (p *page) full() bool { return p.resp.NextPageToken != "" }

// add adds a series' points. If some do not fit, it sets the token of the next page.
// It needs the store's lock.
func (p *page) add(c candidate) {
	q := p.query
	to, limit := q.to, p.room+1 // one more point shows whether there is another page
	if c.Slot == q.cursor.slot {
		to = min(to, q.cursor.end)
	}
	if q.headers {
		limit = 1
	}
	points := c.Points(q.from, to, limit)
	taken := min(p.room, len(points))
	if p.room -= taken; taken > 0 {
		if !q.headers {
			c.header.Points = points[:taken]
		}
		c.header.Unit, p.resp.Unit = p.unit, p.unit
		p.resp.TimeSeries = append(p.resp.TimeSeries, c.header)
	}
	if taken < len(points) {
		p.resp.NextPageToken = fmt.Sprintf(cursorFormat, c.Slot, points[taken].GetInterval().GetEndTime().AsTime().UnixMicro())
	}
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
