package validate_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/distribution"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

type (
	timeSeries = monitoringpb.TimeSeries
	histogram  = distribution.Distribution
	edit       = func(*timeSeries)
)

const (
	gauge      = metric.MetricDescriptor_GAUGE
	delta      = metric.MetricDescriptor_DELTA
	cumulative = metric.MetricDescriptor_CUMULATIVE
)

var now = fixture.Now()

func newValidator(t testing.TB, cfg validate.Config) *validate.Validator {
	t.Helper()
	if cfg.Now == nil {
		cfg.Now = fixture.Now
	}
	v, err := validate.New(cfg)
	require.NoError(t, err)
	return v
}

// brief lists findings as "rule" for an error and "rule?" for a warning.
func brief(findings []validate.Finding) string {
	var words []string
	for _, f := range findings {
		words = append(words, string(f.Rule)+map[validate.Severity]string{validate.Warning: "?"}[f.Severity])
	}
	return strings.Join(words, " ")
}

func edited(edits ...edit) *timeSeries {
	ts := fixture.Gauge(0, now, 1)
	all(edits...)(ts)
	return ts
}

func all(edits ...edit) edit {
	return func(ts *timeSeries) {
		for _, e := range edits {
			e(ts)
		}
	}
}

func typed(name string) edit       { return func(ts *timeSeries) { ts.Metric.Type = name } }
func label(key, value string) edit { return func(ts *timeSeries) { ts.Metric.Labels[key] = value } }
func placed(key, value string) edit {
	return func(ts *timeSeries) { ts.Resource.Labels[key] = value }
}
func valued(v *monitoringpb.TypedValue) edit { return func(ts *timeSeries) { ts.Points[0].Value = v } }
func endsIn(d time.Duration) edit {
	return func(ts *timeSeries) { ts.Points[0].Interval.EndTime = timestamppb.New(now.Add(d)) }
}

func spans(kind metric.MetricDescriptor_MetricKind, d time.Duration) edit {
	return func(ts *timeSeries) {
		interval := ts.Points[0].Interval
		ts.MetricKind, interval.StartTime = kind, timestamppb.New(interval.EndTime.AsTime().Add(-d))
	}
}

func labels(n int) edit {
	return func(ts *timeSeries) {
		for i := len(ts.Metric.Labels); i < n; i++ {
			ts.Metric.Labels[fmt.Sprint("k", i)] = "v"
		}
	}
}

func on(resource string, keys ...string) edit {
	return func(ts *timeSeries) {
		ts.Resource = &monitoredres.MonitoredResource{Type: resource, Labels: map[string]string{}}
		for _, key := range keys {
			ts.Resource.Labels[key] = "us-east1"
		}
	}
}

func spread(change func(*histogram)) edit {
	return func(ts *timeSeries) {
		ts.Points[0].Value = fixture.Histogram(0, now, now).Points[0].Value
		change(ts.Points[0].Value.GetDistributionValue())
	}
}

func linear(finite int32, width float64, counts int) edit {
	return spread(func(d *histogram) {
		d.BucketOptions.Options = &distribution.Distribution_BucketOptions_LinearBuckets{
			LinearBuckets: &distribution.Distribution_BucketOptions_Linear{NumFiniteBuckets: finite, Width: width},
		}
		d.BucketCounts = append(make([]int64, counts-1), d.Count)
	})
}

func exponential(growth, scale float64) edit {
	return spread(func(d *histogram) {
		d.BucketOptions.Options = &distribution.Distribution_BucketOptions_ExponentialBuckets{
			ExponentialBuckets: &distribution.Distribution_BucketOptions_Exponential{NumFiniteBuckets: 2, GrowthFactor: growth, Scale: scale},
		}
	})
}

func exemplars(values ...float64) edit {
	return spread(func(d *histogram) {
		for _, v := range values {
			d.Exemplars = append(d.Exemplars, &distribution.Distribution_Exemplar{Value: v})
		}
	})
}

func attachments(types ...string) edit {
	return spread(func(d *histogram) {
		d.Exemplars = []*distribution.Distribution_Exemplar{{}}
		for _, url := range types {
			d.Exemplars[0].Attachments = append(d.Exemplars[0].Attachments, &anypb.Any{TypeUrl: url})
		}
	})
}

var (
	prometheus = all(typed("prometheus.googleapis.com/up/gauge"), on("prometheus_target", "location", "cluster", "namespace", "job", "instance"))
	agent      = typed("agent.googleapis.com/agent/version")
	boolean    = valued(&monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_BoolValue{BoolValue: true}})
)

func typeOfLength(n int) edit {
	const prefix = "custom.googleapis.com/"
	return typed(prefix + strings.Repeat("a", n-len(prefix)))
}
