package stats

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
	"github.com/tsgate/tsgate/internal/series"
)

// keptEnds is how many of a series' end times are kept to measure its interval.
const keptEnds = 16

// A meter measures how much each series would ingest in a month.
type meter struct {
	index map[series.Key]*seriesUsage
	// series is in order of appearance, so that sums do not depend on a map's order.
	series []*seriesUsage
}

// A group is the series of one row of the report. They have one metric type.
type group struct {
	// name is that of the OTLP metric.
	name, metricType, resourceType string
}

type seriesUsage struct {
	group *group
	ends  endTimes
	// writers has the end times of each writer of a merged series. Each writer's export gives it a point.
	writers map[series.Key]endTimes
	// least is the interval that a transform has set.
	least time.Duration
	// volume is the sum of the points' bytes or samples.
	volume float64
	points int
}

// exportSpread is how far apart the points of one export may end, in microseconds.
const exportSpread = 2e6

// add reports whether the series is new.
func (m *meter) add(key series.Key, g *group, r reading) (isNew bool) {
	s := m.index[key]
	if isNew = s == nil; isNew {
		if s = (&seriesUsage{group: g}); m.index == nil {
			m.index = map[series.Key]*seriesUsage{}
		}
		m.index[key], m.series = s, append(m.series, s)
	}
	billing := cost.BillingOf(g.metricType)
	for _, p := range r.Series.GetPoints() {
		s.points, s.volume, s.least = s.points+1, s.volume+billing.Size(p), r.leastInterval()
		switch end := p.GetInterval().GetEndTime(); {
		case !end.IsValid():
		case r.writer == series.Key{}:
			s.ends = s.ends.with(end.AsTime().UnixMicro(), 0)
		default:
			if s.writers == nil {
				s.writers = map[series.Key]endTimes{}
			}
			s.writers[r.writer] = s.writers[r.writer].with(end.AsTime().UnixMicro(), exportSpread)
		}
	}
	return isNew
}

// interval returns the seconds between the series' points, and whether the input shows that.
func (s *seriesUsage) interval(assumed time.Duration) (seconds float64, measured bool) {
	if len(s.writers) == 0 {
		return s.ends.interval(assumed), len(s.ends) > 1
	}
	var rates []float64
	for _, ends := range append(slices.Collect(maps.Values(s.writers)), s.ends) {
		if len(ends) > 0 {
			rates, measured = append(rates, 1/ends.interval(assumed)), measured || len(ends) > 1
		}
	}
	// A sum of floats depends on its order.
	slices.Sort(rates)
	total := 0.0
	for _, rate := range rates {
		total += rate
	}
	return 1 / total, measured
}

// endTimes holds the earliest distinct end times, in microseconds, in order. Neither the
// order of the input nor a point that is sent twice changes them.
type endTimes []int64

// with adds an end, unless there is one within spread of it.
func (e endTimes) with(end, spread int64) endTimes {
	if i, _ := slices.BinarySearch(e, end-spread); i < keptEnds && (i == len(e) || e[i] > end+spread) {
		return slices.Insert(e[:min(len(e), keptEnds-1)], i, end)
	}
	return e
}

// interval returns the median gap in seconds, which a pause in the capture does not stretch.
func (e endTimes) interval(assumed time.Duration) float64 {
	if len(e) < 2 {
		return assumed.Seconds()
	}
	gaps := make([]int64, 0, keptEnds)
	for i, end := range e[1:] {
		gaps = append(gaps, end-e[i])
	}
	slices.Sort(gaps)
	return float64(gaps[(len(gaps)-1)/2]) / 1e6
}

// An estimate is a month of what a meter has seen.
type estimate struct {
	total  cost.Volume
	groups map[*group]*groupEstimate
	// assumed counts the billed series with no interval, and tooFast those whose interval was raised.
	assumed, tooFast int
}

type groupEstimate struct {
	cost.Volume
	series int
}

// estimate uses the assumed interval for a series that has none, and no interval under shortest.
func (m *meter) estimate(assumed, shortest time.Duration) estimate {
	e := estimate{groups: map[*group]*groupEstimate{}}
	for _, s := range m.series {
		g := cmp.Or(e.groups[s.group], &groupEstimate{})
		e.groups[s.group] = g
		g.series++
		billing := cost.BillingOf(s.group.metricType)
		if billing.Unit == cost.Free || s.points == 0 {
			continue
		}
		interval, measured := s.interval(assumed)
		if !measured {
			e.assumed++
		}
		if interval = max(interval, s.least.Seconds()); interval < shortest.Seconds() {
			interval = shortest.Seconds()
			e.tooFast++
		}
		volume := billing.Monthly(s.volume / float64(s.points) / interval)
		g.Add(volume)
		e.total.Add(volume)
	}
	return e
}
