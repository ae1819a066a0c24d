package spool

import "time"

const (
	// settleDelay is how long a settlement may wait to be written. A crash in that time
	// only sends the point again.
	settleDelay = 100 * time.Millisecond
	// After idleDelay with no settlement, the dead bytes are cut to idleSlack. A busy spool
	// keeps up to a segment of them, so that it seldom has to create a file.
	idleDelay = time.Second
	idleSlack = 256 << 10
)

// scheduleMaintenance has the pending changes written soon. It needs mu.
func (s *Spool) scheduleMaintenance() {
	if s.timer == nil || s.timerIsIdle {
		s.startTimer(settleDelay, false)
	}
}

// startTimer needs mu.
func (s *Spool) startTimer(delay time.Duration, idle bool) {
	s.stopTimer()
	s.timer, s.timerIsIdle = time.AfterFunc(delay, func() { s.maintain(idle) }), idle
}

// stopTimer needs mu.
func (s *Spool) stopTimer() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// Compact gives back the space of what is settled now, and not when the spool is next idle.
func (s *Spool) Compact() { s.maintain(true) }

// maintain writes the pending changes and compacts.
func (s *Spool) maintain(idle bool) {
	s.mu.Lock()
	s.stopTimer()
	s.mu.Unlock()
	for s.maintainStep(idle) {
		// Each step ends its turn, which lets the waiting appends in.
	}
}

// maintainStep reports whether there may be more to do. What fails is tried again after
// the next change, and Close reports a change that is still not written.
func (s *Spool) maintainStep(idle bool) bool {
	s.takeTurn()
	defer s.endTurn()
	if s.closed {
		return false
	}
	_ = s.applyTrim()
	_ = s.flush()
	slack := s.log.segmentBytes
	if idle {
		slack = min(slack, idleSlack)
	}
	if segment := s.log.mostDead(slack); segment != nil {
		return s.log.compactStep(segment) == nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer == nil && s.log.mostDead(idleSlack) != nil {
		s.startTimer(idleDelay, true)
	}
	return false
}
