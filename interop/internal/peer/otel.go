//nolint:staticcheck // exporter/metric is deprecated, and still in use
package peer

import (
	"context"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	mexporter "github.com/GoogleCloudPlatform/opentelemetry-operations-go/exporter/metric"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/otelexporter"
)

// OTel is Google's exporter for the OpenTelemetry Go SDK. It takes one resource an export.
var OTel = Peer{"exporter/metric", func(_ context.Context, s Settings) (*Client, error) {
	options := []mexporter.Option{mexporter.WithProjectID(work.Project), mexporter.WithMonitoringClientOptions(s.Options...)}
	if s.Lean {
		options = append(options, mexporter.WithDisableCreateMetricDescriptors())
	}
	exp, err := mexporter.New(options...)
	if err != nil {
		return nil, err
	}
	return sdkClient(exp), nil
}}

// OTelExporter is tsgate's replacement for [OTel].
var OTelExporter = Peer{"otelexporter", func(ctx context.Context, s Settings) (*Client, error) {
	exp, err := otelexporter.New(ctx, otelexporter.Config{Project: work.Project}, s.Options...)
	if err != nil {
		return nil, err
	}
	return sdkClient(exp), nil
}}

func sdkClient(exp sdkmetric.Exporter) *Client {
	return &Client{
		Prepare: func(series []*monitoringpb.TimeSeries) Send {
			var pods []*metricdata.ResourceMetrics
			for _, pod := range work.ByPod(series) {
				pods = append(pods, sdkMetrics(pod))
			}
			return inTurn(pods, func(ctx context.Context, pod *metricdata.ResourceMetrics) error {
				ctx, cancel := context.WithTimeout(ctx, flushTimeout)
				defer cancel()
				return exp.Export(ctx, pod)
			})
		},
		Flush: exp.ForceFlush,
		Close: exp.Shutdown,
	}
}

func sdkMetrics(pod []*monitoringpb.TimeSeries) *metricdata.ResourceMetrics {
	var scope metricdata.ScopeMetrics
	for _, same := range work.ByMetric(pod) {
		scope.Metrics = append(scope.Metrics, metricdata.Metrics{Name: work.Name(same[0]), Data: aggregation(same)})
	}
	return &metricdata.ResourceMetrics{
		Resource:     resource.NewSchemaless(attributes(resourceAttributes(pod[0]))...),
		ScopeMetrics: []metricdata.ScopeMetrics{scope},
	}
}

func aggregation(series []*monitoringpb.TimeSeries) metricdata.Aggregation {
	switch series[0].ValueType {
	case metric.MetricDescriptor_DISTRIBUTION:
		h := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
		for i, p := range numbers(series, (*monitoringpb.TypedValue).GetDoubleValue) {
			d := series[i].Points[0].Value.GetDistributionValue()
			h.DataPoints = append(h.DataPoints, metricdata.HistogramDataPoint[float64]{
				Attributes: p.Attributes, StartTime: p.StartTime, Time: p.Time,
				Count: uint64(d.Count), Sum: d.Mean * float64(d.Count),
				Bounds: d.BucketOptions.GetExplicitBuckets().Bounds, BucketCounts: unsigned(d.BucketCounts),
			})
		}
		return h
	case metric.MetricDescriptor_INT64:
		return metricdata.Sum[int64]{
			Temporality: metricdata.CumulativeTemporality, IsMonotonic: true,
			DataPoints: numbers(series, (*monitoringpb.TypedValue).GetInt64Value),
		}
	default:
		return metricdata.Gauge[float64]{DataPoints: numbers(series, (*monitoringpb.TypedValue).GetDoubleValue)}
	}
}

func numbers[N int64 | float64](series []*monitoringpb.TimeSeries, value func(*monitoringpb.TypedValue) N) []metricdata.DataPoint[N] {
	points := make([]metricdata.DataPoint[N], len(series))
	for i, ts := range series {
		p := ts.Points[0]
		points[i] = metricdata.DataPoint[N]{
			Attributes: attribute.NewSet(attributes(ts.Metric.Labels)...),
			StartTime:  p.Interval.StartTime.AsTime(), Time: p.Interval.EndTime.AsTime(), Value: value(p.Value),
		}
	}
	return points
}

func attributes(labels map[string]string) []attribute.KeyValue {
	all := make([]attribute.KeyValue, 0, len(labels))
	for key, value := range labels {
		all = append(all, attribute.String(key, value))
	}
	return all
}
