package writer

import (
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/intake"
	"github.com/tsgate/tsgate/internal/repair"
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

// snapshotter is the intake's sink.
type snapshotter struct {
	snapshot
	result  *Result
	encoder series.Encoder
	labels  []string
	spares  spares
}

var snapshotters = sync.Pool{New: func() any { return new(snapshotter) }}

// snapshot also gives r its destination.
func (e *engine) snapshot(target check.Target, all []*monitoringpb.TimeSeries, r *Result) snapshot {
	s := snapshotters.Get().(*snapshotter)
	s.result, s.points = r, make([]*point, 0, len(all))
	r.destination = destination{e.intake.Read(target, all, s), target.Service}
	s.points = intake.Order(s.points, func(p *point, d intake.Decision) { s.lost = append(s.lost, p.endBy(d)) })
	for i := 1; i < len(s.points); i++ {
		s.points[i-1].followed = s.points[i-1].sample.Key == s.points[i].sample.Key
	}
	if n := len(s.points); n > 0 {
		s.points[n-1].memory += writeOverhead
	}
	taken := s.snapshot
	s.snapshot, s.result = snapshot{}, nil
	snapshotters.Put(s)
	return taken
}

func (s *snapshotter) Accept(at intake.Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample) {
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
	p.sample, p.encoded, p.at, p.result = sample.Keep(&s.labels), encoded, at, s.result
	p.memory, p.reusable = int32(len(encoded.Head)+cap(encoded.Body)+pointOverhead), len(ts.Points) == 1
	s.points = append(s.points, p)
}

func (s *snapshotter) Refuse(at intake.Position, ts *monitoringpb.TimeSeries, why *check.Finding) {
	alone := &monitoringpb.TimeSeries{}
	if at.Point != intake.NoPoint {
		alone = series.WithPoints(ts, ts.Points[at.Point])
	} else if ts != nil {
		alone = ts
	}
	reason := causeOf(why)
	reason.refused = proto.CloneOf(alone)
	s.lost = append(s.lost, ending{&point{at: at, result: s.result}, Rejected, reason})
}

func (s *snapshotter) Repaired(seriesIndex int, c repair.Change) {
	s.repairs = append(s.repairs, Repair{Series: seriesIndex, Point: c.Point, Rule: validate.Rule(c.Rule), Message: c.Message})
}
