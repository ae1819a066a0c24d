package writer

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
)

// Retry configures truncated exponential backoff. The zero value follows Google's
// guide, and outlasts a per-minute quota. A wait that the server asks for through
// RetryInfo is honoured if it is longer.
type Retry struct {
	// InitialDelay is the wait after the first failure. The default is 1 second.
	InitialDelay time.Duration
	// MaxDelay is the longest wait. The default is 32 seconds.
	MaxDelay time.Duration
	// Multiplier is how much each wait exceeds the one before. The default is 2.
	Multiplier float64
	// Jitter is the largest fraction that is added to a wait at random. The default
	// is 0.25, and a negative value means none.
	Jitter float64

	// MaxAttempts is the most calls that may fail with a retryable error before the
	// writer gives up on a point. The default is no limit.
	MaxAttempts int
	// MaxElapsed is how long a point, or its project as a whole, may keep failing.
	// The writer gives up when a call begun after that time fails too.
	//
	// Zero limits only the points that have no spool to wait in, to 5 minutes, because newer
	// points need their memory. A point in a spool is retried until it is too old to be written.
	MaxElapsed time.Duration

	// Codes, if not nil, are the status codes to retry. The default is UNAVAILABLE,
	// INTERNAL, DEADLINE_EXCEEDED, ABORTED and RESOURCE_EXHAUSTED. The last stands for
	// per-minute quotas only, never for those on cardinality or descriptors.
	// With a spool, a refusal of the caller is retried whatever Codes holds.
	Codes []codes.Code
}

func (r Retry) withDefaults(spooling bool) (Retry, error) {
	r.InitialDelay = cmp.Or(r.InitialDelay, min(time.Second, cmp.Or(r.MaxDelay, time.Second)))
	r.MaxDelay = cmp.Or(r.MaxDelay, max(32*time.Second, r.InitialDelay))
	r.Multiplier = cmp.Or(r.Multiplier, 2)
	r.Jitter = max(0, cmp.Or(r.Jitter, 0.25))
	if spooling {
		r.MaxElapsed = cmp.Or(r.MaxElapsed, math.MaxInt64)
	} else {
		r.MaxElapsed = cmp.Or(r.MaxElapsed, 5*time.Minute)
	}
	r.Codes = slices.Clone(r.Codes)
	switch {
	case r.InitialDelay < 0 || r.MaxDelay < r.InitialDelay:
		return r, errors.New("the Retry.InitialDelay must be positive, and no longer than MaxDelay")
	case r.MaxAttempts < 0 || r.MaxElapsed < 0:
		return r, errors.New("the Retry.MaxAttempts and MaxElapsed must not be negative")
	case r.Multiplier >= 1 && r.Jitter <= 1:
		return r, nil
	}
	return r, errors.New("the Retry.Multiplier must be at least 1, and Jitter at most 1")
}
