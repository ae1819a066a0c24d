package writer

import (
	"cmp"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
)

// snapshot is a request taken apart. It shares nothing with it that can change.
type snapshot struct {
	// points are to be sent, each series' together and oldest first.
	points  []*point
	lost    []ending
	repairs []Repair
}

// snapshotter is the Preparer's sink.
type snapshotter struct {
	snapshot
	ticket  *ticket
	encoder series.Encoder
	labels  []string
	spares  spares
	// refused is a copy of series refusedAt, without its points.
	refused   *monitoringpb.TimeSeries
	refusedAt int
}

var snapshotters = sync.Pool{New: func() any { return new(snapshotter) }}

// snapshot also gives t its destination.
func (e *engine) snapshot(target check.Target, all []*monitoringpb.TimeSeries, t *ticket) snapshot {
	s := snapshotters.Get().(*snapshotter)
	s.ticket, s.points = t, make([]*point, 0, len(all))
	t.destination = destination{e.preparer.Read(target, all, s), target.Service}
	var dissenters int
	s.points, dissenters = prepare.Order(e.preparer, s.points, func(p *point, d prepare.Decision) { s.lost = append(s.lost, p.endBy(d)) })
	for _, p := range s.points[len(s.points)-dissenters:] {
		p.dissents = true
	}
	for i := 1; i < len(s.points); i++ {
		s.points[i-1].followed = s.points[i-1].sample.Key == s.points[i].sample.Key
	}
	if n := len(s.points); n > 0 {
		s.points[n-1].memory += writeOverhead
	}
	taken := s.snapshot
	s.snapshot, s.ticket, s.refused = snapshot{}, nil, nil
	snapshotters.Put(s)
	return taken
}

func (s *snapshotter) Accept(at prepare.Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample) {
	var head []byte
	if n := len(s.points); n > 0 && s.points[n-1].at.Series == at.Series {
		head = s.points[n-1].encoded.Head
	}
	p := s.spares.take()
	encoded, err := s.encoder.Encode(id, ts, at.Point, head, p.encoded.Head)
	if err != nil {
		// Protobuf fails only on a string, here one that no rule knows of.
		s.Refuse(at, ts, &check.Finding{
			Rule: rule.InvalidUTF8, Message: series.Describe(ts) + ": " + err.Error(),
			Reply: check.Reply{Code: rule.InvalidUTF8.Rule().Code, Text: err.Error()},
		})
		return
	}
	p.sample, p.encoded, p.at, p.ticket = sample.Keep(&s.labels), encoded, at, s.ticket
	p.memory, p.reusable = int32(len(encoded.Head)+cap(encoded.Body)+pointOverhead), len(ts.Points) == 1
	s.points = append(s.points, p)
}

func (s *snapshotter) Refuse(at prepare.Position, ts *monitoringpb.TimeSeries, why *check.Finding) {
	// A series' refused points share one copy of its labels.
	if s.refused == nil || s.refusedAt != at.Series {
		s.refused, s.refusedAt = proto.CloneOf(series.WithPoints(cmp.Or(ts, &monitoringpb.TimeSeries{}))), at.Series
	}
	reason := causeOf(why)
	if reason.refused = s.refused; at.Point != prepare.NoPoint {
		reason.refused = series.WithPoints(s.refused, proto.CloneOf(ts.Points[at.Point]))
	}
	s.lost = append(s.lost, ending{&point{at: at, ticket: s.ticket}, Rejected, reason})
}

func (s *snapshotter) Repaired(seriesIndex int, c repair.Change) {
	s.repairs = append(s.repairs, Repair{Series: seriesIndex, Point: c.Point, Rule: validate.Rule(c.Rule), Message: c.Message})
}
