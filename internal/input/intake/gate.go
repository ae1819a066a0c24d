// Package intake bounds the memory that requests take before their points reach the
// writer.
//
// A request passes three limits in turn. It is counted as in progress. Its body is
// charged as the bytes arrive. Its decoded size is then estimated from the body, and
// reserved before it is decoded. A client can hold only the first two by being slow,
// and only as much of the second as it has sent.
package intake

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

var (
	// ErrBusy means that other requests hold the memory. The request may be retried.
	ErrBusy = errors.New("too many requests are in progress")
	// ErrTooLarge means that the request can never fit.
	ErrTooLarge = errors.New("the request is too large")
	// ErrTooSlow means that the body stopped arriving.
	ErrTooSlow = errors.New("the body arrives too slowly")
)

// Limits bound the requests in progress. All must be positive.
type Limits struct {
	// Requests is the most requests in progress.
	Requests int
	// Body is the most bytes in one body, both as sent and as inflated.
	Body int
	// Bodies is the most bytes in all bodies together. One body at a time may pass it.
	Bodies int
	// Decoded is the most memory that decoded requests take together.
	Decoded int
}

// A Gate applies Limits. It is safe for concurrent use.
type Gate struct {
	limits   Limits
	requests *semaphore.Weighted
	bodies   *bodyBudget
	decoded  *semaphore.Weighted
	// working admits only as many requests as keep the processors and the disk busy. More
	// would wait for a processor in their decoded form, which is many times larger.
	working      *semaphore.Weighted
	workingShare int
}

const (
	// workingPerProcessor is the cost of the requests that keep one processor busy.
	workingPerProcessor = 3 << 20
	// minWorking requests may always work together, so that their writes share a sync.
	minWorking = 4
)

// NewGate returns a gate with no request in progress.
func NewGate(limits Limits) *Gate {
	working := workingPerProcessor * runtime.GOMAXPROCS(0)
	return &Gate{
		working: semaphore.NewWeighted(int64(working)), workingShare: working / minWorking,
		limits:   limits,
		requests: semaphore.NewWeighted(int64(limits.Requests)),
		bodies:   &bodyBudget{free: limits.Bodies},
		decoded:  semaphore.NewWeighted(int64(limits.Decoded)),
	}
}

// Enter counts a request as in progress until leave is called. It never waits, because
// a request that waits takes memory too.
func (g *Gate) Enter() (leave func(), err error) {
	if !g.requests.TryAcquire(1) {
		return nil, ErrBusy
	}
	return func() { g.requests.Release(1) }, nil
}

// PieceCost is the cost above which a request is decoded in pieces. It leaves room for
// other requests meanwhile.
func (g *Gate) PieceCost() int { return g.limits.Decoded / 2 }

// Decoding reserves cost bytes of memory while it calls decode.
func (g *Gate) Decoding(ctx context.Context, cost int, decode func() error) error {
	if cost > g.limits.Decoded {
		return fmt.Errorf("%w: one of its series or points would take over %d MiB to decode", ErrTooLarge, g.limits.Decoded>>20)
	}
	ctx, cancel := WithPatience(ctx, memoryWait)
	defer cancel()
	if g.decoded.Acquire(ctx, int64(cost)) != nil {
		return ErrBusy
	}
	defer g.decoded.Release(int64(cost))
	work := int64(min(cost, g.workingShare))
	if g.working.Acquire(ctx, work) != nil {
		return ErrBusy
	}
	defer g.working.Release(work)
	return decode()
}

// maxExpansion is the most that a request may cost, as a multiple of Limits.Body. A
// body of real points costs 10 to 60 times its size, and one of empty messages 400 times.
const maxExpansion = 32

func (g *Gate) checkTotal(cost int) error {
	if cost/maxExpansion > g.limits.Body {
		return fmt.Errorf("%w: it holds too many series or points; send them in several requests", ErrTooLarge)
	}
	return nil
}

// memoryWait is the longest that a request waits for other requests to give memory back.
const memoryWait = 5 * time.Second

// WithPatience returns a context for a wait of at most d. It leaves the caller half of
// its time, so that the caller gets an answer and not its own timeout.
func WithPatience(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		d = min(d, time.Until(deadline)/2)
	}
	return context.WithTimeout(ctx, d)
}
