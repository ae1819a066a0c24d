package writer_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func TestLogFoldsRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var log bytes.Buffer
		w := r.writer(writer.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		for range 100 {
			r.write(w, r.gauge(0, 9999))
			time.Sleep(time.Second + time.Millisecond)
		}
		require.NoError(t, w.Close(t.Context()))
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		require.Len(t, lines, 3)
		for i, count := range []string{"1", "59", "40"} {
			assert.Contains(t, lines[i], "rule=point-future count="+count+" ")
		}
	})
}

// collect returns each metric's value by its name and attributes; for a histogram, its count.
func collect(t *testing.T, reader sdk.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	values := map[string]float64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		name := func(set attribute.Set) string {
			return strings.TrimSpace(strings.TrimPrefix(m.Name, "tsgate.writer.") + " " + set.Encoded(attribute.DefaultEncoder()))
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range data.DataPoints {
				values[name(p.Attributes)] = float64(p.Value)
			}
		case metricdata.Gauge[int64]:
			values[name(data.DataPoints[0].Attributes)] = float64(data.DataPoints[0].Value)
		case metricdata.Gauge[float64]:
			values[name(data.DataPoints[0].Attributes)] = data.DataPoints[0].Value
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				values[name(p.Attributes)] = float64(p.Count)
			}
		}
	}
	return values
}

func TestStatsCallbackAndMetricsAgree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Internal, Fraction: 0.5, Count: 1})
		reader := sdk.NewManualReader()
		var w *writer.Writer
		var lost []validate.Rule
		w = r.writer(writer.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader)), OnLoss: func(l writer.Loss) {
			w.Stats()
			lost = append(lost, l.Rule)
		}})
		result := r.start(w, fixture.Request(append(r.gauges(4), r.gauge(9, 9999))...))
		time.Sleep(time.Second / 2)
		assert.Equal(t, map[string]float64{
			"points state=written": 2, "points rule=point-future,state=rejected": 1,
			"request.duration code=INTERNAL": 1, "queue.depth": 2, "queue.age": 0.5,
		}, collect(t, reader))

		r.wait(result)
		assert.Equal(t, 1.0, collect(t, reader)["retries"])
		assert.Equal(t, []validate.Rule{"point-future"}, lost)
		assert.Equal(t, writer.Stats{
			Counts: writer.Counts{Points: 5, Written: 4, Rejected: 1}, Losses: map[validate.Rule]int64{"point-future": 1},
			Requests: 2, Retries: 1, ServiceFailures: 2,
		}, w.Stats())
	})
}

func TestOwnMetricsGoThroughAFullWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, For: time.Minute})
		reader := sdk.NewManualReader()
		w := r.writer(writer.Config{MeterProvider: sdk.NewMeterProvider(sdk.WithReader(reader)), MaxPoints: 1})
		for range 5 {
			time.Sleep(10 * time.Second)
			r.start(w, fixture.Request(fixture.Gauge(0, time.Now(), int64(collect(t, reader)["queue.depth"]))))
		}
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, []int64{0, 1, 0, 0, 0}, r.values())
	})
}
