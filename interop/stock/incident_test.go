package stock

import (
	"context"
	"encoding/json"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/program"
	"github.com/tsgate/tsgate/interop/internal/work"
)

const (
	requestsType = "workload.googleapis.com/requests"
	latencyType  = "workload.googleapis.com/latency"
	// incidentUsers is just under the SDK's own limit of 2,000 series for a metric.
	incidentUsers = 1900
)

// An application uses the Go SDK. It serves requests and exports until it is stopped.
type application struct {
	provider *sdkmetric.MeterProvider
	deploy   chan struct{}
	cancel   context.CancelFunc
	served   chan int
}

func startApplication(t *testing.T, relay *program.Relay, temporality sdkmetric.TemporalitySelector) *application {
	t.Helper()
	// The default timeouts can pass while a busy machine restarts the relay.
	exporter, err := otlpmetricgrpc.New(t.Context(), otlpmetricgrpc.WithEndpointURL("http://"+relay.GRPC),
		otlpmetricgrpc.WithTemporalitySelector(temporality), otlpmetricgrpc.WithTimeout(time.Minute))
	require.NoError(t, err)
	s := &application{deploy: make(chan struct{}), served: make(chan int, 1), provider: sdkmetric.NewMeterProvider(
		sdkmetric.WithResource(resource.NewSchemaless(attribute.String("service.name", "shop"), attribute.String("service.instance.id", "one"))),
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithInterval(6*time.Second), sdkmetric.WithTimeout(time.Minute))),
	)}
	requests, err := s.provider.Meter("shop").Int64Counter("requests")
	require.NoError(t, err)
	latency, err := s.provider.Meter("shop").Int64Histogram("latency")
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	s.cancel = cancel
	go func() {
		served := 0
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			for range 100 {
				user := served % incidentUsers
				labels := []attribute.KeyValue{attribute.Int("route", user%2)}
				select {
				case <-s.deploy:
					labels = append(labels, attribute.String("user.id", "<b>"+strconv.Itoa(user)))
				default:
				}
				requests.Add(t.Context(), 1, metric.WithAttributes(labels...))
				latency.Record(t.Context(), int64(user), metric.WithAttributes(labels...))
				served++
			}
		}
		s.served <- served
	}()
	return s
}

// stop makes the last export, and returns how many requests were served.
func (s *application) stop(t *testing.T) int {
	t.Helper()
	s.cancel()
	served := <-s.served
	require.NoError(t, s.provider.Shutdown(t.Context()))
	return served
}

type costReport struct {
	Series     int
	MonthlyUSD float64
}

// awaitCost waits until done accepts the relay's cost.
func awaitCost(t *testing.T, relay *program.Relay, done func(costReport) bool) costReport {
	t.Helper()
	var stats struct{ Cost costReport }
	err := program.Poll(t.Context(), 500*time.Millisecond, func() (bool, error) {
		body, err := relay.Get(t.Context(), "/tsgate/stats")
		if err == nil {
			err = json.Unmarshal(body, &stats)
		}
		return done(stats.Cost), err
	})
	require.NoError(t, err, "%+v", stats.Cost)
	return stats.Cost
}

// shownCure matches the transform that the page shows for a growing metric.
var shownCure = regexp.MustCompile(`(?s)<article class="card metric">.*?<pre>transforms:\n(.*?)</pre>`)

func TestACardinalityIncidentIsSeenAndStopped(t *testing.T) {
	t.Parallel()
	for name, temporality := range map[string]sdkmetric.TemporalitySelector{
		"cumulative": sdkmetric.CumulativeTemporalitySelector, "delta": sdkmetric.DeltaTemporalitySelector,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := filepath.Join(t.TempDir(), "tsgate.yaml")
			settings := "project: " + work.Project + "\ntransforms:\n"
			require.NoError(t, os.WriteFile(config, []byte(settings), 0o600))
			srv, service := startService(t, emulator.Config{})
			relay := startRelay(t, service, "--config", config)
			app := startApplication(t, relay, temporality)
			require.NoError(t, srv.WaitForPoints(t.Context(), 8), "two quiet exports")

			close(app.deploy)
			deployed := time.Now()
			var cures [][]string
			require.NoError(t, program.Poll(t.Context(), 500*time.Millisecond, func() (bool, error) {
				page, err := relay.Get(t.Context(), "/")
				cures = shownCure.FindAllStringSubmatch(string(page), -1)
				return len(cures) == 2, err
			}))
			assert.Less(t, time.Since(deployed), time.Minute)
			during := awaitCost(t, relay, func(c costReport) bool { return c.Series >= 2*incidentUsers })

			for _, cure := range cures {
				assert.Contains(t, cure[1], "without: [user_id]")
				settings += html.UnescapeString(cure[1])
			}
			require.NoError(t, os.WriteFile(config, []byte(settings), 0o600))
			process, err := os.FindProcess(relay.Pid())
			require.NoError(t, err)
			require.NoError(t, process.Signal(syscall.SIGHUP))
			cheap := func(c costReport) bool { return c.Series > 0 && c.MonthlyUSD < during.MonthlyUSD/100 }
			after := awaitCost(t, relay, cheap)
			t.Logf("$%.2f a month in the incident, and $%.2f after it", during.MonthlyUSD, after.MonthlyUSD)

			written := srv.Stats().Accepted
			relay.Kill()
			require.NoError(t, relay.Restart(t.Context()))
			time.Sleep(7 * time.Second) // for one periodic export, before the last
			served := app.stop(t)
			require.NoError(t, relay.Stop())

			srv.AssertTotal(t, requestsType, float64(served))
			srv.AssertTotal(t, latencyType, float64(served))
			assert.Less(t, srv.Stats().Accepted-written, incidentUsers/100, "the service gets few points")
		})
	}
}
