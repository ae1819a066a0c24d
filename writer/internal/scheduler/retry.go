package scheduler

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/tsgate/tsgate/internal/reply"
)

// maxRetryAfter bounds the wait that a server can ask for.
const maxRetryAfter = time.Hour

// Retry is a writer.Retry with its defaults filled in.
type Retry struct {
	InitialDelay time.Duration
	MaxDelay     time.Duration
	Multiplier   float64
	Jitter       float64
	MaxAttempts  int
	MaxElapsed   time.Duration
	Codes        []codes.Code
}

// delay returns the wait after the given number of failures. Jitter included, it is
// between InitialDelay and MaxDelay. gax.Backoff draws from zero instead, which
// would retry sooner than Google's guide asks.
func (r *Retry) delay(failures int) time.Duration {
	first, longest := float64(r.InitialDelay), float64(r.MaxDelay)
	high := min(first*math.Pow(r.Multiplier, float64(failures-1))*(1+r.Jitter), longest)
	low := max(high/(1+r.Jitter), first)
	return time.Duration(math.Round(low + (high-low)*rand.Float64()))
}

// allows is the user's [reply.RetryPolicy].
func (r *Retry) allows(part *reply.Part, code codes.Code) bool {
	if r.Codes == nil {
		return part.Retryable
	}
	textDecides := reply.Transient(code) || code == codes.ResourceExhausted
	return slices.Contains(r.Codes, code) && (part.Retryable || !textDecides)
}
