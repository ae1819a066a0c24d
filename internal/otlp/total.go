package otlp

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	// recentDeltas is how many deltas a series remembers one by one.
	recentDeltas = 8
	// maxGroups is how many groups of deltas are remembered. A group is all the deltas of
	// one resource in one export, so this is an hour's worth at 18 exports a second.
	maxGroups = 1 << 16
)

// delta is a data point that waits to be added to its series' total.
type delta struct {
	point
	key series.Key
	// fingerprint tells this data point from any other.
	fingerprint uint64
	slot        *slot
	// index is the series' position in its batch.
	index  int
	resent bool
}

// addDeltas adds the deltas of one resource to their totals, and changes each into
// its series' new total.
//
// Every delta is added exactly once, in whatever order the deltas arrive. A delta that
// ends after its series' total is new. Any other is new unless it is among the series'
// latest, or its whole group has been seen before. The first test catches a retry that a
// Collector has batched with other data. The second catches a retry that many later
// exports have overtaken. Intervals alone could not decide: two writers that share a
// series send overlapping deltas, and both must count.
func (s *state) addDeltas(deltas []delta, maxFinite int, now int64) {
	var group uint64
	for i := range deltas {
		group += deltas[i].fingerprint
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, groupSeen := s.groups.Put(group, struct{}{})
	s.groups.Trim(min(maxGroups, s.limit))
	for i := range deltas {
		d := &deltas[i]
		e := s.get(d.key)
		switch {
		case e == nil || !e.isTotal():
			e = &entry{end: s.after.endBefore(&d.point)}
			e.restart(&d.point)
		case d.end <= e.end && (groupSeen || slices.Contains(e.recent[:], uint32(d.fingerprint))):
			d.resent = true
		case e.value.add(d.value, maxFinite):
			// A late delta must still give a point after the last one.
			e.end = max(d.end, e.end+tick)
		default:
			e.restart(&d.point)
		}
		if !d.resent {
			copy(e.recent[1:], e.recent[:])
			e.recent[0] = uint32(d.fingerprint)
		}
		s.put(d.key, e, now)
		s.horizon.advance(Horizon{d.start, e.end}, now)
		d.start, d.end = e.start, e.end
		d.become(e.value)
	}
}

// restart begins a new total with p, which the service sees as a reset.
//
// An earlier total, here or in a mapper that has since stopped, may have ended exactly
// where p starts. A reset must start after that, or it erases that total's last point.
func (e *entry) restart(p *point) {
	start := p.end - resetGap
	if p.hasStart() {
		start = min(p.start+resetGap, p.end-tick)
	}
	if e.end != 0 {
		start = max(start, e.end+resetGap)
	}
	e.start, e.end, e.value = start, max(p.end, start+tick), p.value.clone()
}

// StartRefused takes a request whose points were refused under start-order, and moves
// the start of each total among them to after its point.
//
// That happens when the first delta after a restart is older than the first one before
// it. The service would refuse every later point too. None of the total has been stored,
// so it keeps its value. A total moves only once: if it is refused again, then another
// writer shares the series, and each further reset would count the total again.
func (m *Mapper) StartRefused(req *monitoringpb.CreateTimeSeriesRequest) {
	project, _ := series.Project(req.GetName())
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	for _, ts := range req.GetTimeSeries() {
		e := m.state.get(series.KeyOf(project, ts))
		if e == nil || !e.isTotal() || e.moved || len(ts.GetPoints()) != 1 {
			continue
		}
		if interval := ts.Points[0].GetInterval(); check.Micros(interval.GetStartTime()) == e.start/tick {
			e.start, e.moved = check.Micros(interval.GetEndTime())*tick+resetGap, true
			e.end = max(e.end, e.start+tick)
		}
	}
}

func (e *entry) isTotal() bool { return e.run == nil && e.value.kind != noKind }

// become copies a total into the delta's value, and so into its slot's buckets.
func (d *delta) become(total value) {
	d.value = value{kind: total.kind}
	if total.buckets != nil {
		d.value.buckets = d.slot.buckets()
		// A total's bounds never change, so they can be shared.
		d.value.buckets.bounds = total.buckets.bounds
	}
	d.value.set(total)
}

// fingerprint hashes all that tells a data point from another of the same series: its
// resource and scope, which source stands for, and its attributes, times and value.
func (w *walker) fingerprint(key series.Key, source uint64, p *point) uint64 {
	b := w.scratch[:0]
	for _, n := range [...]uint64{key.Hi, key.Lo, source, uint64(p.start), uint64(p.end), uint64(p.value.integer), math.Float64bits(p.value.double)} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	w.scratch = appendAttributes(b, p.attributes)
	return xxh3.Hash(w.scratch)
}

func appendAttributes(b []byte, a attributes) []byte {
	for _, kv := range a {
		b = append(append(b, kv.GetKey()...), 0)
		b = append(append(b, text(kv.GetValue())...), 0)
	}
	return b
}

// The range of scales that OpenTelemetry's SDKs use. Below it a bucket's growth is
// infinite as a float, and far above it the growth rounds to 1.
const minScale, maxScale = -10, 20

// addable says why a delta cannot be added to a total, or returns "". A faulty delta
// would spoil every later point of its series. It fills in what a histogram may omit.
func (v *value) addable() (rule.ID, string) {
	b := v.buckets
	if b == nil {
		if !isFinite(v.double) {
			return rule.SeriesIncomplete, fmt.Sprintf("the delta is %g, which cannot be added to a total", v.double)
		}
		return "", ""
	}
	if math.IsNaN(v.double) {
		v.double = 0
	}
	if math.IsInf(v.double, 0) || v.integer < 0 {
		return rule.DistributionStats, fmt.Sprintf("the count %d and the sum %g cannot be added to a total", uint64(v.integer), v.double)
	}
	if v.kind == exponentialKind && b.finite() > 0 && (b.scale < minScale || b.scale > maxScale) {
		return rule.BucketOptions, fmt.Sprintf("the scale is %d, and must be from %d to %d", b.scale, minScale, maxScale)
	}
	if v.kind == explicitKind {
		if id, why := v.completeBuckets(); id != "" {
			return id, why
		}
	}
	var sum int64
	for _, n := range b.counts {
		if sum += n; n < 0 || sum < 0 {
			return rule.BucketCounts, "the bucket counts add up to more than a 64-bit integer holds"
		}
	}
	if sum != v.integer {
		return rule.BucketSum, fmt.Sprintf("the bucket counts add up to %d, but the count is %d", sum, v.integer)
	}
	return "", ""
}

// completeBuckets gives an explicit histogram one count for each bucket.
func (v *value) completeBuckets() (rule.ID, string) {
	b := v.buckets
	for i, bound := range b.bounds {
		if math.IsNaN(bound) || i > 0 && bound <= b.bounds[i-1] {
			return rule.BucketOptions, fmt.Sprintf("bound %d is %g; each bound must be above the one before it", i, bound)
		}
	}
	missing := len(b.bounds) + 1 - len(b.counts)
	switch {
	case missing < 0:
		return rule.BucketCounts, fmt.Sprintf("there are %d bucket counts, but the bounds define %d buckets", len(b.counts), len(b.bounds)+1)
	case len(b.bounds) == 0 && missing == 1:
		b.counts = append(b.counts, v.integer)
	default:
		b.counts = append(b.counts, make([]int64, missing)...)
	}
	return "", ""
}
