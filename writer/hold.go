package writer

import (
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/validate"
)

// holding is a too-soon point's wait to see whether it is its series' last.
type holding struct {
	decision prepare.Decision
	timer    *time.Timer
}

// mend makes a repair that only the history could show the need for.
func (s *scheduler) mend(p *point, d prepare.Decision) {
	switch {
	case d.Action != prepare.DropTooSoon:
		s.retime(p, d)
	case p.followed || p.next != nil && p.next.sample.End >= p.sample.End:
		s.end(p.endBy(d))
	case p.next != nil || s.hurries > 0 || p.ticket.caller.eager:
		s.retime(p, d)
	default:
		p.stage = held
		s.kept[p] = holding{d, s.at(s.now+s.checker.Limits().SamplingPeriod, func() { s.unhold(p, false) })}
	}
}

// unhold drops a held point if a newer one replaces it, and otherwise sends it.
func (s *scheduler) unhold(p *point, replaced bool) {
	if d := s.dropHold(p); replaced {
		s.end(p.endBy(d))
	} else {
		s.retime(p, d)
	}
}

func (s *scheduler) dropHold(p *point) prepare.Decision {
	h := s.kept[p]
	s.cancel(h.timer)
	delete(s.kept, p)
	p.stage = waiting
	return h.decision
}

// retime moves the point's times, and gives it its turn again.
func (s *scheduler) retime(p *point, d prepare.Decision) {
	var rest monitoringpb.TimeSeries
	if proto.Unmarshal(p.encoded.Body, &rest) != nil {
		s.end(p.endBy(d))
		return
	}
	message := s.preparer.Retime(d, &p.sample, rest.Points[0].Interval)
	body, err := proto.Marshal(&rest)
	if message == "" || err != nil {
		s.end(p.endBy(d))
		return
	}
	p.encoded.Body = body
	s.ledger.repaired(p.ticket, Repair{Series: p.at.Series, Point: p.at.Point, Rule: validate.Rule(d.Finding.Rule), Message: message})
	s.heads.push(p)
}
