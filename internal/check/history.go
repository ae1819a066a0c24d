package check

import (
	"cmp"
	"sync"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/descriptor"
	"github.com/tsgate/tsgate/internal/rule"
)

// minCachedDescriptors keeps a small HistorySize from crowding out descriptors.
const minCachedDescriptors = 10_000

// maxClockStep is the most that one jump of a client's clock ages its history.
const maxClockStep = time.Hour

// History runs the rules that need earlier writes. It remembers each series' last
// point for a day or until it is full, and keeps the metrics' descriptors. Times are in
// microseconds.
//
// It has two ways in. Begin checks and stores a request as the service would, and is safe
// for concurrent use. Judge, Store and StoreUnsure take a point at a time, for a sender that
// learns the outcome later. They take no lock, so that sender must have the History to itself.
type History struct {
	checker  *Checker
	settings Settings

	mu          sync.Mutex
	points      lastPoints
	descriptors *descriptor.Store
	matches     matches
	// now is the time last given, and clock is the time by which entries age. They
	// differ only with Settings.OneClient.
	now, clock int64
}

// NewHistory returns an empty history.
func (c *Checker) NewHistory(settings Settings) *History {
	settings.UnlistedMetrics = settings.UnlistedMetrics || settings.OneClient || c.unlistedMetrics
	var options descriptor.Options
	if settings.UnlistedMetrics {
		options.CacheSize = min(max(c.historySize, minCachedDescriptors), descriptor.MaxDescriptors)
		options.TTL = settings.DescriptorTTL
	}
	return &History{
		checker: c, settings: settings,
		points:      newLastPoints(c.historySize, !settings.OneClient),
		descriptors: descriptor.NewStore(c.listed, options),
	}
}

// Apply checks a whole request, and stores the points that the service would.
func (h *History) Apply(req *monitoringpb.CreateTimeSeriesRequest) []Finding {
	return h.Begin(h.checker.TargetOf(req)).All(req)
}

// Begin opens a request. The history is locked until the request's End.
func (h *History) Begin(target Target) *Request {
	r := h.checker.begin(target, h)
	h.mu.Lock()
	h.advance(r.scanner.now)
	h.points.begin()
	h.descriptors.Begin()
	return r
}

func (h *History) end(undo bool) {
	h.points.end(undo)
	h.descriptors.End(undo)
	h.mu.Unlock()
}

// Result is what a history finds of a point.
type Result struct {
	Findings []Finding
	// Repeat is set if the point is the series' last one, unchanged.
	Repeat bool
	// Unsure is set if that last point may not have been stored.
	Unsure bool
	// NextEnd is the first end time that is not too soon, or 0.
	NextEnd int64
}

// Judge checks a point against its descriptor and its series' last point. It does not
// check the point's age: see [Checker.CheckAge]. It stores nothing, but may fill in an
// unset s.Kind. Its findings name no series. s.Family must never change.
func (h *History) Judge(project string, s *Sample, now int64) Result {
	h.advance(now)
	r := reporter{Checker: h.checker}
	d := h.conform(&r, project, s)
	if r.errors > 0 {
		return Result{Findings: r.findings}
	}
	last := h.checkAgainstEarlierWrites(&r, project, s, d)
	if last == nil {
		return Result{Findings: r.findings}
	}
	return Result{
		Findings: r.findings,
		Repeat:   last.repeatedBy(s),
		Unsure:   last.certainty == unsure,
		NextEnd:  rule.NextEnd(last.end, r.limits.SamplingPeriod),
	}
}

// conform checks s against its descriptor, and returns that. It sets s.matched.
func (h *History) conform(r *reporter, project string, s *Sample) *descriptor.Descriptor {
	if s.matched = h.matches.get(h.descriptors, project, s); s.matched != nil {
		return s.matched
	}
	d := h.descriptor(project, s.Metric)
	if addsLabels := r.checkAgainstDescriptor(s, d, h.settings.UnlistedMetrics); d != nil && d.Kind != unsetKind && !addsLabels && r.errors == 0 {
		s.matched = d
		h.matches.put(h.descriptors, project, s, d)
	}
	return d
}

