package differential

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/googlecloudexporter"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/googlemanagedprometheusexporter"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/featuregate"
	"go.opentelemetry.io/collector/pdata/pmetric"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/peer"
)

const project = "demo-project"

var seeds = flag.Uint64("seeds", 40, "how many random worlds to compare")

func TestMain(m *testing.M) { offline.Main(m) }

// recorder is a service that takes every request.
type recorder struct {
	monitoringpb.UnimplementedMetricServiceServer
	mu       sync.Mutex
	requests []*monitoringpb.CreateTimeSeriesRequest
}

func (r *recorder) CreateTimeSeries(_ context.Context, req *monitoringpb.CreateTimeSeriesRequest) (*emptypb.Empty, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, req)
	return new(emptypb.Empty), nil
}

func (*recorder) CreateMetricDescriptor(_ context.Context, req *monitoringpb.CreateMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	return req.MetricDescriptor, nil
}

func (r *recorder) take() (requests []*monitoringpb.CreateTimeSeriesRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, r.requests = r.requests, nil
	return requests
}

// mapFunc returns the requests that an export becomes.
type mapFunc func([]*metricspb.ResourceMetrics) []*monitoringpb.CreateTimeSeriesRequest

// google starts the Collector's exporter with its default settings, except for the queue
// and the gate that lets a resource name its type.
func google(t *testing.T, mapping otlp.Mapping) mapFunc {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	service, server := new(recorder), grpc.NewServer()
	monitoringpb.RegisterMetricServiceServer(server, service)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	require.NoError(t, featuregate.GlobalRegistry().Set("exporter.googlecloud.CustomMonitoredResources", true))
	options := func() []option.ClientOption { return peer.Loopback(listener.Addr().String()) }
	noQueue := configoptional.None[exporterhelper.QueueBatchConfig]()
	factory := googlecloudexporter.NewFactory()
	if mapping == otlp.ManagedPrometheus {
		factory = googlemanagedprometheusexporter.NewFactory()
	}
	cfg := factory.CreateDefaultConfig()
	switch cfg := cfg.(type) {
	case *googlecloudexporter.Config:
		cfg.QueueSettings, cfg.Config.ProjectID, cfg.Config.MetricConfig.ClientConfig.GetClientOptions = noQueue, project, options
	case *googlemanagedprometheusexporter.Config:
		cfg.QueueSettings, cfg.GMPConfig.ProjectID, cfg.GMPConfig.MetricConfig.ClientConfig.GetClientOptions = noQueue, project, options
	}
	settings := exporter.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}
	exp, err := factory.CreateMetrics(t.Context(), settings, cfg)
	require.NoError(t, err)
	require.NoError(t, exp.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { assert.NoError(t, exp.Shutdown(context.WithoutCancel(t.Context()))) })

	return func(export []*metricspb.ResourceMetrics) []*monitoringpb.CreateTimeSeriesRequest {
		data, err := proto.Marshal(&metricspb.MetricsData{ResourceMetrics: export})
		require.NoError(t, err)
		metrics, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(data)
		require.NoError(t, err)
		require.NoError(t, exp.ConsumeMetrics(t.Context(), metrics))
		return service.take()
	}
}

func ours(t *testing.T, mapping otlp.Mapping) mapFunc {
	mapper, err := otlp.New(otlp.Config{Mapping: mapping, Project: project})
	require.NoError(t, err)
	// The comparison is of the mapping, so it includes what the service would refuse.
	var off []rule.ID
	for _, r := range rule.All() {
		if !r.Required {
			off = append(off, r.ID)
		}
	}
	checker, err := check.New(check.Config{Disable: off})
	require.NoError(t, err)
	steps := pipeline.New(pipeline.Config{Checker: checker, Plain: true})
	return func(export []*metricspb.ResourceMetrics) (requests []*monitoringpb.CreateTimeSeriesRequest) {
		result := mapper.Map(export)
		defer result.Release()
		for _, out := range steps.Run(&result.Batch) {
			requests = append(requests, proto.CloneOf(&monitoringpb.CreateTimeSeriesRequest{Name: "projects/" + out.Project, TimeSeries: []*monitoringpb.TimeSeries{out.Series}}))
		}
		return requests
	}
}

