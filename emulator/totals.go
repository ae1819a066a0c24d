package emulator

import (
	"encoding/json"
	"math"
	"strconv"
)

// Total returns what a query would add up for a cumulative or delta metric, in all projects:
// the sum of the last value of each run of each series. A run is the points that share a
// start time, so a reset loses nothing. A distribution's value is its count.
//
// An erased point is not in the total, but one that was only evicted is. The total of a
// gauge, or of a metric with no points, is 0.
func (s *Server) Total(metricType string) float64 { return s.Totals()[metricType] }

// Totals returns the [Server.Total] of each cumulative or delta metric, by its type.
func (s *Server) Totals() map[string]float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.Totals()
}

// AssertTotal fails the test unless the metric has a [Server.Total], and it is want. Whole
// numbers must be equal. Others may differ by the rounding of a sum, one part in 10^12.
// It reports whether the test may go on.
func (s *Server) AssertTotal(t TB, metricType string, want float64) bool {
	t.Helper()
	got, written := s.Totals()[metricType]
	if written && sameTotal(got, want) {
		return true
	}
	stats := s.Stats()
	if written {
		t.Errorf("Total of %q: %s, want %s (in all metrics, %d points were refused and %d lost).",
			metricType, formatTotal(got), formatTotal(want), stats.Refused, stats.Lost)
	} else {
		t.Errorf("Total of %q: none, want %s. No cumulative or delta point of that type is stored (in all metrics, %d points were refused and %d lost).",
			metricType, formatTotal(want), stats.Refused, stats.Lost)
	}
	return false
}

func sameTotal(a, b float64) bool {
	if a == math.Trunc(a) && b == math.Trunc(b) {
		return a == b
	}
	return math.Abs(a-b) <= 1e-12*min(math.Abs(a), math.Abs(b))
}

func formatTotal(total float64) string { return strconv.FormatFloat(total, 'f', -1, 64) }

type totalsJSON struct {
	Totals map[string]totalJSON `json:"totals"`
}

// A totalJSON is a number, or a string if it is not finite.
type totalJSON float64

func (t totalJSON) MarshalJSON() ([]byte, error) {
	if total := float64(t); math.IsNaN(total) || math.IsInf(total, 0) {
		return json.Marshal(formatTotal(total))
	}
	return json.Marshal(float64(t))
}

func (s *Server) totalsJSON() totalsJSON {
	all := map[string]totalJSON{}
	for metricType, total := range s.Totals() {
		all[metricType] = totalJSON(total)
	}
	return totalsJSON{all}
}
