package writer_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/ratelimit"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

// smallRelayBytes is the writer's part of a relay in 128 MiB.
const smallRelayBytes = 9 << 20

var roundTrip = emulator.Fault{Latency: 100 * time.Millisecond}

// scaled returns n, or a tenth of it in a short run. Both the traffic and the memory are scaled.
func scaled(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}

// spooling returns a writer with a spool, which keeps no calls, and a count of its losses that cost data.
func (r *rig) spooling(cfg writer.Config, opts ...option.ClientOption) (*writer.Writer, *atomic.Int64) {
	lost := new(atomic.Int64)
	cfg.SpoolDir, cfg.Logger = cmp.Or(cfg.SpoolDir, r.TempDir()), silent
	cfg.OnLoss = func(l writer.Loss) {
		if l.LostData() {
			lost.Add(1)
		}
	}
	w, err := writer.New(r.Context(), cfg, append(r.server.ClientOptions(), opts...)...)
	require.NoError(r, err)
	r.Cleanup(func() { _ = w.Close(ended()) })
	return w, lost
}

// counters returns a point of n series, each of which has counted one a second since start.
func counters(n int, start, end time.Time) *request {
	req := fixture.Request()
	for id := range n {
		req.TimeSeries = append(req.TimeSeries, fixture.Counter(id, start, end, int64(end.Sub(start)/time.Second)))
	}
	return req
}

func TestQuotaBelowTheInflowIsSpentOnPointsThatCanBeStored(t *testing.T) {
	for name, c := range map[string]struct{ lenient, paced bool }{"strict": {}, "lenient": {true, false}, "paced": {true, true}} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && !c.paced {
				t.Skip("simulates a day of refused requests")
			}
			synctest.Test(t, func(t *testing.T) {
				// Two requests come each minute, and the quota is one.
				const size = 10
				rules := validate.Config{Lenient: c.lenient, Limits: validate.Limits{SeriesPerRequest: size}}
				r := &rig{T: t, server: emulator.Start(t, emulator.Config{Validate: rules, RequestsPerMinute: 1, Faults: []emulator.Fault{roundTrip}})}
				cfg := writer.Config{Validate: rules, MaxPoints: 100}
				if c.paced {
					cfg.Quota, _ = ratelimit.NewQuota(ratelimit.QuotaConfig{RequestsPerMinute: 1})
				}
				w, lost := r.spooling(cfg)
				start := time.Now().Add(-24 * time.Hour)
				end := start
				export := func() {
					end = end.Add(time.Minute)
					r.start(w, counters(2*size, start, end))
				}
				for end.Before(time.Now()) {
					export()
				}
				run := func(hours int) (stored int) {
					before := r.server.Stats().Stored
					for range 60 * hours {
						time.Sleep(time.Minute)
						export()
					}
					return r.server.Stats().Stored - before
				}
				run(3)
				assert.Positive(t, w.Stats().Losses[validate.RulePointPast], "the lag has reached the limit")
				assert.GreaterOrEqual(t, run(3), 3*60*size*9/10)

				require.NoError(t, w.Close(t.Context()))
				assert.Equal(t, 2*size*int(end.Sub(start)/time.Second), int(r.server.Total(counters(1, start, end).TimeSeries[0].Metric.Type)))
				assert.Zero(t, lost.Load())
			})
		})
	}
}

func TestBacklogThatHasPartlyExpiredKeepsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules, dir := validate.Config{Lenient: true}, t.TempDir()
		r := &rig{T: t, server: emulator.Start(t, emulator.Config{Validate: rules, Faults: []emulator.Fault{down}}), began: time.Now()}
		w, _ := r.spooling(writer.Config{Validate: rules, SpoolDir: dir})
		for minute := range 300 {
			r.start(w, fixture.Request(r.gauge(0, -60*minute)))
		}
		assert.Equal(t, 299*time.Minute, w.Stats().OldestPending, "by the points' own time")
		require.Error(t, w.Close(ended()))

		time.Sleep(24 * time.Hour)
		w, _ = r.spooling(writer.Config{Validate: rules, SpoolDir: dir})
		assert.Equal(t, 24*time.Hour+299*time.Minute, w.Projects()[fixture.Project].OldestPending)
		r.server.ClearFaults()
		require.NoError(t, w.Close(t.Context()))
		assert.Len(t, r.values(), 61, "every point of the last 25 hours and 10 seconds")
		assert.Less(t, w.Stats().Requests, int64(61+30))
	})
}

