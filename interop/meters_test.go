//nolint:staticcheck // exporter/metric is deprecated, and still in use
package interop_test

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	mexporter "github.com/GoogleCloudPlatform/opentelemetry-operations-go/exporter/metric"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/writer"
)

// lateExporter breaks a dependency cycle: a provider needs its exporter, which needs the guard,
// which needs the provider.
type lateExporter struct{ sdkmetric.Exporter }

func (*lateExporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	return sdkmetric.DefaultTemporalitySelector(kind)
}

func (*lateExporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}

func TestGuardExportsItsOwnMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := emulator.Start(t, emulator.Config{Faults: []emulator.Fault{{Code: codes.Unavailable, Count: 1}}})
		late := &lateExporter{}
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(late)))
		guard, err := writer.NewGuard(writer.GuardConfig{MeterProvider: provider, Logger: slog.New(slog.DiscardHandler)})
		require.NoError(t, err)
		late.Exporter, err = mexporter.New(mexporter.WithProjectID(work.Project),
			mexporter.WithMonitoringClientOptions(append(srv.ClientOptions(), guard.ClientOption())...))
		require.NoError(t, err)

		for range 3 {
			time.Sleep(10 * time.Second)
			require.NoError(t, provider.ForceFlush(t.Context()))
		}
		written := guard.Stats().Written
		time.Sleep(10 * time.Second)
		require.NoError(t, provider.Shutdown(t.Context()))

		srv.AssertNothingRefused(t)
		last := map[string]*monitoringpb.TypedValue{}
		for _, ts := range srv.Series(work.Project) {
			last[strings.TrimPrefix(ts.Metric.Type, "workload.googleapis.com/tsgate.writer.")] = ts.Points[len(ts.Points)-1].Value
		}
		assert.ElementsMatch(t, []string{"points", "retries", "request.duration", "queue.depth", "queue.age"}, slices.Collect(maps.Keys(last)))
		assert.Positive(t, written)
		assert.Equal(t, written, last["points"].GetInt64Value())
		assert.Equal(t, int64(1), last["retries"].GetInt64Value())
	})
}
