package check

import (
	"cmp"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// Mode says what a History sees.
type Mode int

// Modes.
const (
	// Live sees every request, with the time of its arrival. It stands for the service.
	Live Mode = iota
	// Replay sees every request, after the fact. Rates go by the points' end times.
	Replay
	// Planned sees every point, before it is sent. Rates are left to the sender.
	Planned
	// Observed sees what one client sends to a project that it does not know.
	Observed
	// Confirmed sees what one client has written to a project that it does not know.
	Confirmed
)

// History remembers descriptors and each series' last point. It is safe for
// concurrent use, and forgets a series after a day or when it is full.
type History struct {
	checker *Checker
	mode    Mode

	mu       sync.Mutex
	series   lru.Map[series.Key, lastPoint]
	lastSlot lru.Hint
	// active counts the series of each Sample.Resource.
	active map[uint64]int32
	catalog

	// While a Request is open, the journal can undo what it stored.
	open    bool
	journal []replaced
	undo    []func()
}

// lastPoint holds no pointer, so a large history costs the collector nothing.
type lastPoint struct {
	start, end int64
	digest     uint64
	resource   uint64
	written    int64
	generation uint32
	// unsure is set if the point may not have been stored.
	unsure bool
}

// keptJournal is the size above which a journal's memory is not kept for the next request.
const keptJournal = 4096

type replaced struct {
	key     series.Key
	old     lastPoint
	existed bool
}

// NewHistory returns an empty history.
func (c *Checker) NewHistory(mode Mode) *History {
	return &History{checker: c, mode: mode, active: map[uint64]int32{}, catalog: newCatalog()}
}

// complete reports whether a metric that the history lacks does not exist.
func (h *History) complete() bool { return h.mode != Observed && h.mode != Confirmed }

// Apply checks a whole request, and stores the points that the service would.
func (h *History) Apply(req *monitoringpb.CreateTimeSeriesRequest) []Finding {
	return h.Begin(h.checker.TargetOf(req)).All(req)
}

// Begin opens a request. The history is locked until the request's End.
func (h *History) Begin(target Target) *Request {
	r := h.checker.begin(target, h)
	h.mu.Lock()
	h.open = true
	h.expire(r.scanner.now)
	return r
}

func (h *History) end(undo bool) {
	if undo {
		for _, change := range h.journal {
			if change.existed {
				h.put(change.key, 0, change.old)
			} else {
				h.forget(change.key)
			}
		}
		for i := range h.undo {
			h.undo[len(h.undo)-1-i]()
		}
	}
	h.open, h.journal, h.undo = false, h.journal[:0], nil
	if cap(h.journal) > keptJournal {
		h.journal = nil
	}
	h.mu.Unlock()
}

// Verdict is what a history makes of a point.
type Verdict struct {
	Findings []Finding
	// Repeat is set if the point is the series' last one, unchanged.
	Repeat bool
	// Unsure is set if that last point may not have been stored.
	Unsure bool
	// NextEnd is the first end time that is not too soon, or 0.
	NextEnd int64
}

// Judge says what the service would make of a point now, and changes nothing but s,
// whose unset Kind it may fill in. Its findings name no series.
func (h *History) Judge(project string, s *Sample, now int64) Verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := reporter{Checker: h.checker}
	h.expire(now)
	d := h.descriptor(project, s.Metric, now)
	r.checkAge(s.End, nil, now, 0)
	grows := r.conform(s, d, h.complete())
	if r.errors > 0 {
		return Verdict{Findings: r.findings}
	}
	if s.fits = nil; d != nil && d.kind != unsetKind && !grows {
		s.fits = d
	}
	last, found := h.admit(&r, project, s, d, now)
	if !found {
		return Verdict{Findings: r.findings}
	}
	return Verdict{
		Findings: r.findings,
		Repeat:   last.repeatedBy(s),
		Unsure:   last.unsure,
		NextEnd:  last.end + r.limits.SamplingPeriod.Microseconds(),
	}
}

// Store records a point that was written. It reports whether that changed what is
// known of its metric, and so may change the verdict on other series.
func (h *History) Store(project string, s *Sample, now int64) (learned bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if d := s.fits; d != nil {
		// The point has nothing to teach, so its metric need not be looked up again.
		h.remember(s, d.generation, now)
		return false
	}
	return h.store(project, s, h.descriptor(project, s.Metric, now), now)
}

// StoreUnsure records a point that may have been written. It keeps later points
// in order and apart, but proves nothing about its metric or its resource.
func (h *History) StoreUnsure(s *Sample, now int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	old, _ := h.series.Get(s.Key)
	if s.End > old.end {
		h.put(s.Key, s.slot, lastPoint{start: s.Start, end: s.End, digest: s.Digest, resource: old.resource, written: now, generation: old.generation, unsure: true})
	}
}

// admit runs the rules that need earlier points, and returns the series' last.
func (h *History) admit(r *reporter, project string, s *Sample, d *descriptor, now int64) (lastPoint, bool) {
	// Exporters tend to write their series in the same order each time, which is then
	// the order of their slots.
	s.slot = cmp.Or(s.slot, h.lastSlot+1)
	last, active := h.series.GetAt(s.Key, &s.slot)
	h.lastSlot = s.slot
	if active && (h.mode == Confirmed || d != nil && d.generation == last.generation || d == nil && last.generation == 0) {
		r.checkSequence(s, &last)
		return last, true
	}
	before := r.errors
	if !active {
		r.checkCardinality(s, int(h.active[s.Resource]))
	}
	if d == nil && r.errors == before {
		h.checkCreation(r, project, s, now)
	}
	return lastPoint{}, false
}

func (h *History) store(project string, s *Sample, d *descriptor, now int64) (learned bool) {
	known, generation := h.learn(project, s, d, now), uint32(0)
	if known != nil {
		generation = known.generation
	}
	h.remember(s, generation, now)
	return known != d
}

func (h *History) remember(s *Sample, generation uint32, now int64) {
	old, existed := h.put(s.Key, s.slot, lastPoint{start: s.Start, end: s.End, digest: s.Digest, resource: s.Resource, written: now, generation: generation})
	if h.open {
		h.journal = append(h.journal, replaced{s.Key, old, existed})
	}
}

func (h *History) put(key series.Key, slot lru.Hint, last lastPoint) (old lastPoint, existed bool) {
	old, existed = h.series.PutAt(key, slot, last)
	if old.resource != last.resource {
		h.count(old.resource, -1)
		h.count(last.resource, +1)
	}
	if h.series.Len() > h.checker.historySize {
		oldest, _, _ := h.series.Oldest()
		h.forget(oldest)
	}
	return old, existed
}

func (h *History) forget(key series.Key) {
	old, _ := h.series.Delete(key)
	h.count(old.resource, -1)
}

func (h *History) count(resource uint64, change int32) {
	if resource == 0 {
		return
	}
	if h.active[resource] += change; h.active[resource] == 0 {
		delete(h.active, resource)
	}
}

func (h *History) expire(now int64) {
	for {
		key, last, found := h.series.Oldest()
		if !found || now-last.written <= rule.ActiveWindow.Microseconds() {
			return
		}
		h.forget(key)
	}
}
