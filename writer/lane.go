package writer

import "time"

// outageAfter is how many calls in a row must fail before a lane is taken to be
// down. Fewer are ordinary flakiness, and delay only their own points.
const outageAfter = 3

// lane is the traffic to one destination. A quota or an outage slows its lane alone.
type lane struct {
	destination
	// points counts all of the lane's points that have not ended.
	points int
	// ready holds series' heads that may share a request. Some may have ended.
	ready fifo[*point]
	// apart holds groups that must each go in a request of their own.
	apart fifo[group]
	calls int
	throttle
	gotThroughAt time.Duration

	runnable bool
	timer    *time.Timer
	timerAt  time.Duration
	// reserved is set if the lane has taken a request from the quota, to send at sendAt.
	reserved bool
	sendAt   time.Duration
}

// throttle pauses a lane that is refused as a whole, then lets one call through. Each
// success admits one more at a time, so the lane doubles its pace every round trip.
type throttle struct {
	// window is the most calls in flight, or 0 for no limit of the lane's own.
	window int
	// askedUntil is the part of a pause that the server asked for.
	pausedUntil, askedUntil time.Duration
	// pauses and strikes count pauses and failed calls since the last success.
	pauses, strikes int
	// epoch rises with each pause. Calls made before it say nothing of what came after.
	epoch int
	// stale counts such calls still in flight, which take no place in the window.
	stale int
	// lastFailure is nil unless every call since failedAt has failed.
	lastFailure *cause
	failedAt    time.Duration
}

func (t *throttle) succeeded(c *call, concurrency int) {
	t.strikes, t.lastFailure = 0, nil
	if c.epoch != t.epoch || t.window == 0 {
		return
	}
	t.pauses = 0
	if t.window++; t.window > concurrency {
		t.window = 0
	}
}

// failed notes a call that got nothing through, and reports whether to pause.
func (t *throttle) failed(c *call, why *cause, overQuota bool, now time.Duration) bool {
	if t.lastFailure == nil {
		t.failedAt = now
	}
	t.lastFailure = why
	// A request that fails again and again may be to blame itself, so it is no strike.
	if c.novel {
		t.strikes++
	}
	return c.epoch == t.epoch && (overQuota || t.pauses > 0 || t.strikes >= outageAfter)
}

func (t *throttle) pause(until, asked time.Duration, inFlight int) {
	t.pauses++
	t.epoch++
	t.window, t.pausedUntil, t.askedUntil, t.stale = 1, max(until, asked), asked, inFlight
}

func (s *scheduler) laneTo(d destination) *lane {
	l := s.lanes[d]
	if l == nil {
		l = &lane{destination: d}
		s.lanes[d] = l
	}
	return l
}

func (s *scheduler) ready(p *point) {
	p.readyAt = s.now
	p.lane.ready.push(p)
	s.wake(p.lane)
}

func (s *scheduler) setApart(l *lane, g group) {
	if len(g.points) > 0 {
		l.apart.push(g)
		s.wake(l)
	}
}

// wake has dispatch look at the lane.
func (s *scheduler) wake(l *lane) {
	if !l.runnable {
		l.runnable = true
		s.runnable.push(l)
	}
}

// wakeAt keeps one timer for a lane, set to the soonest time asked for.
func (s *scheduler) wakeAt(l *lane, when time.Duration) {
	if l.timer != nil && l.timerAt <= when {
		return
	}
	s.cancel(l.timer)
	l.timerAt, l.timer = when, s.at(when, func() {
		l.timer = nil
		s.wake(l)
	})
}

// retire forgets a lane that has no points, once any pause is over.
func (s *scheduler) retire(l *lane) {
	l.ready, l.apart = nil, nil
	if s.now < l.pausedUntil && !s.aborted {
		s.wakeAt(l, l.pausedUntil)
		return
	}
	s.cancel(l.timer)
	if s.lanes[l.destination] == l {
		delete(s.lanes, l.destination)
	}
}
