// Package work builds the series that the measurements send: those of a fleet of
// pods, each of which reports the same metrics.
package work

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strconv"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

const (
	// Project is the id of the project that everything is written to.
	Project = "demo-project"
	// RequestSize is the most series that the service takes in a request.
	RequestSize = 200
	// PerPod is how many series each pod has.
	PerPod = metrics * routes

	metrics = 40
	routes  = 10
)

// Mix says how many metrics in ten are distributions. The rest are gauges and counters.
type Mix struct {
	Name          string
	Distributions int
}

// The two mixes.
var (
	Scalars = Mix{"scalars", 0}
	Mixed   = Mix{"30% distributions", 3}
)

// Series returns series number i, with one point. It shares no message or map with any other.
func (m Mix) Series(i int, start, end time.Time) *monitoringpb.TimeSeries {
	pod, name, route := i/PerPod, i%PerPod/routes, i%routes
	point := &monitoringpb.Point{
		Interval: &monitoringpb.TimeInterval{StartTime: timestamppb.New(start), EndTime: timestamppb.New(end)},
		Value:    &monitoringpb.TypedValue{},
	}
	ts := &monitoringpb.TimeSeries{
		Metric: &metric.Metric{
			Type: fmt.Sprintf("workload.googleapis.com/checkout_server_metric_%02d", name),
			Labels: map[string]string{
				"id":      strconv.Itoa(i),
				"method":  []string{"GET", "POST", "PUT"}[route%3],
				"route":   fmt.Sprintf("/api/v1/carts/{cart}/step%d", route),
				"status":  strconv.Itoa(200 + 100*(route%4)),
				"version": fmt.Sprintf("v1.%d.0", 20+pod%3),
			},
		},
		Resource: &monitoredres.MonitoredResource{Type: "k8s_container", Labels: map[string]string{
			"project_id":     Project,
			"location":       "us-central1-" + string(rune('a'+pod%3)),
			"cluster_name":   fmt.Sprintf("production-%d", pod%3),
			"namespace_name": fmt.Sprintf("shop-%d", pod%10),
			"pod_name":       fmt.Sprintf("checkout-7d9f8b6c5d-%05x", pod),
			"container_name": fmt.Sprintf("server-%d", pod%2),
		}},
		MetricKind: metric.MetricDescriptor_CUMULATIVE,
		Points:     []*monitoringpb.Point{point},
	}
	switch {
	case name%10 < m.Distributions:
		ts.ValueType = metric.MetricDescriptor_DISTRIBUTION
		point.Value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: histogram(i)}
	case name%2 == 0:
		ts.ValueType = metric.MetricDescriptor_INT64
		point.Value.Value = &monitoringpb.TypedValue_Int64Value{Int64Value: int64(i + 1)}
	default:
		ts.MetricKind, ts.ValueType = metric.MetricDescriptor_GAUGE, metric.MetricDescriptor_DOUBLE
		point.Interval.StartTime = nil
		point.Value.Value = &monitoringpb.TypedValue_DoubleValue{DoubleValue: float64(i) + 0.25}
	}
	return ts
}

// Name is the name that an exporter turns back into the series' metric type.
func Name(ts *monitoringpb.TimeSeries) string { return path.Base(ts.Metric.Type) }

// histogram has the 16 buckets that OpenTelemetry gives a histogram by default.
func histogram(seed int) *distribution.Distribution {
	bounds := []float64{0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000}
	d := &distribution.Distribution{
		Mean:         1024,
		BucketCounts: make([]int64, len(bounds)+1),
		BucketOptions: &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_ExplicitBuckets{
			ExplicitBuckets: &distribution.Distribution_BucketOptions_Explicit{Bounds: bounds},
		}},
	}
	for b := 1; b < len(d.BucketCounts); b++ {
		d.BucketCounts[b] = int64(1 + (seed+b*37)%200)
		d.Count += d.BucketCounts[b]
	}
	return d
}

// Fleet returns the first n series in a fixed random order, so that neighbours
// seldom share a pod or a metric.
func (m Mix) Fleet(n int, start, end time.Time) []*monitoringpb.TimeSeries {
	all := make([]*monitoringpb.TimeSeries, n)
	for at, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		all[at] = m.Series(i, start, end)
	}
	return all
}

// Advance moves the end time of every point forward by whole seconds, in place.
func Advance(series []*monitoringpb.TimeSeries, by time.Duration) {
	for _, ts := range series {
		ts.Points[0].Interval.EndTime.Seconds += int64(by / time.Second)
	}
}

// Later returns a copy of the series, advanced by whole seconds.
func Later(series []*monitoringpb.TimeSeries, by time.Duration) []*monitoringpb.TimeSeries {
	copies := make([]*monitoringpb.TimeSeries, len(series))
	for i, ts := range series {
		copies[i] = proto.CloneOf(ts)
	}
	Advance(copies, by)
	return copies
}

// Request returns one request that holds the series.
func Request(series ...*monitoringpb.TimeSeries) *monitoringpb.CreateTimeSeriesRequest {
	return &monitoringpb.CreateTimeSeriesRequest{Name: "projects/" + Project, TimeSeries: series}
}

// Requests splits the series into full requests.
func Requests(series []*monitoringpb.TimeSeries) []*monitoringpb.CreateTimeSeriesRequest {
	var all []*monitoringpb.CreateTimeSeriesRequest
	for chunk := range slices.Chunk(series, RequestSize) {
		all = append(all, Request(chunk...))
	}
	return all
}

// ByPod groups series by their resource.
func ByPod(series []*monitoringpb.TimeSeries) [][]*monitoringpb.TimeSeries {
	return group(series, func(ts *monitoringpb.TimeSeries) string { return ts.Resource.Labels["pod_name"] })
}

// ByMetric groups series by their metric type.
func ByMetric(series []*monitoringpb.TimeSeries) [][]*monitoringpb.TimeSeries {
	return group(series, func(ts *monitoringpb.TimeSeries) string { return ts.Metric.Type })
}

// ByID groups the entries that are one series.
func ByID(series []*monitoringpb.TimeSeries) [][]*monitoringpb.TimeSeries {
	return group(series, id)
}

func id(ts *monitoringpb.TimeSeries) string { return ts.Metric.Labels["id"] }

// group keeps the input order, both of the groups and within each group.
func group(series []*monitoringpb.TimeSeries, key func(*monitoringpb.TimeSeries) string) [][]*monitoringpb.TimeSeries {
	var groups [][]*monitoringpb.TimeSeries
	index := map[string]int{}
	for _, ts := range series {
		at, seen := index[key(ts)]
		if !seen {
			at, index[key(ts)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], ts)
	}
	return groups
}
