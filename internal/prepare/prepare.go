// Package prepare is the first step that the batcher and the writer share: it takes a
// request apart into points, repairs and checks each, puts them in order, and
// decides what becomes of one whose turn has come.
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
	Refuse(at Position, ts *monitoringpb.TimeSeries, why *check.Finding)
	// Repaired takes a change to a series, if it left something to accept.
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
	// repair never makes one series of two.
	origins lru.Map[series.Key, series.Key]
	moves   lru.Map[series.Key, move]
	// anyMoves spares the lock and the lookup until a point has been moved.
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
	sink            Sink
	scanner, mender check.Scanner
}

var readings = sync.Pool{New: func() any { return new(reading) }}

// renamed is a series whose identity repair has changed.
type renamed struct {
	index   int
	mended  *monitoringpb.TimeSeries
	changes []repair.Change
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
	case len(pr.repairs) > 0:
		r.mender.Reset(pr.checker, target)
		r.readRepairing(project, all)
	default:
		for i, ts := range series.Prefetched(all) {
			r.read(i, ts, ts, nil)
		}
	}
	return project
}

func (r *reading) release() {
	r.Preparer, r.sink = nil, nil
	r.scanner.Release()
	r.mender.Release()
	readings.Put(r)
}

// readRepairing leaves renamed series for last, so that a series which was valid
// as it came keeps its identity wherever it stands in the request.
func (r *reading) readRepairing(project string, all []*monitoringpb.TimeSeries) {
	var later []renamed
	for i, ts := range all {
		mended, changes := r.repairs.Series(&r.mender, ts)
		if len(changes) > 0 && series.KeyOf(project, mended) != series.KeyOf(project, ts) {
			later = append(later, renamed{i, mended, changes})
		} else if r.read(i, ts, mended, changes) {
			key := r.scanner.Identity().Key()
			r.claim(key, key)
		}
	}
	for _, s := range later {
		ts := all[s.index]
		if r.claim(series.KeyOf(project, s.mended), series.KeyOf(project, ts)) {
			r.read(s.index, ts, s.mended, s.changes)
			continue
		}
		r.scanner.Series(s.index, ts)
		why := check.FirstError(r.scanner.Take())
		why.Message += "; repair would merge the series with another"
		r.refuseAll(s.index, ts, why)
	}
}

// claim reports whether the series that came as origin may be written under key.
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
		if _, moot := slices.BinarySearch(refused, change.Point); accepted && !moot {
			r.sink.Repaired(index, change)
		}
	}
	return accepted
}

func (r *reading) refuseAll(index int, ts *monitoringpb.TimeSeries, why *check.Finding) {
	if len(ts.GetPoints()) == 0 {
		r.sink.Refuse(Position{index, NoPoint}, ts, why)
	}
	for i := range ts.GetPoints() {
		r.sink.Refuse(Position{index, i}, ts, why)
	}
}
