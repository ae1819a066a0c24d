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

	// These are kept only if something is repaired.
	mu sync.Mutex
	// origins maps each series' key to the key that it had before repair, so that
	// repair never merges two series.
	origins lru.Map[series.Key, series.Key]
	moves   lru.Map[series.Key, move]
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
	sink                   Sink
	scanner, repairScanner check.Scanner
}

var readings = sync.Pool{New: func() any { return new(reading) }}

// renamed is a series whose identity repair has changed.
type renamed struct {
	index    int
	repaired *monitoringpb.TimeSeries
	changes  []repair.Change
}

// Read gives each point of all to the sink, and returns the target's project.
func (pr *Preparer) Read(target check.Target, all []*monitoringpb.TimeSeries, sink Sink) (project string) {
	r := readings.Get().(*reading)
	defer r.release()
	r.Preparer, r.sink = pr, sink
	r.scanner.Reset(pr.checker, target)
	r.scanner.MuteWarnings()
	project = r.scanner.Project()

	switch badName := check.FirstError(r.scanner.Take()); {
	case badName != nil:
		for i, ts := range all {
			r.refuseAll(i, ts, badName)
		}
	case pr.repairs.NeedScan():
		r.repairScanner.Reset(pr.checker, target)
		r.readRepairing(project, all)
	default:
		for i, ts := range all {
			r.read(i, ts, ts, nil)
		}
	}
	return project
}

func (r *reading) release() {
	r.Preparer, r.sink = nil, nil
	r.scanner.Release()
	r.repairScanner.Release()
	readings.Put(r)
}

// readRepairing reads renamed series last. If a repair makes one series identical to a
// valid one, the valid one then wins, wherever it is in the request.
func (r *reading) readRepairing(project string, all []*monitoringpb.TimeSeries) {
	var later []renamed
	canRename := r.repairs.CanRename()
	for i, ts := range all {
		repaired, changes := r.repairs.Series(&r.repairScanner, ts)
		if len(changes) > 0 && series.KeyOf(project, repaired) != series.KeyOf(project, ts) {
			later = append(later, renamed{i, repaired, changes})
		} else if r.read(i, ts, repaired, changes) && canRename {
			key := r.scanner.Identity().Key()
			r.claim(key, key)
		}
	}
	for _, s := range later {
		ts := all[s.index]
		if r.claim(series.KeyOf(project, s.repaired), series.KeyOf(project, ts)) {
			r.read(s.index, ts, s.repaired, s.changes)
			continue
		}
		r.scanner.Series(s.index, ts)
		finding := check.FirstError(r.scanner.Take())
		finding.Message += "; repair would merge the series with another"
		r.refuseAll(s.index, ts, finding)
	}
}

// claim reserves key for the series whose key was origin before repair. It reports false if
// another series has the key. A series that needed no repair always gets its own key.
func (pr *Preparer) claim(key, origin series.Key) bool {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	if owner, taken := pr.origins.Get(key); taken && owner != origin && key != origin {
		return false
	}
	pr.origins.Put(key, origin)
	pr.origins.Trim(pr.checker.HistorySize())
	return true
}

// read checks a series as it is after repair, and reports whether it accepted a point.
func (r *reading) read(index int, original, ts *monitoringpb.TimeSeries, changes []repair.Change) (accepted bool) {
	s := &r.scanner
	if !s.Series(index, ts) {
		r.refuseAll(index, original, check.FirstError(s.Take()))
		return false
	}
	var refused []int
	for i := range ts.Points {
		if s.Point(i) {
			accepted = true
			r.sink.Accept(Position{index, i}, ts, s.Identity(), s.Sample())
		} else {
			refused = append(refused, i)
			r.sink.Refuse(Position{index, i}, original, check.FirstError(s.Take()))
		}
	}
	for _, change := range changes {
		if _, wasRefused := slices.BinarySearch(refused, change.Point); accepted && !wasRefused {
			r.sink.Repaired(index, change)
		}
	}
	return accepted
}

func (r *reading) refuseAll(index int, ts *monitoringpb.TimeSeries, finding *check.Finding) {
	if len(ts.GetPoints()) == 0 {
		r.sink.Refuse(Position{index, NoPoint}, ts, finding)
	}
	for i := range ts.GetPoints() {
		r.sink.Refuse(Position{index, i}, ts, finding)
	}
}
