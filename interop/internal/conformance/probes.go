package conformance

import (
	"fmt"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/rule"
)

const (
	customDomain     = "custom.googleapis.com"
	prometheusDomain = "prometheus.googleapis.com"
	// clockMargin keeps a probe of the service's clock on its side of the limit, despite skew and delay.
	clockMargin = 30 * time.Second
)

var limits = rule.DefaultLimits()

// notProbed says why a rule that tsgate checks has no probe.
var notProbed = map[rule.ID]string{
	rule.InvalidUTF8:       "the client refuses to send it",
	rule.ProjectMissing:    "it is a rule of OTLP",
	rule.SummaryQuantiles:  "it is a rule of OTLP",
	rule.SeriesCardinality: "reaching it would cost money",
	rule.DescriptorQuota:   "reaching it would block the project's own metrics",
	rule.DescriptorRate:    "reaching it would block the project's own metrics",
}

// probes builds each rule's two probes. The limits are those of the lenient profile.
// Where a rule has no number, the probe at the limit is the nearest valid request.
var probes = map[rule.ID]func(builder) calls{
	rule.RequestName: func(b builder) calls {
		request := b.write(b.gauge(0))
		request.Name = pick(b, request.Name, b.project)
		return calls{request}
	},
	rule.RequestEmpty: func(b builder) calls { return calls{pick(b, b.write(b.gauge(0)), b.write())} },
	rule.RequestSize: func(b builder) calls {
		all := make([]*timeSeries, b.size(limits.SeriesPerRequest))
		for i := range all {
			all[i] = b.gauge(0)
			all[i].Metric.Labels["i"] = fmt.Sprint(i)
		}
		return calls{b.write(all...)}
	},
	rule.DescriptorInvalid: func(b builder) calls {
		return calls{b.declare(pick(b, metric.MetricDescriptor_INT64, metric.MetricDescriptor_VALUE_TYPE_UNSPECIFIED))}
	},
	rule.SeriesIncomplete: editGauge(func(b builder, ts *timeSeries) { ts.Points = ts.Points[:pick(b, 1, 0)] }),
	rule.SeriesPoints: editGauge(func(b builder, ts *timeSeries) {
		ts.Points = append(ts.Points, b.gauge(60).Points...)[:b.size(1)]
	}),
	rule.SeriesDuplicate: func(b builder) calls {
		twin := b.gauge(0)
		twin.Resource.Labels["task_id"] = pick(b, "1", "0")
		return calls{b.write(b.gauge(0), twin)}
	},

	rule.MetricTypeFormat: editGauge(func(b builder, ts *timeSeries) { ts.Metric.Type += pick(b, "/a.b-c:d", "/a b") }),
	rule.MetricTypeLength: editGauge(func(b builder, ts *timeSeries) {
		ts.Metric.Type += b.text(limits.MetricTypeLength - len(ts.Metric.Type))
	}),
	rule.MetricDomainUnsupported: editGauge(func(b builder, ts *timeSeries) {
		ts.Metric.Type = b.typeIn(pick(b, "workload.googleapis.com", "example.com"))
	}),
	rule.MetricDomainReserved: editGauge(func(b builder, ts *timeSeries) {
		ts.Metric.Type = b.typeIn(pick(b, "external.googleapis.com/user", "pubsub.googleapis.com"))
	}),
	rule.MetricKindUnsupported: func(b builder) calls { return b.inTurn(counterOrDelta(b)) },
	rule.PrometheusDelta: func(b builder) calls {
		ts := counterOrDelta(b)
		ts.Metric.Type = b.typeIn(prometheusDomain) + "/counter"
		ts.Resource = &monitoredres.MonitoredResource{Type: "prometheus_target", Labels: map[string]string{
			"location": "us-central1", "cluster": "", "namespace": "tsgate", "job": "conformance", "instance": "0",
		}}
		return b.inTurn(ts)
	},
	rule.ValueTypeUnsupported: editGauge(func(b builder, ts *timeSeries) {
		ts.Points[0].Value = pick(b, &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_BoolValue{}}, stringValue("a"))
	}),
	rule.MetricKindMismatch: func(b builder) calls {
		return calls{b.declare(metric.MetricDescriptor_INT64), b.write(pick(b, b.gauge(60), b.counter(0, 60)))}
	},
	rule.ValueTypeMismatch: func(b builder) calls {
		return calls{b.declare(pick(b, metric.MetricDescriptor_INT64, metric.MetricDescriptor_DOUBLE)), b.write(b.gauge(0))}
	},

	rule.LabelKeyFormat:   editGauge(func(b builder, ts *timeSeries) { ts.Metric.Labels[pick(b, "A_1", "1_A")] = "v" }),
	rule.LabelKeyLength:   editGauge(func(b builder, ts *timeSeries) { ts.Metric.Labels[b.text(limits.LabelKeyLength)] = "v" }),
	rule.LabelValueLength: editGauge(func(b builder, ts *timeSeries) { ts.Metric.Labels["k"] = b.text(limits.LabelValueLength) }),
	// A custom metric takes no string, so both are refused. The length is checked first, so the words differ.
	rule.StringLength: editGauge(func(b builder, ts *timeSeries) { ts.Points[0].Value = stringValue(b.text(limits.StringLength)) }),
	rule.LabelCount:   editGauge(func(b builder, ts *timeSeries) { ts.Metric.Labels = numberedLabels(b.size(limits.Labels)) }),
	rule.LabelUnknown: func(b builder) calls {
		ts := b.gauge(0)
		ts.Metric.Labels = numberedLabels(b.size(0))
		return calls{b.declare(metric.MetricDescriptor_INT64), b.write(ts)}
	},

	rule.ResourceType: editGauge(func(b builder, ts *timeSeries) { ts.Resource.Type += pick(b, "", "s") }),
	rule.ResourceNotWritable: editGauge(func(b builder, ts *timeSeries) {
		ts.Resource = pick(b, ts.Resource, &monitoredres.MonitoredResource{Type: "cloud_run_revision", Labels: map[string]string{
			"location": "us-central1", "service_name": "tsgate", "configuration_name": "tsgate", "revision_name": "conformance",
		}})
	}),
	rule.ResourceLabelMissing: editGauge(func(b builder, ts *timeSeries) {
		if ts.Resource.Labels["namespace"] = ""; b.past {
			delete(ts.Resource.Labels, "namespace")
		}
	}),
	rule.ResourceLabelUnknown: editGauge(func(b builder, ts *timeSeries) { ts.Resource.Labels[pick(b, "job", "jobs")] = "conformance" }),
	rule.ResourceLocation:     editGauge(func(b builder, ts *timeSeries) { ts.Resource.Labels["location"] = pick(b, "global", "no/where") }),
	// The other project's id is too long to exist. It is a number if the project is, or the two could be one project.
	rule.ResourceProject: editGauge(func(b builder, ts *timeSeries) {
		ts.Resource.Labels["project_id"] = b.project + pick(b, "", strings.Repeat("0", 30))
	}),

	rule.GaugeInterval: editGauge(func(b builder, ts *timeSeries) { ts.Points[0].Interval.StartTime = b.second(pick(b, 0, -1e-6)) }),
	rule.IntervalEmpty: func(b builder) calls { return b.inTurn(b.counter(0, pick(b, 1e-3, 0))) },
	rule.PointFuture: editGauge(func(b builder, ts *timeSeries) {
		ts.Points[0].Interval.EndTime = timestamppb.New(b.now.Add(limits.PointLead + pick(b, -clockMargin, clockMargin)))
	}),
	rule.PointPast: editGauge(func(b builder, ts *timeSeries) {
		ts.Points[0].Interval.EndTime = timestamppb.New(b.now.Add(-limits.PointAge - rule.ObservedExtraAge + pick(b, clockMargin, -clockMargin)))
	}),
	rule.PointOrder: func(b builder) calls { return b.inTurn(b.gauge(60), b.gauge(pick(b, 60.0, 0))) },
	rule.StartOrder: func(b builder) calls { return b.inTurn(b.counter(1, 60), b.counter(pick(b, 1.0, 0), 120)) },
	rule.SamplingPeriod: func(b builder) calls {
		return b.inTurn(b.gauge(0), b.gauge(limits.SamplingPeriod.Seconds()/2-pick(b, 0, 1e-3)))
	},
	rule.IntervalOverlap: func(b builder) calls { return b.inTurn(b.counter(0, 60), b.counter(pick(b, 60.01, 30), 120)) },

	rule.BucketOptions: editHistogram(func(b builder, d *histogram) { d.BucketOptions = bounds(1, pick(b, 1.001, 1)) }),
	// Sources disagree on whether underflow and overflow count. This passes the limit in every reading.
	rule.BucketLimit: editHistogram(func(b builder, d *histogram) {
		list := make([]float64, pick(b, limits.Buckets-1, limits.Buckets+2))
		for i := range list {
			list[i] = float64(i + 1)
		}
		d.BucketOptions, d.BucketCounts = bounds(list...), append(d.BucketCounts, make([]int64, len(list)-2)...)
	}),
	rule.BucketSum:    editHistogram(func(b builder, d *histogram) { d.Count = int64(b.size(2)) }),
	rule.BucketCounts: editHistogram(func(b builder, d *histogram) { d.BucketCounts = []int64{1, 1, 0, 0}[:b.size(3)] }),
	rule.DistributionStats: editHistogram(func(b builder, d *histogram) {
		d.Count, d.BucketCounts, d.Mean = 0, []int64{0, 0, 0}, pick(b, 0.0, 1)
	}),
	rule.ExemplarOrder: editHistogram(func(b builder, d *histogram) {
		d.Exemplars = []*distribution.Distribution_Exemplar{exemplar(b, pick(b, 0.5, 1.5), 0), exemplar(b, pick(b, 1.5, 0.5), 0)}
	}),
	rule.ExemplarAttachments: editHistogram(func(b builder, d *histogram) {
		d.Exemplars = []*distribution.Distribution_Exemplar{exemplar(b, 0.5, b.size(1))}
	}),
	rule.DistributionRange: editHistogram(func(b builder, d *histogram) {
		d.Range = pick(b, nil, &distribution.Distribution_Range{Min: 0.5, Max: 1.5})
	}),
}

func counterOrDelta(b builder) *timeSeries {
	ts := b.counter(0, 60)
	ts.MetricKind = pick(b, metric.MetricDescriptor_CUMULATIVE, metric.MetricDescriptor_DELTA)
	return ts
}

func stringValue(s string) *monitoringpb.TypedValue {
	return &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_StringValue{StringValue: s}}
}

func exemplar(b builder, value float64, attachments int) *distribution.Distribution_Exemplar {
	e := &distribution.Distribution_Exemplar{Value: value, Timestamp: b.second(0)}
	for range attachments {
		e.Attachments = append(e.Attachments, &anypb.Any{TypeUrl: "type.googleapis.com/google.monitoring.v3.DroppedLabels"})
	}
	return e
}
