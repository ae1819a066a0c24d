package scheduler

import "time"

const (
	// failuresToPause is how many new requests in a row must fail before a lane is paused.
	// Fewer are ordinary flakiness, and delay only their own points.
	failuresToPause = 3
	// retriesToPause is how many calls of any kind must. It is more than a whole search
	// for a culprit takes. If that got nothing through, the cause is an outage.
	retriesToPause = 100
)

// lane is the traffic to one destination. A quota or an outage slows only its own lane.
type lane struct {
	laneKey
	// points counts the lane's points in memory.
	points int
	// ready holds the heads that may share a request.
	ready fifo[*Point]
	// owed holds those that are about to join it at the front, and refilling is set while more are being read.
	owed      []*Point
	refilling bool
	// isolated holds the groups that each need a request of their own.
	isolated fifo[group]
	// sentIsolated is set if the last request came from isolated.
	sentIsolated bool
	calls        int
	// starved is set if more points are waiting for the room that the lane's points take.
	starved bool
	health
	backlog

	// runnable is set while the lane is in the scheduler's queue, which it joined at wokenAt.
	runnable bool
	wokenAt  time.Duration
	timer    *time.Timer
	timerAt  time.Duration
	// reserved is set if the lane has taken a request from the quota, to send at sendAt.
	reserved bool
	sendAt   time.Duration
	// rationedUntil is when the lane stops counting as short of quota.
	rationedUntil time.Duration
}

type laneKey struct {
	Destination
	// write is nil unless the policy gives each Write its own lane.
	write *Write
}

// health pauses a lane whose calls fail as a whole, and then probes it with one call.
// Each success admits one more call at a time, so the pace doubles every round trip.
type health struct {
	// window is the most calls in flight, or 0 if the lane is at full pace.
	window int
	// A flush may move pausedUntil forward, as far as earliestProbe.
	pausedUntil, earliestProbe time.Duration
	// pauses, failures and newFailures count since the last success. The last counts
	// only the calls that had a point never sent before.
	pauses, failures, newFailures int
	// epoch rises with each pause. A call from an earlier epoch says nothing of the present.
	epoch int
	// stale counts such calls in flight. They take no place in the window.
	stale int

	succeededAt time.Duration
	// lastFailure is nil unless every call since failingSince has failed.
	lastFailure  *Cause
	failingSince time.Duration
	// told is the sink that got the last Paused notice, until it is told Resumed.
	told Sink
}

// succeeded notes a call that the service answered on its merits.
func (h *health) succeeded(c *call, fullPace int) {
	h.failures, h.newFailures, h.lastFailure = 0, 0, nil
	if c.epoch != h.epoch {
		return
	}
	h.pauses = 0
	h.tellResumed()
	if h.window > 0 {
		if h.window++; h.window > fullPace {
			h.window = 0
		}
	}
}

// failed notes a call that got nothing through, and reports whether to pause the lane.
// A conclusive failure, such as a quota, is enough by itself.
func (h *health) failed(c *call, why *Cause, conclusive bool, now time.Duration) (pause bool) {
	if h.lastFailure == nil {
		h.failingSince = now
	}
	h.lastFailure = why
	h.failures++
	// A request that fails again and again may be to blame itself.
	if c.hasNew {
		h.newFailures++
	}
	return c.epoch == h.epoch && (conclusive || h.pauses > 0 || h.newFailures >= failuresToPause || h.failures >= retriesToPause)
}

func (h *health) pause(until, earliest time.Duration, inFlight int) {
	h.pauses++
	h.epoch++
	h.window, h.pausedUntil, h.earliestProbe, h.stale = 1, max(until, earliest), earliest, inFlight
}

func (h *health) tellPaused(sink Sink) {
	h.told = sink
	sink.Notify(Notice{Kind: Paused, Rule: h.lastFailure.Rule, Message: h.lastFailure.Message})
}

func (h *health) tellResumed() {
	if h.told != nil {
		h.told.Notify(Notice{Kind: Resumed})
		h.told = nil
	}
}

func (s *Scheduler) laneOf(w *Write) *lane {
	key := laneKey{Destination: w.Destination}
	if s.cfg.Policy.LanePerWrite {
		key.write = w
	}
	l := s.lanes[key]
	if l == nil {
		l = &lane{laneKey: key}
		s.lanes[key] = l
	}
	return l
}

func (s *Scheduler) makeReady(p *Point) {
	p.stage, p.readyAt = ready, s.clock.now
	if !p.inReady {
		if p.inReady = true; p.owed {
			p.lane.owed = append(p.lane.owed, p)
		} else {
			p.lane.ready.push(p)
		}
	}
	p.owed = false
	s.wake(p.lane)
}

func (l *lane) popReady() *Point {
	p := l.ready.pop()
	p.inReady = false
	return p
}

// wake has dispatch look at the lane.
func (s *Scheduler) wake(l *lane) {
	if !l.runnable {
		l.runnable, l.wokenAt = true, s.clock.now
		s.runnable.push(l)
	}
}

// wakeAt keeps one timer for a lane, set to the soonest time asked for.
func (s *Scheduler) wakeAt(l *lane, when time.Duration) {
	if l.timer != nil && l.timerAt <= when {
		return
	}
	s.clock.stop(l.timer)
	l.timerAt, l.timer = when, s.clock.at(when, func() {
		l.timer = nil
		s.wake(l)
	})
}

// retire forgets a lane that has no points. If later Writes can use the lane, its
// pause must be over first.
func (s *Scheduler) retire(l *lane) {
	l.ready, l.owed, l.isolated = nil, nil, nil
	l.tellResumed()
	if s.clock.now < l.pausedUntil && l.write == nil && !s.aborted {
		s.wakeAt(l, l.pausedUntil)
		return
	}
	s.clock.stop(l.timer)
	s.clock.stop(l.stall)
	if s.lanes[l.laneKey] == l {
		delete(s.lanes, l.laneKey)
	}
}
