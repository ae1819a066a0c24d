package prometheus

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

// Times are in milliseconds, as Prometheus has them.
const (
	second = 1000
	minute = 60 * second

	// shardSkew is twice the 5 s for which a shard of Prometheus holds a sample back.
	shardSkew = 10 * second
	// stallWait also outlasts one request of a shard that runs into Prometheus' timeout of 30 s.
	stallWait = 30*second + shardSkew
	// patience is how long a sample waits for its type, and a histogram for its next part.
	// Prometheus sends the types once a minute.
	patience = 90 * second
)

// Config describes how samples are mapped.
type Config struct {
	// Project and Resource fill in the labels of prometheus_target that a series lacks.
	Project  string
	Resource map[string]string
	// Limits are the service's. A zero field has the service's own value.
	Limits rule.Limits
	// Memory bounds, in bytes, the rows of histograms and start times, and apart from them
	// the samples that wait. Zero means no bound.
	Memory int
}

// An Assembler turns requests into points. Assemble, Due and Waiting must be called under the
// lock of the store, and always with the same store. The other methods may be called at any time.
//
// All that lasts is in the store. The Assembler has only indexes of it, and the times from
// which waits are counted. A wait starts again with the process, because nothing could
// arrive while it was down.
type Assembler struct {
	cfg      Config
	defaults place
	// whole is set for a page, which has all its types and parts, so that nothing waits.
	whole bool

	loadedAt  int64
	catalogue catalogue
	waiting   waitingRoom
	// rows is state.PrometheusSeries.
	rows    *state.Table
	sweepAt state.Cursor
	// wakeAt has the histograms that hold parts, with the time at which to look again.
	wakeAt map[series.Key]int64

	// The rest is for one call of Assemble or Due.
	now        int64
	request    *Request
	names      []*name
	open       map[series.Key]*histogram
	histograms []*histogram
	row        state.Encoder
	// released holds the messages of the points that Due gave last.
	released *Request

	full atomic.Bool
	mu   sync.Mutex
	// delayedAt has the last time that a project's samples were turned away.
	delayedAt map[string]int64
}

// NewAssembler returns an Assembler for remote write.
func NewAssembler(cfg Config) *Assembler {
	cfg.Memory = cmp.Or(cfg.Memory, math.MaxInt/2)
	cfg.Limits, _ = cfg.Limits.WithDefaults() // the checker has refused limits that are negative
	return &Assembler{
		cfg: cfg, defaults: defaultPlace(cfg.Project, cfg.Resource),
		wakeAt: map[series.Key]int64{}, open: map[series.Key]*histogram{}, delayedAt: map[string]int64{},
	}
}

// NewRequest returns an empty request.
func (a *Assembler) NewRequest() *Request {
	return &Request{defaults: a.defaults, configured: a.defaults, replicated: !a.whole, projects: map[string]bool{}}
}

// Full reports whether the samples that wait have used up their memory. The sender should
// then keep its samples, but not its metadata. The oldest leave within 90 s.
func (a *Assembler) Full() bool { return a.full.Load() }

// maxDelayed bounds delayedAt, whose projects a sender chooses.
const maxDelayed = 1000

// Delayed says that a request for these projects was turned away, and will come again. It
// may hold the parts that a histogram waits for, so those waits start again.
func (a *Assembler) Delayed(projects []string, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.delayedAt) > maxDelayed {
		clear(a.delayedAt)
	}
	for _, project := range projects {
		a.delayedAt[project] = now.UnixMilli()
	}
}

// undisturbedSince returns the time since which a project's samples have all been taken.
func (a *Assembler) undisturbedSince(project string) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return max(a.loadedAt, a.delayedAt[project])
}

// Assemble adds to the request's batch the points that its samples complete, and keeps the
// other samples in the store.
func (a *Assembler) Assemble(store *state.Store, now time.Time, r *Request) {
	a.begin(store, now, r)
	for _, m := range r.Metadata {
		a.catalogue.declare(a.catalogue.family(m.Family), m.Type, a.now)
	}
	a.mapSamples(!a.whole)
	a.end(a.whole)
	a.sweep(len(r.samples))
}

// dueAtOnce bounds the samples and the histograms that one call of Due takes up.
const dueAtOnce = 4000

// Due adds the points whose wait has ended, and reports whether any sample still waits.
// With final set, every wait ends. The points are valid until the next call.
func (a *Assembler) Due(store *state.Store, now time.Time, final bool, into *traffic.Batch) (more bool) {
	if a.released == nil {
		a.released = a.NewRequest()
	}
	r, most := a.released, dueAtOnce
	if r.Reset(); final {
		most = math.MaxInt
	}
	a.begin(store, now, r)
	a.release(most, final)
	a.mapSamples(false)
	for key, at := range a.wakeAt {
		if len(a.open) < most && (final || at <= a.now) {
			a.histogramAt(key)
		}
	}
	a.end(final)
	into.Points, into.Unmapped = append(into.Points, r.Batch.Points...), append(into.Unmapped, r.Batch.Unmapped...)
	if len(r.Batch.Points) == 0 {
		a.released = nil
	}
	return len(a.waiting.blocks) > 0 || len(a.wakeAt) > 0
}

// Waiting counts the samples that wait for a type, and the histograms that hold parts.
func (a *Assembler) Waiting(store *state.Store, now time.Time) int {
	a.begin(store, now, nil)
	return a.waiting.samples + len(a.wakeAt)
}

