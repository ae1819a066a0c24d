package emulator

import (
	"time"

	"github.com/tsgate/tsgate/emulator/internal/report"
)

// Stats count what the server has seen since its start or the last Reset.
type Stats struct {
	// Requests counts the writes of points that have arrived, OTLP exports included.
	Requests int `json:"requests"`
	// Points is Accepted + Refused + Faulted. An OTLP data point counts as one.
	Points int `json:"points"`
	// Accepted points were stored, even if a fault then told the client otherwise.
	Accepted int `json:"accepted"`
	// Refused points broke a rule, or were in a request that was refused as a whole.
	Refused int `json:"refused"`
	// Faulted points were not stored because of an injected fault. A point counts each
	// time that it fails.
	Faulted int `json:"faulted"`
	// Lost points were failed by a fault and have not been accepted since, or are Overlapped.
	// The count falls when a point with the same series and end time as a failed one is accepted.
	Lost int `json:"lost"`

	// Stored points can be read back. Accepted + Derived is Stored + Resent + Erased + Evicted.
	Stored int `json:"stored"`
	// Resent points repeated their series' last, and are stored once.
	Resent int `json:"resent"`
	// Erased points were overlapped by a reset, or their descriptor was deleted.
	Erased int `json:"erased"`
	// Evicted points were dropped, oldest first, to stay within the retention.
	Evicted int `json:"evicted"`
	// Series counts the series that have stored points.
	Series int `json:"series"`

	// Errors and Warnings count all findings, kept or not.
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
	// FaultsApplied counts the times that a fault affected a call.
	FaultsApplied int `json:"faultsApplied"`

	// Derived points were added by the OTLP mapping: target_info, and all but the first
	// of a summary's series.
	Derived int `json:"derived,omitempty"`
	// Overlapped points were accepted, and then erased by a point of the same series that
	// starts inside their interval. They count as both Erased and Lost.
	Overlapped int `json:"overlapped,omitempty"`
	// Declared counts the calls of CreateMetricDescriptor that succeeded.
	Declared int `json:"declared,omitempty"`
}

// Stats returns the server's counts.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.currentStats()
}

// currentStats needs s.mu.
func (s *Server) currentStats() Stats {
	stats, held := s.stats, s.store.Counts()
	stats.Points, stats.Lost = stats.Accepted+stats.Refused+stats.Faulted, s.lost.count()
	stats.Stored, stats.Series = held.Points, held.Series
	stats.Resent, stats.Erased, stats.Evicted = held.Resent, held.Erased, held.Evicted
	stats.Overlapped = held.Overlapped
	return stats
}

// counters are the totals of a run.
type counters struct {
	stats Stats
	// distinct counts the accepted points, less those that were sent again.
	distinct int
	timeline report.Timeline
	// began is the server's running time at the first request.
	began time.Duration
}

// countPoints adds a request's points to the totals, and wakes WaitForPoints. It needs s.mu.
func (s *Server) countPoints(points report.Tally) {
	s.stats.Accepted += points.Accepted
	s.stats.Refused += points.Refused
	s.stats.Faulted += points.Faulted
	s.timeline.Add(max(0, s.clock.elapsed()-s.began), points)
	if s.counted != nil {
		close(s.counted)
		s.counted = nil
	}
}
