package emulator

import (
	"sync"
	"time"
)

// A clock tells two times: the date by which points are checked, and how long
// the server has run. Faults and the request quota use the running time,
// so that they end even when the date stands still or is set back.
type clock struct {
	base func() time.Time

	mu sync.Mutex
	// The date was set to pinned when base gave pinnedAt. Both are zero at first.
	pinned, pinnedAt time.Time
	started          time.Time
	advanced         time.Duration
}

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dateAt(c.base())
}

func (c *clock) dateAt(base time.Time) time.Time {
	if c.pinned.IsZero() {
		return base
	}
	return c.pinned.Add(base.Sub(c.pinnedAt))
}

func (c *clock) elapsed() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The sum is negative only if it overflows.
	return max(time.Since(c.started)+c.advanced, c.advanced)
}

func (c *clock) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinned, c.started, c.advanced = time.Time{}, time.Now(), 0
}

// Now returns the time by which the server checks points.
func (s *Server) Now() time.Time { return s.clock.now() }

// SetTime sets the server's clock, which then advances at the rate of Config.Validate.Now.
func (s *Server) SetTime(t time.Time) {
	c := &s.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pinned, c.pinnedAt = t, c.base()
}

// Advance moves the server's clock by d. A step forward also counts as time
// passed for the request quota and for a fault's For and Period.
func (s *Server) Advance(d time.Duration) {
	c := &s.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	base := c.base()
	c.pinned, c.pinnedAt = c.dateAt(base).Add(d), base
	c.advanced = max(c.advanced, c.advanced+d)
}
