package ratelimit

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
)

// maxLead is how far ahead of its clock the service takes a point.
var maxLead = rule.DefaultLimits().PointLead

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
	period time.Duration
	size   int

	mu       sync.Mutex
	identity series.Identity
	scratch  []byte
	last     lru.Map[series.Key, allowedPoint]
}

// allowedPoint is a series' last point.
type allowedPoint struct {
	end int64 // in microseconds
	// digest is a hash of the whole point.
	digest uint64
}

// NewSpacing returns a Spacing, or says what is wrong with cfg.
func NewSpacing(cfg SpacingConfig) (*Spacing, error) {
	if cfg.SamplingPeriod < 0 || cfg.HistorySize < 0 {
		return nil, errors.New("ratelimit: SamplingPeriod and HistorySize must not be negative")
	}
	return &Spacing{
		period: cmp.Or(cfg.SamplingPeriod, rule.DefaultLimits().SamplingPeriod),
		size:   cmp.Or(cfg.HistorySize, rule.DefaultHistorySize),
	}, nil
}

// Admit reports whether ts may be sent in a request of the given name, "projects/ID". It
// may if it has one point, and that point ends a sampling period or more after the
// series' last. The point then becomes the series' last.
//
// Admit also takes the series' last point again, unchanged, so a call that failed can be
// retried. It refuses a point more than 5 minutes ahead of the clock, as the service
// does, and such a point never holds up a later one.
func (s *Spacing) Admit(name string, ts *monitoringpb.TimeSeries) bool {
	end, ok := endOf(ts)
	latest := time.Now().Add(maxLead).UnixMicro()
	if !ok || end > latest {
		return false
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.scratch, err = (proto.MarshalOptions{Deterministic: true}).MarshalAppend(s.scratch[:0], ts.Points[0]); err != nil {
		return false
	}
	project, _ := series.Project(name)
	s.identity.Load(project, ts)
	key, point := s.identity.Key(), allowedPoint{end, xxh3.Hash(s.scratch)}
	// A last point that is too far ahead was stamped by a clock that has since been set right.
	if last, found := s.last.Get(key); found && point != last && last.end <= latest && end < rule.NextEnd(last.end, s.period) {
		return false
	}
	s.last.Put(key, point)
	s.last.Trim(s.size)
	return true
}

// endOf returns the end time of a series' only point, if it has just one.
func endOf(ts *monitoringpb.TimeSeries) (end int64, ok bool) {
	if len(ts.GetPoints()) != 1 || ts.Points[0].GetInterval().GetEndTime() == nil {
		return 0, false
	}
	return check.Micros(ts.Points[0].Interval.EndTime), true
}
