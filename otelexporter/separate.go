package otelexporter

import (
	"sync"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/rule"
)

// separator keeps an export's end times after those of the export before it. Otherwise
// a flush and a shutdown in a row could give a series two values for one time, and the
// final one would be rejected.
//
// Times can be equal because the clock is coarse, or because the mapping has moved the end
// of a short interval, by up to [rule.ResetGap] either way.
type separator struct {
	mu sync.Mutex
	// from and to are the end times, in microseconds, that may clash with the last export's.
	from, to int64
}

// separate changes the series of an export that is made at now.
func (s *separator) separate(all []*monitoringpb.TimeSeries, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, latest := time.UnixMicro(s.to+1), now.Add(rule.ResetGap).UnixMicro()
	for _, ts := range all {
		end := ts.Points[0].Interval.EndTime
		if at := check.Micros(end); s.from <= at && at <= s.to {
			end.Seconds, end.Nanos = next.Unix(), int32(next.Nanosecond())
			latest = max(latest, s.to+1)
		}
	}
	s.from, s.to = now.Add(-rule.ResetGap).UnixMicro(), latest
}
