package send_test

import (
	"bytes"
	"context"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func lines(t *testing.T, series ...*monitoringpb.TimeSeries) []byte {
	var all []byte
	for some := range slices.Chunk(series, 200) {
		line, err := record.Reject(record.Reason{}, fixture.Request(some...))
		require.NoError(t, err)
		all = append(all, line...)
	}
	return all
}

func from(name string, r io.Reader) send.Input {
	return send.Input{Sources: []payload.Source{payload.FromReader(name, r)}}
}

// output may be written from several goroutines, as a file may.
type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func setUp(t *testing.T, in send.Input, spec string) (*emulator.Server, send.WriteConfig, *output) {
	server := emulator.Start(t, emulator.Config{})
	if spec != "" {
		fault, err := emulator.ParseFault(spec)
		require.NoError(t, err)
		require.NoError(t, server.AddFault(fault))
	}
	out := &output{}
	return server, send.WriteConfig{Input: in, Output: send.Output{Details: out}, Client: server.ClientOptions(), Stderr: out}, out
}

func TestTenThousandPointsThroughFaults(t *testing.T) {
	for spec, says := range map[string]string{
		"unavailable,every=5": "(service-transient)", "request-quota,for=2s": "(request-quota)", "permission-denied": "roles/monitoring.metricWriter",
	} {
		synctest.Test(t, func(t *testing.T) {
			server, cfg, out := setUp(t, from("in.jsonl", bytes.NewReader(lines(t, fixture.Gauges(10_000, time.Now())...))), spec)
			summary, err := send.Write(t.Context(), cfg)
			require.NoError(t, err)
			assert.Contains(t, out.text.String(), says)
			if spec == "permission-denied" {
				assert.Equal(t, &send.Summary{Points: 10_000, Rejected: 10_000, Requests: 50, LostData: true}, summary)
				assert.Equal(t, 10_000, server.Stats().Points, "no point is sent twice")
				assert.NotContains(t, out.text.String(), "points not written", "losses are not logged as well")
				assert.Less(t, strings.Count(out.text.String(), "\n"), 12)
				return
			}
			assert.Equal(t, &send.Summary{Points: 10_000, Written: 10_000, Requests: 50 + summary.Retries, Retries: summary.Retries}, summary)
			assert.Equal(t, 10_000, server.Stats().Stored)
		})
	}
}

func TestPipeIsSentWhileItIsOpenAndInterruptDrainsBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer func() { assert.NoError(t, w.Close()) }()
		server, cfg, out := setUp(t, from(payload.StdinName, r), "hang,skip=1")
		ctx, interrupt := context.WithCancel(t.Context())
		began := time.Now()
		first := lines(t, fixture.Gauge(0, began, 1))
		second := lines(t, fixture.Gauge(0, began.Add(-time.Minute), 1), fixture.Gauge(1, began, 1), fixture.Gauge(1, began.Add(time.Minute), 1))
		go func() {
			_, _ = w.Write(first)
			assert.NoError(t, server.WaitForPoints(ctx, 1))
			_, _ = w.Write(second)
			synctest.Wait()
			interrupt()
		}()
		summary, err := send.Write(ctx, cfg)
		require.NoError(t, err)
		assert.Equal(t, &send.Summary{Points: 4, Written: 1, Rejected: 1, Unknown: 1, Dropped: 1, Requests: 2, LostData: true}, summary)
		assert.Regexp(t, `<stdin>:2:\d+: rejected: .* \(point-order\)`, out.text.String(), "a straggler from a later window")
		assert.Contains(t, out.text.String(), "stopped before the end of the input")
		assert.Less(t, time.Since(began), 4*time.Second)
	})
}

func TestPointsGivenAfterTheTimeoutAreCountedAndSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line := lines(t, fixture.Gauges(3, time.Now())...)
		input := slices.Concat(line, bytes.ReplaceAll(line, []byte(fixture.Project), []byte("other-project")))
		_, cfg, _ := setUp(t, from("in.jsonl", bytes.NewReader(input)), "unavailable")
		cfg.Writer.MaxPoints, cfg.Timeout, cfg.Rejects = 1, time.Second, filepath.Join(t.TempDir(), "rejects.jsonl")
		summary, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)
		assert.EqualValues(t, 6, summary.Dropped+summary.Unknown)
		assert.True(t, summary.LostData)
		saved, err := os.ReadFile(cfg.Rejects)
		require.NoError(t, err)
		assert.Equal(t, 6, bytes.Count(saved, []byte("\n")))
	})
}

func TestRejectsHoldEachPointAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		garbled, timeless, denied := fixture.Histogram(0, now.Add(-time.Hour), now), fixture.Gauge(1, now, 1), fixture.Gauge(2, now, 1)
		garbled.Metric.Labels["\xff"], garbled.Metric.Labels["\xfe"] = "caf\xe9 \"\\\n", ""
		garbled.Points[0].Value.GetDistributionValue().Mean = math.Inf(-1)
		timeless.Points[0].Interval.EndTime.Seconds *= 1000
		given := []*monitoringpb.TimeSeries{garbled, timeless, denied}

		_, cfg, _ := setUp(t, from("in.jsonl", bytes.NewReader(lines(t, given...))), "permission-denied")
		cfg.Rejects = filepath.Join(t.TempDir(), "rejects.jsonl")
		_, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)

		var saved []*monitoringpb.TimeSeries
		for chunk, err := range payload.Read(payload.Source{Name: cfg.Rejects}, payload.Auto) {
			require.NoError(t, err)
			for _, s := range chunk.Series {
				saved = append(saved, s.Value)
			}
		}
		assert.True(t, proto.Equal(fixture.Request(given...), fixture.Request(saved...)), "%v", saved)
	})
}

func TestRealExportersPointsAreAllWritten(t *testing.T) {
	paths, err := filepath.Glob(fixture.Corpus(t, "real", "*.jsonl"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		cfg := send.WriteConfig{Input: from(path, bytes.NewReader(text)), Output: send.Output{Details: io.Discard}, Stderr: io.Discard}
		cfg.Writer.Validate.Now = fixture.Now
		summary, err := send.DryRun(t.Context(), cfg)
		require.NoError(t, err)
		assert.EqualValues(t, bytes.Count(text, []byte(`"interval"`)), summary.Written, path)
		assert.False(t, summary.LostData, path)
	}
}
