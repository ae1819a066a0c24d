package relay

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/require"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

var prometheusSeeds = flag.Int("prometheus-seeds", 8, "how many runs TestPrometheusSimulation makes")

// TestPrometheusSimulation scrapes a target that restarts, and sends its samples as Prometheus
// does: in shards that flush at their own times, stall, resend and replay, with the types a
// minute late. Meanwhile the relay crashes and the service fails. In the end the service must
// hold exactly what the target counted, and no point made of some of a histogram's parts.
func TestPrometheusSimulation(t *testing.T) {
	for seed := range *prometheusSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inRig(t, withLocation(Config{}), func(r *rig) {
				s := newScraping(r, uint64(seed))
				s.run()
				s.verify()
			})
		})
	}
}

const simulatedTills = 4

// A process is one run of the target.
type process struct {
	started time.Time
	bounds  []float64
	// observed has each till's values. A counter and a summary count the same events.
	observed [simulatedTills][]float64
	scrapes  int
}

type shard struct {
	queue []prompb.TimeSeries
	// log has the requests that were acknowledged.
	log          []*prompb.WriteRequest
	stalledUntil int
}

// A scraping is one run of the simulation.
type scraping struct {
	*rig
	*rand.Rand
	// interval is the time between scrapes, in seconds.
	interval   int
	hasCreated bool
	processes  []*process
	level      float64
	shards     []shard
	shardOf    map[string]int
	// calmUntil keeps shards from stalling while new bounds are learned. Nothing can tell
	// those from the parts that the other shards have.
	calmUntil int
}

func newScraping(r *rig, seed uint64) *scraping {
	s := &scraping{rig: r, Rand: rand.New(rand.NewPCG(seed, 0)), shardOf: map[string]int{}}
	s.interval, s.hasCreated, s.shards = []int{1, 5, 15, 60}[s.IntN(4)], s.IntN(2) == 0, make([]shard, 1+s.IntN(6))
	s.Logf("every %d s, %d shards, _created %t", s.interval, len(s.shards), s.hasCreated)
	return s
}

func (s *scraping) run() {
	end := max(200, 12*s.interval)
	s.startProcess(0)
	for second := range end {
		chance := func(times int) bool { return s.IntN(end) < times }
		// Until later samples confirm a restart, it may be a replica that is behind.
		if p := s.processes[len(s.processes)-1]; p.scrapes > 3 && second > s.calmUntil && second < end-max(3*s.interval, 15) && chance(3) {
			s.startProcess(second)
		}
		if time.Sleep(time.Second); second%s.interval == 0 {
			s.scrape()
		}
		if second%60 == 48 {
			s.send(&prompb.WriteRequest{Metadata: []prompb.MetricMetadata{
				{MetricFamilyName: "queue", Type: prompb.MetricMetadata_GAUGE}, {MetricFamilyName: "size", Type: prompb.MetricMetadata_SUMMARY},
				{MetricFamilyName: "orders", Type: prompb.MetricMetadata_COUNTER}, {MetricFamilyName: "wait", Type: prompb.MetricMetadata_HISTOGRAM},
			}})
		}
		switch shard := &s.shards[s.IntN(len(s.shards))]; {
		// A shard flushes between two stalls. Together they would outlast the wait for a histogram's parts.
		case second > max(s.calmUntil, shard.stalledUntil+5) && chance(3):
			shard.stalledUntil = second + s.IntN(70)
		case chance(4):
			for _, req := range shard.log[max(0, len(shard.log)-1-s.IntN(6)):] {
				s.send(req)
			}
		case chance(2):
			s.crash()
		case chance(3):
			s.fail("unavailable")
		case chance(6):
			s.fail()
		}
		for i := range s.shards {
			if (second+2*i)%5 == 0 && second >= s.shards[i].stalledUntil {
				s.flush(&s.shards[i])
			}
		}
	}
	for i := range s.shards {
		s.flush(&s.shards[i])
	}
	s.fail()
	time.Sleep(10 * time.Minute)
}

func (s *scraping) startProcess(second int) {
	p := &process{started: time.Now()}
	if n := len(s.processes); n > 0 && s.IntN(2) == 0 {
		p.bounds = s.processes[n-1].bounds
	} else {
		p.bounds = slices.DeleteFunc([]float64{1, 2, 4, 8, 16, 32}, func(b float64) bool { return b != 4 && s.IntN(3) == 0 })
		s.calmUntil = second + 2*s.interval + 20
		for i := range s.shards {
			s.shards[i].stalledUntil = 0
		}
	}
	s.processes = append(s.processes, p)
}

