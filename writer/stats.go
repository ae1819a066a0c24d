package writer

import (
	"time"

	"github.com/tsgate/tsgate/validate"
)

// Stats is what a writer has done so far, and what it holds now.
type Stats struct {
	Counts
	// Losses counts the rejected, dropped and unknown points by rule.
	Losses map[validate.Rule]int64
	// Repairs counts the changes made.
	Repairs int64

	// Requests counts the calls made, and Retries those that sent a point again.
	Requests, Retries int64
	// ServiceFailures adds up the failed points in the service's summaries. That count
	// is exact even where the reply does not say which points they were. A point that
	// failed twice counts twice, even if it was then written.
	ServiceFailures int64

	// BufferedPoints and BufferedBytes are what is in memory, and SpoolBytes what is
	// on disk, as counted against the bounds in [Config].
	BufferedPoints, BufferedBytes, SpoolBytes int64
	// NotDurable counts the pending points that the spool could not store, as when the
	// disk is full. They are delivered from memory, and a crash would lose them.
	NotDurable int64
	// OldestPending is the age of the oldest point of the Writes that are not done. It counts
	// from the point's end time, or from its Write if that was earlier.
	OldestPending time.Duration
}

// ProjectStats is one project's part of a writer's [Stats].
type ProjectStats struct {
	Counts
	SpoolBytes    int64
	OldestPending time.Duration
	// Pause is the zero value while the project's calls get through.
	Pause Pause
}

// Pause says why a project's calls are failing. The writer keeps the project's points,
// and tries again with backoff.
type Pause struct {
	// Since is when the writer found that the calls keep failing.
	Since time.Time
	// Rule and Message describe the last failure. Rule.Fix says what to do about it.
	Rule    validate.Rule
	Message string
}
