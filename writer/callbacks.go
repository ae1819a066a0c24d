package writer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/writer/internal/mailbox"
)

// Once Close's context has ended, the user's callbacks must return minCallbacks times in
// each callbackWindow. Otherwise they are taken to be blocked, and are waited for no more.
const (
	callbackWindow = 250 * time.Millisecond
	minCallbacks   = 25
)

// callbacks runs the user's OnLoss and Logger, one call at a time. They run on a
// goroutine of their own, so that Close can leave one that blocks behind.
type callbacks struct {
	queue    *mailbox.Mailbox
	returned atomic.Int64
	// abandoned is closed when nobody waits for callbacks any more.
	abandoned chan struct{}
}

func newCallbacks() *callbacks {
	return &callbacks{abandoned: make(chan struct{}), queue: mailbox.New(func(events []func()) {
		for _, event := range events {
			event()
		}
	})}
}

// run calls callback with each number below n, and waits for the last to return.
func (c *callbacks) run(n int, callback func(i int)) {
	done := make(chan struct{})
	c.queue.Post(func() {
		for i := range n {
			callback(i)
			c.returned.Add(1)
		}
		close(done)
	})
	select {
	case <-done:
	case <-c.abandoned:
	}
}

// abandonIfBlocked watches the callbacks from the end of ctx until stop is called. It
// may be called only once.
func (c *callbacks) abandonIfBlocked(ctx context.Context) (stop func()) {
	stopped := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		for {
			before, caughtUp := c.returned.Load(), new(atomic.Bool)
			c.queue.Post(func() { caughtUp.Store(true) })
			select {
			case <-stopped:
				return
			case <-time.After(callbackWindow):
			}
			if !caughtUp.Load() && c.returned.Load()-before < minCallbacks {
				close(c.abandoned)
				return
			}
		}
	})
	return func() {
		unwatch()
		close(stopped)
	}
}
