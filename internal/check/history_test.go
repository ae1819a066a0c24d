package check_test

import (
	"fmt"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var now = fixture.Now()

func newChecker(t testing.TB, cfg check.Config) *check.Checker {
	t.Helper()
	if cfg.Now == nil {
		cfg.Now = fixture.Now
	}
	c, err := check.New(cfg)
	require.NoError(t, err)
	return c
}

// sampleOf scans a valid series as of its own end time.
func sampleOf(t testing.TB, c *check.Checker, ts *monitoringpb.TimeSeries) *check.Sample {
	t.Helper()
	var s check.Scanner
	s.Reset(c, check.Target{Name: fixture.Name, Received: ts.Points[0].Interval.EndTime.AsTime()})
	require.True(t, s.Series(0, ts) && s.Point(0))
	return s.Sample()
}

func rulesOf(findings []check.Finding) (ids []rule.ID) {
	for _, f := range findings {
		ids = append(ids, f.Rule)
	}
	return ids
}

func ofMetric(i int, value *monitoringpb.TypedValue) *monitoringpb.TimeSeries {
	ts := fixture.Gauge(0, now, 1)
	ts.Metric.Type, ts.Points[0].Value = fmt.Sprint("custom.googleapis.com/m", i), value
	return ts
}

func TestOneClientsCountsRefuseNothing(t *testing.T) {
	c := newChecker(t, check.Config{Limits: rule.Limits{CustomDescriptors: 1, DescriptorsPerMinute: 1, SeriesPerResource: 1}})
	confirmed, observed := c.NewHistory(check.Confirmed), c.NewHistory(check.Observed)
	for i := range 3 {
		s := sampleOf(t, c, ofMetric(i, fixture.Int(1)))
		assert.Empty(t, confirmed.Judge(fixture.Project, s, now.UnixMicro()).Findings)
		assert.True(t, confirmed.Store(fixture.Project, s, now.UnixMicro()))
		assert.Empty(t, observed.Apply(fixture.Request(ofMetric(i, fixture.Int(1)))))
	}
}

func TestAFullHistoryGoesOnLearning(t *testing.T) {
	const size = 10_000
	c := newChecker(t, check.Config{HistorySize: size})
	h := c.NewHistory(check.Confirmed)
	for i := range size + 1 {
		require.True(t, h.Store(fixture.Project, sampleOf(t, c, ofMetric(i, fixture.Int(1))), now.UnixMicro()))
	}
	judgeDouble := func(i int) []rule.ID {
		return rulesOf(h.Judge(fixture.Project, sampleOf(t, c, ofMetric(i, fixture.Double(1))), now.UnixMicro()).Findings)
	}
	assert.Equal(t, []rule.ID{rule.ValueTypeMismatch}, judgeDouble(size))
	assert.Empty(t, judgeDouble(0), "the oldest metric is forgotten")
}

func TestAgeIsCheckedApartFromTheHistory(t *testing.T) {
	c := newChecker(t, check.Config{Lenient: true})
	s := sampleOf(t, c, fixture.Gauge(0, now, 1))
	for after, want := range map[time.Duration]rule.ID{-6 * time.Minute: rule.PointFuture, 0: "", 25 * time.Hour: "", 26 * time.Hour: rule.PointPast} {
		then := now.Add(after).UnixMicro()
		assert.Empty(t, c.NewHistory(check.Confirmed).Judge(fixture.Project, s, then).Findings)
		if f := c.CheckAge(s.End, then); want == "" {
			assert.Nil(t, f)
		} else {
			assert.Equal(t, want, f.Rule)
		}
	}
}

func TestAClockStepLeavesTheHistoryIntact(t *testing.T) {
	for _, step := range []time.Duration{25 * time.Hour, -2 * time.Hour} {
		c := newChecker(t, check.Config{})
		h, stepped := c.NewHistory(check.Confirmed), now.Add(step).UnixMicro()
		h.Store(fixture.Project, sampleOf(t, c, fixture.Gauge(0, now, 1)), now.UnixMicro())
		h.Store(fixture.Project, sampleOf(t, c, ofMetric(0, fixture.Int(1))), stepped)
		for _, at := range []int64{stepped, now.UnixMicro()} {
			assert.True(t, h.Judge(fixture.Project, sampleOf(t, c, fixture.Gauge(0, now, 1)), at).Repeat, step)
		}

		// What was learned during the step still expires on time.
		changed := ofMetric(0, fixture.Double(1))
		changed.Metric.Labels["id"] = "other"
		assert.Empty(t, h.Judge(fixture.Project, sampleOf(t, c, changed), now.Add(11*time.Minute).UnixMicro()).Findings, step)
	}
}

func TestAPointStampedByAWrongClockHoldsUpNoOther(t *testing.T) {
	clock := now.Add(25 * time.Hour)
	c := newChecker(t, check.Config{Now: func() time.Time { return clock }})
	confirmed, observed := c.NewHistory(check.Confirmed), c.NewHistory(check.Observed)
	confirmed.StoreUnsure(sampleOf(t, c, fixture.Gauge(0, clock, 1)), clock.UnixMicro())
	require.Empty(t, observed.Apply(fixture.Request(fixture.Gauge(0, clock, 1))))

	clock = now
	s := sampleOf(t, c, fixture.Gauge(0, now, 1))
	assert.Zero(t, confirmed.Judge(fixture.Project, s, now.UnixMicro()))
	confirmed.StoreUnsure(s, now.UnixMicro())
	assert.True(t, confirmed.Judge(fixture.Project, s, now.UnixMicro()).Repeat)
	assert.Empty(t, observed.Apply(fixture.Request(fixture.Gauge(0, now, 1))))
}

func TestOneClientForgetsASeriesAfterADay(t *testing.T) {
	c := newChecker(t, check.Config{})
	h, s := c.NewHistory(check.Confirmed), sampleOf(t, c, fixture.Gauge(0, now, 1))
	h.Store(fixture.Project, s, now.UnixMicro())
	for hours := range 26 {
		assert.Equal(t, hours <= 24, h.Judge(fixture.Project, s, now.Add(time.Duration(hours)*time.Hour).UnixMicro()).Repeat, hours)
	}
}
