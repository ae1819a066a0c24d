package scheduler

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer/internal/mailbox"
)

// Scheduler is safe for concurrent use. Its exported methods post events and never
// block. Events run one at a time, so its state needs no lock.
//
// The invariant: the points of a series form a list, oldest first, and only the head
// is ever sent. The next point becomes the head when that one has ended. A point is
// checked against the history only then, so a refused point leaves no trace for the
// next one to be measured against. Policy.Overlap is the one exception.
//
// Sharding series over workers would keep order too, but a worker that backs off
// stalls every series of its shard. Here nothing sleeps: a wait is a timer.
type Scheduler struct {
	cfg    Config
	events *mailbox.Mailbox
	clock  clock
	// rulesNow is the time by the rules' clock, in microseconds.
	rulesNow int64

	history *check.History
	// learnedAt is when a reply last showed something that bears on other series.
	learnedAt time.Duration
	culprits  culprits
	unknown   unknownPoints
	expiry    expiry

	tails tails
	// lastLate holds the point of each series that was last sorted in, until it ends.
	lastLate map[series.Key]*Point
	// heads are the points whose turn has just come.
	heads fifo[*Point]
	holds map[*Point]hold
	// movedUntil is when the clock passes the last end time that repair has moved.
	movedUntil time.Duration
	// overlaps holds the points that are to stop waiting for a call, by the time when they do.
	overlaps map[time.Duration][]*Point
	// roundTrip is how long the last call to return took.
	roundTrip time.Duration

	lanes map[laneKey]*lane
	// runnable are the lanes that dispatch is to look at.
	runnable fifo[*lane]
	calls    int
	// hadFreeCallAt is when a lane last ran within the limit on calls.
	hadFreeCallAt time.Duration
	// callWait is set while lanes wait for a call to return.
	callWait *time.Timer

	index index
	// storing counts the records that are posted, and not yet placed.
	storing atomic.Int32
	// toRead are the lanes that may need points from disk, and awaitsRoom those that do but had no room.
	toRead, awaitsRoom fifo[*lane]
	reads              int

	// backoffs holds the retries that wait for a timer.
	backoffs map[*backoff]struct{}
	flushes  map[*flush]struct{}
	aborted  bool

	// These gather what the sinks are told at the end of a step.
	outcomes []Outcome
	retimed  []Retimed
}

// New returns a Scheduler. It has a goroutine only while it has something to do.
func New(cfg Config) *Scheduler {
	s := &Scheduler{
		cfg: cfg, history: cfg.Checker.NewHistory(check.Confirmed), index: newIndex(cfg.Memory.Limit().Bytes),
		tails: newTails(), lastLate: map[series.Key]*Point{}, holds: map[*Point]hold{}, lanes: map[laneKey]*lane{},
		backoffs: map[*backoff]struct{}{}, flushes: map[*flush]struct{}{}, overlaps: map[time.Duration][]*Point{},
	}
	s.events = mailbox.New(s.step)
	s.clock = newClock(s.events)
	return s
}

// Enqueue takes points of one Write, and keeps the slice. More says that further points
// are waiting for the room that these take, so that these should not linger.
func (s *Scheduler) Enqueue(w *Write, points []*Point, more bool) {
	s.events.Post(func() { s.enqueue(w, points, more) })
}

// Abort gives up on every point, now and from now on. Once it has taken effect it calls
// cancel, which must end the calls in flight. Points that are on disk end as Spooled.
func (s *Scheduler) Abort(cancel func()) {
	s.events.Post(func() {
		s.aborted = true
		cancel()
		s.abandon(s.allPoints())
		s.leaveBacklog()
		s.clock.stopAll()
	})
}

// allPoints returns the points in memory, each series' oldest first. A point that is ended
// in that order still has the later ones behind it.
func (s *Scheduler) allPoints() (all []*Point) {
	for tail := range s.tails.all() {
		for p := tail; p != nil; p = p.prev {
			all = append(all, p)
		}
	}
	slices.Reverse(all)
	return all
}

// step handles events, sends what they made possible, and reports what ended.
func (s *Scheduler) step(events []func()) {
	s.clock.advance()
	s.rulesNow = s.cfg.Checker.Now().UnixMicro()
	for _, event := range events {
		event()
		s.promote()
	}
	if len(s.toRead) > 0 {
		// The points that have ended make room for more, which a request may then wait for.
		s.publish()
		s.startReads()
	}
	s.dispatch()
	s.saveRetimed()
	s.publish()
	s.startReads()
}

// publish gives the sinks the step's outcomes, one run of a Write's points at a time.
func (s *Scheduler) publish() {
	for rest := s.outcomes; len(rest) > 0; {
		w, n := rest[0].Point.Write, 1
		for n < len(rest) && rest[n].Point.Write == w {
			n++
		}
		s.unwatchDeadline(w, n)
		w.Sink.Ended(rest[:n])
		rest = rest[n:]
	}
	for _, o := range s.outcomes {
		// A queue or a timer may list the point for a while yet.
		o.Point.Encoded = series.Encoded{}
	}
	clear(s.outcomes)
	s.outcomes = s.outcomes[:0]
}
