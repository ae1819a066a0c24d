package cost

import (
	"math"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	metricpb "google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	// maxSeries is how many series a meter follows.
	maxSeries = 50_000
	// maxMetrics is how many metrics it tells apart. The rest count only in the totals.
	maxMetrics = 15_000
	// recentGaps is about how many gaps between points give a series its rate.
	recentGaps = 4
	// forgetAfter is how long a series that is not active is kept, in case it is only slow.
	forgetAfter = seconds(time.Hour / time.Second)
)

// seconds is a length of time, or a time since the meter's first point.
type seconds = float32

var (
	shortestInterval = seconds(rule.DefaultLimits().SamplingPeriod.Seconds())
	assumedInterval  = seconds(AssumedInterval.Seconds())
)

// A Meter measures the series that are being written, and what they cost. The zero Meter is
// ready, and is safe for concurrent use.
//
// It follows each series, up to maxSeries. Past that it follows a sample of the largest
// metrics' series, chosen by their keys, and scales the result. A series has a rate of its own,
// so the figures answer a change within a few intervals, and a replayed backlog is no spike.
type Meter struct {
	mu      sync.Mutex
	started time.Time
	metrics map[string]*metric
	// last is the metric of the last point, which the next one often shares.
	last     *metric
	followed map[uint64]*followed
	// share is how many series of one metric were kept when the meter was last full.
	share int
	// report is the last one made.
	report   *Report
	reported time.Time
}

type metric struct {
	// name is the type. It is empty for a pool of the metrics past maxMetrics.
	name    string
	billing Billing
	values  valueKind
	labels  []labelName
	// interval is that of the metric's series, for one that has had a single point.
	interval seconds
	lastSeen uint32

	// One series in 2^sampled is followed, and one in 2^counted is counted. They differ after
	// the sample has been widened, until its new series have had time to appear.
	sampled, counted uint8
	widened          uint32

	history history
	// sum is scratch space for a pass over the series.
	sum tally
}

// valueKind says how a metric's series can be merged.
type valueKind uint8

const (
	counts valueKind = iota
	numbers
	otherValues
)

// followed is one series. Its times are whole seconds since the meter's first point.
type followed struct {
	metric *metric
	labels string
	// end is the last point's end time, in milliseconds. It wraps, so only differences are used.
	end         uint32
	first, seen uint32
	// gap is the mean time between the latest points' ends, and wait the longest between their
	// arrivals. Both are zero until the second point. One gap would not do: a merged series gets
	// a few points close together, and then none for a while.
	gap, wait seconds
	gaps      uint8
	// size is the last point's bytes or samples.
	size float32
}

// Add counts a point that is being sent. The series gives only its identity and its kind.
func (m *Meter) Add(key series.Key, ts *monitoringpb.TimeSeries, point *monitoringpb.Point, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.metrics == nil {
		m.started, m.metrics, m.followed = now, map[string]*metric{}, map[uint64]*followed{}
	}
	at, owner := m.clock(now), m.metricOf(ts, point)
	if owner.lastSeen = at; !inSample(key.Lo, owner.sampled) {
		return
	}
	endTime := point.GetInterval().GetEndTime()
	end := uint32(endTime.GetSeconds()*1000 + int64(endTime.GetNanos())/1e6)
	s := m.followed[key.Lo]
	if s == nil {
		s = &followed{metric: owner, labels: owner.digest(ts), end: end, first: at, seen: at}
		m.followed[key.Lo] = s
	}
	if gap := int32(end - s.end); gap > 0 {
		s.end, s.gaps = end, min(s.gaps+1, recentGaps)
		s.gap += (max(seconds(gap)/1000, shortestInterval) - s.gap) / seconds(s.gaps)
		if owner.interval == 0 {
			owner.interval = s.gap
		}
	}
	if at > s.seen {
		// An earlier wait fades, and an outage is soon forgotten.
		s.seen, s.wait = at, max(seconds(at-s.seen), min(0.9*s.wait, assumedInterval))
	}
	s.size = float32(owner.billing.Size(point))
	if len(m.followed) > maxSeries {
		m.makeRoom(at)
	}
}

func (m *Meter) clock(now time.Time) uint32 { return uint32(max(0, now.Sub(m.started)/time.Second)) }

func inSample(key uint64, level uint8) bool { return key&(1<<level-1) == 0 }

// weight is how many series each that is counted stands for.
func (m *metric) weight() float64 { return math.Ldexp(1, int(m.counted)) }

func (m *Meter) metricOf(ts *monitoringpb.TimeSeries, point *monitoringpb.Point) *metric {
	name := ts.GetMetric().GetType()
	if m.last != nil && m.last.name == name {
		return m.last
	}
	if m.last = m.metrics[name]; m.last != nil {
		return m.last
	}
	billing := BillingOf(name)
	// The type may be a slice of a much larger buffer.
	key := strings.Clone(name)
	if name = key; len(m.metrics) >= maxMetrics {
		key, name = " "+string(billing.Unit), ""
	}
	if m.metrics[key] == nil {
		m.metrics[key] = &metric{name: name, billing: billing, values: valueKindOf(ts, point)}
	}
	m.last = m.metrics[key]
	return m.last
}

func valueKindOf(ts *monitoringpb.TimeSeries, point *monitoringpb.Point) valueKind {
	if ts.MetricKind == metricpb.MetricDescriptor_CUMULATIVE {
		return counts
	}
	switch point.GetValue().GetValue().(type) {
	case *monitoringpb.TypedValue_Int64Value, *monitoringpb.TypedValue_DoubleValue:
		return numbers
	}
	return otherValues
}

// interval returns the time between the series' points, or the best guess at it.
func (s *followed) interval() seconds {
	switch {
	case s.gap > 0:
		return s.gap
	case s.metric.interval > 0:
		return s.metric.interval
	}
	return assumedInterval
}

// lateness is how long a busy sender may be past its time.
const lateness = 5

// active reports whether the series' next point is still to be expected. One with a single point
// gets less time, because many such series never have another.
func (s *followed) active(now uint32) bool {
	patience := s.interval()
	if s.gap > 0 {
		patience = 1.5 * max(s.gap, s.wait)
	}
	return since(s.seen, now) <= patience+lateness
}

func since(then, now uint32) seconds { return seconds(int64(now) - int64(then)) }

// makeRoom forgets the series that are not active, and then halves the samples of the largest
// metrics until a quarter of the meter is free.
func (m *Meter) makeRoom(now uint32) {
	for {
		held := map[*metric]int{}
		most := 0
		for key, s := range m.followed {
			if !s.active(now) || !inSample(key, s.metric.sampled) {
				delete(m.followed, key)
				continue
			}
			held[s.metric]++
			most = max(most, held[s.metric])
		}
		if len(m.followed) <= maxSeries*3/4 {
			return
		}
		m.share = most / 2
		for owner, n := range held {
			if n > m.share {
				owner.sampled++
				owner.counted = max(owner.counted, owner.sampled)
			}
		}
	}
}

// widen follows more of a metric's series, if it has shrunk or the meter has room. It returns
// the room that is left.
func (m *Meter) widen(owner *metric, now uint32, room int) int {
	active := owner.sum.series
	if owner.counted > owner.sampled {
		if since(owner.widened, now) > 1.5*max(owner.interval, assumedInterval) {
			owner.counted = owner.sampled
		}
		return room
	}
	for n := max(active, 1); owner.sampled > 0 && (n < room || 4*n <= m.share); n *= 2 {
		owner.sampled, owner.widened, room = owner.sampled-1, now, room-n
	}
	if active == 0 {
		owner.counted = owner.sampled
	}
	return room
}
