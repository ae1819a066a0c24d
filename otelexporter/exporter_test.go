package otelexporter_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	api "go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/otelexporter"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

const project = "shop"

// program is an instrumented program, with the emulator that it writes to.
type program struct {
	*metric.MeterProvider
	server   *emulator.Server
	exporter *otelexporter.Exporter
	orders   api.Int64Counter
}

func start(t *testing.T, cfg otelexporter.Config, interval time.Duration) *program {
	p := &program{server: emulator.Start(t, emulator.Config{})}
	cfg.Project, cfg.Writer.Logger = project, slog.New(slog.DiscardHandler)
	var err error
	p.exporter, err = otelexporter.New(t.Context(), cfg, p.server.ClientOptions()...)
	require.NoError(t, err)
	p.MeterProvider = metric.NewMeterProvider(
		metric.WithResource(resource.NewSchemaless(
			attribute.String("service.name", "till"), attribute.String("service.instance.id", "till-1"), attribute.String("cloud.region", "europe-west4"))),
		metric.WithReader(metric.NewPeriodicReader(p.exporter, metric.WithInterval(interval))))
	p.orders, err = p.Meter("shop").Int64Counter("orders", api.WithUnit("{order}"), api.WithDescription("Orders taken."))
	require.NoError(t, err)
	return p
}

// last returns the newest value that the emulator holds for a metric.
func (p *program) last(t *testing.T, metricType string) *monitoringpb.TypedValue {
	t.Helper()
	for _, ts := range p.server.Series(project) {
		if ts.Metric.Type == metricType {
			return ts.Points[len(ts.Points)-1].Value
		}
	}
	require.Fail(t, "no series", metricType)
	return nil
}

func (p *program) breakService(t *testing.T) {
	require.NoError(t, p.server.AddFault(emulator.Fault{Code: codes.Unavailable}))
}

func TestAProgramThatStopsJustAfterAnExportStoresItsFinalCounts(t *testing.T) {
	for _, interval := range []time.Duration{time.Minute, 10 * time.Second} {
		for _, outage := range []time.Duration{0, 20 * time.Second, 119 * time.Second} {
			t.Run(fmt.Sprint("interval ", interval, " outage ", outage), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := start(t, otelexporter.Config{}, interval)
					waits, err := p.Meter("shop").Float64Histogram("waits")
					require.NoError(t, err)
					// The last export is at 180 s, and the outage ends one second after it.
					const seconds = 182
					if outage > 0 {
						time.AfterFunc(181*time.Second-outage, func() { p.breakService(t) })
						time.AfterFunc(181*time.Second, p.server.ClearFaults)
					}
					for range seconds {
						time.Sleep(time.Second)
						p.orders.Add(t.Context(), 1)
						waits.Record(t.Context(), 7)
					}

					// Cloud Run allows ten seconds after SIGTERM.
					ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
					defer cancel()
					require.NoError(t, p.Shutdown(ctx))
					assert.EqualValues(t, seconds, p.last(t, "workload.googleapis.com/orders").GetInt64Value())
					assert.EqualValues(t, seconds, p.last(t, "workload.googleapis.com/waits").GetDistributionValue().Count)
					p.server.AssertNothingRefused(t)
				})
			})
		}
	}
}

func TestExportsThatComeTooOftenLoseNoCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, otelexporter.Config{}, 200*time.Millisecond)
		for range 300 {
			time.Sleep(100 * time.Millisecond)
			p.orders.Add(t.Context(), 1)
		}
		require.NoError(t, p.Shutdown(t.Context()))
		assert.EqualValues(t, 300, p.last(t, "workload.googleapis.com/orders").GetInt64Value())
		p.server.AssertNothingRefused(t)
	})
}

func TestFlushesWithinTwoMillisecondsKeepTheFinalValues(t *testing.T) {
	for _, mapping := range []string{"", "googlecloud"} {
		for _, pause := range []time.Duration{0, time.Microsecond, 300 * time.Microsecond, 700 * time.Microsecond, time.Millisecond} {
			t.Run(fmt.Sprint(mapping, " ", pause), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					p := start(t, otelexporter.Config{Mapping: mapping}, time.Minute)
					queue, err := p.Meter("shop").Int64Gauge("queue")
					require.NoError(t, err)
					for n := range int64(2) {
						p.orders.Add(t.Context(), 1)
						queue.Record(t.Context(), n)
						time.Sleep(pause)
						require.NoError(t, p.ForceFlush(t.Context()))
					}
					p.orders.Add(t.Context(), 1)
					queue.Record(t.Context(), 9)
					require.NoError(t, p.Shutdown(t.Context()))
					assert.EqualValues(t, 3, p.last(t, "workload.googleapis.com/orders").GetInt64Value())
					assert.EqualValues(t, 9, p.last(t, "workload.googleapis.com/queue").GetInt64Value())
					p.server.AssertNothingRefused(t)
				})
			})
		}
	}
}

func TestExportDoesNotWaitAndShutdownReportsWhatAnOutageCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := start(t, otelexporter.Config{}, time.Minute)
		p.breakService(t)
		began := time.Now()
		require.NoError(t, p.exporter.Export(t.Context(), oneGauge("a")))
		assert.Zero(t, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		err := p.Shutdown(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "1 point was lost")
		assert.ErrorIs(t, p.exporter.Export(t.Context(), oneGauge("a")), metric.ErrExporterShutdown)
	})
}

