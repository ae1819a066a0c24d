// Counters is a program instrumented with the OpenTelemetry Go SDK and its stock OTLP
// exporters. It knows nothing of tsgate, and is configured by the standard variables.
//
// For each number N on stdin it adds id+1 to the series with ids 0 to N-1, exports, and
// prints a line. It exports once more when stdin ends. testdata/node/counters.js does the same.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	exporter, err := newExporter(ctx)
	if err != nil {
		return err
	}
	provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewPeriodicReader(exporter)), sdk.WithCardinalityLimit(10_000))
	orders, err := provider.Meter("shop").Int64Counter("orders")
	if err != nil {
		return err
	}
	for round, in := 1, bufio.NewScanner(os.Stdin); in.Scan(); round++ {
		series, err := strconv.Atoi(in.Text())
		if err != nil {
			return errors.Join(err, provider.Shutdown(ctx))
		}
		for id := range series {
			orders.Add(ctx, int64(id+1), metric.WithAttributes(attribute.String("id", strconv.Itoa(id))))
		}
		// Like most programs, this one only logs a failed export.
		if err := provider.ForceFlush(ctx); err != nil {
			log.Print(err)
		}
		fmt.Printf("round %d done\n", round)
	}
	if err := provider.Shutdown(ctx); err != nil {
		log.Print(err)
	}
	return nil
}

func newExporter(ctx context.Context) (sdk.Exporter, error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL") == "grpc" {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}
