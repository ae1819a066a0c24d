// Package ratelimit paces writes to Cloud Monitoring: [Spacing] keeps the points of
// a series far enough apart, and [Quota] keeps a project within its requests a minute.
//
// The writer keeps the spacing by itself, and takes a Quota in its configuration.
// Use this package directly to pace a client of your own.
package ratelimit

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/tsgate/tsgate/internal/lru"
)

// maxProjects bounds a Quota. A project that it forgets starts with a full burst.
const maxProjects = 100_000

// QuotaConfig configures a [Quota].
type QuotaConfig struct {
	// RequestsPerMinute is the most requests that each project gets in any minute.
	// The default is 30,000, which is where a project's default quota ends.
	RequestsPerMinute int

	// Burst is how many of them may go at once, up to RequestsPerMinute; the rest
	// are spread evenly. The default is one second's worth, and at least 1.
	Burst int
}

// Quota limits the rate of requests to each project. It is safe for concurrent use,
// and several writers may share one.
type Quota struct {
	rate  rate.Limit
	burst int

	mu       sync.Mutex
	projects lru.Map[string, *rate.Limiter]
}

// NewQuota returns a Quota, or says what is wrong with cfg.
func NewQuota(cfg QuotaConfig) (*Quota, error) {
	if cfg.RequestsPerMinute == 0 {
		cfg.RequestsPerMinute = 30_000
	}
	if cfg.Burst == 0 {
		cfg.Burst = max(1, cfg.RequestsPerMinute/60)
	}
	if cfg.Burst < 0 || cfg.Burst > cfg.RequestsPerMinute {
		return nil, errors.New("ratelimit: RequestsPerMinute and Burst must be positive, and Burst no larger")
	}
	// A burst and a minute's refill together must fit in the quota.
	refill := cfg.RequestsPerMinute - cfg.Burst + 1
	return &Quota{rate: rate.Limit(refill) / 60, burst: cfg.Burst}, nil
}

// Reserve takes one request from the quota of a project, given as ID or as
// "projects/ID", and returns how long to wait before sending it.
func (q *Quota) Reserve(project string) time.Duration { return q.limiter(project).Reserve().Delay() }

// Wait blocks until a request may be sent to the project. If ctx would end first,
// it takes nothing and returns an error.
func (q *Quota) Wait(ctx context.Context, project string) error { return q.limiter(project).Wait(ctx) }

func (q *Quota) limiter(project string) *rate.Limiter {
	project = strings.TrimPrefix(project, "projects/")
	q.mu.Lock()
	defer q.mu.Unlock()
	limiter, found := q.projects.Get(project)
	if !found {
		limiter = rate.NewLimiter(q.rate, q.burst)
	}
	q.projects.Put(project, limiter)
	q.projects.Trim(maxProjects)
	return limiter
}