func oneGauge(value string) *metricdata.ResourceMetrics {
	return &metricdata.ResourceMetrics{ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{
		Name: "level",
		Data: metricdata.Gauge[int64]{DataPoints: []metricdata.DataPoint[int64]{{Attributes: attribute.NewSet(attribute.String("k", value)), Time: time.Now()}}},
	}}}}}
}

func TestEachLossIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []writer.Loss
		p := start(t, otelexporter.Config{Writer: writer.Config{OnLoss: func(l writer.Loss) { seen = append(seen, l) }}}, time.Minute)
		unnamed := oneGauge("a")
		unnamed.ScopeMetrics[0].Metrics[0].Name = ""
		for _, metrics := range []*metricdata.ResourceMetrics{oneGauge(strings.Repeat("x", 2000)), unnamed, oneGauge("a")} {
			require.NoError(t, p.exporter.Export(t.Context(), metrics))
		}
		assert.ErrorContains(t, p.exporter.ForceFlush(t.Context()), "1 point was lost")
		assert.Len(t, seen, 1, "the user's OnLoss gets the loss too")
		assert.Len(t, p.server.Series(project), 2, "the long value is cut")
		assert.NoError(t, p.Shutdown(t.Context()))
	})
}

func TestMappingsNameMetricsAndDescribeThem(t *testing.T) {
	for mapping, metricType := range map[string]string{
		"":                        "workload.googleapis.com/orders",
		"googlecloud":             "workload.googleapis.com/orders",
		"googlemanagedprometheus": "prometheus.googleapis.com/orders_total/counter",
	} {
		synctest.Test(t, func(t *testing.T) {
			p := start(t, otelexporter.Config{Mapping: mapping}, time.Minute)
			p.orders.Add(t.Context(), 3)
			time.Sleep(time.Second)
			require.NoError(t, p.Shutdown(t.Context()))
			assert.EqualValues(t, 3, p.last(t, metricType).GetInt64Value())

			client, err := monitoring.NewMetricClient(t.Context(), p.server.ClientOptions()...)
			require.NoError(t, err)
			defer func() { require.NoError(t, client.Close()) }()
			d, err := client.GetMetricDescriptor(t.Context(), &monitoringpb.GetMetricDescriptorRequest{Name: "projects/shop/metricDescriptors/" + metricType})
			require.NoError(t, err)
			assert.Equal(t, []string{"{order}", "Orders taken."}, []string{d.Unit, d.Description})
		})
	}
}

func TestTheProjectIsTheCredentials(t *testing.T) {
	metadata := httptest.NewServer(http.NotFoundHandler())
	defer metadata.Close()
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	t.Setenv("GOOGLE_CLOUD_PROJECT", "")
	file := filepath.Join(t.TempDir(), "key.json")
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
	server := emulator.Start(t, emulator.Config{})
	newWith := func(projectID string) (*otelexporter.Exporter, error) {
		key := fmt.Sprintf(`{"type": "service_account", "project_id": %q, "token_uri": %q}`, projectID, metadata.URL)
		require.NoError(t, os.WriteFile(file, []byte(key), 0o600))
		return otelexporter.New(t.Context(), otelexporter.Config{}, server.ClientOptions()...)
	}

	_, err := newWith("")
	assert.ErrorContains(t, err, "set Project")
	exporter, err := newWith("from-key")
	require.NoError(t, err)
	require.NoError(t, exporter.Export(t.Context(), oneGauge("a")))
	require.NoError(t, exporter.Shutdown(t.Context()))
	assert.Equal(t, []string{"from-key"}, server.Projects())
}

func TestNewRefusesABadConfig(t *testing.T) {
	server := emulator.Start(t, emulator.Config{})
	for want, cfg := range map[string]otelexporter.Config{
		`the Mapping is "telemetry"`: {Project: project, Mapping: "telemetry"},
		"not a project id":           {Project: "projects/shop"},
		"negative":                   {Project: project, Writer: writer.Config{MaxPoints: -1}},
	} {
		_, err := otelexporter.New(t.Context(), cfg, server.ClientOptions()...)
		assert.ErrorContains(t, err, want)
	}
}

func TestEveryKeyThatTheRelayTakesIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &program{server: emulator.Start(t, emulator.Config{Validate: validate.Config{Lenient: true}})}
		exporter, err := otelexporter.New(t.Context(), otelexporter.Config{Project: project, Writer: writer.Config{Logger: slog.New(slog.DiscardHandler)}}, p.server.ClientOptions()...)
		require.NoError(t, err)
		provider := metric.NewMeterProvider(metric.WithReader(metric.NewPeriodicReader(exporter)),
			metric.WithResource(resource.NewSchemaless(attribute.String("service.name", "till"))))
		orders, err := provider.Meter("shop").Int64Counter("orders")
		require.NoError(t, err)
		time.Sleep(time.Second)
		var attributes []attribute.KeyValue
		for _, key := range []string{"_private", "größe", "http.status", "http_status", "service.name", strings.Repeat("k", 101)} {
			attributes = append(attributes, attribute.String(key, string([]rune(key)[:5])))
		}
		orders.Add(t.Context(), 3, api.WithAttributes(attributes...))
		require.NoError(t, provider.Shutdown(t.Context()))

		assert.EqualValues(t, 3, p.last(t, "workload.googleapis.com/orders").GetInt64Value())
		assert.Equal(t, map[string]string{
			"_private": "_priv", "größe": "größe", "http_status": "http_", "http_status_53347b84": "http.",
			"service_name": "servi", "resource_service_name": "till", strings.Repeat("k", 83) + "_ea2402ad7ef59afb": "kkkkk",
		}, p.server.Series(project)[0].Metric.Labels)
	})
}
