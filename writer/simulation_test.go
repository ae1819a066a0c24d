package writer_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

var seeds = flag.Uint64("seeds", 120, "how many seeds TestSimulation runs")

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

// simulation runs one scenario. Every point has a value of its own, by which it is known
// wherever it turns up.
type simulation struct {
	*testing.T
	*scenario
	server *emulator.Server
	seen   *observations
	// clockStep is how far the host's clock is off.
	clockStep atomic.Int64

	// host is a lock. With a spool it is held for each Write, and through each restart.
	host    chan struct{}
	current *process
}

// process is one life of a writer.
type process struct {
	*writer.Writer
	spoolDir string
	crashed  atomic.Bool
}

func simulate(t *testing.T, seed uint64) {
	plan := newScenario(rand.New(rand.NewPCG(seed, 0)), seed)
	s := &simulation{T: t, scenario: plan, seen: newObservations(t, plan), host: make(chan struct{}, 1)}
	s.server = emulator.Start(t, emulator.Config{Validate: plan.rules, Seed: seed, RequestsPerMinute: plan.requestsPerMinute, Faults: plan.faults})
	if plan.faultsEndAfter > 0 {
		defer time.AfterFunc(plan.faultsEndAfter, s.server.ClearFaults).Stop()
	}
	if plan.guard {
		s.runGuard()
	} else {
		s.runWriter()
	}
	// A call that the writer gave up on may still be on its way.
	time.Sleep(time.Minute)
	s.seen.verify(s.server)
}

func (s *simulation) options(crashed *atomic.Bool, first ...option.ClientOption) []option.ClientOption {
	return slices.Concat(s.server.ClientOptions(), first, []option.ClientOption{option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(s.seen.wire(crashed)))})
}

// produce runs the producers, and returns a function that waits for them.
func (s *simulation) produce(producers [][]step, write func(*request)) (wait func()) {
	var producing sync.WaitGroup
	for _, steps := range producers {
		producing.Go(func() {
			for _, step := range steps {
				time.Sleep(step.after)
				write(step.request)
			}
		})
	}
	return producing.Wait
}

func (s *simulation) runGuard() {
	cfg := s.config
	guard, err := writer.NewGuard(writer.GuardConfig{
		Validate: cfg.Validate, Repair: cfg.Repair, Retry: cfg.Retry, Quota: cfg.Quota, Logger: silent, OnLoss: s.seen.lost,
	})
	require.NoError(s, err)
	client, err := monitoring.NewMetricClient(s.Context(), s.options(new(atomic.Bool), guard.ClientOption())...)
	require.NoError(s, err)
	s.produce(slices.Concat(s.producers, s.stuck), func(req *request) {
		ctx, cancel := context.WithTimeout(s.Context(), s.callerDeadline)
		defer cancel()
		deadline, _ := ctx.Deadline()
		s.seen.guarded(req, client.CreateTimeSeries(ctx, req))
		assert.False(s, time.Now().After(deadline), "the guard outlasted its caller's deadline")
	})()
	assert.Zero(s, guard.Stats().Pending())
	assert.NoError(s, client.Close())
}

func (s *simulation) start(spoolDir string) *process {
	p, cfg := &process{spoolDir: spoolDir}, s.config
	cfg.SpoolDir = spoolDir
	cfg.Validate.Now = func() time.Time { return time.Now().Add(time.Duration(s.clockStep.Load())) }
	cfg.OnLoss = func(loss writer.Loss) {
		if !p.crashed.Load() {
			s.seen.lost(loss)
		}
	}
	var err error
	p.Writer, err = writer.New(s.Context(), cfg, s.options(&p.crashed)...)
	require.NoError(s, err)
	return p
}

func (s *simulation) runWriter() {
	if s.spool {
		s.current = s.start(s.TempDir())
	} else {
		s.current = s.start("")
	}
	waitForStuck, waitForProducers := s.produce(s.stuck, s.write), s.produce(s.producers, s.write)
	for _, r := range s.restarts {
		time.Sleep(r.after)
		s.restart(r)
	}
	if s.mild {
		waitForProducers()
		time.Sleep(s.faultsEndAfter + time.Minute)
		s.checkThatANewProjectGoesOn()
		s.awaitBacklog()
	}
	time.Sleep(s.closeAfter)
	ctx, cancel := context.WithTimeout(s.Context(), s.drainFor)
	defer cancel()
	_ = s.current.Close(ctx)
	waitForProducers()
	waitForStuck()

	stats := s.current.Stats()
	assert.Zero(s, [...]int64{stats.Pending(), stats.BufferedPoints, stats.BufferedBytes, stats.NotDurable})
	assert.Equal(s, stats.Spooled == 0, stats.SpoolBytes == 0)
	if s.spool {
		next := s.start(s.current.spoolDir)
		assert.Equal(s, stats.Spooled, next.Stats().Points, "the spool holds the spooled points, and no others")
		next.crashed.Store(true)
		_ = next.Close(ended())
	}
}

func (s *simulation) write(req *request) {
	if s.spool {
		s.host <- struct{}{}
		defer func() { <-s.host }()
	}
	result, _ := s.current.Write(s.Context(), req, s.writeOptions...)
	s.seen.wrote(req, result)
}

// restart ends the process and starts another on its spool. A crash leaves the files as
// they were at that instant.
func (s *simulation) restart(r restart) {
	s.host <- struct{}{}
	defer func() { <-s.host }()
	dir := s.current.spoolDir
	if r.crash {
		synctest.Wait()
		s.current.crashed.Store(true)
		dir = s.TempDir()
		require.NoError(s, os.CopyFS(dir, os.DirFS(s.current.spoolDir)))
	}
	_ = s.current.Close(ended())
	s.seen.restarted(r.crash)
	s.clockStep.Store(int64(r.clockStep))
	s.current = s.start(dir)
	time.Sleep(20 * time.Second)
	s.clockStep.Store(0)
}

func (s *simulation) checkThatANewProjectGoesOn() {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
	defer cancel()
	result, _ := s.current.Write(ctx, to("healthy", fixture.Gauge(0, time.Now(), 0)))
	report, _ := result.Wait(ctx)
	assert.EqualValues(s, 1, report.Written, "a healthy project had to wait")
}

// awaitBacklog gives a low quota the time that it needs. The stuck projects never finish.
func (s *simulation) awaitBacklog() {
	waiting := func() (points int64) {
		for project, stats := range s.current.Projects() {
			if !strings.Contains(project, "stuck") {
				points += stats.Pending()
			}
		}
		return points
	}
	for before := int64(math.MaxInt64); s.requestsPerMinute > 0 && waiting() > 0 && waiting() < before; time.Sleep(3 * time.Minute) {
		before = waiting()
	}
}
