package scheduler

import (
	"time"

	"github.com/tsgate/tsgate/writer/internal/mailbox"
)

// clock is the scheduler's time and timers. It is monotonic, so a step of the host's
// clock does not move it.
type clock struct {
	began time.Time
	// now is the time since began. It stands still during a step.
	now    time.Duration
	events *mailbox.Mailbox
	timers map[*time.Timer]struct{}
}

func newClock(events *mailbox.Mailbox) clock {
	return clock{began: time.Now(), events: events, timers: map[*time.Timer]struct{}{}}
}

func (c *clock) advance() { c.now = time.Since(c.began) }

// of converts a time of this process.
func (c *clock) of(t time.Time) time.Duration { return t.Sub(c.began) }

// at posts an event at the given time.
func (c *clock) at(when time.Duration, event func()) *time.Timer {
	var timer *time.Timer
	timer = time.AfterFunc(when-c.now, func() {
		c.events.Post(func() {
			if _, wanted := c.timers[timer]; wanted {
				delete(c.timers, timer)
				c.now = max(c.now, when)
				event()
			}
		})
	})
	c.timers[timer] = struct{}{}
	return timer
}

// stop cancels a timer that at returned. The timer may be nil.
func (c *clock) stop(timer *time.Timer) {
	if timer != nil {
		timer.Stop()
		delete(c.timers, timer)
	}
}

func (c *clock) stopAll() {
	for timer := range c.timers {
		c.stop(timer)
	}
}
