package pipeline

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/traffic"
)

func TestFullTableOfMetricsKeepsTheLiveOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		checker, err := check.New(check.Config{})
		require.NoError(t, err)
		p := New(Config{Checker: checker, Repairs: repair.All(), MaxStreams: 100})
		send := func(name, unit string) int64 {
			ts := fixture.Gauge(0, time.Now(), 1)
			ts.Metric.Type, ts.Metric.Labels["unit"], ts.Unit = "custom.googleapis.com/"+name, unit, unit
			var b traffic.Batch
			b.AppendSeries(traffic.Destination{Project: fixture.Project}, 0, ts)
			out := p.Run(&b)
			require.Len(t, out, 1)
			return out[0].Series.Points[0].Value.GetInt64Value()
		}
		send("live", "ms")
		for i := range 25_000 {
			send(fmt.Sprint("brief", i), "s")
		}
		require.InDelta(t, minMetricBytes, p.store.Table(state.Metrics).Bytes(), 1024)
		for range 3 {
			time.Sleep(time.Hour)
			require.EqualValues(t, 1000, send("live", "s"))
		}
		send("new", "ms")
		require.EqualValues(t, 1000, send("new", "s"), "an idle metric has made room")
	})
}