// lines returns each series with its project, sorted.
func lines(requests ...*monitoringpb.CreateTimeSeriesRequest) (all []string) {
	for _, req := range requests {
		for _, ts := range req.TimeSeries {
			if d := ts.Points[0].Value.GetDistributionValue(); d != nil {
				// A total's sum is worked out from a mean, which may change its last digit.
				d.Mean, d.SumOfSquaredDeviation = float64(float32(d.Mean)), float64(float32(d.SumOfSquaredDeviation))
			}
			all = append(all, req.Name+" "+protojson.MarshalOptions{}.Format(ts))
		}
	}
	slices.Sort(all)
	return all
}

var (
	// keptKey is that of a label which Google's exporters lose to another with its key.
	keptKey = regexp.MustCompile(`^(exported|resource)_`)
	// addedText is the hash in a value that had invalid bytes, or the id in a blank resource label.
	addedText = regexp.MustCompile(`~[0-9a-f]{16}$|^` + regexp.QuoteMeta(must(os.Hostname())) + `-[a-z2-7]{8}$`)
)

// withoutAdditions takes out what the manual lists as added to keep series distinct.
func withoutAdditions(requests []*monitoringpb.CreateTimeSeriesRequest) []*monitoringpb.CreateTimeSeriesRequest {
	for _, req := range requests {
		for _, ts := range req.TimeSeries {
			maps.DeleteFunc(ts.Metric.Labels, func(key, _ string) bool { return keptKey.MatchString(key) })
			for _, labels := range []map[string]string{ts.Metric.Labels, ts.Resource.Labels} {
				for key, value := range labels {
					labels[key] = addedText.ReplaceAllString(value, "")
				}
			}
		}
	}
	return requests
}

// withoutBaselineQuantiles drops the quantiles of a summary that gave no count, as Google's exporters do.
func withoutBaselineQuantiles(requests []*monitoringpb.CreateTimeSeriesRequest, export []*metricspb.ResourceMetrics) []*monitoringpb.CreateTimeSeriesRequest {
	isBaseline := map[int64]bool{}
	for _, rm := range export {
		for _, sm := range rm.ScopeMetrics {
			for _, m := range sm.Metrics {
				for _, p := range m.GetSummary().GetDataPoints() {
					isBaseline[int64(p.TimeUnixNano)] = true
				}
			}
		}
	}
	endOf := func(ts *monitoringpb.TimeSeries) int64 { return ts.Points[0].Interval.EndTime.AsTime().UnixNano() }
	for _, req := range requests {
		if ts := req.TimeSeries[0]; ts.MetricKind == metric.MetricDescriptor_CUMULATIVE {
			delete(isBaseline, endOf(ts))
		}
	}
	return slices.DeleteFunc(requests, func(req *monitoringpb.CreateTimeSeriesRequest) bool {
		return isBaseline[endOf(req.TimeSeries[0])] && !strings.HasSuffix(req.TimeSeries[0].Metric.Type, "_info/gauge")
	})
}

func TestGoogleLosesLabelsWithOneKey(t *testing.T) {
	p := point{end: epoch, attributes: []*commonpb.KeyValue{text("http_status", "OK"), text("http.status", "200"), text("service.name", "oven")}}
	export := []*metricspb.ResourceMetrics{{
		Resource:     &resourcepb.Resource{Attributes: []*commonpb.KeyValue{text("service.name", "till")}},
		ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{(&instrument{name: "m", form: gauge}).metric(asCumulative, []point{p})}}},
	}}
	assert.Equal(t, map[string]string{"http_status": "200", "service_name": "till"},
		google(t, otlp.GoogleCloud)(export)[0].TimeSeries[0].Metric.Labels)
	assert.Equal(t, map[string]string{"http_status": "OK", "http_status_53347b84": "200", "service_name": "till", "exported_service_name": "oven"},
		ours(t, otlp.GoogleCloud)(export)[0].TimeSeries[0].Metric.Labels)
}

