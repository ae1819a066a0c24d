package send

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/sender"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/internal/traffic"
	"github.com/tsgate/tsgate/writer"
)

func drained(t *testing.T, w *window) (all []*slice) {
	for s, err := range w.drain() {
		require.NoError(t, err)
		all = append(all, s)
	}
	return all
}

// addSeries returns the series as the window was given them, with one point each.
func addSeries(w *window, ts *monitoringpb.TimeSeries, from origin) (given []*monitoringpb.TimeSeries) {
	var b traffic.Batch
	b.AppendSeries(traffic.Destination{}, 0, ts)
	for _, p := range b.Points {
		w.add(&p, from)
		given = append(given, p.Series)
	}
	return given
}

// Whatever the reader gives must come out of a window as it went in.
func FuzzWindowKeepsSeries(f *testing.F) {
	for _, folder := range []string{"payloads", "forms", "builtin"} {
		paths, err := filepath.Glob(fixture.Testdata(folder, "*.json*"))
		require.NoError(f, err)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			require.NoError(f, err)
			f.Add(text)
		}
	}
	f.Add([]byte(`[{},{"points":[{}]},{"metric":{},"resource":{},"points":[{"interval":{},"value":{}},{"value":{"stringValue":"\ud800"}}]}]`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var w window
		var want, got monitoringpb.CreateTimeSeriesRequest
		for chunk, err := range payload.Read(payload.FromReader("", bytes.NewReader(text)), payload.JSON) {
			require.NoError(t, err)
			for _, s := range chunk.Series {
				if s.Value != nil {
					want.TimeSeries = append(want.TimeSeries, addSeries(&w, s.Value, origin{})...)
				}
			}
		}
		for _, s := range drained(t, &w) {
			for _, p := range s.Points {
				got.TimeSeries = append(got.TimeSeries, p.Series)
			}
		}
		require.True(t, proto.Equal(&want, &got), "want %v\n got %v", &want, &got)
	})
}

func TestSlicesKeepEachSeriesInOrder(t *testing.T) {
	const count = slicePoints/2 + 1
	var w window
	now := fixture.Now()
	// Newest first, and the oldest point twice, so that the first slice would end between twins.
	addSeries(&w, fixture.Gauge(count, now.Add(-2*time.Hour), 1), origin{})
	for round, age := range []time.Duration{0, time.Hour, time.Hour} {
		for i := range count {
			addSeries(&w, fixture.Gauge(i, now.Add(-age), 1), origin{Position: payload.Position{Line: round, Column: i}})
		}
		// The twins are then in different runs, and one of them is in memory.
		if round < 2 {
			w.bytes = windowBytes
			require.NoError(t, w.spillIfLarge())
			require.Empty(t, w.held)
		}
	}
	all := drained(t, &w)
	require.Len(t, all, 2)
	rounds, sliceOfOldest := make([][]int, count), make([]int, count)
	for n, s := range all {
		for _, from := range s.origins[max(0, 1-n):] {
			rounds[from.Column] = append(rounds[from.Column], from.Line)
			switch from.Line {
			case 1:
				sliceOfOldest[from.Column] = n
			case 2:
				require.Equal(t, sliceOfOldest[from.Column], n, "twins share a slice")
			default:
				require.Equal(t, 1, n, "the newest points come last")
			}
		}
	}
	for _, seen := range rounds {
		require.Len(t, seen, 3)
	}
	assert.Zero(t, w.points)
}

func TestUntrackedWritesStillCountEveryLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := emulator.Start(t, emulator.Config{})
		outage, err := emulator.ParseFault("unavailable")
		require.NoError(t, err)
		require.NoError(t, server.AddFault(outage))
		var details strings.Builder
		o := newOutcomes(newTally(Output{Details: &details, All: true}), nil, "untracked")
		w, err := sender.Open(t.Context(), pipeline.Config{}, writer.Config{OnLoss: o.onLoss, Logger: slog.New(slog.DiscardHandler)}, server.ClientOptions()...)
		require.NoError(t, err)

		const extra = 10
		writes := maxTrackedWeight/(writeWeight+1) + 1 + extra
		for i := range writes {
			s := &slice{origins: []origin{{file: "tracked"}}}
			s.AppendSeries(traffic.Destination{Project: fixture.Project}, 0, fixture.Gauge(i, time.Now(), 1))
			o.write(t.Context(), w, s)
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, w.Close(ended), context.Canceled)
		o.wait()
		assert.Equal(t, writes, strings.Count(details.String(), "tracked: "))
		assert.Equal(t, extra, strings.Count(details.String(), "untracked: "))
	})
}

func TestInterruptWaitsWhileTheSpoolTakesWhatWasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		interrupted, cancel := context.WithCancel(t.Context())
		cancel()
		start := time.Now()
		_, sending := newPhases(interrupted, 0, func() int64 { return int64(min(time.Since(start), 3*drainFor)) })
		<-sending.Done()
		assert.Equal(t, 4*drainFor, time.Since(start))
	})
}
