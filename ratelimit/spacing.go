package ratelimit

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// SpacingConfig configures a [Spacing].
type SpacingConfig struct {
	// SamplingPeriod is the least time between a series' end times. The default is 5 seconds.
	SamplingPeriod time.Duration

	// HistorySize is the most series remembered. Beyond it, the one allowed longest
	// ago is forgotten. The default is 2,000,000.
	HistorySize int
}

// Spacing thins the points of each series to one in a sampling period.
//
// The service compares the points' end times, not their arrivals, so a point that
// is too soon stays too soon, and Spacing never waits. It is safe for concurrent use.
type Spacing struct {
	period int64
	size   int

	mu       sync.Mutex
	identity series.Identity
	lastEnd  lru.Map[series.Key, int64]
}

// NewSpacing returns a Spacing, or says what is wrong with cfg.
func NewSpacing(cfg SpacingConfig) (*Spacing, error) {
	if cfg.SamplingPeriod < 0 || cfg.HistorySize < 0 {
		return nil, errors.New("ratelimit: SamplingPeriod and HistorySize must not be negative")
	}
	return &Spacing{
		period: cmp.Or(cfg.SamplingPeriod, rule.DefaultLimits().SamplingPeriod).Microseconds(),
		size:   cmp.Or(cfg.HistorySize, rule.DefaultHistorySize),
	}, nil
}

// Allow reports whether ts may be sent in a request of the given name, "projects/ID":
// whether it has one point, which ends a sampling period or more after the last one
// allowed. If so, that point becomes the series' last.
func (s *Spacing) Allow(name string, ts *monitoringpb.TimeSeries) bool {
	if len(ts.GetPoints()) != 1 || ts.Points[0].GetInterval().GetEndTime() == nil {
		return false
	}
	end := check.Micros(ts.Points[0].Interval.EndTime)
	project, _ := series.Project(name)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.identity.Load(project, ts)
	key := s.identity.Key()
	if last, found := s.lastEnd.Get(key); found && end-last < s.period {
		return false
	}
	s.lastEnd.Put(key, end)
	s.lastEnd.Trim(s.size)
	return true
}