// Waiting is [Assembler.Waiting] for a store that no relay is using.
func Waiting(store *state.Store) int { return NewAssembler(Config{}).Waiting(store, time.Now()) }

func (a *Assembler) begin(store *state.Store, now time.Time, r *Request) {
	a.now, a.request = now.UnixMilli(), r
	a.catalogue.trimCache()
	if a.rows != nil {
		return
	}
	a.loadedAt, a.rows = a.now, store.Table(state.PrometheusSeries)
	a.catalogue.table = store.Table(state.PrometheusTypes)
	a.loadWaiting(store.Table(state.PrometheusWaiting))
	for key, row := range a.rows.All() {
		if rowKind(row[0]) == partsRow {
			a.wakeAt[key] = a.now
		}
	}
}

func (a *Assembler) end(final bool) {
	for _, h := range a.histograms[:len(a.open)] {
		a.advance(h, final)
		a.save(h)
	}
	clear(a.open)
	a.full.Store(a.waiting.bytes() > a.cfg.Memory)
	a.request = nil
}

// mapSamples reads the request's samples three times, because a sample may depend on a
// later one: for what they show of their families, for the start times, and for the points.
func (a *Assembler) mapSamples(mayWait bool) {
	r, c := a.request, &a.catalogue
	a.names = a.names[:0]
	var n *name
	for i := range r.samples {
		s := &r.samples[i]
		if n == nil || n.text != s.name {
			n = c.name(s.name)
		}
		c.learn(n, s, a.now)
		a.names = append(a.names, n)
	}
	for i, n := range a.names {
		if s := &r.samples[i]; n.suffix == "_created" && isStart(n, s) {
			a.noteStart(n, s)
		}
	}
	for i := range r.exemplars {
		a.addExemplar(&r.exemplars[i])
	}
	for i, n := range a.names {
		s := &r.samples[i]
		switch as := c.roleOf(n, s, a.now); {
		case s.Native != nil:
			a.mapNative(n, s)
		case mayWait && (as == unsettled || a.waiting.names[n.text] != nil):
			// A sample never overtakes one of its name that waits.
			a.waiting.add(n, s, a.now)
			r.Batch.Waits = true
		case as == unsettled:
			a.mapSample(n, s, c.lastRole(n, s, a.now))
		default:
			a.mapSample(n, s, as)
		}
	}
	a.waiting.store()
}

func (a *Assembler) mapSample(n *name, s *Sample, as role) {
	if as == asEitherPart {
		key := a.keyOf(n.base, &s.Series)
		if as = asSummaryPart; a.open[key] != nil || a.rows.Get(key) != nil {
			as = asHistogramPart
		}
	}
	r := a.request
	switch as {
	case asGauge, asStartAndGauge:
		r.emitNumber(n.metricType(gaugeForm), traffic.Gauge, s, 0)
	case asQuantile:
		r.emitNumber(n.metricType(summaryForm), traffic.Gauge, s, 0)
	case asCounter:
		r.emitNumber(n.metricType(counterForm), traffic.Counter, s, a.startOf(n, s))
	case asSummaryPart:
		form, kind := summaryCounterForm, traffic.Counter
		if n.suffix == "_count" {
			form = summaryForm
		} else if s.Start != 0 || a.whole || s.Value < 0 {
			// A sum may fall. But where _created may come late, a fall is the first sign of a reset.
			kind = traffic.Sum
		}
		r.emitNumber(n.metricType(form), kind, s, a.startOf(n, s))
	case asUntyped:
		r.emitNumber(n.metricType(unknownForm), traffic.Gauge, s, 0)
		if s.Value >= 0 && !math.IsInf(s.Value, 0) {
			r.emitNumber(n.metricType(unknownCounterForm), traffic.Counter, s, s.Start)
			r.Batch.Points[len(r.Batch.Points)-1].Producer = &s.target.guesser
		}
	case asBucket, asHistogramPart:
		a.addPart(n, s)
	case asStart, asEitherPart, unsettled:
	}
}

// keyOf identifies the samples of one counter, histogram or summary.
func (a *Assembler) keyOf(family string, s *Series) series.Key {
	e := a.row[:0].Key(s.target.key).Text(family)
	for _, l := range s.labels {
		if l.Name != boundLabel {
			e = e.Text(l.Name).Text(l.Value)
		}
	}
	a.row = e
	return series.Key(xxh3.Hash128(e))
}

// A rowKind is the first byte of a row of state.PrometheusSeries. The time at which the row
// was last used follows it.
type rowKind byte

const (
	startsRow rowKind = iota
	// partsRow is a histogramRow that holds parts.
	histogramRow
	partsRow
)

// A row outlasts its series' last sample by rowLife, or by longRowLife while there is room.
// Without the row, a histogram's bounds are learned again. Its scrapes wait in memory meanwhile,
// and a sender that catches up after an outage brings hours of them.
const rowLife, longRowLife = 60 * minute, 24 * 60 * minute

// sweep looks at a few rows for each request, and deletes those of series that have ended.
func (a *Assembler) sweep(samples int) {
	if a.now-a.loadedAt < rowLife {
		return
	}
	for range 4 + samples/16 {
		key, row := a.rows.Next(&a.sweepAt)
		if row == nil {
			a.sweepAt = state.Cursor{}
			return
		}
		life := int64(longRowLife)
		if a.rows.Bytes() > a.cfg.Memory/2 {
			life = rowLife
		}
		if d := state.NewDecoder(row); rowKind(d.Byte()) != partsRow && a.now-d.Int() > life {
			a.rows.Delete(key)
		}
	}
}
