package relay

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var seeds = flag.Uint64("seeds", 12, "how many seeds TestConservation runs")

// TestConservation drives a relay with random workers and faults, and compares what the service
// holds in the end with the workers' own counts.
func TestConservation(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			simulate(t, rand.New(rand.NewPCG(seed, 23)), func(*simulation) {})
		})
	}
}

// TestConservationOverDays has stretches in which the table forgets the workers that have gone.
func TestConservationOverDays(t *testing.T) {
	for seed := range (*seeds + 2) / 3 {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			simulate(t, rand.New(rand.NewPCG(seed, 24)), func(s *simulation) {
				if s.chance(100) {
					s.passDays()
				}
			})
		})
	}
}

// passDays has each worker export a few times a day. No export waits that long, since the
// service would refuse it for its age.
func (s *simulation) passDays() {
	s.deliverUnsent()
	s.sent = nil
	for range 5 + s.random.IntN(10) {
		if time.Sleep(s.between(4*time.Hour, 8*time.Hour)); s.chance(5) {
			s.restart()
		}
		s.workers = slices.DeleteFunc(s.workers, func(w *worker) bool { return w.exports == 0 || s.chance(10) })
		for _, w := range s.workers {
			// A newer worker may be forgotten by now. A new set of labels would then be a baseline.
			w.hasAllLabels = true
			s.export(w.export(s))
		}
	}
}

func simulate(t *testing.T, random *rand.Rand, beforeStep func(*simulation)) {
	cfg := Config{}
	if random.IntN(3) == 0 {
		cfg.Writer.MaxSpoolBytes = 32 << 10 // an outage fills it
	}
	inStrictRig(t, cfg, func(r *rig) {
		s := &simulation{rig: r, random: random, counted: map[string]float64{}}
		s.begin()
		for range 250 {
			beforeStep(s)
			s.step()
		}
		s.finish()
		s.verify()
	})
}

type simulation struct {
	*rig
	random  *rand.Rand
	workers []*worker
	born    int
	// counted has what each metric's total must be, and level the sum of the up-down deltas.
	counted map[string]float64
	level   int64
	// unsent are exports that are delayed or were refused, and sent are some that were taken.
	unsent, sent []*colmetricspb.ExportMetricsServiceRequest
	outageEnds   time.Time
}

func (s *simulation) chance(oneIn int) bool { return s.random.IntN(oneIn) == 0 }

func (s *simulation) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.random.Int64N(int64(most-least)))
}

// begin starts with workers that have run for days. What their first exports add is not known to
// them, so it is read from the service.
func (s *simulation) begin() {
	var held float64
	for range s.random.IntN(4) {
		w := s.addWorker(old)
		held += float64(w.counts[0])
		s.export(w.export(s))
	}
	time.Sleep(time.Minute)
	s.counted = s.service.Totals()
	require.LessOrEqual(s, s.counted[ordersType], held, "a false count")
}

func (s *simulation) step() {
	if len(s.workers) == 0 || len(s.workers) < 8 && s.chance(8) {
		s.addWorker([]history{young, young, young, withoutStart, withDeltas, withDeltas}[s.random.IntN(6)])
	}
	w := slices.MinFunc(s.workers, func(a, b *worker) int { return a.due.Compare(b.due) })
	time.Sleep(time.Until(w.due))
	if !s.outageEnds.IsZero() && time.Now().After(s.outageEnds) {
		s.outageEnds = time.Time{}
		s.fail()
	}
	isFirst := w.exports == 0
	export := w.export(s)
	switch {
	case isFirst && w.history == withoutStart:
		// Its counts are measured from this export, which must therefore arrive first.
		for !s.try(export) {
			s.fail()
			time.Sleep(time.Minute)
		}
	case s.chance(10) && w.history != withoutStart:
		s.unsent = append(s.unsent, export)
	case s.chance(25):
		s.crashDuring(export)
	default:
		s.send(export)
	}
	if w.exports >= w.lifetime {
		s.workers = slices.DeleteFunc(s.workers, func(other *worker) bool { return other == w })
	}
	s.misbehave()
}

