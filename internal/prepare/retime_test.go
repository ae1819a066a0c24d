package prepare_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var now = fixture.Now()

// sender takes points through Decide and Retime as the writer does, and requires that a
// second history, which stands for the service, finds nothing in what is sent.
type sender struct {
	t                *testing.T
	checker          *check.Checker
	preparer         *prepare.Preparer
	history, service *check.History
}

func newSender(t *testing.T, newPreparer func(*check.Checker, repair.Rules) *prepare.Preparer) *sender {
	t.Helper()
	checker, err := check.New(check.Config{Now: fixture.Now})
	require.NoError(t, err)
	return &sender{t, checker, newPreparer(checker, repair.Rules{rule.SamplingPeriod: true}), checker.NewHistory(check.Confirmed), checker.NewHistory(check.Live)}
}

// send returns the interval that was sent, or the rule for which the point was not.
func (s *sender) send(ts *monitoringpb.TimeSeries) string {
	var scanner check.Scanner
	scanner.Reset(s.checker, check.Target{Name: fixture.Name})
	require.True(s.t, scanner.Series(0, ts) && scanner.Point(0))
	sample := scanner.Sample()
	for range 2 {
		d := s.preparer.Decide(sample, s.history.Judge(fixture.Project, sample, now.UnixMicro()))
		if d.Action == prepare.Send {
			s.history.Store(fixture.Project, sample, now.UnixMicro())
			require.Empty(s.t, s.service.Apply(fixture.Request(ts)))
			return fmt.Sprint(time.UnixMicro(sample.Start).Sub(now), " to ", time.UnixMicro(sample.End).Sub(now))
		}
		if !s.preparer.CanRetime(d) {
			return string(d.Finding.Rule)
		}
		require.NotEmpty(s.t, s.preparer.Retime(d, sample, ts.Points[0].Interval))
	}
	return "still not valid after one repair"
}

func (s *sender) count(start, end time.Duration) string {
	return s.send(fixture.Counter(0, now.Add(start), now.Add(end), 1))
}

func TestOnlyAWritersCounterMayDriftPastTwoPeriods(t *testing.T) {
	writer, planner := newSender(t, prepare.New), newSender(t, prepare.NewOffline)
	var counters, gauges, planned []string
	for i := range 4 {
		end := time.Duration(i) * 200 * time.Millisecond
		counters = append(counters, writer.count(-time.Minute, end))
		gauges = append(gauges, writer.send(fixture.Gauge(0, now.Add(end), 1)))
		planned = append(planned, planner.count(-time.Minute, end))
	}
	assert.Equal(t, []string{"-1m0s to 0s", "-1m0s to 5s", "-1m0s to 10s", "-1m0s to 15s"}, counters)
	assert.Equal(t, []string{"0s to 0s", "5s to 5s", "10s to 10s", "point-order"}, gauges)
	assert.Equal(t, []string{"-1m0s to 0s", "-1m0s to 5s", "-1m0s to 10s", "point-order"}, planned)
	assert.Equal(t, "point-order", writer.count(-time.Minute, 100*time.Millisecond), "it was out of order as given")
}

func TestAResetDoesNotEraseAMovedPoint(t *testing.T) {
	s := newSender(t, prepare.New)
	s.count(-time.Minute, 0)
	assert.Equal(t, "-1m0s to 5s", s.count(-time.Minute, time.Second))
	assert.Equal(t, "5.001s to 10s", s.count(2*time.Second, 3*time.Second))
	assert.Equal(t, "5.001s to 1m0s", s.count(2*time.Second, time.Minute))
	assert.Equal(t, "1m1s to 2m0s", s.count(61*time.Second, 2*time.Minute), "a later reset is left alone")
	assert.Equal(t, "start-order", s.count(30*time.Second, 3*time.Minute))
}

func TestEveryPointOfAnOrderedCounterIsSent(t *testing.T) {
	for seed := range uint64(200) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newSender(t, prepare.New)
		start, end := -2*time.Hour, -time.Hour
		for range 20 {
			if random.IntN(3) == 0 {
				start = end + time.Millisecond + time.Duration(random.Int64N(3e6))*time.Microsecond
			}
			end = max(start, end) + time.Duration(1+random.Int64N(12e6>>random.IntN(6)))*time.Microsecond
			require.Contains(t, s.count(start, end), " to ", "seed %d", seed)
		}
	}
}
