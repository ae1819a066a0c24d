// Package prepare has the steps that the batcher and the writer share. [Preparer.Read] takes
// a request apart into points, and repairs and checks each. [Order] sorts them.
// [Preparer.Decide] says what to do with the next point of a series.
package prepare

import (
	"slices"
	"sync"
	"sync/atomic"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/series"
)

// NoPoint is the point index that stands for a series with no points.
const NoPoint = -1

// Position is where a point is in its request.
type Position struct{ Series, Point int }

// Sink receives each point of a request exactly once. What it is given is valid
// only during the call.
type Sink interface {
	// Accept takes a point that broke no stateless rule. The series may be a repaired copy.
	Accept(at Position, ts *monitoringpb.TimeSeries, id *series.Identity, sample *check.Sample)
	// Refuse takes a point that cannot be sent, in the series as the caller gave it.
	Refuse(at Position, ts *monitoringpb.TimeSeries, finding *check.Finding)
	// Repaired takes a change to a series, if one of its points was accepted.
	Repaired(seriesIndex int, change repair.Change)
}

// Preparer is safe for concurrent use.
type Preparer struct {
	checker *check.Checker
	repairs repair.Rules
	// offline is set if the points are planned now and sent by someone else.
	offline bool

	// These are kept only if a point is moved.
	mu    sync.Mutex
	moves lru.Map[series.Key, move]
	// anyMoves is set once moves has an entry. Until then, Decide needs no lock.
	anyMoves atomic.Bool
}

// New returns a Preparer that repairs the given rules.
func New(checker *check.Checker, repairs repair.Rules) *Preparer {
	return &Preparer{checker: checker, repairs: repairs}
}

// NewOffline is New for a caller that only plans. Such a caller cannot wait for the clock
// to catch up with a moved point, and may not see the series' later points. So a point is
// moved by at most two sampling periods, and a start time is never moved.
func NewOffline(checker *check.Checker, repairs repair.Rules) *Preparer {
	return &Preparer{checker: checker, repairs: repairs, offline: true}
}

// reading is the state of one Read.
type reading struct {
	*Preparer
	target                 check.Target
	sink                   Sink
	scanner, repairScanner check.Scanner
}

var readings = sync.Pool{New: func() any { return new(reading) }}

// Read gives each point of all to the sink, and returns the target's project.
func (pr *Preparer) Read(target check.Target, all []*monitoringpb.TimeSeries, sink Sink) (project string) {
	r := readings.Get().(*reading)
	defer r.release()
	r.Preparer, r.target, r.sink = pr, target, sink
	r.scanner.Reset(pr.checker, target)
	r.scanner.MuteWarnings()
	r.scanner.AssumeUnchanging() // a repair changes a copy, before this scanner sees it
	badName := check.FirstError(r.scanner.Take())
	for i, ts := range all {
		if badName != nil {
			r.refuseAll(i, ts, badName)
		} else {
			r.read(i, ts)
		}
	}
	return r.scanner.Project()
}

func (r *reading) release() {
	r.Preparer, r.sink = nil, nil
	r.scanner.Release()
	r.repairScanner.Release()
	readings.Put(r)
}

// read scans a valid series once, whatever may be repaired. At the first fault it repairs the
// whole series, and goes on with the copy. The points before that one need no change.
func (r *reading) read(index int, given *monitoringpb.TimeSeries) {
	s, ts, tried := &r.scanner, given, false
	var changes []repair.Change
	tryRepair := func() bool {
		if tried || !r.repairs.NeedScan() {
			return false
		}
		r.repairScanner.Reset(r.checker, r.target)
		if ts, changes = r.repairs.Series(&r.repairScanner, given); len(changes) > 0 {
			s.Take()
		}
		tried = true
		return len(changes) > 0
	}

	if !s.Series(index, ts) && (!tryRepair() || !s.Series(index, ts)) {
		r.refuseAll(index, given, check.FirstError(s.Take()))
		return
	}
	var refused []int
	for i := range ts.Points {
		passed := s.Point(i)
		if (!passed || r.repairs.AppliesToValid(ts.Points[i])) && tryRepair() {
			passed = s.Series(index, ts) && s.Point(i)
		}
		if passed {
			r.sink.Accept(Position{index, i}, ts, s.Identity(), s.Sample())
		} else {
			refused = append(refused, i)
			r.sink.Refuse(Position{index, i}, given, check.FirstError(s.Take()))
		}
	}
	for _, change := range changes {
		if _, wasRefused := slices.BinarySearch(refused, change.Point); len(refused) < len(ts.Points) && !wasRefused {
			r.sink.Repaired(index, change)
		}
	}
}

func (r *reading) refuseAll(index int, ts *monitoringpb.TimeSeries, finding *check.Finding) {
	if len(ts.GetPoints()) == 0 {
		r.sink.Refuse(Position{index, NoPoint}, ts, finding)
	}
	for i := range ts.GetPoints() {
		r.sink.Refuse(Position{index, i}, ts, finding)
	}
}