func TestLivePointPassesABackfill(t *testing.T) {
	series := scaled(30)
	// The backfill is larger than the memory, and in the second case than the index too.
	for name, bytes := range map[string]int{"indexed": smallRelayBytes, "unindexed": smallRelayBytes / 10} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " ", restart), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r, depth := newRig(t, emulator.Fault{Latency: time.Second}), 8000
					cfg := writer.Config{MaxBytes: scaled(bytes), SpoolDir: t.TempDir()}
					w, _ := r.spooling(cfg)
					for id := range series {
						req := fixture.Request()
						for i := range depth {
							req.TimeSeries = append(req.TimeSeries, r.gauge(id, 10*(i-depth)))
						}
						r.start(w, req)
					}
					// The live exports have the backfill's series too. They wait through a short outage.
					require.NoError(t, r.server.AddFault(emulator.Fault{Rule: "request-quota", For: 15 * time.Second}))
					live := series + scaled(400)
					for range 3 {
						r.start(w, fixture.Request(fixture.Gauges(live, time.Now())...))
						time.Sleep(5 * time.Second)
					}
					if restart {
						require.Error(t, w.Close(ended()))
						w, _ = r.spooling(cfg)
					}
					time.Sleep(45 * time.Second)
					stored := 0
					for _, ts := range r.server.Series(fixture.Project) {
						if idOf(ts) >= series {
							stored += len(ts.Points)
						}
					}
					assert.Equal(t, 3*(live-series), stored)
					if restart {
						require.NoError(t, w.Close(t.Context()))
						assert.Equal(t, series*depth+3*live, r.server.Stats().Stored)
					}
				})
			})
		}
	}
}

func TestRequestsThatComeOutOfOrderInAnOutageAreSortedIn(t *testing.T) {
	for name, reorder := range map[string]func([]*request){
		"shuffled in tens": func(all []*request) {
			random := rand.New(rand.NewPCG(1, 2))
			for ten := range slices.Chunk(all, 10) {
				random.Shuffle(len(ten), func(i, j int) { ten[i], ten[j] = ten[j], ten[i] })
			}
		},
		"newest first": slices.Reverse[[]*request],
	} {
		for _, bytes := range []int{smallRelayBytes, smallRelayBytes / 5} {
			t.Run(fmt.Sprint(name, " ", bytes), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, roundTrip, emulator.Fault{Code: down.Code, For: 10 * time.Minute})
					w, lost := r.spooling(writer.Config{MaxBytes: scaled(bytes)})
					var all []*request
					for i := range 300 {
						all = append(all, fixture.Request(fixture.Gauges(scaled(500), r.began.Add(time.Duration(i-300)*10*time.Second))...))
					}
					reorder(all)
					for _, req := range all {
						r.start(w, req)
						time.Sleep(time.Second)
					}
					require.NoError(t, w.Close(t.Context()))
					assert.Equal(t, scaled(150_000), r.server.Stats().Stored)
					assert.Zero(t, lost.Load())
					assert.Less(t, time.Since(r.began), 15*time.Minute)
				})
			})
		}
	}
}

func TestCountersThatComeTooOftenKeepUpThoughTheyExceedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, series := newRig(t, roundTrip), scaled(20_000)
		w, lost := r.spooling(writer.Config{MaxBytes: scaled(smallRelayBytes)})
		var last *request
		for range 30 {
			time.Sleep(2 * time.Second)
			assert.LessOrEqual(t, w.Stats().OldestPending, 8*time.Second)
			last = counters(series, r.began, time.Now())
			r.start(w, last)
		}
		require.NoError(t, w.Close(t.Context()))
		assert.Equal(t, 60*series, r.storedTotal())
		assert.Zero(t, lost.Load())
		assert.LessOrEqual(t, w.Stats().Repairs, int64(series), "only a last point is moved")
	})
}

// failStuck fails the calls of the projects that are named as stuck, at once or when their time is up.
func failStuck(hang bool, inFlight *peak) option.ClientOption {
	return option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if !strings.Contains(in.(*request).Name, "stuck") {
				return next(ctx, method, in, out, conn, opts...)
			}
			inFlight.add(1)
			defer inFlight.add(-1)
			if hang {
				<-ctx.Done()
			}
			return errUnavailable
		}))
}

// peak is a count, and the most that it has been.
type peak struct {
	mu        sync.Mutex
	now, most int
}

func (p *peak) add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now += n
	p.most = max(p.most, p.now)
}

