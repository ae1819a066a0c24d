package scheduler

import (
	"time"

	"github.com/tsgate/tsgate/internal/prepare"
)

// conflictDelay gives the first points of a new metric time to create its descriptor,
// before the points that conflict with them are decided.
const conflictDelay = time.Second

// action is what to do with a series' head.
type action uint8

const (
	// send lets the point share a request.
	send action = iota
	// sendAlone is for a series that has made whole requests fail.
	sendAlone
	// giveWay lets an older point on disk go first.
	giveWay
	// postpone decides again after conflictDelay.
	postpone
	// repair converts the point's number, or moves its times, or holds it first.
	repair
	// decline ends the point for a rule.
	decline
	// block ends the point for a refusal that the service has just given for its metric or series.
	block
)

// turn is the decision on a series' head.
type turn struct {
	action action
	// rules is what the rules made of the point.
	rules prepare.Decision
	// refusal is set for block.
	refusal *Cause
}

// promote acts on each point whose turn has come.
func (s *Scheduler) promote() {
	for i := 0; i < len(s.heads); i++ { //nolint:intrange // acting on a point may add to heads
		if p := s.heads[i]; p.stage == queued && p.prev == nil {
			s.act(p, s.decide(p))
		}
	}
	clear(s.heads)
	s.heads = s.heads[:0]
}

// decide says what to do with a series' head now. It moves no point.
func (s *Scheduler) decide(p *Point) turn {
	if !p.retimed && s.olderOnDisk(p.lane, p) {
		return turn{action: giveWay}
	}
	if tooOld := s.checkAge(p); tooOld != nil {
		return turn{action: decline, rules: prepare.Decision{Action: prepare.Reject, Finding: tooOld}}
	}
	d := s.cfg.Preparer.Decide(&p.Checked, s.history.Judge(p.lane.Project, &p.Checked, s.rulesNow))
	switch {
	case d.Action == prepare.Send || d.Action == prepare.Resend:
	case p.sent && p.MaybeStored:
		// Only the service can say whether it has the point already.
	case s.cfg.Preparer.CanRetime(d) || s.canConvert(d):
		return turn{action: repair, rules: d}
	default:
		return turn{action: decline, rules: d}
	}
	if p.sent {
		return turn{action: send, rules: d}
	}
	if p.ConflictsWithFirst && s.clock.now < p.queuedAt+conflictDelay {
		return turn{action: postpone}
	}
	switch refusal, suspect := s.culprits.check(p, s.clock.now); {
	case refusal != nil:
		return turn{action: block, refusal: refusal}
	case suspect:
		return turn{action: sendAlone, rules: d}
	}
	return turn{action: send, rules: d}
}

// act carries out a decision.
func (s *Scheduler) act(p *Point, t turn) {
	if t.action != giveWay {
		delete(p.lane.parked, p.Checked.Key)
	}
	switch t.action {
	case send:
		s.approve(p, t.rules)
		s.makeReady(p)
	case sendAlone:
		s.approve(p, t.rules)
		s.isolate(p.lane, group{points: []*Point{p}, search: &search{successes: 1}})
	case giveWay:
		s.giveWay(p)
	case postpone:
		p.stage = queued
		s.clock.at(p.queuedAt+conflictDelay, func() { s.heads.push(p) })
	case repair:
		s.repair(p, t.rules)
	case decline:
		s.end(p.Declined(t.rules))
	case block:
		s.end(p.lost(Rejected, t.refusal))
	}
}

// approve notes what the rules said of a point that is to be sent.
func (s *Scheduler) approve(p *Point, d prepare.Decision) {
	if d.Action == prepare.Resend && s.unknown.mayHold(p) {
		p.MaybeStored = true
	}
	if d.Finding != nil && !p.warned && !p.sent {
		p.warned = true
		p.Write.Sink.Notify(Notice{Kind: Warned, Rule: d.Finding.Rule, Message: p.Checked.Metric + ": " + d.Finding.Message, Points: 1})
	}
}
