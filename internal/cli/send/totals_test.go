package send_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// count returns a line of OTLP/JSON with one point of the counter "msum", which ends now.
func count(data string, start time.Time, value int) string {
	return fmt.Sprintf(`{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"msum",%s"dataPoints":[`+
		`{"startTimeUnixNano":"%d","timeUnixNano":"%d","asInt":"%d"}]}}]}]}]}`+"\n", data, start.UnixNano(), time.Now().UnixNano(), value)
}

func TestRunsOnOneSpoolKeepTotals(t *testing.T) {
	began, noStart := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), time.Unix(0, 0)
	for name, test := range map[string]struct {
		input func(run int) string
		total float64
	}{
		"no start time": {func(run int) string { return count(cumulative, noStart, 1000+10*run) }, 20},
		"deltas":        {func(int) string { return count(delta, time.Now().Add(-time.Minute), 7) }, 21},
		"two workers": {func(run int) string {
			return count(cumulative, began, 1+run) + count(cumulative, began.Add(time.Second), 100*(1+run))
		}, 303},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, cfg, _ := setUp(t, send.Input{}, "")
				cfg.Writer.SpoolDir = t.TempDir()
				for run := range 3 {
					time.Sleep(time.Minute)
					input := test.input(run)
					for range 2 { // a file that is written again counts once
						cfg.Input = from("in.jsonl", strings.NewReader(input))
						cfg.Name, cfg.OTLP.Mapping = fixture.Name, otlp.GoogleCloud
						_, err := send.Write(t.Context(), cfg)
						require.NoError(t, err)
					}
				}
				server.AssertTotal(t, "workload.googleapis.com/msum", test.total)
				assert.Zero(t, server.Stats().Overlapped)
			})
		})
	}
}

func TestSlowLargeFileThatIsNewestFirstIsWrittenWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("sorts 80 MB")
	}
	synctest.Test(t, func(t *testing.T) {
		// Long labels make 4,000 points more than the 64 MiB that are sorted in memory.
		var all []*monitoringpb.TimeSeries
		for age := range 200 {
			all = append(all, fixture.Gauges(20, time.Now().Add(-time.Duration(age)*time.Minute))...)
		}
		for _, ts := range all {
			for label := range 20 {
				ts.Metric.Labels[fmt.Sprint("long", label)] = strings.Repeat("x", 1000)
			}
		}
		server, cfg, _ := setUp(t, from("in.jsonl", bytes.NewReader(lines(t, all...))), "")
		summary, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)
		assert.False(t, summary.LostData)
		assert.Equal(t, len(all), server.Stats().Stored)
	})
}
