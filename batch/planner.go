package batch

import (
	"cmp"
	"slices"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/validate"
)

// planner is the state of one Split. It is the Preparer's sink.
type planner struct {
	*Batcher
	project string
	points  []*point
	plan    Plan
}

// point is a series of its own, with one point.
type point struct {
	at     prepare.Position
	ts     *monitoringpb.TimeSeries
	sample check.Sample
}

func (p *point) Sample() *check.Sample { return &p.sample }

func (p *planner) Accept(at prepare.Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample) {
	sample.CountAgainstResource(id)
	p.points = append(p.points, &point{at, series.WithPoints(ts, ts.Points[at.Point]), *sample})
}

func (p *planner) Refuse(at prepare.Position, _ *monitoringpb.TimeSeries, finding *check.Finding) {
	p.plan.Losses = append(p.plan.Losses, Loss{Series: at.Series, Point: at.Point, Rule: validate.Rule(finding.Rule), Message: finding.Message})
}

func (p *planner) Repaired(seriesIndex int, c repair.Change) {
	p.plan.Repairs = append(p.plan.Repairs, Repair{Series: seriesIndex, Point: c.Point, Rule: validate.Rule(c.Rule), Message: c.Message})
}

func (p *planner) leaveOut(pt *point, d prepare.Decision) {
	p.plan.Losses = append(p.plan.Losses, Loss{
		Series: pt.at.Series, Point: pt.at.Point, Rule: validate.Rule(d.Finding.Rule),
		Message: series.Describe(pt.ts) + ": " + d.Finding.Message, Redundant: d.Action == prepare.DropRedundant,
	})
}

// selectPoints runs ordered points through the history, and returns what is kept of each series.
func (p *planner) selectPoints(points []*point) (chains []chain) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.checker.Now().UnixMicro()
	var index series.Index
	for i, pt := range points {
		final := i+1 == len(points) || points[i+1].sample.Key != pt.sample.Key
		if !p.admit(pt, final, now) {
			continue
		}
		at := index.Add(pt.sample.Key, len(chains))
		if at == len(chains) {
			chains = append(chains, nil)
		}
		chains[at] = append(chains[at], pt.ts)
	}
	return chains
}

func (p *planner) admit(pt *point, final bool, now int64) bool {
	var repairs []repair.Change
	d := p.decide(pt, now)
	if d.Action == prepare.Reject {
		if message := repair.Number(pt.ts, &pt.sample, p.preparer.ConvertTo(d.Finding.Rule, d.Finding.Reply.Text)); message != "" {
			repairs = append(repairs, repair.Change{Point: pt.at.Point, Rule: d.Finding.Rule, Message: message})
			d = p.decide(pt, now)
		}
	}
	for p.preparer.CanRetime(d) && (final || d.Action != prepare.DropTooSoon) {
		repaired := proto.CloneOf(pt.ts.Points[0])
		message := p.preparer.Retime(d, &pt.sample, repaired.Interval)
		if message == "" {
			break
		}
		pt.ts.Points[0] = repaired
		repairs = append(repairs, repair.Change{Point: pt.at.Point, Rule: d.Finding.Rule, Message: message})
		d = p.decide(pt, now)
	}
	if d.Action != prepare.Send {
		p.leaveOut(pt, d)
		return false
	}
	for _, change := range repairs {
		p.Repaired(pt.at.Series, change)
	}
	// Packing may put this series before the one that gave its metric a kind. With no kind
	// of its own, it would then create a GAUGE.
	if pt.sample.Kind != metric.MetricDescriptor_GAUGE {
		pt.ts.MetricKind = pt.sample.Kind
	}
	p.history.Store(p.project, &pt.sample, now)
	return true
}

func (p *planner) decide(pt *point, now int64) prepare.Decision {
	// A repair may have moved the point too far ahead.
	if f := p.checker.CheckAge(pt.sample.End, now); f != nil {
		return prepare.Decision{Action: prepare.Reject, Finding: f}
	}
	return p.preparer.Decide(&pt.sample, p.history.Judge(p.project, &pt.sample, now))
}

func (p *planner) sortReports() {
	slices.SortFunc(p.plan.Losses, func(a, b Loss) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) })
	slices.SortStableFunc(p.plan.Repairs, func(a, b Repair) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) })
}
