package relay

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// A stream that is not recognised would be counted twice, so this also holds the keys of the state.
//
// Each spool was left by that release's relay, in an outage. It had taken three exports, a minute
// apart from began on. Each has a delta of 10 for "deltas", and raises "orders" by 100.
func TestAnEarlierReleasesBacklogIsDeliveredAndItsTotalsGoOn(t *testing.T) {
	for release, began := range map[string]time.Time{"v2": time.Unix(0, 1798716747453568196), "v3": time.Unix(0, 1798719872945345491)} {
		t.Run(release, func(t *testing.T) {
			inStrictRig(t, Config{}, func(r *rig) {
				r.stop()
				time.Sleep(time.Until(began.Add(10 * time.Minute)))
				r.cfg.Writer.SpoolDir = t.TempDir()
				require.NoError(r, os.CopyFS(r.cfg.Writer.SpoolDir, os.DirFS(fixture.Testdata("compat", release, "relay-spool"))))
				r.start()

				send := func(name string, temporality metricspb.AggregationTemporality, start time.Time, value int64) {
					r.export(exportOf(&metricspb.Metric{Name: name, Data: &metricspb.Metric_Sum{Sum: &metricspb.Sum{
						AggregationTemporality: temporality, IsMonotonic: true, DataPoints: []*metricspb.NumberDataPoint{dataPoint(start, time.Now(), value)},
					}}}))
				}
				send("orders", cumulative, began, 400)
				send("deltas", delta, began.Add(3*time.Minute), 10)
				r.stored()
				assert.Len(r, r.settled(), 2, "the series are the same as before")
				r.service.AssertTotal(r, ordersType, 400)
				r.service.AssertTotal(r, "workload.googleapis.com/deltas", 40)
			})
		})
	}
}
