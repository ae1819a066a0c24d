package emulator_test

import (
	"iter"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/label"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

const (
	level = "custom.googleapis.com/shop/level"
	total = "custom.googleapis.com/shop/total"
)

type listRequest = monitoringpb.ListTimeSeriesRequest

func levels(start, end time.Time) *listRequest {
	return &listRequest{
		Name: fixture.Name, Filter: `metric.type = "` + level + `"`,
		Interval: &monitoringpb.TimeInterval{StartTime: timestamppb.New(start), EndTime: timestamppb.New(end)},
	}
}

func collect[T any](all iter.Seq2[T, error]) (items []T, _ error) {
	for item, err := range all {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func (r *rig) list(req *listRequest) ([]*monitoringpb.TimeSeries, error) {
	return collect(r.client.ListTimeSeries(r.t.Context(), req).All())
}

// stocked holds gauges 0 to 2, and a counter, at 30, 20 and 10 s ago. A gauge's value
// is 100 times its id plus that age.
func stocked(t *testing.T) *rig {
	r := start(t, emulator.Config{})
	for _, age := range []int{30, 20, 10} {
		series := []*monitoringpb.TimeSeries{fixture.Counter(0, ago(99), ago(age), int64(age))}
		for id := range 3 {
			series = append(series, fixture.Gauge(id, ago(age), int64(100*id+age)))
		}
		require.NoError(t, r.write(series...))
	}
	return r
}

func TestListTimeSeries(t *testing.T) {
	r := stocked(t)
	for name, test := range map[string]struct {
		change func(*listRequest)
		want   [][]int64
	}{
		"newest first": {func(*listRequest) {}, [][]int64{{10, 20, 30}, {110, 120, 130}, {210, 220, 230}}},
		"by label":     {func(q *listRequest) { q.Filter += ` AND metric.labels.id = "1" AND resource.labels.job = "till"` }, [][]int64{{110, 120, 130}}},
		"the start is left out": {
			func(q *listRequest) { q.Interval = levels(ago(30), ago(20)).Interval }, [][]int64{{20}, {120}, {220}},
		},
		"a missing start is the end": {
			func(q *listRequest) { q.Interval = &monitoringpb.TimeInterval{EndTime: timestamppb.New(ago(20))} }, [][]int64{{20}, {120}, {220}},
		},
		"and then no counter matches": {func(q *listRequest) {
			q.Filter, q.Interval = `metric.type = "`+total+`"`, &monitoringpb.TimeInterval{EndTime: timestamppb.New(ago(20))}
		}, nil},
		"a counter":        {func(q *listRequest) { q.Filter = `metric.type = ends_with("total")` }, [][]int64{{10, 20, 30}}},
		"pages of points":  {func(q *listRequest) { q.PageSize = 4 }, [][]int64{{10, 20, 30}, {110}, {120, 130}, {210, 220}, {230}}},
		"pages that fit":   {func(q *listRequest) { q.PageSize = 3 }, [][]int64{{10, 20, 30}, {110, 120, 130}, {210, 220, 230}}},
		"pages of headers": {func(q *listRequest) { q.PageSize, q.View = 2, monitoringpb.ListTimeSeriesRequest_HEADERS }, [][]int64{nil, nil, nil}},
	} {
		req := levels(ago(60), now)
		test.change(req)
		series, err := r.list(req)
		require.NoError(t, err, name)
		var got [][]int64
		for _, ts := range series {
			var values []int64
			for _, p := range ts.GetPoints() {
				values = append(values, p.GetValue().GetInt64Value())
			}
			got = append(got, values)
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestListTimeSeriesErrors(t *testing.T) {
	r := stocked(t)
	for code, tests := range map[codes.Code]map[string]func(*listRequest){
		codes.InvalidArgument: {
			"Request was missing field filter":                    func(q *listRequest) { q.Filter = "" },
			`Field filter had an invalid value of "metric.type="`: func(q *listRequest) { q.Filter = "metric.type=" },
			"must specify a single metric type":                   func(q *listRequest) { q.Filter = `resource.type = "generic_task"` },
			"matches more than one metric":                        func(q *listRequest) { q.Filter = `metric.type = starts_with("custom")` },
			"Request was missing field interval.endTime":          func(q *listRequest) { q.Interval = nil },
			"Field interval.endTime had an invalid value":         func(q *listRequest) { q.Interval.EndTime.Nanos = -1 },
			"must not be later than the end":                      func(q *listRequest) { q.Interval = levels(now, ago(1)).Interval },
			"Field pageToken":                                     func(q *listRequest) { q.PageToken = "-1_0" },
			"not returned by this method":                         func(q *listRequest) { q.PageToken = "0_0junk" },
			"Field name":                                          func(q *listRequest) { q.Name = "demo-project" },
		},
		codes.Unimplemented: {
			"aggregation": func(q *listRequest) {
				q.Aggregation = &monitoringpb.Aggregation{PerSeriesAligner: monitoringpb.Aggregation_ALIGN_RATE}
			},
			"orderBy":  func(q *listRequest) { q.OrderBy = "x" },
			"group.id": func(q *listRequest) { q.Filter += ` group.id = "1"` },
			"folder":   func(q *listRequest) { q.Name = "folders/1" },
		},
	} {
		for want, change := range tests {
			req := levels(ago(60), now)
			change(req)
			// The iterator would send its own page token.
			_, err := monitoringpb.NewMetricServiceClient(r.client.Connection()).ListTimeSeries(t.Context(), req) //nolint:staticcheck // there is one connection
			assert.Equal(t, code, status.Code(err), want)
			assert.ErrorContains(t, err, want)
		}
	}
	assert.Empty(t, r.Findings(), "a query is no write")
}

func TestOtherServicesAreUnimplemented(t *testing.T) {
	conn := start(t, emulator.Config{}).client.Connection() //nolint:staticcheck // there is one connection
	_, err := monitoringpb.NewGroupServiceClient(conn).ListGroups(t.Context(), &monitoringpb.ListGroupsRequest{})
	assert.Equal(t, codes.Unimplemented, status.Code(err))
	assert.ErrorContains(t, err, "GroupService/ListGroups")
}

func descriptor(name string) *metric.MetricDescriptor {
	return &metric.MetricDescriptor{
		Type: "custom.googleapis.com/shop/" + name, Unit: "By", Labels: []*label.LabelDescriptor{{Key: "id"}},
		MetricKind: metric.MetricDescriptor_GAUGE, ValueType: metric.MetricDescriptor_DOUBLE,
	}
}

func TestDescriptorLifeCycle(t *testing.T) {
	r, ctx, name := start(t, emulator.Config{}), t.Context(), fixture.Name+"/metricDescriptors/"+level
	create := func(d *metric.MetricDescriptor) (*metric.MetricDescriptor, error) {
		return r.client.CreateMetricDescriptor(ctx, &monitoringpb.CreateMetricDescriptorRequest{Name: fixture.Name, MetricDescriptor: d})
	}
	get := func() (*metric.MetricDescriptor, error) {
		return r.client.GetMetricDescriptor(ctx, &monitoringpb.GetMetricDescriptorRequest{Name: name})
	}
	remove := func(name string) error {
		return r.client.DeleteMetricDescriptor(ctx, &monitoringpb.DeleteMetricDescriptorRequest{Name: name})
	}
	_, err := get()
	assert.Equal(t, codes.NotFound, status.Code(err))
	assert.Equal(t, codes.NotFound, status.Code(remove(name)))
	assert.Equal(t, codes.InvalidArgument, status.Code(remove(fixture.Name+"/metricDescriptors/agent.googleapis.com/cpu")))

	require.NoError(t, r.write(fixture.Gauge(1, now, 1)))
	made, err := get()
	require.NoError(t, err)
	assert.Equal(t, metric.MetricDescriptor_INT64, made.GetValueType())
	assert.Equal(t, "id", made.GetLabels()[0].GetKey())
	_, err = create(descriptor("level"))
	assert.Equal(t, codes.AlreadyExists, status.Code(err))

	require.NoError(t, remove(name))
	assert.Empty(t, r.values())
	declared, err := create(descriptor("level"))
	require.NoError(t, err)
	assert.Equal(t, []string{name, "By"}, []string{declared.GetName(), declared.GetUnit()})
	assert.Contains(t, named(r.refusal(fixture.Gauge(1, now, 1))), "value-type-mismatch")

	_, err = create(nil)
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.Equal(t, []validate.Rule{"value-type-mismatch", "value-type-mismatch", "descriptor-invalid"}, r.rules())
}

func TestListMetricDescriptors(t *testing.T) {
	r := start(t, emulator.Config{Validate: validate.Config{Descriptors: []*metric.MetricDescriptor{descriptor("z"), descriptor("a")}}})
	require.NoError(t, r.write(fixture.Gauge(1, now, 1), fixture.Counter(1, ago(9), now, 1)))
	list := func(filter string) (types []string, _ error) {
		req := &monitoringpb.ListMetricDescriptorsRequest{Name: fixture.Name, Filter: filter, PageSize: 2}
		all, err := collect(r.client.ListMetricDescriptors(t.Context(), req).All())
		for _, d := range all {
			types = append(types, d.GetType())
		}
		return types, err
	}
	types, err := list(`metric.type != ends_with("/z")`)
	require.NoError(t, err)
	assert.Equal(t, []string{"custom.googleapis.com/shop/a", level, total}, types)
	_, err = list(`resource.type = "global"`)
	assert.Equal(t, codes.Unimplemented, status.Code(err))
}

func TestResourceDescriptors(t *testing.T) {
	r := start(t, emulator.Config{})
	all, err := collect(r.client.ListMonitoredResourceDescriptors(t.Context(), &monitoringpb.ListMonitoredResourceDescriptorsRequest{
		Name: fixture.Name, Filter: `resource.type = starts_with("generic_")`, PageSize: 1,
	}).All())
	require.NoError(t, err)
	require.Len(t, all, 2)

	task, err := r.client.GetMonitoredResourceDescriptor(t.Context(), &monitoringpb.GetMonitoredResourceDescriptorRequest{Name: all[1].GetName()})
	require.NoError(t, err)
	assert.Equal(t, "generic_task", task.GetType())
	assert.Len(t, task.GetLabels(), 5)
	_, err = r.client.GetMonitoredResourceDescriptor(t.Context(), &monitoringpb.GetMonitoredResourceDescriptorRequest{Name: all[1].GetName() + "s"})
	assert.Equal(t, codes.NotFound, status.Code(err))
}
