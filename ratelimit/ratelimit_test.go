package ratelimit_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/ratelimit"
)

func TestSpacingComparesEndTimes(t *testing.T) {
	s, err := ratelimit.NewSpacing(ratelimit.SpacingConfig{HistorySize: 2})
	require.NoError(t, err)
	began := time.Now().Add(-time.Hour).Truncate(time.Second)
	allow := func(id int, after time.Duration) bool {
		return s.Admit(fixture.Name, fixture.Gauge(id, began.Add(after), 1))
	}
	assert.True(t, allow(0, 0))
	assert.False(t, allow(0, 5*time.Second-time.Microsecond))
	assert.False(t, allow(0, -time.Minute))
	assert.True(t, allow(0, 5*time.Second), "a refused point leaves no trace")
	assert.True(t, allow(1, 0))
	assert.False(t, s.Admit(fixture.Name, nil))

	assert.True(t, s.Admit("projects/other", fixture.Gauge(1, began, 1)))
	assert.True(t, allow(0, 0), "the oldest of three series is forgotten")
}

func TestAdmitTakesARetryAndSurvivesAFuturePoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := ratelimit.NewSpacing(ratelimit.SpacingConfig{})
		require.NoError(t, err)
		admit := func(after time.Duration, value int64) bool {
			return s.Admit(fixture.Name, fixture.Gauge(0, time.Now().Add(after), value))
		}
		assert.True(t, admit(0, 1))
		assert.True(t, admit(0, 1), "a retry")
		assert.False(t, admit(0, 2), "another value for the same time")
		assert.False(t, admit(5*time.Second-time.Microsecond, 1))
		assert.False(t, admit(5*time.Minute+time.Microsecond, 1))
		assert.True(t, admit(5*time.Second, 1))
		assert.False(t, admit(0, 1), "a retry after a newer point")
		assert.False(t, s.Admit(fixture.Name, nil))
	})
}

func TestQuotaIsNeverExceededInAnyMinute(t *testing.T) {
	for _, cfg := range []ratelimit.QuotaConfig{{RequestsPerMinute: 1}, {RequestsPerMinute: 600}, {RequestsPerMinute: 100, Burst: 40}} {
		synctest.Test(t, func(t *testing.T) {
			q, err := ratelimit.NewQuota(cfg)
			require.NoError(t, err)
			n := cfg.RequestsPerMinute
			var sent []time.Time
			for i := range 3 * n {
				require.NoError(t, q.Wait(t.Context(), "a"))
				if sent = append(sent, time.Now()); i >= n {
					require.GreaterOrEqual(t, sent[i].Sub(sent[i-n]), time.Minute-time.Microsecond)
				}
			}
			assert.Less(t, time.Since(sent[0]), 5*time.Minute)
			assert.Positive(t, q.Reserve("projects/a"))
			assert.Zero(t, q.Reserve("b"), "each project has its own")

			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			assert.Error(t, q.Wait(ctx, "a"))
		})
	}
}

func TestConfigIsChecked(t *testing.T) {
	for _, cfg := range []ratelimit.QuotaConfig{{RequestsPerMinute: -1}, {Burst: -1}, {RequestsPerMinute: 1, Burst: 2}} {
		_, err := ratelimit.NewQuota(cfg)
		assert.Error(t, err, cfg)
	}
	_, err := ratelimit.NewSpacing(ratelimit.SpacingConfig{SamplingPeriod: -1})
	assert.Error(t, err)
}
