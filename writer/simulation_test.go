package writer_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

var seeds = flag.Uint64("seeds", 300, "how many seeds TestSimulation runs")

// A seed fixes the points, the settings and the faults. The order in which goroutines
// run and the writer's jitter are not fixed, so repeat a failing seed with -count.
// A goroutine that outlives its bubble fails the test.
func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { simulate(t, seed) })
		})
	}
}

// simulation gives every point a value of its own, to know it by wherever it turns up.
type simulation struct {
	*testing.T
	random *rand.Rand
	server *emulator.Server
	rules  validate.Config
	// mild is set if the faults all pass, within the retry budget, before Close.
	mild bool

	serial  int64
	savable []int64

	mu       sync.Mutex
	writes   []issued
	inFlight map[batch.Key]bool
	lastSent map[batch.Key]time.Time
}

type issued struct {
	*request
	result *writer.Result
}

func simulate(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	s := &simulation{T: t, random: random, mild: seed%4 < 2, inFlight: map[batch.Key]bool{}, lastSent: map[batch.Key]time.Time{}}
	s.rules = validate.Config{Lenient: seed%2 == 1, Limits: validate.Limits{SeriesPerRequest: 2 + random.IntN(12)}}
	s.server = emulator.Start(t, emulator.Config{Validate: s.rules, Seed: seed, Faults: s.faults()})
	calm := time.AfterFunc(s.duration(2*time.Minute), s.server.ClearFaults)
	if !s.mild && random.IntN(2) == 0 {
		calm.Stop()
	}

	var runs []func()
	for i := range 1 + random.IntN(2) {
		runs = append(runs, s.plan(i))
	}
	var wg sync.WaitGroup
	for _, run := range runs {
		wg.Go(run)
	}
	wg.Wait()
	calm.Stop()
	s.verify()
}

func (s *simulation) duration(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit))) >> s.random.IntN(8)
}

func (s *simulation) faults() (faults []emulator.Fault) {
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
	}
	if !s.mild {
		menu = append(menu, emulator.Fault{Rule: "permission-denied"},
			emulator.Fault{Rule: "point-late", Fraction: 0.3}, emulator.Fault{Rule: "point-late", Fraction: 0.3, OverName: true})
	}
	for range 1 + s.random.IntN(4) {
		fault := menu[s.random.IntN(len(menu))]
		fault.Rate, fault.Skip = []float64{0.1, 0.4, 1}[s.random.IntN(3)], s.random.IntN(4)
		faults = append(faults, fault)
	}
	return faults
}

// plan draws all that one writer is to do, and returns a function that does it.
func (s *simulation) plan(index int) func() {
	cfg := writer.Config{Validate: s.rules, Logger: silent, Concurrency: 1 + s.random.IntN(12), MaxPoints: 5 + s.random.IntN(200)}
	// Only the server then knows these metrics to be refused, so the writer must search for them.
	cfg.Validate.Disable = []validate.Rule{"metric-domain-reserved"}
	if s.random.IntN(16) == 0 {
		cfg.SpoolDir = s.TempDir()
	}
	var options []writer.WriteOption
	if !s.mild {
		cfg.FailWhenFull, cfg.Retry.MaxAttempts, cfg.Retry.MaxElapsed = s.random.IntN(4) == 0, s.random.IntN(5), time.Minute
		options = append(options, writer.WithMaxElapsed(time.Duration(s.random.IntN(2))*s.duration(time.Minute)))
	}
	closeAfter, drainFor := s.duration(time.Minute), s.duration(time.Minute)
	var producers []func(*writer.Writer)
	for i := range 1 + s.random.IntN(3) {
		producers = append(producers, s.producer(1000*index+100*i, options))
	}

	return func() {
		w := s.writer(cfg)
		var producing sync.WaitGroup
		for _, produce := range producers {
			producing.Go(func() { produce(w) })
		}
		if s.mild {
			producing.Wait()
			assert.NoError(s, w.Close(s.Context()))
		} else {
			time.Sleep(closeAfter)
			ctx, cancel := context.WithTimeout(s.Context(), drainFor)
			defer cancel()
			_ = w.Close(ctx)
			producing.Wait()
		}
		stats := w.Stats()
		assert.Zero(s, [...]int64{stats.Pending(), stats.BufferedPoints, stats.BufferedBytes})
		if cfg.SpoolDir != "" {
			next := s.writer(cfg)
			assert.Equal(s, stats.Spooled, next.Stats().Points, "the spool holds the spooled points, and no others")
			assert.NoError(s, next.Close(s.Context()))
		}
	}
}

