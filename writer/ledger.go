package writer

import (
	"container/list"
	"maps"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
)

// Stats is what a writer has done so far, and what it holds now.
type Stats struct {
	Counts
	// Losses counts the rejected, dropped and unknown points by rule.
	Losses map[validate.Rule]int64
	// Repairs counts the changes made.
	Repairs int64

	// Requests counts the calls made, and Retries those that sent a point again.
	Requests, Retries int64
	// ServiceFailures adds up the failed points in the service's summaries. That count
	// is exact even where the reply does not say which points they were. A point that
	// failed twice counts twice, even if it was then written.
	ServiceFailures int64

	// BufferedPoints and BufferedBytes are what is in memory, and SpoolBytes what is
	// on disk, as counted against the bounds in [Config].
	BufferedPoints, BufferedBytes, SpoolBytes int64
	// OldestPending is the time since the oldest Write that is not done.
	OldestPending time.Duration
}

// ledger is the one place where points are counted in and out.
type ledger struct {
	log    *foldingLog
	meters meters
	// closing is closed when the ledger refuses new tickets.
	closing chan struct{}

	notifying sync.Mutex
	onLoss    func(Loss)

	mu     sync.Mutex
	totals Stats
	// tickets holds those that are not done, oldest first.
	tickets list.List
}

func newLedger(cfg *Config) *ledger {
	return &ledger{
		log: newFoldingLog(cfg.Logger), onLoss: cfg.OnLoss, closing: make(chan struct{}),
		totals: Stats{Losses: map[validate.Rule]int64{}},
	}
}

// open counts a ticket's points in, and reports whether they may be sent.
func (l *ledger) open(t *ticket, points int, repairs []Repair) bool {
	l.repaired(t, repairs...)
	l.mu.Lock()
	defer l.mu.Unlock()
	t.counts.Points = int64(points)
	l.totals.Points += int64(points)
	if points == 0 {
		t.finish()
	} else {
		t.entry = l.tickets.PushBack(t)
	}
	select {
	case <-l.closing:
		return false
	default:
		return true
	}
}

func (l *ledger) refuseMore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.closing)
}

func (l *ledger) pending() []*ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make([]*ticket, 0, l.tickets.Len())
	for e := l.tickets.Front(); e != nil; e = e.Next() {
		all = append(all, e.Value.(*ticket))
	}
	return all
}

func (l *ledger) repaired(t *ticket, repairs ...Repair) {
	if len(repairs) == 0 {
		return
	}
	for _, repair := range repairs {
		l.log.note(pointsRepaired, rule.ID(repair.Rule), repair.Message, 1)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Repairs += int64(len(repairs))
	t.report(nil, repairs)
}

// record counts points out.
func (l *ledger) record(endings []ending) {
	for len(endings) > 0 {
		first, n := endings[0], 1
		for n < len(endings) && endings[n].ticket == first.ticket && endings[n].state == first.state && endings[n].cause == first.cause {
			n++
		}
		l.settle(first.ticket, n, first.state, first.cause, func(i int) *point { return endings[i].point })
		endings = endings[n:]
	}
}

// recordAll ends points that the scheduler never got.
func (l *ledger) recordAll(t *ticket, points []*point, state State, why *cause) {
	if len(points) > 0 {
		l.settle(t, len(points), state, why, func(i int) *point { return points[i] })
	}
}

// settle ends n points of a ticket alike. It asks for them only if they are losses.
// Listeners hear first, so that all is told by the time the result is done.
func (l *ledger) settle(t *ticket, n int, state State, why *cause, pointAt func(int) *point) {
	var losses []Loss
	if why != nil {
		losses = make([]Loss, n)
		for i := range losses {
			losses[i] = t.loss(pointAt(i), state, why)
		}
		l.announce(losses, why)
	}
	l.meters.ended(n, state, why)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.add(state, n)
	if why != nil {
		l.totals.Losses[validate.Rule(why.rule)] += int64(n)
	}
	t.report(losses, nil)
	if t.counts.add(state, n); t.counts.Pending() == 0 {
		l.tickets.Remove(t.entry)
		t.finish()
	}
}

func (t *ticket) loss(p *point, state State, why *cause) Loss {
	loss := Loss{
		Series: p.at.Series, Point: p.at.Point, State: state, Rule: validate.Rule(why.rule), Message: why.message,
		Redundant: why.redundant && state == Dropped, Service: t.service, name: t.name, encoded: p.encoded, cause: why,
	}
	if t.inherited {
		loss.Series, loss.Point = -1, -1
	}
	return loss
}

func (l *ledger) announce(losses []Loss, why *cause) {
	if !why.redundant {
		l.log.note(pointsLost, why.rule, why.message, len(losses))
	}
	if l.onLoss == nil {
		return
	}
	l.notifying.Lock()
	defer l.notifying.Unlock()
	for _, loss := range losses {
		l.onLoss(loss)
	}
}

// called counts a call that has returned.
func (l *ledger) called(c *call) {
	l.meters.called(c)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Requests++
	if c.retry {
		l.totals.Retries++
	}
	l.totals.ServiceFailures += int64(c.reply.Summary.Failed())
}

func (l *ledger) stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.totals
	stats.Losses = maps.Clone(stats.Losses)
	if oldest := l.tickets.Front(); oldest != nil {
		stats.OldestPending = time.Since(oldest.Value.(*ticket).began)
	}
	return stats
}

func (l *ledger) close() error {
	l.log.close()
	return l.meters.stop()
}
