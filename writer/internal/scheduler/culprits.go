package scheduler

import (
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

const (
	// blockedFor is how long a culprit's points are rejected without being sent.
	blockedFor = check.Trusted
	// suspectedFor is how long a series is sent alone. It can then recover without
	// costing another search.
	suspectedFor = 30 * time.Minute
	// An unclassified error may concern only one point. Block the series after this many in a row.
	unclassifiedToBlock = 3
	maxCulprits         = 10_000
)

// culprits remembers the metrics and series that have made whole requests fail.
type culprits struct {
	known lru.Map[culprit, refusal]
	// mistyped has when the service last refused a point of each metric for its value type.
	mistyped lru.Map[culprit, time.Duration]
}

// culprit is a metric or a series.
type culprit struct {
	Destination
	metric string
	series series.Key
}

func metricOf(p *Point) culprit {
	return culprit{Destination: p.lane.Destination, metric: p.Checked.Metric}
}

func seriesOf(p *Point) culprit {
	return culprit{Destination: p.lane.Destination, series: p.Checked.Key}
}

type refusal struct {
	// cause is nil if the failure was retryable.
	cause *Cause
	at    time.Duration
	times int
}

// blocks reports whether the service is sure to repeat the refusal.
func (r refusal) blocks(now time.Duration) bool {
	return r.cause != nil && now-r.at < blockedFor && (r.cause.Rule != rule.Unclassified || r.times >= unclassifiedToBlock)
}

// remember notes a final refusal.
func (c *culprits) remember(p *Point, blame rule.Blame, why *Cause, now time.Duration) {
	switch blame {
	case rule.TheMetric:
		c.known.Put(metricOf(p), refusal{why, now, 1})
	case rule.TheSeries:
		before, _ := c.known.Get(seriesOf(p))
		c.known.Put(seriesOf(p), refusal{why, now, before.times + 1})
	case rule.ThePoint, rule.TheCaller:
	}
	c.known.Trim(maxCulprits)
}

// suspect notes a series that failed alone with a retryable error, while others got through.
func (c *culprits) suspect(p *Point, now time.Duration) {
	c.known.Put(seriesOf(p), refusal{at: now})
	c.known.Trim(maxCulprits)
}

func (c *culprits) clear(p *Point) { c.known.Delete(seriesOf(p)) }

// check returns the refusal that blocks the point, or nil, and whether its series is a suspect.
func (c *culprits) check(p *Point, now time.Duration) (blocked *Cause, suspect bool) {
	for oldest, r, found := c.known.Oldest(); found && now-r.at >= suspectedFor; oldest, r, found = c.known.Oldest() {
		c.known.Delete(oldest)
	}
	if c.known.Len() == 0 {
		return nil, false
	}
	if r, _ := c.known.Get(metricOf(p)); r.blocks(now) {
		return r.cause, false
	}
	r, suspect := c.known.Get(seriesOf(p))
	if r.blocks(now) {
		return r.cause, true
	}
	return nil, suspect
}
