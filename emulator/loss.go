package emulator

import (
	"cmp"
	"slices"
	"unique"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/emulator/internal/report"
	"github.com/tsgate/tsgate/emulator/internal/store"
	"github.com/tsgate/tsgate/internal/series"
)

// maxTrackedLosses bounds the memory of lostPoints, at about 50 MiB.
const maxTrackedLosses = 900_000

// lostPoints are the points that a fault failed and that have not been accepted since.
// The zero value is empty.
type lostPoints struct {
	// tracked gives each point's metric type.
	tracked map[pointID]unique.Handle[string]
	// untracked counts the failures that tracked had no room for. They stay lost.
	untracked int
}

// A pointID tells that a point is being sent again. The end is in microseconds.
type pointID struct {
	series series.Key
	end    int64
}

func (l *lostPoints) count() int { return len(l.tracked) + l.untracked }

func (l *lostPoints) add(id pointID, metricType string) {
	if l.tracked == nil {
		l.tracked = map[pointID]unique.Handle[string]{}
	}
	if len(l.tracked) < maxTrackedLosses {
		l.tracked[id] = unique.Make(clip(metricType))
	} else if _, known := l.tracked[id]; !known {
		l.untracked++
	}
}

// byMetric returns the counts of the tracked points, largest first.
func (l *lostPoints) byMetric() []report.Loss {
	counts := map[unique.Handle[string]]int{}
	for _, metricType := range l.tracked {
		counts[metricType]++
	}
	var all []report.Loss
	for metricType, points := range counts {
		all = append(all, report.Loss{Type: metricType.Value(), Points: points})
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

// storePoint stores an accepted point, which is then not lost. It reports whether the
// point is new, and not an earlier one sent again. It needs s.mu.
func (s *Server) storePoint(w *store.Write) bool {
	delete(s.lost.tracked, pointID{w.Key, w.End})
	if ts := w.Series; ts.GetUnit() != "" || ts.GetDescription() != "" {
		s.history.Describe(w.Project, ts.GetMetric().GetType(), ts.GetUnit(), ts.GetDescription())
	}
	return s.store.Add(w)
}
