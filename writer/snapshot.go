package writer

import (
	"cmp"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// snapshot is a request taken apart. It shares no memory with the request that can change.
type snapshot struct {
	// points are in the order to admit them.
	points  []*point
	lost    []scheduler.Outcome
	repairs []Repair
}

// snapshotter is the Preparer's sink.
type snapshotter struct {
	snapshot
	write *scheduler.Write
	// wire is where a point is encoded, before it gets memory of its own.
	wire []byte
	// refused is a copy of series refusedAt, without its points.
	refused   *monitoringpb.TimeSeries
	refusedAt int
}

var snapshotters = sync.Pool{New: func() any { return new(snapshotter) }}

// snapshot also gives w its project.
func (e *engine) snapshot(all []*monitoringpb.TimeSeries, w *pendingWrite) snapshot {
	s := snapshotters.Get().(*snapshotter)
	s.write, s.points = &w.Write, make([]*point, 0, len(all))
	w.Project = e.preparer.Read(check.Target{Name: w.Name, Service: w.Service}, all, s)
	s.excuseOldTotals(w.Project)
	s.order(e.preparer)
	taken := s.snapshot
	s.snapshot, s.write, s.refused = snapshot{}, nil, nil
	snapshotters.Put(s)
	return taken
}

// excuseOldTotals marks the cumulative points that were refused as too old, if the request has
// a valid point of the same run. That one is later, and so holds their count.
func (s *snapshot) excuseOldTotals(project string) {
	type run struct {
		series series.Key
		start  int64
	}
	var accepted map[run]bool
	for _, o := range s.lost {
		ts := o.Cause.Refused
		if o.Cause.Rule != rule.PointPast || ts.MetricKind != metric.MetricDescriptor_CUMULATIVE {
			continue
		}
		if accepted == nil {
			accepted = map[run]bool{}
			for _, p := range s.points {
				accepted[run{p.Checked.Key, p.Checked.Start}] = true
			}
		}
		start := ts.Points[0].GetInterval().GetStartTime()
		o.Cause.Superseded = start != nil && accepted[run{series.KeyOf(project, ts), check.Micros(start)}]
	}
}

// order sorts the points, and drops all but the last of those with one series and end.
func (s *snapshot) order(preparer *prepare.Preparer) {
	var conflicting int
	s.points, conflicting = prepare.Order(preparer, s.points, func(p *point, d prepare.Decision) { s.lost = append(s.lost, p.Declined(d)) })
	agreeing := len(s.points) - conflicting
	for _, p := range s.points[agreeing:] {
		p.ConflictsWithFirst = true
	}
	interleave(s.points[:agreeing])
	interleave(s.points[agreeing:])
	if n := len(s.points); n > 0 {
		s.points[n-1].Storage.Memory += writeOverhead
	}
}

// interleave takes each series' points together and oldest first. It reorders them so
// that every series' first point comes first, then every second point, and so on. The
// part of a large Write that fits in memory then fills whole requests. It also marks
// the points that the next of their series can stand in for.
func interleave(points []*point) {
	continues := func(i int) bool { return i < len(points) && points[i].Checked.Key == points[i-1].Checked.Key }
	repeats := false
	for i := 1; i < len(points); i++ {
		if continues(i) {
			repeats = true
			points[i-1].Followed = scheduler.Replaces(&points[i].Checked, &points[i-1].Checked)
		}
	}
	if !repeats {
		return
	}
	// cursors holds the index of each series' next point.
	cursors := []int{0}
	for i := 1; i < len(points); i++ {
		if !continues(i) {
			cursors = append(cursors, i)
		}
	}
	ordered := make([]*point, 0, len(points))
	for len(cursors) > 0 {
		left := cursors[:0]
		for _, i := range cursors {
			if ordered = append(ordered, points[i]); continues(i + 1) {
				left = append(left, i+1)
			}
		}
		cursors = left
	}
	copy(points, ordered)
}

func (s *snapshotter) Accept(at prepare.Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample) {
	// The points of a series share its Head.
	var head []byte
	if n := len(s.points); n > 0 && s.points[n-1].Position.Series == at.Series {
		head, id = s.points[n-1].Encoded.Head, nil
	}
	wire, span, err := series.Encode(s.wire[:0], id, ts, at.Point)
	if err != nil {
		// Protobuf fails only on a string. This is one that no rule checks.
		s.Refuse(at, ts, &check.Finding{
			Rule: rule.InvalidUTF8, Message: series.Describe(ts) + ": " + err.Error(),
			Reply: check.Reply{Code: rule.InvalidUTF8.Rule().Code, Text: err.Error()},
		})
		return
	}
	p := &point{Checked: *sample, Encoded: span.In(wire).CopyTo(nil), Position: at, Write: s.write}
	if s.wire = wire; head != nil {
		p.Encoded.Head = head
	}
	p.Storage.Memory = int32(len(p.Encoded.Head) + cap(p.Encoded.Body) + pointOverhead)
	s.points = append(s.points, p)
}

func (s *snapshotter) Refuse(at prepare.Position, ts *monitoringpb.TimeSeries, finding *check.Finding) {
	// A series' refused points share one copy of its labels.
	if s.refused == nil || s.refusedAt != at.Series {
		s.refused, s.refusedAt = proto.CloneOf(series.WithPoints(cmp.Or(ts, &monitoringpb.TimeSeries{}))), at.Series
	}
	why := scheduler.CauseOf(finding)
	if why.Refused = s.refused; at.Point != prepare.NoPoint {
		why.Refused = series.WithPoints(s.refused, proto.CloneOf(ts.Points[at.Point]))
	}
	s.lost = append(s.lost, scheduler.Outcome{Point: &point{Position: at}, State: scheduler.Rejected, Cause: why})
}

func (s *snapshotter) Repaired(seriesIndex int, c repair.Change) { s.addRepair(seriesIndex, c) }

func (s *snapshot) addRepair(seriesIndex int, c repair.Change) {
	s.repairs = append(s.repairs, Repair{Series: seriesIndex, Point: c.Point, Rule: validate.Rule(c.Rule), Message: c.Message})
}
