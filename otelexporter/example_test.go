package otelexporter_test

import (
	"context"
	"fmt"
	"log"

	api "go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/otelexporter"
)

func Example() {
	ctx := context.Background()
	server, err := emulator.New(emulator.Config{})
	if err != nil {
		log.Fatal(err)
	}

	// With no options, the exporter would reach Google with Application Default Credentials.
	exporter, err := otelexporter.New(ctx, otelexporter.Config{Project: "my-project"}, server.ClientOptions()...)
	if err != nil {
		log.Fatal(err)
	}
	provider := metric.NewMeterProvider(metric.WithReader(metric.NewPeriodicReader(exporter)))

	orders, err := provider.Meter("shop").Int64Counter("orders", api.WithUnit("{order}"))
	if err != nil {
		log.Fatal(err)
	}
	orders.Add(ctx, 3)

	// Shutdown sends the final counts, and says whether any point was lost.
	fmt.Println(provider.Shutdown(ctx))
	for _, series := range server.Series("my-project") {
		fmt.Println(series.Metric.Type, series.MetricKind, series.Points[0].Value.GetInt64Value())
	}
	_ = server.Close()
	// Output:
	// <nil>
	// workload.googleapis.com/orders CUMULATIVE 3
}
