package otelexporter_test

import (
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/otelexporter"
	"github.com/tsgate/tsgate/writer"
)

// live runs a program that counts ten orders, flushes after five of them, and exits.
func live(t *testing.T, server *emulator.Server, lasting time.Duration, identity ...attribute.KeyValue) {
	cfg := otelexporter.Config{Project: project, Writer: writer.Config{Logger: slog.New(slog.DiscardHandler)}}
	exporter, err := otelexporter.New(t.Context(), cfg, server.ClientOptions()...)
	if !assert.NoError(t, err) { // not require, since a life may run on its own goroutine
		return
	}
	provider := metric.NewMeterProvider(
		metric.WithResource(resource.NewSchemaless(append(identity, attribute.String("service.name", "till"))...)),
		metric.WithReader(metric.NewPeriodicReader(exporter)))
	orders, err := provider.Meter("shop").Int64Counter("orders")
	assert.NoError(t, err)
	for range 2 {
		orders.Add(t.Context(), 5)
		time.Sleep(lasting / 2)
		assert.NoError(t, provider.ForceFlush(t.Context()))
	}
	assert.NoError(t, provider.Shutdown(t.Context()))
}

func TestThreeLivesOfAProgramAddUp(t *testing.T) {
	for name, identity := range map[string][]attribute.KeyValue{"unnamed": nil, "named": {attribute.String("service.instance.id", "till-1")}} {
		for _, lasting := range []time.Duration{10 * time.Millisecond, time.Second, 7 * time.Second} {
			t.Run(name+" "+lasting.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server := emulator.Start(t, emulator.Config{})
					for range 3 {
						live(t, server, lasting, identity...)
					}
					server.AssertTotal(t, "workload.googleapis.com/orders", 30)
					assert.Zero(t, server.Stats().Overlapped)
				})
			})
		}
	}
}

func TestFourWorkersWithNoInstanceIDAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := emulator.Start(t, emulator.Config{})
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() { live(t, server, time.Minute) })
		}
		workers.Wait()
		server.AssertTotal(t, "workload.googleapis.com/orders", 40)
		server.AssertNothingLost(t)
	})
}