// scrape finds zeros in a new process. Without them, no one could tell what a counter with no
// start time had counted.
func (s *scraping) scrape() {
	p := s.processes[len(s.processes)-1]
	add := func(value float64, name string, labels ...string) {
		id := fmt.Sprint(name, labels)
		if _, known := s.shardOf[id]; !known {
			s.shardOf[id] = s.IntN(len(s.shards))
		}
		shard := &s.shards[s.shardOf[id]]
		shard.queue = append(shard.queue, sample(time.Now(), value, name, labels...))
	}
	for i := range p.observed {
		for range min(p.scrapes, 1) * s.IntN(9) {
			p.observed[i] = append(p.observed[i], float64(1+s.IntN(40)))
		}
		till, count, sum := fmt.Sprint(i), float64(len(p.observed[i])), sumOf(p.observed[i])
		for _, bound := range p.bounds {
			add(float64(countUpTo(p.observed[i], bound)), "wait_bucket", "till", till, "le", fmt.Sprintf("%.1f", bound))
		}
		add(count, "wait_bucket", "till", till, "le", "+Inf")
		for _, family := range []string{"wait", "size"} {
			add(sum, family+"_sum", "till", till)
			add(count, family+"_count", "till", till)
		}
		add(count, "orders_total", "till", till)
		for _, family := range []string{"wait", "size", "orders"} {
			if s.hasCreated {
				add(float64(p.started.UnixMilli()+500)/1000, family+"_created", "till", till)
			}
		}
	}
	s.level = float64(s.IntN(100))
	add(s.level, "queue")
	p.scrapes++
}

func sumOf(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func countUpTo(values []float64, bound float64) (n int64) {
	for _, v := range values {
		if v <= bound {
			n++
		}
	}
	return n
}

// flush sends a shard's samples in a few requests. Only each series keeps its order.
func (s *scraping) flush(shard *shard) {
	rank := map[string]int{}
	for _, ts := range shard.queue {
		rank[fmt.Sprint(ts.Labels)] = s.Int()
	}
	slices.SortStableFunc(shard.queue, func(a, b prompb.TimeSeries) int {
		return cmp.Compare(rank[fmt.Sprint(a.Labels)], rank[fmt.Sprint(b.Labels)])
	})
	for len(shard.queue) > 0 {
		n := min(len(shard.queue), 1+s.IntN(20+len(shard.queue)))
		req := &prompb.WriteRequest{Timeseries: slices.Clone(shard.queue[:n])}
		s.send(req)
		shard.queue, shard.log = shard.queue[n:], append(shard.log, req)
	}
}

func (s *scraping) send(req *prompb.WriteRequest) {
	res := s.remoteWrite(req)
	require.Equal(s, http.StatusNoContent, res.code, res.body)
}

// crash starts a new relay on what the spool holds now. The old one delivers nothing more.
func (s *scraping) crash() {
	s.fail("unavailable")
	synctest.Wait()
	require.Zero(s, s.relay.Snapshot().Lost, s.log.String())
	spool := s.TempDir()
	require.NoError(s, os.CopyFS(spool, os.DirFS(s.cfg.Writer.SpoolDir)))
	s.stop()
	s.cfg.Writer.SpoolDir = spool
	s.fail()
	s.start()
}

func (s *scraping) verify() {
	require.Zero(s, s.relay.Snapshot().Lost, s.log.String())
	want, stored := map[string]float64{"queue/gauge": s.level}, map[string]float64{}
	for _, p := range s.processes {
		for i, observed := range p.observed {
			till := fmt.Sprint(i)
			for _, name := range []string{"orders_total/counter", "size_count/summary", "wait/histogram"} {
				want[fmt.Sprint(name, till)] += float64(len(observed))
			}
			want[fmt.Sprint("size_sum/summary:counter", till)] += sumOf(observed)
			want[fmt.Sprint("sum of wait", till)] += sumOf(observed)
			below := int64(0)
			for _, bound := range p.bounds {
				upTo := countUpTo(observed, bound)
				want[fmt.Sprint("wait", till, p.bounds, bound)] += float64(upTo - below)
				below = upTo
			}
		}
	}
	for _, ts := range s.service.Series(fixture.Project) {
		name, till := strings.TrimPrefix(ts.Metric.Type, "prometheus.googleapis.com/"), ts.Metric.Labels["till"]
		for _, p := range ts.Points {
			if d := p.Value.GetDistributionValue(); d != nil {
				bounds := d.BucketOptions.GetExplicitBuckets().Bounds
				require.True(s, slices.ContainsFunc(s.processes, func(p *process) bool { return slices.Equal(p.bounds, bounds) }), "some parts: %v", bounds)
			}
		}
		for _, value := range lastOfEachRun(ts) {
			d := value.GetDistributionValue()
			if stored[name+till] += value.GetDoubleValue() + float64(d.GetCount()); d == nil {
				continue
			}
			stored["sum of wait"+till] += d.Mean * float64(d.Count)
			bounds := d.BucketOptions.GetExplicitBuckets().Bounds
			for i, n := range d.BucketCounts[:min(len(bounds), len(d.BucketCounts))] {
				stored[fmt.Sprint("wait", till, bounds, bounds[i])] += float64(n)
			}
		}
	}
	for name := range stored {
		_, wanted := want[name]
		require.True(s, wanted, name)
	}
	for name, value := range want {
		require.InDelta(s, value, stored[name], 1e-6, name)
	}
}