func TestNewProjectThatCannotWaitFindsRoomBesideStuckOnes(t *testing.T) {
	const limit = 12_000
	for stuck, each := range map[int]int{7: limit, 1000: 100} {
		for _, spool := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				r, cfg := newRig(t, roundTrip), writer.Config{MaxPoints: limit, FailWhenFull: true, Logger: silent}
				if spool {
					cfg.SpoolDir, cfg.MaxSpoolBytes = t.TempDir(), 20_000
				}
				w, err := writer.New(t.Context(), cfg, append(r.server.ClientOptions(), failStuck(false, new(peak)))...)
				require.NoError(t, err)
				flood := r.gauges(each)
				for i := range stuck {
					_, _ = w.Write(t.Context(), to(fmt.Sprint("stuck", i), flood...))
					time.Sleep(time.Millisecond)
				}
				for range 20 {
					assert.EqualValues(t, 100, r.write(w, fixture.Gauges(100, time.Now())...).Written, "%d stuck, spool: %t", stuck, spool)
					assert.LessOrEqual(t, w.Stats().BufferedPoints, int64(limit+limit/4))
					time.Sleep(5 * time.Second)
				}
				_, err = w.Write(t.Context(), to("stuck0", r.gauges(limit/2)...))
				require.ErrorIs(t, err, writer.ErrBufferFull)
				require.Error(t, w.Close(ended()))
			})
		}
	}
}

func TestOutageOfManyProjectsStaysWithinMemoryAcrossARestart(t *testing.T) {
	for _, hang := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			const projects = 2000
			r, cfg, calls := newRig(t), writer.Config{MaxBytes: smallRelayBytes, Concurrency: 25, SpoolDir: t.TempDir()}, new(peak)
			export, before := r.gauges(scaled(400)), liveHeap()
			w, _ := r.spooling(cfg, failStuck(hang, calls))
			for i := range projects {
				r.start(w, to(fmt.Sprint("stuck", i), export...))
			}
			for range 2 {
				time.Sleep(time.Minute)
				grown := liveHeap() - before
				t.Logf("the heap grew by %.1f times MaxBytes", float64(grown)/smallRelayBytes)
				assert.Less(t, grown, int64(3*smallRelayBytes))
				assert.EqualValues(t, projects*len(export), w.Stats().Pending())
				require.Error(t, w.Close(ended()))
				before = liveHeap() // the rig keeps the closed writer
				w, _ = r.spooling(cfg, failStuck(hang, calls))
			}
			require.Error(t, w.Close(ended()))
			assert.LessOrEqual(t, calls.most, cfg.Concurrency+256)
		})
	}
}

func TestBoundOnWaitingCommitsSurvivesARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, cfg := newRig(t, down), writer.Config{MaxBytes: 1 << 20, SpoolDir: t.TempDir()}
		taken := 0
		for range 3 {
			w, q, _ := r.owned(cfg)
			var wait func() commit.Receipt
			for ; q.Room(ended(), fixture.Project) == nil; taken++ {
				if wait = q.Commit(r.commitOf(fixture.Project, r.gauge(taken, 0)), nil); taken < 4000 && taken%100 != 0 {
					go wait() // these share a sync
				} else {
					wait()
				}
			}
			assert.NoError(t, q.Room(ended(), "other"))
			synctest.Wait()
			require.Error(t, w.Close(ended()))
			assert.Equal(t, 4096, taken)
		}
	})
}

// BenchmarkWideBacklog drains more series than the index holds, beside live points. It reports the
// time as a share of that of a writer whose index holds them all.
func BenchmarkWideBacklog(b *testing.B) {
	const series, rounds = 40_000, 4
	drain := func(maxBytes int) time.Duration {
		var up atomic.Bool
		w, err := writer.New(b.Context(), writer.Config{SpoolDir: b.TempDir(), MaxPoints: 4000, MaxBytes: maxBytes, Logger: silent, Retry: writer.Retry{MaxDelay: 10 * time.Millisecond}},
			append(emulator.Start(b, emulator.Config{}).ClientOptions(), option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
				func(context.Context, string, any, any, *grpc.ClientConn, grpc.UnaryInvoker, ...grpc.CallOption) error {
					if up.Load() {
						return nil
					}
					return errUnavailable
				})))...)
		require.NoError(b, err)
		all, first := fixture.Gauges(series, time.Now()), time.Now().Add(-time.Hour)
		var began time.Time
		for round := range rounds {
			if round == rounds-1 {
				began = time.Now()
				up.Store(true)
			}
			for i, ts := range all {
				ts.Points[0].Interval = fixture.Gauge(0, first.Add(time.Duration(round)*time.Minute+time.Duration(i/400)*time.Millisecond), 0).Points[0].Interval
			}
			for export := range slices.Chunk(all, 4000) {
				_, err := w.Write(b.Context(), fixture.Request(export...))
				require.NoError(b, err)
			}
		}
		require.NoError(b, w.Close(b.Context()))
		require.EqualValues(b, series*rounds, w.Stats().Written)
		return time.Since(began)
	}
	var unindexed, indexed time.Duration
	for b.Loop() {
		unindexed, indexed = unindexed+drain(4<<20), indexed+drain(64<<20)
	}
	b.ReportMetric(unindexed.Seconds()/indexed.Seconds(), "x")
}
