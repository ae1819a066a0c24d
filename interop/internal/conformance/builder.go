package conformance

import (
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type (
	timeSeries = monitoringpb.TimeSeries
	histogram  = distribution.Distribution
	write      = monitoringpb.CreateTimeSeriesRequest
	declare    = monitoringpb.CreateMetricDescriptorRequest
)

// calls are one probe's requests, each a *write or a *declare. The reply to the last is
// compared, and the others set it up.
type calls []proto.Message

// A builder makes the requests of one probe.
type builder struct {
	project string
	// name is the path of the probe's metric type. No other probe or run has it.
	name string
	// began is the same for all of a probe's requests. Now is when this one is sent.
	began, now time.Time
	// past is set for the probe that breaks the rule.
	past bool
}

// pick returns the value for the probe at the limit, or for the one past it.
func pick[T any](b builder, at, past T) T {
	if b.past {
		return past
	}
	return at
}

// size returns a limit, or one more.
func (b builder) size(limit int) int { return pick(b, limit, limit+1) }

func (b builder) text(limit int) string { return strings.Repeat("x", b.size(limit)) }

func (b builder) typeIn(domain string) string { return domain + "/" + b.name }

func (b builder) write(series ...*timeSeries) *write {
	return &write{Name: "projects/" + b.project, TimeSeries: series}
}

func (b builder) declare(valueType metric.MetricDescriptor_ValueType) *declare {
	return &declare{Name: "projects/" + b.project, MetricDescriptor: &metric.MetricDescriptor{
		Type: b.typeIn(customDomain), MetricKind: metric.MetricDescriptor_GAUGE, ValueType: valueType,
	}}
}

// second returns a time some seconds into the ten minutes before the run.
func (b builder) second(n float64) *timestamppb.Timestamp {
	return timestamppb.New(b.began.Add(time.Duration(n*float64(time.Second)) - 10*time.Minute))
}

// gauge returns a valid series that ends at that second.
func (b builder) gauge(end float64) *timeSeries {
	return &timeSeries{
		Metric: &metric.Metric{Type: b.typeIn(customDomain), Labels: map[string]string{}},
		Resource: &monitoredres.MonitoredResource{Type: "generic_task", Labels: map[string]string{
			"location": "us-central1", "namespace": "tsgate", "job": "conformance", "task_id": "0",
		}},
		MetricKind: metric.MetricDescriptor_GAUGE,
		Points: []*monitoringpb.Point{{
			Interval: &monitoringpb.TimeInterval{EndTime: b.second(end)},
			Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: 1}},
		}},
	}
}

func (b builder) counter(start, end float64) *timeSeries {
	ts := b.gauge(end)
	ts.MetricKind, ts.Points[0].Interval.StartTime = metric.MetricDescriptor_CUMULATIVE, b.second(start)
	return ts
}

// inTurn writes each series in a request of its own.
func (b builder) inTurn(series ...*timeSeries) (list calls) {
	for _, ts := range series {
		list = append(list, b.write(ts))
	}
	return list
}

// editGauge returns a probe that writes one edited gauge.
func editGauge(edit func(builder, *timeSeries)) func(builder) calls {
	return func(b builder) calls {
		ts := b.gauge(0)
		edit(b, ts)
		return b.inTurn(ts)
	}
}

// editHistogram returns a probe that writes one edited distribution, which has three buckets and two values.
func editHistogram(edit func(builder, *histogram)) func(builder) calls {
	return editGauge(func(b builder, ts *timeSeries) {
		d := &histogram{Count: 2, Mean: 1, BucketCounts: []int64{1, 1, 0}, BucketOptions: bounds(1, 2)}
		edit(b, d)
		ts.Points[0].Value.Value = &monitoringpb.TypedValue_DistributionValue{DistributionValue: d}
	})
}

func bounds(list ...float64) *distribution.Distribution_BucketOptions {
	return &distribution.Distribution_BucketOptions{Options: &distribution.Distribution_BucketOptions_ExplicitBuckets{
		ExplicitBuckets: &distribution.Distribution_BucketOptions_Explicit{Bounds: list},
	}}
}

func numberedLabels(n int) map[string]string {
	labels := map[string]string{}
	for i := range n {
		labels[fmt.Sprint("k", i)] = "v"
	}
	return labels
}
