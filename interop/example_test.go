//nolint:staticcheck // exporter/metric is deprecated, and still in use
package interop_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"contrib.go.opencensus.io/exporter/stackdriver"
	mexporter "github.com/GoogleCloudPlatform/opentelemetry-operations-go/exporter/metric"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/googlecloudexporter"
	"github.com/open-telemetry/opentelemetry-collector-contrib/exporter/googlemanagedprometheusexporter"
	"go.opencensus.io/metric/metricdata"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/exporter"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/writer"
)

// In production, guard.ClientOption() is the only option that these examples need.
// The others reach an emulator, which fails the first write.

func Example_openTelemetrySDK() {
	ctx, srv := context.Background(), failingOnce()
	guard := must(writer.NewGuard(writer.GuardConfig{}))

	exp := must(mexporter.New(
		mexporter.WithProjectID("demo-project"),
		mexporter.WithMonitoringClientOptions(append(srv.ClientOptions(), guard.ClientOption())...),
	))

	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exp)))
	must(provider.Meter("shop").Int64Gauge("carts")).Record(ctx, 3)
	check(provider.Shutdown(ctx))
	finish(srv, guard)
	// Output: retries: 1, lost: 0
}

func Example_googleCloudExporter() {
	srv := failingOnce()
	guard := must(writer.NewGuard(writer.GuardConfig{}))

	factory := googlecloudexporter.NewFactory()
	cfg := factory.CreateDefaultConfig().(*googlecloudexporter.Config)
	cfg.Config.ProjectID = "demo-project"
	cfg.Config.MetricConfig.ClientConfig.GetClientOptions = func() []option.ClientOption {
		return append(srv.ClientOptions(), guard.ClientOption())
	}

	runPipeline(factory, cfg)
	finish(srv, guard)
	// Output: retries: 1, lost: 0
}

func Example_managedPrometheusExporter() {
	srv := failingOnce()
	guard := must(writer.NewGuard(writer.GuardConfig{}))

	factory := googlemanagedprometheusexporter.NewFactory()
	cfg := factory.CreateDefaultConfig().(*googlemanagedprometheusexporter.Config)
	cfg.GMPConfig.ProjectID = "demo-project"
	cfg.GMPConfig.MetricConfig.ClientConfig.GetClientOptions = func() []option.ClientOption {
		return append(srv.ClientOptions(), guard.ClientOption())
	}

	runPipeline(factory, cfg)
	finish(srv, guard)
	// Output: retries: 1, lost: 0
}

func Example_openCensus() {
	srv := failingOnce()
	guard := must(writer.NewGuard(writer.GuardConfig{}))

	exp := must(stackdriver.NewExporter(stackdriver.Options{
		ProjectID:               "demo-project",
		Location:                "us-central1-a",
		MonitoringClientOptions: append(srv.ClientOptions(), guard.ClientOption()),
		TraceClientOptions:      srv.ClientOptions(),
		Timeout:                 30 * time.Second, // for a whole flush, retries included; the default is 12 s
	}))

	check(exp.ExportMetrics(context.Background(), []*metricdata.Metric{{
		Descriptor: metricdata.Descriptor{Name: "carts", Type: metricdata.TypeGaugeInt64},
		TimeSeries: []*metricdata.TimeSeries{{Points: []metricdata.Point{metricdata.NewInt64Point(time.Now(), 3)}}},
	}}))
	exp.Flush()
	check(exp.Close())
	finish(srv, guard)
	// Output: retries: 1, lost: 0
}

// runPipeline does what a Collector does with an exporter.
func runPipeline(factory exporter.Factory, cfg component.Config) {
	ctx := context.Background()
	exp := must(factory.CreateMetrics(ctx, exporter.Settings{
		ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings(),
	}, cfg))
	check(exp.Start(ctx, componenttest.NewNopHost()))
	check(exp.ConsumeMetrics(ctx, peer.CollectorMetrics(fleet(50))))
	check(exp.Shutdown(ctx))
}

func failingOnce() *emulator.Server {
	return must(emulator.New(emulator.Config{Faults: []emulator.Fault{{Code: codes.Unavailable, Count: 1}}}))
}

func finish(srv *emulator.Server, guard *writer.Guard) {
	check(srv.Close())
	stats := guard.Stats()
	fmt.Printf("retries: %d, lost: %d\n", stats.Retries, stats.Points-int64(srv.Stats().Stored))
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
