package status

import (
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/sender"
)

// SampleInterval is how often [Tracker.Sample] is to be called.
const SampleInterval = 10 * time.Second

const (
	historySpan = time.Hour
	// The forecast uses the growth of the spool over this time, which covers two exports
	// of a client that exports once a minute.
	forecastSpan = 2 * time.Minute
	// A forecast beyond maxForecast is noise.
	maxForecast = 30 * 24 * time.Hour
)

// A sample is the relay's totals at one time.
type sample struct {
	at                     time.Time
	written, lost, pending int64
	spoolShare             float64
}

// A history holds the samples of the last hour, oldest first. It is never empty.
type history []sample

// Sample adds the present to the history, and returns it.
func (t *Tracker) Sample(w *sender.Sender) *Snapshot {
	snapshot := t.Snapshot(w, true)
	now := snapshot.sample()
	t.mu.Lock()
	defer t.mu.Unlock()
	// Snapshots share the old samples, so those are never changed.
	t.history = append(t.history.since(now.at.Add(-historySpan)), now)
	return snapshot
}

// since returns the samples from the last one at or before a time.
func (h history) since(t time.Time) history {
	after, found := slices.BinarySearchFunc(h, t, func(s sample, t time.Time) int { return s.at.Compare(t) })
	if found {
		return h[after:]
	}
	return h[max(0, after-1):]
}

// fullIn returns when the spool will be full if it goes on growing as it has.
func (h history) fullIn(now sample) (_ time.Duration, growing bool) {
	recent := h.since(now.at.Add(-forecastSpan))
	// The time before the backlog began would make its growth look slower.
	for len(recent) > 1 && recent[1].spoolShare == 0 {
		recent = recent[1:]
	}
	grown, elapsed := now.spoolShare-recent[0].spoolShare, now.at.Sub(recent[0].at)
	if grown <= 0 || elapsed <= 0 {
		return 0, false
	}
	left := max(0, 1-now.spoolShare) / grown * float64(elapsed)
	return time.Duration(min(left, float64(maxForecast))), left < float64(maxForecast)
}
