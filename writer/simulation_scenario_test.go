package writer_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/ratelimit"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// poisonID is the series that makes every request that holds it fail.
const poisonID = 99

// scenario is all that a seed fixes.
type scenario struct {
	random *rand.Rand
	// mild is set if every fault ends within the retry budget, and before Close. No
	// savable point may then be lost.
	mild                 bool
	guard, spool, poison bool

	rules          validate.Config
	config         writer.Config
	writeOptions   []writer.WriteOption
	callerDeadline time.Duration

	// requestsPerMinute is each project's quota at the service, or 0.
	requestsPerMinute int
	faults            []emulator.Fault
	// faultsEndAfter is 0 if they never end.
	faultsEndAfter time.Duration
	// vague is set if a partial failure may not say exactly which series failed.
	vague bool

	// producers write to projects that work, and stuck to projects that never do.
	producers, stuck     [][]step
	restarts             []restart
	closeAfter, drainFor time.Duration

	lastValue int64
	// savable holds the values of the points that can be stored.
	savable []int64
	// late maps the value of a point that may come late to those of its series' newer points.
	late map[int64][]int64
}

type step struct {
	after   time.Duration
	request *request
}

type restart struct {
	after time.Duration
	crash bool
	// clockStep is how far the host's clock is off for the first 20 seconds.
	clockStep time.Duration
}

func newScenario(random *rand.Rand, seed uint64) *scenario {
	s := &scenario{random: random, mild: seed%4 < 2, late: map[int64][]int64{}}
	s.guard = s.oneIn(6)
	s.spool = !s.guard && s.oneIn(3)
	s.poison = s.oneIn(5)
	s.rules = validate.Config{Lenient: seed%2 == 1, Limits: validate.Limits{SeriesPerRequest: 2 + random.IntN(12)}}
	s.drawConfig()
	s.drawFaults()
	for i := range 1 + random.IntN(4) {
		s.producers = append(s.producers, s.drawProducer(i))
	}
	if s.spool && !s.poison && !s.oneIn(3) {
		s.drawBacklog()
	}
	if !s.poison && s.oneIn(4) {
		for i := range 1 + random.IntN(60)>>random.IntN(4) {
			flood := to(fmt.Sprint("stuck", i))
			for id := range min(60, s.config.MaxPoints) {
				flood.TimeSeries = append(flood.TimeSeries, fixture.Gauge(id, time.Now(), s.nextValue()))
			}
			s.stuck = append(s.stuck, []step{{s.duration(time.Second), flood}})
		}
	}
	for s.spool && s.oneIn(2) {
		steps := []time.Duration{0, -2 * time.Hour, 25 * time.Hour}
		s.restarts = append(s.restarts, restart{s.duration(30 * time.Second), s.oneIn(2), steps[random.IntN(len(steps))]})
	}
	return s
}

func (s *scenario) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *scenario) duration(limit time.Duration) time.Duration {
	return 1 + time.Duration(s.random.Int64N(int64(limit)))>>s.random.IntN(8)
}

func (s *scenario) nextValue() int64 {
	s.lastValue++
	return s.lastValue
}

func (s *scenario) drawConfig() {
	cfg := writer.Config{Validate: s.rules, Logger: silent, Concurrency: 1 + s.random.IntN(12), MaxPoints: 5 + s.random.IntN(200)}
	// Only the server then knows that these metrics are refused, so the writer must search for them.
	cfg.Validate.Disable = []validate.Rule{"metric-domain-reserved"}
	if s.poison && s.spool {
		// The writer can tell a bad series from an outage only if memory holds others too.
		cfg.MaxPoints += 200
	}
	cfg.Repair = [][]validate.Rule{nil, nil, noRepairs, {validate.RuleSamplingPeriod, validate.RuleLabelKeyFormat}}[s.random.IntN(4)]
	if s.oneIn(6) {
		cfg.Quota, _ = ratelimit.NewQuota(ratelimit.QuotaConfig{RequestsPerMinute: 300 + s.random.IntN(1000)})
	}
	s.callerDeadline, s.drainFor = 10*time.Minute, 10*time.Minute
	if !s.mild {
		cfg.FailWhenFull, cfg.Retry.MaxAttempts, cfg.Retry.MaxElapsed = s.oneIn(4), s.random.IntN(5), time.Minute
		s.writeOptions = append(s.writeOptions, writer.WithMaxElapsed(time.Duration(s.random.IntN(2))*s.duration(time.Minute)))
		s.callerDeadline, s.closeAfter, s.drainFor = s.duration(time.Minute), s.duration(time.Minute), s.duration(time.Minute)
	}
	s.config = cfg
}

func (s *scenario) drawFaults() {
	menu := []emulator.Fault{
		{Code: codes.Unavailable},
		{Code: codes.Aborted, RetryAfter: 3 * time.Second},
		{Code: codes.Internal},
		{Code: codes.Internal, AfterCommit: true},
		{Code: codes.DeadlineExceeded, AfterCommit: true},
		{Code: codes.Internal, Fraction: 0.3},
		{Code: codes.Internal, Fraction: 0.3, AfterCommit: true},
		{Code: codes.Internal, Fraction: 0.3, OverName: true},
		{Code: codes.Internal, Fraction: 0.3, NoSummary: true},
		{OverName: true},
		{Rule: "request-quota"},
		{Rule: "request-quota", Project: "p0"},
		{Hang: true},
		{Hang: true, AfterCommit: true},
		{Drop: true},
		{Drop: true, AfterCommit: true},
		{Latency: 2 * time.Second},
		{Code: codes.Unknown, Message: proxyError(500)},
	}
	if !s.mild || s.spool {
		menu = append(menu,
			emulator.Fault{Rule: "permission-denied"}, emulator.Fault{Rule: "unauthenticated"}, emulator.Fault{Rule: "billing-disabled"},
			emulator.Fault{Rule: "api-disabled"}, emulator.Fault{Rule: "project-not-found"},
			emulator.Fault{Code: codes.Canceled}, emulator.Fault{Code: codes.Unimplemented, Message: proxyError(404)})
	}
	if !s.mild {
		menu = append(menu, emulator.Fault{Rule: "point-late", Fraction: 0.3}, emulator.Fault{Rule: "point-late", Fraction: 0.3, OverName: true})
	}
	for range 1 + s.random.IntN(4) {
		fault := menu[s.random.IntN(len(menu))]
		fault.Rate, fault.Skip = []float64{0.1, 0.4, 1}[s.random.IntN(3)], s.random.IntN(4)
		s.faults, s.vague = append(s.faults, fault), s.vague || fault.OverName || fault.NoSummary
	}
	if s.mild || s.oneIn(2) {
		s.faultsEndAfter = s.duration(2 * time.Minute)
	}
}