func TestMappingsGiveTheSeriesOfTheCollectorsExporters(t *testing.T) {
	for _, mapping := range []otlp.Mapping{otlp.GoogleCloud, otlp.ManagedPrometheus} {
		compared := 0
		for seed := range *seeds {
			t.Run(fmt.Sprint(mapping, "/seed=", seed), func(t *testing.T) {
				w, google, ours := newWorld(seed), google(t, mapping), ours(t, mapping)
				for export := range 8 {
					sent, summed := w.next()
					want := lines(google(summed)...)
					require.Equal(t, want, lines(withoutBaselineQuantiles(withoutAdditions(ours(sent)), sent)...), "export %d", export)
					compared += len(want)
				}
			})
		}
		t.Logf("%s: %d points compared", mapping, compared)
	}
}

func TestListedDifferences(t *testing.T) {
	at := func(start, end uint64, sum float64, counts ...uint64) point {
		p := point{end: epoch + end*interval, sample: sample{sum: sum}}
		if start > 0 {
			p.start = epoch + start*interval
		}
		copy(p.counts[:], counts)
		return p
	}
	of := func(f form, temporality metricspb.AggregationTemporality, points ...point) *metricspb.Metric {
		return (&instrument{name: "m", form: f, integers: true}).metric(temporality, points)
	}
	noSum, noBounds, wide := of(histogram, asCumulative, at(1, 2, 5, 1)), of(histogram, asCumulative, at(1, 2, 5, 1)), of(exponential, asCumulative, at(1, 2, 5))
	noSum.GetHistogram().DataPoints[0].Sum = nil
	noBounds.GetHistogram().DataPoints[0].ExplicitBounds, noBounds.GetHistogram().DataPoints[0].BucketCounts = nil, nil
	wide.GetExponentialHistogram().DataPoints[0].Positive.BucketCounts = make([]uint64, 300)
	noValue := of(gauge, asCumulative, at(0, 1, 1))
	noValue.GetGauge().DataPoints[0].Value = nil

	for name, test := range map[string]struct {
		metric       *metricspb.Metric
		google, ours []string
	}{
		"deltas":                 {of(counter, asDelta, at(1, 2, 3), at(2, 3, 4)), []string{"3", "4"}, []string{"3", "7"}},
		"up-down deltas":         {of(upDown, asDelta, at(1, 2, 3), at(2, 3, -1)), []string{"3", "-1"}, []string{"3", "2"}},
		"a reset to a high one":  {of(counter, asCumulative, at(0, 1, 100), at(0, 2, 105), at(0, 3, 50)), []string{"5", "-50"}, []string{"5", "50"}},
		"after a reset":          {of(counter, asCumulative, at(0, 1, 100), at(0, 2, 105), at(0, 3, 1), at(0, 4, 3)), []string{"5", "1", "-97"}, []string{"5", "1", "3"}},
		"a restart with a start": {of(counter, asCumulative, at(1, 1, 100), at(2, 3, 7)), []string{"-93"}, []string{"7"}},
		"no sum":                 {noSum, nil, []string{"5 buckets"}},
		"no bounds":              {noBounds, nil, []string{"2 buckets"}},
		"too many buckets":       {wide, []string{"302 buckets"}, []string{"152 buckets"}},
		"no value":               {noValue, []string{"0"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			export := []*metricspb.ResourceMetrics{{
				Resource:     &resourcepb.Resource{Attributes: []*commonpb.KeyValue{text("host.id", "h")}},
				ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{test.metric}}},
			}}
			assert.Equal(t, test.google, values(google(t, otlp.GoogleCloud)(export)))
			assert.Equal(t, test.ours, values(ours(t, otlp.GoogleCloud)(export)))
		})
	}
}

func values(requests []*monitoringpb.CreateTimeSeriesRequest) (all []string) {
	for _, req := range requests {
		for _, ts := range req.TimeSeries {
			v := ts.Points[0].Value
			if d := v.GetDistributionValue(); d != nil {
				all = append(all, fmt.Sprint(len(d.BucketCounts), " buckets"))
			} else {
				all = append(all, fmt.Sprint(v.GetInt64Value()))
			}
		}
	}
	return all
}
