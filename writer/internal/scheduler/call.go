package scheduler

import (
	"context"
	"time"

	"github.com/tsgate/tsgate/internal/reply"
)

// group is the points of one request.
type group struct {
	points []*Point
	// search is set if the group was split off a request that failed.
	search *search
}

// call is one attempt to write a group.
type call struct {
	group
	lane  *lane
	epoch int
	began time.Duration
	// hasRetry is set if a point has been sent before, and hasNew if one has not.
	hasRetry, hasNew bool

	// These are set when the call returns.
	took  time.Duration
	err   error
	reply reply.Reply
}

// write returns the Write whose sender and context the call uses.
func (c *call) write() *Write { return c.points[0].Write }

func (s *Scheduler) start(l *lane, g group) {
	c := &call{group: g, lane: l, epoch: l.epoch, began: s.clock.now}
	for _, p := range g.points {
		c.hasRetry, c.hasNew = c.hasRetry || p.sent, c.hasNew || !p.sent
		p.stage, p.sent = inFlight, true
		s.overlapLater(p)
	}
	l.reserved = false
	l.calls++
	s.calls++
	go func() {
		c.send(s.cfg.CallTimeout)
		s.events.Post(func() { s.handleReply(c) })
	}()
}

// send runs on its own goroutine. The scheduler does not change a point in flight.
func (c *call) send(timeout time.Duration) {
	w := c.write()
	ctx, cancel := context.WithTimeout(w.Context, timeout)
	defer cancel()
	began := time.Now()
	c.err = w.Sender.Send(ctx, Request{Name: w.Name, Service: w.Service, Series: assemble(c.points)})
	c.took = time.Since(began)
	if c.err != nil {
		c.reply = reply.FromError(c.err, len(c.points))
	}
	w.Sink.Called(CallReport{Retry: c.hasRetry, Took: c.took, Reply: &c.reply})
}

// assemble allocates each time, because an interceptor or a stats handler may keep the bytes.
func assemble(points []*Point) []byte {
	size := 0
	for _, p := range points {
		size += p.Encoded.SizeInRequest()
	}
	series := make([]byte, 0, size)
	for _, p := range points {
		series = p.Encoded.AppendToRequest(series)
	}
	return series
}