// drawProducer returns a run of writes to series that no other producer has.
func (s *scenario) drawProducer(index int) (steps []step) {
	firstID, end := 100*index, time.Now().Add(-time.Hour)
	for range 1 + s.random.IntN(5) {
		req := to(fmt.Sprint("p", s.random.IntN(3)))
		for range 1 + s.random.IntN(2) {
			end = end.Add(10 * time.Second)
			for id := range 1 + s.random.IntN(12) {
				req.TimeSeries = append(req.TimeSeries, s.drawPoint(firstID+id, end)...)
			}
			if s.poison && index == 0 {
				req.TimeSeries = append(req.TimeSeries, fixture.Gauge(poisonID, end, s.nextValue()))
			}
		}
		if s.oneIn(4) {
			// One series brings many points, newest first.
			many := fixture.Gauge(firstID+20, end, 0)
			many.Points = nil
			for range 2 + s.random.IntN(15) {
				end = end.Add(10 * time.Second)
				many.Points = append(s.savablePoint(firstID+20, end).Points, many.Points...)
			}
			req.TimeSeries = append(req.TimeSeries, many)
		}
		s.random.Shuffle(len(req.TimeSeries), func(i, j int) { req.TimeSeries[i], req.TimeSeries[j] = req.TimeSeries[j], req.TimeSeries[i] })
		steps = append(steps, step{s.duration(10 * time.Second), req})

		if s.oneIn(4) {
			newer := s.savablePoint(firstID+lateID, end)
			older := fixture.Gauge(firstID+lateID, end.Add(-5*time.Second), s.nextValue())
			s.late[valueOf(older.Points[0])] = []int64{valueOf(newer.Points[0])}
			req.TimeSeries = append(req.TimeSeries, newer)
			steps = append(steps, step{0, &request{Name: req.Name, TimeSeries: []*timeSeries{older}}})
		}
	}
	return steps
}

// drawBacklog adds far more points than the memory holds, often more than the index does too,
// in many projects and with a low quota.
func (s *scenario) drawBacklog() {
	s.config.MaxPoints, s.config.MaxBytes = 2+s.random.IntN(40), 2000<<s.random.IntN(6)
	if s.oneIn(2) {
		s.requestsPerMinute = 5 + s.random.IntN(30)
	}
	projects := 1 + s.random.IntN(30)>>s.random.IntN(5)
	for project := range projects {
		s.producers = append(s.producers, s.drawBackfill(fmt.Sprint("backfill", project), 2+s.random.IntN(60/projects+1)))
	}
}

// drawBackfill returns so many writes of a few series, in order, nearly so, or newest first.
func (s *scenario) drawBackfill(project string, writes int) (steps []step) {
	width, inOrder := 1+s.random.IntN(12), s.oneIn(3)
	earlier := map[int][]int64{}
	for i := range writes {
		req := to(project)
		for series := range width {
			if series > 0 && s.oneIn(4) {
				continue
			}
			// The series of one write need not be at one time.
			end := time.Now().Add(time.Duration(i+series%3*writes/2)*10*time.Second - 2*time.Hour)
			if inOrder {
				req.TimeSeries = append(req.TimeSeries, s.savablePoint(100*series, end))
				continue
			}
			value := s.nextValue()
			req.TimeSeries, s.late[value] = append(req.TimeSeries, fixture.Gauge(100*series+lateID, end, value)), nil
			for _, older := range earlier[series] {
				s.late[older] = append(s.late[older], value)
			}
			earlier[series] = append(earlier[series], value)
		}
		steps = append(steps, step{s.duration(time.Second), req})
	}
	switch {
	case inOrder:
	case s.oneIn(2):
		slices.Reverse(steps)
	default:
		for ten := range slices.Chunk(steps, 10) {
			s.random.Shuffle(len(ten), func(i, j int) { ten[i], ten[j] = ten[j], ten[i] })
		}
	}
	return steps
}

// lateID is the series of each producer whose points arrive out of order.
const lateID = 21

func (s *scenario) savablePoint(id int, end time.Time) *timeSeries {
	value := s.nextValue()
	s.savable = append(s.savable, value)
	return fixture.Gauge(id, end, value)
}

// drawPoint returns a valid point, and sometimes beside it one that breaks a rule.
func (s *scenario) drawPoint(id int, end time.Time) []*timeSeries {
	good, bad := s.savablePoint(id, end), fixture.Gauge(id, end.Add(time.Second), s.nextValue())
	switch s.random.IntN(30) {
	case 0: // too soon
	case 1:
		bad.Metric.Labels["bad-key"] = "v"
	case 2:
		bad.Metric.Type = "compute.googleapis.com/mine"
	default:
		return []*timeSeries{good}
	}
	return []*timeSeries{good, bad}
}
