package writer

import (
	"time"

	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	// A culprit is rejected unsent for refusedFor. A series is sent alone until
	// suspectedFor is over, so that it may recover but cannot cost another search.
	refusedFor   = time.Minute
	suspectedFor = 30 * time.Minute
	// A refusal in unknown words may be of one point, so it takes convincing of them in
	// a row to be taken as one of the series.
	convincing  = 3
	maxCulprits = 10_000
)

// culprits remembers what the service has refused whole requests for.
type culprits struct{ lru.Map[culprit, refusal] }

// culprit is a metric or a series.
type culprit struct {
	destination
	metric string
	series series.Key
}

func metricOf(p *point) culprit {
	return culprit{destination: p.lane.destination, metric: p.sample.Metric}
}
func seriesOf(p *point) culprit {
	return culprit{destination: p.lane.destination, series: p.sample.Key}
}

type refusal struct {
	cause *cause
	at    time.Duration
	times int
}

// stands reports whether the refusal is sure to be repeated. The zero value is not.
func (r refusal) stands(now time.Duration) bool {
	return r.cause != nil && now-r.at < refusedFor && (r.cause.rule != rule.Unclassified || r.times >= convincing)
}

func (c *culprits) remember(p *point, blame rule.Culprit, why *cause, now time.Duration) {
	switch blame {
	case rule.TheMetric:
		c.Put(metricOf(p), refusal{why, now, 1})
	case rule.TheSeries:
		before, _ := c.Get(seriesOf(p))
		c.Put(seriesOf(p), refusal{why, now, before.times + 1})
	case rule.ThePoint, rule.TheCaller:
	}
	c.Trim(maxCulprits)
}

func (c *culprits) expire(now time.Duration) {
	for oldest, r, found := c.Oldest(); found && now-r.at >= suspectedFor; oldest, r, found = c.Oldest() {
		c.Delete(oldest)
	}
}

// clearOfCulprits reports whether p may share a request. If not, it has rejected p or
// set it apart.
func (s *scheduler) clearOfCulprits(p *point) bool {
	if s.culprits.expire(s.now); s.culprits.Len() == 0 {
		return true
	}
	ofMetric, _ := s.culprits.Get(metricOf(p))
	ofSeries, suspect := s.culprits.Get(seriesOf(p))
	switch {
	case ofMetric.stands(s.now):
		s.end(p.end(Rejected, ofMetric.cause))
	case ofSeries.stands(s.now):
		s.end(p.end(Rejected, ofSeries.cause))
	case suspect && !p.alone:
		p.alone = true
		s.setApart(p.lane, group{points: []*point{p}, search: &search{}})
	default:
		return true
	}
	return false
}
