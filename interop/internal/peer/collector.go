package peer

import (
	"context"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/googlecloudexporter"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/googlemanagedprometheusexporter"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/interop/internal/work"
)

// noQueue makes ConsumeMetrics wait for its calls. The queue retries nothing.
var noQueue = configoptional.None[exporterhelper.QueueBatchConfig]()

// Collector is the OpenTelemetry Collector's googlecloudexporter, made by its factory.
var Collector = Peer{"googlecloudexporter", func(ctx context.Context, s Settings) (*Client, error) {
	factory := googlecloudexporter.NewFactory()
	cfg := factory.CreateDefaultConfig().(*googlecloudexporter.Config)
	cfg.QueueSettings = noQueue
	cfg.Config.ProjectID = work.Project
	metrics := &cfg.Config.MetricConfig
	metrics.ClientConfig.GetClientOptions = func() []option.ClientOption { return s.Options }
	if s.Lean {
		metrics.SkipCreateMetricDescriptor, metrics.CumulativeNormalization = true, false
	}
	return startCollector(ctx, factory, cfg)
}}

// Prometheus is the Collector's googlemanagedprometheusexporter, made by its factory.
var Prometheus = Peer{"googlemanagedprometheusexporter", func(ctx context.Context, s Settings) (*Client, error) {
	factory := googlemanagedprometheusexporter.NewFactory()
	cfg := factory.CreateDefaultConfig().(*googlemanagedprometheusexporter.Config)
	cfg.QueueSettings = noQueue
	cfg.GMPConfig.ProjectID = work.Project
	cfg.GMPConfig.MetricConfig.ClientConfig.GetClientOptions = func() []option.ClientOption { return s.Options }
	return startCollector(ctx, factory, cfg)
}}

func startCollector(ctx context.Context, factory exporter.Factory, cfg component.Config) (*Client, error) {
	exp, err := factory.CreateMetrics(ctx, exporter.Settings{
		ID:                component.NewID(factory.Type()),
		TelemetrySettings: componenttest.NewNopTelemetrySettings(),
		BuildInfo:         component.NewDefaultBuildInfo(),
	}, cfg)
	if err != nil {
		return nil, err
	}
	if err := exp.Start(ctx, componenttest.NewNopHost()); err != nil {
		return nil, err
	}
	return &Client{
		Prepare: func(series []*monitoringpb.TimeSeries) Send {
			input := CollectorMetrics(series)
			return func(ctx context.Context) error { return exp.ConsumeMetrics(ctx, input) }
		},
		Close: exp.Shutdown,
	}, nil
}

// CollectorMetrics returns series from package work as a Collector's pipeline holds them.
func CollectorMetrics(series []*monitoringpb.TimeSeries) pmetric.Metrics {
	all := pmetric.NewMetrics()
	for _, pod := range work.ByPod(series) {
		resource := all.ResourceMetrics().AppendEmpty()
		putAll(resource.Resource().Attributes(), resourceAttributes(pod[0]))
		metrics := resource.ScopeMetrics().AppendEmpty().Metrics()
		for _, same := range work.ByMetric(pod) {
			fillMetric(metrics.AppendEmpty(), same)
		}
	}
	return all
}

func fillMetric(m pmetric.Metric, series []*monitoringpb.TimeSeries) {
	m.SetName(work.Name(series[0]))
	switch series[0].ValueType {
	case metric.MetricDescriptor_DISTRIBUTION:
		m.SetEmptyHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		for _, ts := range series {
			p := m.Histogram().DataPoints().AppendEmpty()
			d := fillPoint(p, ts).GetDistributionValue()
			p.SetCount(uint64(d.Count))
			p.SetSum(d.Mean * float64(d.Count))
			p.ExplicitBounds().FromRaw(d.BucketOptions.GetExplicitBuckets().Bounds)
			p.BucketCounts().FromRaw(unsigned(d.BucketCounts))
		}
	case metric.MetricDescriptor_INT64:
		m.SetEmptySum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		m.Sum().SetIsMonotonic(true)
		for _, ts := range series {
			p := m.Sum().DataPoints().AppendEmpty()
			p.SetIntValue(fillPoint(p, ts).GetInt64Value())
		}
	default:
		m.SetEmptyGauge()
		for _, ts := range series {
			p := m.Gauge().DataPoints().AppendEmpty()
			p.SetDoubleValue(fillPoint(p, ts).GetDoubleValue())
		}
	}
}

type dataPoint interface {
	Attributes() pcommon.Map
	SetStartTimestamp(pcommon.Timestamp)
	SetTimestamp(pcommon.Timestamp)
}

// fillPoint copies labels and times, and returns the value for the caller to copy.
func fillPoint(p dataPoint, ts *monitoringpb.TimeSeries) *monitoringpb.TypedValue {
	from := ts.Points[0]
	putAll(p.Attributes(), ts.Metric.Labels)
	p.SetStartTimestamp(pcommon.NewTimestampFromTime(from.Interval.StartTime.AsTime()))
	p.SetTimestamp(pcommon.NewTimestampFromTime(from.Interval.EndTime.AsTime()))
	return from.Value
}

func putAll(to pcommon.Map, from map[string]string) {
	for key, value := range from {
		to.PutStr(key, value)
	}
}