// Store records a point that was written. It reports whether that changed what is
// known of its metric, which may change the result for other series.
func (h *History) Store(project string, s *Sample, now int64) (learned bool) {
	h.advance(now)
	if s.matched != nil {
		h.remember(s, s.matched, confirmed)
		return false
	}
	old := h.descriptor(project, s.Metric)
	d := h.learn(project, s, old)
	h.remember(s, d, confirmed)
	return d != old
}

// StoreUnsure records a point that may have been written. It keeps later points
// in order and apart, but proves nothing about its metric or its resource.
func (h *History) StoreUnsure(s *Sample, now int64) {
	h.advance(now)
	old := cmp.Or(h.points.get(s), &lastPoint{})
	if s.End > old.end || h.misdated(old, s) {
		h.points.put(s, h.clock, old.resource, old.generation, unsure)
	}
}

// LastWritten returns the times of the last point of the sample's series, if the service confirmed that point.
func (h *History) LastWritten(s *Sample) (start, end int64, found bool) {
	if last := h.points.get(s); last != nil && last.certainty == confirmed {
		return last.start, last.end, true
	}
	return 0, 0, false
}

// Repeats reports whether a sample is its series' last point, unchanged.
func (h *History) Repeats(s *Sample) bool {
	last := h.points.get(s)
	return last != nil && last.repeatedBy(s)
}

// advance sets the time, and forgets what has grown too old.
func (h *History) advance(now int64) {
	switch {
	case now == h.now:
		return
	case h.settings.OneClient:
		// A long pause looks like a step, and only makes the history remember for longer.
		h.clock += min(max(now-h.now, 0), maxClockStep.Microseconds())
	default:
		h.clock = now
	}
	h.now = now
	h.points.expire(h.clock - rule.ActiveWindow.Microseconds())
	h.descriptors.Expire(h.clock)
}

func (h *History) descriptor(project, metricType string) *descriptor.Descriptor {
	return h.descriptors.Get(descriptor.Name{Project: project, Type: metricType})
}

// checkAgainstEarlierWrites checks order and spacing, or the quotas if the series is new.
// It returns the series' last point, or nil. d is nil if the metric is unknown.
func (h *History) checkAgainstEarlierWrites(r *reporter, project string, s *Sample, d *descriptor.Descriptor) *lastPoint {
	last := h.points.get(s)
	// A series starts afresh when its descriptor is deleted, which one client cannot see.
	if last != nil && (h.settings.OneClient || last.generation == generationOf(d)) && !h.misdated(last, s) {
		r.checkSequence(s, last)
		return last
	}
	before := r.errors
	if last == nil && !h.settings.OneClient {
		r.checkCardinality(s, h.points.activeOn(s.Resource))
	}
	if d == nil && r.errors == before {
		h.checkCreation(r, project, s)
	}
	return nil
}

// misdated reports whether last was stamped by a clock that ran ahead and has since been
// set right. The service will have refused that point, so it must not hold up s.
func (h *History) misdated(last *lastPoint, s *Sample) bool {
	latest := h.now + h.checker.limits.PointLead.Microseconds()
	return h.settings.OneClient && last.certainty != confirmed && last.end > latest && s.End <= latest
}

// learn updates the descriptor of a point that was written, and returns it.
func (h *History) learn(project string, s *Sample, d *descriptor.Descriptor) *descriptor.Descriptor {
	shape := descriptor.Shape{Kind: s.Kind, ValueType: s.ValueType, Labels: s.Labels}
	if d == nil && s.Kind == unsetKind && s.Start == s.End {
		shape.Kind = gauge
	}
	return h.descriptors.Learn(descriptor.Name{Project: project, Type: s.Metric}, d, shape, h.creationTime(s))
}

func (h *History) remember(s *Sample, d *descriptor.Descriptor, how certainty) {
	h.points.put(s, h.clock, s.Resource, generationOf(d), how)
}

func generationOf(d *descriptor.Descriptor) uint32 {
	if d == nil {
		return 0
	}
	return d.Generation
}
