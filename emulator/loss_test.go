package emulator_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/api/monitoredres"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// failures keeps what an assertion reports.
type failures struct {
	testing.TB
	text string
}

func (f *failures) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func TestAPointIsLostUntilItIsAccepted(t *testing.T) {
	r := startWith(t, "unavailable,count=2")
	first, second := fixture.Gauge(1, ago(20), 1), fixture.Gauge(2, ago(20), 2)
	require.Error(t, r.write(first, second))
	require.Error(t, r.write(first, second))
	assert.Equal(t, 4, r.Stats().Faulted)
	assert.Equal(t, 2, r.Stats().Lost, "a point that fails twice is lost once")

	require.NoError(t, r.write(first, fixture.Gauge(2, ago(10), 2)))
	assert.Equal(t, 1, r.Stats().Lost, "a later point of the series is another point")
	require.Error(t, r.write(second))
	assert.Equal(t, 1, r.Stats().Lost, "a retry that comes too late saves nothing")

	failed := &failures{TB: t}
	assert.False(t, r.AssertNothingLost(failed))
	assert.Contains(t, failed.text, `1 of "`+level+`"`)

	r.Reset()
	assert.True(t, r.AssertNothingLost(t))
}

func TestEveryKindOfFaultCountsItsLosses(t *testing.T) {
	for spec, want := range map[string]int{
		"internal": 2, "drop": 2, "internal,fraction=0.5": 1, "internal,fraction=0.5,over-name": 1,
		"internal,after-commit": 0, "internal,fraction=0.5,after-commit": 0,
	} {
		r := startWith(t, spec)
		require.Error(t, r.write(fixture.Gauge(1, now, 1), fixture.Gauge(2, now, 2)))
		assert.Equal(t, want, r.Stats().Lost, spec)

		var page strings.Builder
		require.NoError(t, r.WriteReport(&page))
		assert.Equal(t, want > 0, strings.Contains(page.String(), fmt.Sprintf("Points lost: %d<", want)), spec)
	}
}

func TestARetryIsKnownHoweverItSpellsTheSeries(t *testing.T) {
	r := startWith(t, "unavailable,count=1")
	bare, spelled := fixture.Gauge(1, now.Add(-1500), 1), fixture.Gauge(1, now.Add(-1500), 1)
	bare.Resource = nil
	spelled.Resource = &monitoredres.MonitoredResource{Type: "global", Labels: map[string]string{"project_id": fixture.Project}}
	require.Error(t, r.write(bare, &monitoringpb.TimeSeries{}))
	require.Equal(t, 1, r.Stats().Lost)
	require.NoError(t, r.write(spelled))
	r.AssertNothingLost(t)
}

func TestAFailedResendOfAStoredPointIsNoLoss(t *testing.T) {
	r := startWith(t, "unavailable,skip=2")
	require.NoError(t, r.write(fixture.Gauge(1, ago(20), 1)))
	require.NoError(t, r.write(fixture.Gauge(1, ago(10), 1)))
	require.Error(t, r.write(fixture.Gauge(1, ago(20), 1)))
	r.AssertNothingLost(t)
	r.AssertAccepted(t, 2)
}

func TestAssertAcceptedFailsWhenTheWriterRejectsEveryPoint(t *testing.T) {
	r := start(t, emulator.Config{})
	w, err := writer.New(t.Context(), writer.Config{Logger: slog.New(slog.DiscardHandler), Validate: validate.Config{Now: fixture.Now}}, r.ClientOptions()...)
	require.NoError(t, err)
	_, _ = w.Write(t.Context(), fixture.Request(fixture.Gauge(1, now.Add(time.Hour), 1)))
	_ = w.Close(t.Context())

	failed := &failures{TB: t}
	assert.True(t, r.AssertNothingRefused(failed))
	assert.False(t, r.AssertAccepted(failed, 1))
	assert.Contains(t, failed.text, "Points accepted: 0, want 1")
	assert.Contains(t, failed.text, "never arrived")
}
