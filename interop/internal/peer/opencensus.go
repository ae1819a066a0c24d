package peer

import (
	"context"
	"errors"
	"maps"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"contrib.go.opencensus.io/exporter/stackdriver"
	"go.opencensus.io/metric/metricdata"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/interop/internal/work"
)

// OpenCensus is OpenCensus' Stackdriver exporter. It writes to the global resource,
// and takes one Send at a time.
var OpenCensus = Peer{"OpenCensus stackdriver", func(ctx context.Context, s Settings) (*Client, error) {
	var failed error
	exp, err := stackdriver.NewExporter(stackdriver.Options{
		Context:                 ctx,
		ProjectID:               work.Project,
		Location:                "us-central1-a", // or it asks the metadata server
		MonitoringClientOptions: slices.Clip(s.Options),
		TraceClientOptions:      s.Options, // it makes a trace client even if it exports no span
		Timeout:                 flushTimeout,
		SkipCMD:                 s.Lean,
		BundleCountThreshold:    work.PerPod, // more than there are metrics, so a flush is one bundle
		OnError:                 func(err error) { failed = errors.Join(failed, err) },
	})
	if err != nil {
		return nil, err
	}
	return &Client{
		Prepare: func(series []*monitoringpb.TimeSeries) Send {
			var metrics []*metricdata.Metric
			for _, same := range work.ByMetric(series) {
				metrics = append(metrics, censusMetric(same))
			}
			return func(ctx context.Context) error {
				failed = nil
				err := exp.ExportMetrics(ctx, metrics)
				exp.Flush()
				return errors.Join(err, failed)
			}
		},
		Close: func(context.Context) error { return exp.Close() },
	}, nil
}}

var censusTypes = map[metric.MetricDescriptor_ValueType]metricdata.Type{
	metric.MetricDescriptor_DOUBLE:       metricdata.TypeGaugeFloat64,
	metric.MetricDescriptor_INT64:        metricdata.TypeCumulativeInt64,
	metric.MetricDescriptor_DISTRIBUTION: metricdata.TypeCumulativeDistribution,
}

func censusMetric(series []*monitoringpb.TimeSeries) *metricdata.Metric {
	m := &metricdata.Metric{Descriptor: metricdata.Descriptor{Name: work.Name(series[0]), Type: censusTypes[series[0].ValueType]}}
	keys := slices.Sorted(maps.Keys(series[0].Metric.Labels))
	for _, key := range keys {
		m.Descriptor.LabelKeys = append(m.Descriptor.LabelKeys, metricdata.LabelKey{Key: key})
	}
	for _, entries := range work.ByID(series) {
		ts := &metricdata.TimeSeries{StartTime: entries[0].Points[0].Interval.StartTime.AsTime()}
		for _, key := range keys {
			ts.LabelValues = append(ts.LabelValues, metricdata.NewLabelValue(entries[0].Metric.Labels[key]))
		}
		for _, entry := range entries {
			ts.Points = append(ts.Points, censusPoint(entry))
		}
		m.TimeSeries = append(m.TimeSeries, ts)
	}
	return m
}

func censusPoint(ts *monitoringpb.TimeSeries) metricdata.Point {
	end, value := ts.Points[0].Interval.EndTime.AsTime(), ts.Points[0].Value
	switch ts.ValueType {
	case metric.MetricDescriptor_DISTRIBUTION:
		from := value.GetDistributionValue()
		// OpenCensus leaves out the bucket below zero, and its exporter puts it back.
		d := &metricdata.Distribution{
			Count: from.Count, Sum: from.Mean * float64(from.Count),
			BucketOptions: &metricdata.BucketOptions{Bounds: from.BucketOptions.GetExplicitBuckets().Bounds[1:]},
		}
		for _, n := range from.BucketCounts[1:] {
			d.Buckets = append(d.Buckets, metricdata.Bucket{Count: n})
		}
		return metricdata.NewDistributionPoint(end, d)
	case metric.MetricDescriptor_INT64:
		return metricdata.NewInt64Point(end, value.GetInt64Value())
	default:
		return metricdata.NewFloat64Point(end, value.GetDoubleValue())
	}
}

// All is the plain client and every exporter.
var All = []Peer{Plain, Collector, Prometheus, OTel, OpenCensus}
