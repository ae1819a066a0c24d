package send_test

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/payload"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

func TestRefusedCallerStopsSoonAndKeepsThePoints(t *testing.T) {
	for _, id := range []rule.ID{rule.Unauthenticated, rule.PermissionDenied, rule.BillingDisabled, rule.APIDisabled, rule.ProjectNotFound} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			_, cfg, out := setUp(t, from("in.jsonl", bytes.NewReader(lines(t, fixture.Gauges(500, began)...))), string(id))
			cfg.Writer.SpoolDir, cfg.Writer.MaxPoints = t.TempDir(), 200
			summary, err := send.Write(t.Context(), cfg)
			require.NoError(t, err)
			assert.True(t, summary.CallerRefused, id)
			assert.EqualValues(t, 500, summary.Spooled, id)
			assert.Contains(t, out.text.String(), "fix: "+id.Rule().Fix)
			assert.Less(t, time.Since(began), 5*time.Second)

			cfg.Sources = nil
			summary, err = send.Write(t.Context(), cfg)
			require.NoError(t, err)
			assert.True(t, summary.CallerRefused, "with no input, and before the fix")

			_, later, _ := setUp(t, send.Input{}, "")
			later.Writer.SpoolDir = cfg.Writer.SpoolDir
			summary, err = send.Write(t.Context(), later)
			require.NoError(t, err)
			assert.Equal(t, &send.Summary{Points: 500, Written: 500, Requests: summary.Requests}, summary)
		})
	}
}

func TestOutageIsNoRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, cfg, _ := setUp(t, from("in.jsonl", bytes.NewReader(lines(t, fixture.Gauges(10, time.Now())...))), "unavailable,for=10m")
		cfg.Writer.SpoolDir = t.TempDir()
		summary, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)
		assert.EqualValues(t, 10, summary.Written)
		assert.False(t, summary.CallerRefused)
	})
}

func TestRefusedProjectCostsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line := lines(t, fixture.Gauges(10, time.Now())...)
		input := slices.Concat(line, bytes.ReplaceAll(line, []byte(fixture.Project), []byte("other-project")))
		server, cfg, out := setUp(t, from("in.jsonl", bytes.NewReader(input)), "permission-denied,project="+fixture.Project)
		outage, err := emulator.ParseFault("unavailable,for=1m,project=other-project")
		require.NoError(t, err)
		require.NoError(t, server.AddFault(outage))
		cfg.Writer.SpoolDir = t.TempDir()
		summary, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)
		assert.Equal(t, []int64{10, 10}, []int64{summary.Written, summary.Spooled})
		assert.True(t, summary.CallerRefused)
		assert.NotContains(t, out.text.String(), "other-project refuses")
	})
}

func TestRefusedCallerStopsThoughAPipeStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer func() { assert.NoError(t, w.Close()) }()
		began := time.Now()
		line := lines(t, fixture.Gauge(0, began, 1))
		go func() { _, _ = w.Write(line) }()
		_, cfg, _ := setUp(t, from(payload.StdinName, r), "unauthenticated")
		cfg.Writer.SpoolDir = t.TempDir()
		summary, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)
		assert.True(t, summary.CallerRefused)
		assert.EqualValues(t, 1, summary.Spooled)
		assert.Less(t, time.Since(began), 15*time.Second)
	})
}

func TestRefusedCallerStopsThoughTheSpoolIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		_, cfg, _ := setUp(t, from("in.jsonl", bytes.NewReader(lines(t, fixture.Gauges(21_000, began)...))), "unauthenticated")
		cfg.Writer.SpoolDir, cfg.Writer.MaxSpoolBytes, cfg.Writer.MaxPoints = t.TempDir(), 5000, 200
		summary, err := send.Write(t.Context(), cfg)
		require.NoError(t, err)
		assert.True(t, summary.CallerRefused)
		assert.True(t, summary.LostData)
		assert.EqualValues(t, 21_000, summary.Spooled+summary.Dropped+summary.Rejected)
		assert.Less(t, time.Since(began), 20*time.Second)
	})
}
