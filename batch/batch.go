// Package batch turns any request to Cloud Monitoring's timeSeries.create into
// legal ones, and says what it had to leave out.
//
// Series with several points are unrolled oldest first. Of points with the same end
// time the last is kept, points too close together are thinned, and points that the
// service would refuse are left out. What remains is packed into as few requests as
// the order within each series allows.
//
// The package does no I/O and never changes its input. The requests that it returns
// share metrics, resources and points with that input.
package batch

import (
	"fmt"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/prepare"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// Config says what is legal and what may be repaired. The zero value applies every
// rule and repairs nothing.
type Config struct {
	// Validate configures the rules.
	Validate validate.Config

	// Repair lists the rules whose faults are repaired instead of left out. It may
	// hold any of [Repairable]. A repair keeps label keys apart, and series too.
	Repair []validate.Rule
}

// Repairable returns the rules that the batcher and the writer can repair. Package otelexporter
// and the tsgate command also add up deltas and convert units, which needs more state.
func Repairable() []validate.Rule {
	var ids []validate.Rule
	for _, r := range rule.All() {
		if r.Repair != "" && !r.RepairNeedsPipeline {
			ids = append(ids, validate.Rule(r.ID))
		}
	}
	return ids
}

// Plan is what became of one request. Each of its points is in Rounds or in Losses.
type Plan struct {
	// Rounds holds the requests. Those of one round have no series in common, and
	// may be sent at once. A round must be finished before the next begins.
	Rounds [][]*monitoringpb.CreateTimeSeriesRequest
	// Losses are the points left out, in the order of the input.
	Losses []Loss
	// Repairs are the changes made, in the order of the input.
	Repairs []Repair
}

// Loss is a point that was left out.
type Loss struct {
	// Series and Point are indexes into the request. Point is -1 for a series that
	// has no points.
	Series, Point int
	Rule          validate.Rule
	// Message is for people, and its words may change.
	Message string
	// Redundant is set if the very same point was kept, so that no data is lost.
	Redundant bool
}

// LostData reports whether the loss cost data. It did unless it is Redundant.
func (l Loss) LostData() bool { return !l.Redundant }

// Repair is a change made to a series.
type Repair struct {
	// Series and Point are indexes into the request. Point is -1 for a change that is
	// not to one point.
	Series, Point int
	Rule          validate.Rule
	// Message says what was changed. It is for people, and its words may change.
	Message string
}

// Split plans one request, as a new [Batcher] would. It fails only if cfg is wrong.
func Split(req *monitoringpb.CreateTimeSeriesRequest, cfg Config) (Plan, error) {
	b, err := New(cfg)
	if err != nil {
		return Plan{}, err
	}
	return b.Split(req), nil
}

// Batcher plans a sequence of requests, each legal after those before it. It assumes
// that every plan is sent, and that no metric exists but those declared or
// planned, unless [validate.Config.UnlistedMetrics] is set. It is safe for concurrent use.
type Batcher struct {
	checker  *check.Checker
	preparer *prepare.Preparer

	mu      sync.Mutex
	history *check.History
}

// New returns a Batcher, or says what is wrong with cfg.
func New(cfg Config) (*Batcher, error) {
	validator, err := validate.New(cfg.Validate)
	if err != nil {
		return nil, fmt.Errorf("batch: %w", err)
	}
	repairs, err := repair.ChooseWithoutPipeline(cfg.Repair)
	if err != nil {
		return nil, fmt.Errorf("batch: %w", err)
	}
	checker := check.Of(validator)
	return &Batcher{checker: checker, preparer: prepare.NewOffline(checker, repairs), history: checker.NewHistory(check.Planned)}, nil
}

// Split plans a request of any size, with any number of points in a series.
func (b *Batcher) Split(req *monitoringpb.CreateTimeSeriesRequest) Plan {
	p := planner{Batcher: b}
	p.project = b.preparer.Read(b.checker.TargetOf(req), req.GetTimeSeries(), &p)
	points, _ := prepare.Order(b.preparer, p.points, p.leaveOut)
	chains := p.selectPoints(points)
	p.plan.Rounds = pack(req.GetName(), chains, b.checker.Limits().SeriesPerRequest)
	p.sortReports()
	return p.plan
}
