//nolint:staticcheck // exporter/metric is deprecated, which is why otelexporter exists
package differential

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	mexporter "github.com/GoogleCloudPlatform/opentelemetry-operations-go/exporter/metric"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	api "go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/otelexporter"
	"github.com/tsgate/tsgate/validate"
)

// recorded returns options that reach a new emulator, and record what is written to it.
func recorded(t *testing.T, r *recorder, rules validate.Config) []option.ClientOption {
	record := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if write, ok := req.(*monitoringpb.CreateTimeSeriesRequest); ok {
			// The writer's series are encoded already.
			data, err := proto.Marshal(write)
			if write = new(monitoringpb.CreateTimeSeriesRequest); err != nil || proto.Unmarshal(data, write) != nil {
				return fmt.Errorf("the request cannot be copied: %w", err)
			}
			_, _ = r.CreateTimeSeries(ctx, write)
		}
		return invoke(ctx, method, req, reply, cc, opts...)
	}
	server := emulator.Start(t, emulator.Config{Validate: rules})
	return append(server.ClientOptions(), option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(record)))
}

func TestOtelexporterGivesTheSeriesOfExporterMetric(t *testing.T) {
	// The random resources have made-up locations.
	rules := validate.Config{Lenient: true, Disable: []validate.Rule{"resource-location"}}
	compared := 0
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var fromGoogle, fromUs recorder
				// Google's exporter declares an exponential histogram with no kind, which is refused.
				google, err := mexporter.New(mexporter.WithProjectID(project), mexporter.WithDisableCreateMetricDescriptors(),
					mexporter.WithMonitoringClientOptions(recorded(t, &fromGoogle, rules)...))
				require.NoError(t, err)
				cfg := otelexporter.Config{Project: project}
				cfg.Writer.Validate = rules
				ours, err := otelexporter.New(t.Context(), cfg, recorded(t, &fromUs, rules)...)
				require.NoError(t, err)
				defer func() {
					require.NoError(t, google.Shutdown(t.Context()))
					require.NoError(t, ours.Shutdown(t.Context()))
				}()

				r := random{rand.New(rand.NewPCG(seed, 1))}
				reader := metric.NewManualReader()
				measure := r.program(t, reader)
				for export := range 4 {
					measure()
					if export > 0 || r.oneIn(2) {
						time.Sleep(10 * time.Second)
					}
					var metrics metricdata.ResourceMetrics
					require.NoError(t, reader.Collect(t.Context(), &metrics))
					require.NoError(t, google.Export(t.Context(), &metrics))
					require.NoError(t, ours.Export(t.Context(), &metrics))
					require.NoError(t, ours.ForceFlush(t.Context()))
					want := lines(fromGoogle.take()...)
					require.NotEmpty(t, want)
					require.Equal(t, want, lines(withoutAdditions(fromUs.take())...), "export %d", export)
					compared += len(want)
				}
			})
		})
	}
	t.Logf("%d points compared", compared)
}

// program instruments a random program, and returns a function that takes measurements.
func (r random) program(t *testing.T, reader metric.Reader) func() {
	var attributes []attribute.KeyValue
	for _, kv := range r.resource(0).Attributes {
		// Bare metal is left out, since no user-defined metric can be written to it.
		if value := kv.Value.GetStringValue(); value != "gcp_bare_metal_solution" {
			attributes = append(attributes, attribute.String(kv.Key, value))
		}
	}
	meter := metric.NewMeterProvider(
		metric.WithReader(reader), metric.WithResource(sdkresource.NewSchemaless(attributes...)),
		metric.WithView(metric.NewView(metric.Instrument{Name: "sizes"}, metric.Stream{
			Aggregation:     metric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20},
			AttributeFilter: attribute.NewDenyKeysFilter("http.route"),
		})),
	).Meter("meter", api.WithInstrumentationVersion("1.4.0"))
	orders := must(meter.Int64Counter("shop.orders", api.WithUnit("{order}"), api.WithDescription("Orders taken.")))
	takings := must(meter.Float64Counter("custom.googleapis.com/takings"))
	queue := must(meter.Int64UpDownCounter("queue-length"))
	open := must(meter.Int64Gauge("open", api.WithUnit("{gcp.BOOL}")))
	heat := must(meter.Float64Gauge("oven/heat", api.WithUnit("Cel")))
	waits := must(meter.Int64Histogram("waits", api.WithUnit("ms")))
	sizes := must(meter.Float64Histogram("sizes"))

	return func() {
		for range 20 {
			ctx := t.Context()
			if r.oneIn(2) {
				span := trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1, byte(r.Uint32())}, TraceFlags: trace.FlagsSampled}
				ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(span))
			}
			with := api.WithAttributes(
				pick(r, attribute.String("http.route", "/a"), attribute.String("service.name", "own"), attribute.Bool("größe", true)),
				pick(r, attribute.Int("7days", -7), attribute.Float64("ratio", 1e-7), attribute.StringSlice("tags", []string{"<a>", "b"}), attribute.String("bad", "a\xffb")))
			orders.Add(ctx, r.Int64N(9), with)
			takings.Add(ctx, r.Float64(), with)
			queue.Add(ctx, r.Int64N(9)-4, with)
			open.Record(ctx, r.Int64N(2), with)
			heat.Record(ctx, r.NormFloat64(), with)
			waits.Record(ctx, r.Int64N(20000), with)
			sizes.Record(ctx, r.NormFloat64()*1000, with)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