func (s *simulation) misbehave() {
	if len(s.unsent) > 0 && s.chance(3) {
		next := s.unsent[0]
		s.unsent = s.unsent[1:]
		s.send(next)
	}
	if len(s.sent) > 0 && s.chance(10) {
		s.try(s.sent[s.random.IntN(len(s.sent))])
	}
	switch s.random.IntN(80) {
	case 0:
		s.fail([]string{"unavailable", "permission-denied", "unavailable,after-commit,rate=0.5", "internal,fraction=0.3", "latency=2s,after-commit"}[s.random.IntN(5)])
		s.outageEnds = time.Now().Add(s.between(time.Second, 10*time.Minute))
	case 1:
		s.restart()
	case 2:
		// Points are then in flight, or are stored but not yet settled.
		time.Sleep(s.between(0, 200*time.Millisecond))
		s.crash(s.readDisk())
	}
}

// try reports whether the relay took the export.
func (s *simulation) try(export *colmetricspb.ExportMetricsServiceRequest) bool {
	resp, err := s.otlp.Export(s.Context(), export)
	if status.Code(err) == codes.Unavailable {
		return false
	}
	require.NoError(s, err)
	require.Nil(s, resp.GetPartialSuccess())
	return true
}

func (s *simulation) send(export *colmetricspb.ExportMetricsServiceRequest) {
	if s.try(export) {
		s.sent = append(s.sent[max(0, len(s.sent)-30):], export)
	} else {
		s.unsent = append(s.unsent, export)
	}
}

// crashDuring kills the relay before it acknowledges an export, with none, some or all of the
// commit on disk. The client then sends the export again.
func (s *simulation) crashDuring(export *colmetricspb.ExportMetricsServiceRequest) {
	before := s.readDisk()
	s.cut.Store(true)
	s.try(export)
	left := s.readDisk()
	if s.chance(2) {
		left = before.tornTowards(left, min(1, 1.2*s.random.Float64()))
	}
	s.crash(left)
	s.send(export)
}

func (s *simulation) deliverUnsent() {
	s.fail()
	for time.Sleep(time.Minute); len(s.unsent) > 0; time.Sleep(5 * time.Second) {
		unsent := s.unsent
		s.unsent = nil
		for _, export := range unsent {
			s.send(export)
		}
	}
}

func (s *simulation) finish() {
	if s.deliverUnsent(); s.chance(2) {
		s.stop()
	} else {
		time.Sleep(5 * time.Minute)
	}
}

func (s *simulation) verify() {
	assert.Zero(s, s.service.Stats().Overlapped, "a point was erased")
	for metricType, want := range s.counted {
		if got := s.storedTotal(metricType); got > want {
			assert.Failf(s, "a false count", "%s: %v is stored, and %v was counted", metricType, got, want)
		} else if got < want {
			assert.Failf(s, "a count is missing", "%s: %v is stored, and %v was counted", metricType, got, want)
		}
	}
	var level int64
	for _, ts := range s.service.Series(fixture.Project) {
		if ts.MetricKind == metric.MetricDescriptor_GAUGE {
			level += ts.Points[len(ts.Points)-1].Value.GetInt64Value()
			continue
		}
		for i, p := range ts.Points[1:] {
			if last := ts.Points[i]; p.Interval.StartTime.AsTime().Equal(last.Interval.StartTime.AsTime()) {
				assert.GreaterOrEqual(s, countOf(p), countOf(last), "a total fell within its run: %s, from %v to %v", ts.Metric, last, p)
			}
		}
	}
	assert.Equal(s, s.level, level, "the level is wrong")
	assert.Empty(s, s.losses(), "a loss was reported")
}
