package stats

import (
	"cmp"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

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
	// ends holds the earliest distinct end times, in microseconds, in order. Neither the
	// order of the input nor a point that is sent twice changes them.
	ends []int64
	// volume is the sum of the points' bytes or samples.
	volume float64
	points int
}

// add reports whether the series is new.
func (m *meter) add(key series.Key, g *group, points []*monitoringpb.Point) (isNew bool) {
	s := m.index[key]
	if isNew = s == nil; isNew {
		if s = (&seriesUsage{group: g}); m.index == nil {
			m.index = map[series.Key]*seriesUsage{}
		}
		m.index[key], m.series = s, append(m.series, s)
	}
	billing := cost.BillingOf(g.metricType)
	for _, p := range points {
		s.points, s.volume = s.points+1, s.volume+billing.Size(p)
		if end := p.GetInterval().GetEndTime(); end.IsValid() {
			s.addEnd(end.AsTime().UnixMicro())
		}
	}
	return isNew
}

func (s *seriesUsage) addEnd(end int64) {
	if i, found := slices.BinarySearch(s.ends, end); !found && i < keptEnds {
		s.ends = slices.Insert(s.ends[:min(len(s.ends), keptEnds-1)], i, end)
	}
}

// interval returns the median gap in seconds, which a pause in the capture does not
// stretch. It needs two end times.
func (s *seriesUsage) interval() float64 {
	gaps := make([]int64, 0, keptEnds)
	for i, end := range s.ends[1:] {
		gaps = append(gaps, end-s.ends[i])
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
		interval := assumed.Seconds()
		if len(s.ends) > 1 {
			interval = s.interval()
		} else {
			e.assumed++
		}
		if interval < shortest.Seconds() {
			interval = shortest.Seconds()
			e.tooFast++
		}
		volume := billing.Monthly(s.volume / float64(s.points) / interval)
		g.Add(volume)
		e.total.Add(volume)
	}
	return e
}
