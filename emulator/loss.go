package emulator

import (
	"cmp"
	"slices"
	"strings"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/series"
)

// These bound the memory of lostPoints, at about 40 MiB.
const (
	maxTrackedLosses = 900_000
	maxLostMetrics   = 1000
)

// lostPoints are the points that a fault failed and that have not been accepted since,
// and those that a reset erased.
type lostPoints struct {
	// tracked leads to the count of each point's metric, or to nil if metrics was full.
	tracked map[pointID]*report.Loss
	metrics map[string]*report.Loss
	// untracked counts the erased points, and the failures that tracked had no room for.
	// They stay lost.
	untracked int
}

func newLostPoints() lostPoints {
	return lostPoints{tracked: map[pointID]*report.Loss{}, metrics: map[string]*report.Loss{}}
}

// A pointID is the same for a point and its retries. The end is in microseconds.
type pointID struct {
	series series.Key
	end    int64
}

func (l *lostPoints) count() int { return len(l.tracked) + l.untracked }

func (l *lostPoints) add(id pointID, metricType string) {
	if _, known := l.tracked[id]; known {
		return
	}
	if len(l.tracked) == maxTrackedLosses {
		l.untracked++
		return
	}
	l.tracked[id] = l.addToMetric(metricType, 1)
}

func (l *lostPoints) addErased(metricType string, points int) {
	l.untracked += points
	l.addToMetric(metricType, points)
}

// addToMetric returns the metric's count, or nil if there is no room for it.
func (l *lostPoints) addToMetric(metricType string, points int) *report.Loss {
	metric := l.metrics[metricType]
	if metric == nil && len(l.metrics) < maxLostMetrics && len(metricType) <= keptBytes {
		metric = &report.Loss{Type: strings.Clone(metricType)}
		l.metrics[metric.Type] = metric
	}
	if metric != nil {
		metric.Points += points
	}
	return metric
}

func (l *lostPoints) remove(id pointID) {
	if metric := l.tracked[id]; metric != nil {
		if metric.Points--; metric.Points == 0 {
			delete(l.metrics, metric.Type)
		}
	}
	delete(l.tracked, id)
}

// byMetric returns the metrics' counts, largest first.
func (l *lostPoints) byMetric() []report.Loss {
	var all []report.Loss
	for _, metric := range l.metrics {
		all = append(all, *metric)
	}
	slices.SortFunc(all, func(a, b report.Loss) int {
		return cmp.Or(cmp.Compare(b.Points, a.Points), cmp.Compare(a.Type, b.Type))
	})
	return all
}

// noteFailed marks the points of a series that a fault has failed as lost, except
// those that an earlier request stored. It needs s.mu.
func (s *Server) noteFailed(project string, ts *monitoringpb.TimeSeries) {
	key := series.KeyOf(project, ts)
	for _, point := range ts.GetPoints() {
		if end := point.GetInterval().GetEndTime().AsTime().UnixMicro(); !s.store.Has(key, end) {
			s.lost.add(pointID{key, end}, ts.GetMetric().GetType())
		}
	}
}

// storePoint stores an accepted point, which is then not lost, though those that it erases
// are. It reports whether the point is new, and not an earlier one sent again. It needs s.mu.
func (s *Server) storePoint(w *store.Write) bool {
	s.lost.remove(pointID{w.Key, w.End})
	if ts := w.Series; ts.GetUnit() != "" || ts.GetDescription() != "" {
		s.history.Describe(w.Project, ts.GetMetric().GetType(), ts.GetUnit(), ts.GetDescription())
	}
	before := s.store.Counts().Overlapped
	isNew := s.store.Add(w)
	if erased := s.store.Counts().Overlapped - before; erased > 0 {
		s.lost.addErased(w.Series.GetMetric().GetType(), erased)
	}
	return isNew
}
