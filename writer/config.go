package writer

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/tsgate/tsgate/ratelimit"
	"github.com/tsgate/tsgate/validate"
)

// minCallTimeout is what Google's guide asks for. Its client's default is 12 seconds.
const minCallTimeout = 15 * time.Second

// Config configures a [Writer]. The zero value works.
type Config struct {
	// Validate configures the rules. If its Service is set, the writer calls
	// CreateServiceTimeSeries.
	Validate validate.Config

	// Repair lists the rules whose faults are repaired instead of rejected. It may hold
	// any that batch.Repairable returns.
	//
	// If it is nil, it is [validate.RuleSamplingPeriod] alone. Points that come too often are
	// then thinned, and a last one that comes too soon is kept, with its end time moved
	// forward. An empty list that is not nil turns every repair off.
	Repair []validate.Rule

	// Retry says what is retried, how often and for how long.
	Retry Retry

	// Quota, if set, limits the requests to each project. Without it, a project is
	// slowed only once the service says that its quota is used up.
	Quota *ratelimit.Quota

	// Concurrency is the most calls in flight. One project gets up to three quarters
	// of them. A project that has waited half a second for its first call makes it even
	// so, since other projects' calls may be hanging. The default is 100.
	Concurrency int

	// CallTimeout is the deadline of each call. The default is 30 seconds, and the
	// least is 15.
	CallTimeout time.Duration

	// Linger is how long a point waits for others to fill its request. The default is
	// 20 ms.
	Linger time.Duration

	// MaxPoints and MaxBytes bound the points held in memory, by default to 250,000
	// and 128 MiB. A point larger than MaxBytes is taken only when nothing else is held.
	// A reserve of a quarter comes on top, so that projects that are stuck cannot starve
	// one that is not. With a spool, what the writer knows of the points on disk may take
	// up to three times MaxBytes more.
	MaxPoints, MaxBytes int

	// FailWhenFull makes Write drop what does not fit and return [ErrBufferFull],
	// instead of waiting for room. Without a spool, a project that has no room at all may
	// get it from the points that have waited longest in others, which are then dropped.
	FailWhenFull bool

	// SpoolDir, if set, is a folder in which each point is stored before Write
	// returns, and kept until its outcome is final. Points wait there when memory is
	// full, and what an earlier writer left is sent too. A stored point ends only for
	// a fault of its own, or when a limit in Retry is spent. If the caller is refused or
	// the service is out of reach, its project is paused until that is over.
	SpoolDir string

	// MaxSpoolBytes bounds the compressed points in the spool. The default is 1 GiB.
	MaxSpoolBytes int

	// OnLoss, if set, is called for each point that ends as rejected, dropped or
	// unknown, before its Result is done. Calls are never concurrent. They hold up the
	// writer, so OnLoss must be quick, and may call no method of it but Stats and Projects.
	// If it blocks past the end of Close's context, Close returns without it.
	OnLoss func(Loss)

	// Logger gets losses, repairs and retries, at most one line a minute for each
	// rule after the first. The default is [slog.Default].
	Logger *slog.Logger

	// MeterProvider, if set, gets the writer's own metrics. They may be exported
	// through this same writer.
	MeterProvider metric.MeterProvider

	commitSettings //nolint:unused // package commit calls its method
}

func (c Config) withDefaults() (Config, error) {
	if min(c.Concurrency, c.MaxPoints, c.MaxBytes, c.MaxSpoolBytes) < 0 || c.Linger < 0 {
		return c, errors.New("the Concurrency, Linger and bounds must not be negative")
	}
	c.Concurrency = cmp.Or(c.Concurrency, 100)
	c.CallTimeout = cmp.Or(c.CallTimeout, 30*time.Second)
	c.Linger = cmp.Or(c.Linger, 20*time.Millisecond)
	c.MaxPoints = cmp.Or(c.MaxPoints, 250_000)
	c.MaxBytes = cmp.Or(c.MaxBytes, 128<<20)
	c.MaxSpoolBytes = cmp.Or(c.MaxSpoolBytes, 1<<30)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.Repair == nil {
		c.Repair = []validate.Rule{validate.RuleSamplingPeriod}
	}
	if c.CallTimeout < minCallTimeout {
		return c, errors.New("the CallTimeout must be at least 15s: a shorter one turns slow writes into unknown ones")
	}
	var err error
	c.Retry, err = c.Retry.withDefaults(c.SpoolDir != "")
	return c, err
}

// A WriteOption applies to one [Writer.Write].
type WriteOption func(*writeOptions)

type writeOptions struct {
	maxAttempts  int
	maxElapsed   time.Duration
	service      bool
	allOrNothing bool
	source       string
}

// WithService sends the points through CreateServiceTimeSeries, for a writer that
// has ordinary metrics to write as well.
func WithService() WriteOption { return func(o *writeOptions) { o.service = true } }

// WithAllOrNothing takes either all of the request's valid points or none. It is for a
// caller who will make the same Write again if there is no room. If Write fails, only
// its Result reports the points: they are not in [Stats], the log or OnLoss.
func WithAllOrNothing() WriteOption { return func(o *writeOptions) { o.allOrNothing = true } }

// WithSource names where the points came from, for [Loss.Source].
func WithSource(name string) WriteOption { return func(o *writeOptions) { o.source = name } }

// WithMaxAttempts gives up on a point after n attempts fail with a retryable error.
// It has no effect if n is not positive.
func WithMaxAttempts(n int) WriteOption { return func(o *writeOptions) { o.maxAttempts = n } }

// WithMaxElapsed gives up on the points that are still waiting d after Write was
// called. A call in flight is left to finish, and points that have spilled to the spool
// end when they are read back. It has no effect if d is not positive.
func WithMaxElapsed(d time.Duration) WriteOption { return func(o *writeOptions) { o.maxElapsed = d } }
