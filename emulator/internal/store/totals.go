package store

import (
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/series"
)

// maxEvictedRuns bounds evictedTotals.open. It is as many series as the rules remember.
const maxEvictedRuns = 2_000_000

// evictedTotals keep what evicted points added to their metrics' totals, so that
// retention changes no total.
type evictedTotals struct {
	byMetric map[MetricID]*float64
	// open has the last run of each series that was evicted whole. If the series comes
	// back with the same start, its new value includes the one that was added.
	open map[series.Key]evictedRun
}

type evictedRun struct {
	total *float64
	start int64
	value float64
}

// Totals returns what each cumulative or delta metric has counted, in all projects: the sum
// of the last value of each run of each series. A run is the points that share a start time.
func (s *Store) Totals() map[string]float64 {
	totals := map[string]float64{}
	for id, total := range s.evicted.byMetric {
		totals[id.Type] += *total
	}
	for slot := range int32(s.entries.len()) {
		e := s.entry(slot)
		if e.metric == nil || e.kind == metric.MetricDescriptor_GAUGE {
			continue
		}
		var sum float64
		for p := s.at(e.last); p != nil; p = s.at(p.previous) {
			if !p.continued {
				sum += s.counted(p)
			}
		}
		totals[e.metric.Type] += sum
	}
	return totals
}

// counted returns a point's value, or the count of its distribution.
func (s *Store) counted(p *point) float64 {
	v := s.decodeValue(p)
	return v.GetDoubleValue() + float64(v.GetInt64Value()+v.GetDistributionValue().GetCount())
}

// keepTotal is called for a point of e that is about to be evicted.
func (s *Store) keepTotal(e *entry, p *point) {
	t, isLast := &s.evicted, e.points == 1
	if e.kind == metric.MetricDescriptor_GAUGE || p.continued || isLast && len(t.open) == maxEvictedRuns {
		return
	}
	total, value := t.byMetric[e.metric.MetricID], s.counted(p)
	if total == nil {
		total = new(float64)
		t.byMetric[e.metric.MetricID] = total
	}
	*total += value
	if isLast {
		t.open[e.key] = evictedRun{total, p.start, value}
	}
}

// resume is called for the first point of a series that the store does not hold.
func (t *evictedTotals) resume(w *Write) {
	if run, ok := t.open[w.Key]; ok && run.start == w.Start {
		*run.total -= run.value
	}
	delete(t.open, w.Key)
}
