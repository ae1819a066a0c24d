package store

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/internal/series"
)

// Metrics returns the metrics that have points, by project and type.
func (s *Store) Metrics() []Metric {
	all := make([]Metric, 0, len(s.metrics))
	for _, m := range s.metrics {
		all = append(all, *m)
	}
	slices.SortFunc(all, func(a, b Metric) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Type, b.Type))
	})
	return all
}

// Series is a view of a stored series.
type Series struct {
	// Slot orders the series, and stays the same while it has points.
	Slot int
	MetricID
	key   series.Key
	store *Store
}

// All yields a project's series, from the given slot on.
func (s *Store) All(project string, from int) iter.Seq[Series] {
	return func(yield func(Series) bool) {
		for slot := from; slot < s.entries.len(); slot++ {
			e := s.entry(int32(slot))
			if m := e.metric; m != nil && m.Project == project && !yield(Series{slot, m.MetricID, e.key, s}) {
				return
			}
		}
	}
}

// Header returns a copy of the series without its points. The store must not have
// changed since the view was made.
func (v Series) Header() *monitoringpb.TimeSeries {
	return v.store.header(v.store.entry(int32(v.Slot)))
}

// Points returns copies of the newest points, up to limit, whose end lies in
// [from, to], newest first. Times are in microseconds since the epoch. It returns
// none if the series has left the store since the view was made.
func (v Series) Points(from, to int64, limit int) []*monitoringpb.Point {
	s := v.store
	e := s.entry(int32(v.Slot))
	if e.key != v.key {
		return nil
	}
	var found []*point
	for p := s.at(e.last); p != nil; p = s.at(p.previous) {
		if from <= p.end && p.end <= to {
			found = append(found, p)
		}
	}
	// Points arrive in order unless that rule is disabled.
	slices.SortStableFunc(found, func(a, b *point) int { return cmp.Compare(b.end, a.end) })

	points := make([]*monitoringpb.Point, min(limit, len(found)))
	for i := range points {
		p := found[i]
		points[i] = &monitoringpb.Point{
			Interval: &monitoringpb.TimeInterval{StartTime: timestamp(p.start), EndTime: timestamp(p.end)},
			Value:    s.decodeValue(p),
		}
	}
	return points
}

func timestamp(micros int64) *timestamppb.Timestamp { return timestamppb.New(time.UnixMicro(micros)) }