func (s *simulation) writer(cfg writer.Config) *writer.Writer {
	w, err := writer.New(s.Context(), cfg, append(s.server.ClientOptions(), option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(s.watch)))...)
	require.NoError(s, err)
	return w
}

// producer returns a run of writes to series that no other producer has.
func (s *simulation) producer(firstID int, options []writer.WriteOption) func(*writer.Writer) {
	var requests []*request
	var pauses []time.Duration
	end := time.Now().Add(-time.Hour)
	for range 1 + s.random.IntN(5) {
		req := to(fmt.Sprint("p", s.random.IntN(3)))
		for range 1 + s.random.IntN(2) {
			end = end.Add(10 * time.Second)
			for id := range 1 + s.random.IntN(12) {
				req.TimeSeries = append(req.TimeSeries, s.point(firstID+id, end)...)
			}
		}
		s.random.Shuffle(len(req.TimeSeries), func(i, j int) { req.TimeSeries[i], req.TimeSeries[j] = req.TimeSeries[j], req.TimeSeries[i] })
		requests, pauses = append(requests, req), append(pauses, s.duration(10*time.Second))
	}
	return func(w *writer.Writer) {
		for i, req := range requests {
			time.Sleep(pauses[i])
			result, _ := w.Write(s.Context(), req, options...)
			s.mu.Lock()
			s.writes = append(s.writes, issued{req, result})
			s.mu.Unlock()
		}
	}
}

// point returns a valid point, and sometimes beside it one that cannot be saved.
func (s *simulation) point(id int, end time.Time) []*timeSeries {
	s.serial += 2
	s.savable = append(s.savable, s.serial)
	good, bad := fixture.Gauge(id, end, s.serial), fixture.Gauge(id, end.Add(time.Second), s.serial+1)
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

// watch checks on the wire that a series has one point in flight, oldest first.
func (s *simulation) watch(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	req := decoded(in.(*request))
	mark := func(inFlight bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, ts := range req.TimeSeries {
			key, end := batch.KeyOf(req.Name, ts), ts.Points[0].Interval.EndTime.AsTime()
			assert.NotEqual(s, inFlight, s.inFlight[key], "two points of a series are in flight")
			assert.False(s, end.Before(s.lastSent[key]), "a series went out of order")
			s.inFlight[key], s.lastSent[key] = inFlight, end
		}
	}
	mark(true)
	defer mark(false)
	return next(ctx, method, in, out, conn, opts...)
}

func (s *simulation) verify() {
	// A call that the writer gave up on may still be on its way.
	time.Sleep(time.Minute)
	stored := map[int64]bool{}
	for _, project := range s.server.Projects() {
		for _, ts := range s.server.Series(project) {
			for _, p := range ts.Points {
				stored[p.Value.GetInt64Value()] = true
			}
		}
	}
	for _, w := range s.writes {
		report, err := w.result.Wait(ended())
		require.NoError(s, err, "a result is not done after Close")
		require.EqualValues(s, len(w.TimeSeries), report.Points)
		require.Zero(s, report.Pending())
		require.Len(s, slices.CompactFunc(slices.Clone(report.Losses), func(a, b writer.Loss) bool { return a.Series == b.Series }),
			int(report.Rejected+report.Dropped+report.Unknown), "a point ended twice")

		missing := int64(0)
		for i, ts := range w.TimeSeries {
			isStored := stored[ts.Points[0].Value.GetInt64Value()]
			switch at := slices.IndexFunc(report.Losses, func(l writer.Loss) bool { return l.Series == i }); {
			case at >= 0 && report.Losses[at].State != writer.Unknown:
				assert.False(s, isStored, "a stored point was called %s: %s", report.Losses[at].State, report.Losses[at].Message)
			case at < 0 && !isStored:
				missing++
			}
		}
		assert.LessOrEqual(s, missing, report.Spooled, "a written point is not stored")
	}
	for _, value := range s.savable {
		assert.True(s, stored[value] || !s.mild, "a savable point was lost")
	}
}
