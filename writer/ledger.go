package writer

import (
	"maps"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer/internal/oldest"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// maxIdleProjects bounds the projects whose counts are kept while they have no points pending.
const maxIdleProjects = 1000

// ledger is the one place where points are counted in and out.
type ledger struct {
	callbacks *callbacks
	onLoss    func(Loss)
	log       *foldingLog
	meters    meters
	// closing is closed when the writer takes no more points.
	closing chan struct{}

	mu     sync.Mutex
	totals Stats
	// A project is in active while it has a pending Write, and otherwise in idle.
	active map[string]*projectLedger
	idle   lru.Map[string, *projectLedger]
}

type projectLedger struct {
	counts Counts
	// writes holds the pending Writes, by the time of their oldest points.
	writes oldest.Heap[*pendingWrite]
	// pauses has one entry for each method whose calls are failing.
	pauses map[scheduler.Destination]Pause
}

func newLedger(cfg *Config) *ledger {
	callbacks := newCallbacks()
	return &ledger{
		callbacks: callbacks, onLoss: cfg.OnLoss, log: newFoldingLog(cfg.Logger, callbacks), closing: make(chan struct{}),
		totals: Stats{Losses: map[validate.Rule]int64{}}, active: map[string]*projectLedger{},
	}
}

// open counts a Write's points in, and reports whether they may be sent. The Write is
// not done before admitted is called, so Close waits for that too.
func (l *ledger) open(w *pendingWrite, points int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.counts.Points, w.admitting = int64(points), true
	if w.project = l.active[w.Project]; w.project == nil {
		if w.project, _ = l.idle.Delete(w.Project); w.project == nil {
			w.project = &projectLedger{}
		}
		l.active[w.Project] = w.project
	}
	l.totals.Points += int64(points)
	w.project.counts.Points += int64(points)
	w.project.writes.Add(w, w.Began.Add(-w.age).UnixMicro())
	return !l.closed()
}

func (l *ledger) admitted(w *pendingWrite) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.admitting = false
	l.finishIfDone(w)
}

func (l *ledger) closed() bool {
	select {
	case <-l.closing:
		return true
	default:
		return false
	}
}

// refuseMore takes the lock so that each open either sees it, or is seen by pending.
func (l *ledger) refuseMore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.closing)
}

// pending returns the done channels of the Writes that are not done.
func (l *ledger) pending() (all []<-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, project := range l.active {
		for _, w := range project.writes.All() {
			all = append(all, w.done)
		}
	}
	return all
}

func (l *ledger) repaired(w *pendingWrite, repairs []Repair) {
	if len(repairs) == 0 {
		return
	}
	for _, repair := range repairs {
		l.log.note(pointsRepaired, rule.ID(repair.Rule), repair.Message, 1)
	}
	w.report(nil, repairs)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Repairs += int64(len(repairs))
}

// record counts points of a Write out. Listeners hear of the losses first, so that they
// have heard of all by the time the Result is done.
func (l *ledger) record(w *pendingWrite, outcomes []scheduler.Outcome) {
	if len(outcomes) == 0 {
		return
	}
	var ended Counts
	var losses []Loss
	for len(outcomes) > 0 {
		first, n := outcomes[0], 1
		for n < len(outcomes) && outcomes[n].State == first.State && outcomes[n].Cause == first.Cause {
			n++
		}
		state, why := State(first.State), first.Cause
		ended.add(state, n)
		l.meters.ended(n, state, why)
		if why != nil {
			for _, o := range outcomes[:n] {
				losses = append(losses, w.loss(o.Point, state, why))
			}
			if !why.Redundant && !why.Superseded {
				l.log.note(pointsLost, why.Rule, why.Message, n)
			}
		}
		outcomes = outcomes[n:]
	}
	if l.onLoss != nil && len(losses) > 0 {
		l.callbacks.run(len(losses), func(i int) { l.onLoss(losses[i]) })
	}
	w.report(losses, nil)
	l.settle(w, ended, losses)
}

// recordFindings counts what was found when a Write was taken apart.
func (l *ledger) recordFindings(w *pendingWrite, s snapshot) {
	l.repaired(w, s.repairs)
	l.record(w, s.lost)
}

// recordThinned counts out points that were left out because others hold their data.
func (l *ledger) recordThinned(w *pendingWrite, n int) {
	if n == 0 {
		return
	}
	l.meters.ended(n, Dropped, &scheduler.Cause{Rule: rule.SamplingPeriod})
	l.mu.Lock()
	l.totals.Losses[validate.Rule(rule.SamplingPeriod)] += int64(n)
	l.mu.Unlock()
	l.settle(w, Counts{Dropped: int64(n)}, nil)
}

// outcomesOf gives one outcome to points that the scheduler never got.
func outcomesOf(points []*point, state scheduler.State, why *scheduler.Cause) []scheduler.Outcome {
	outcomes := make([]scheduler.Outcome, len(points))
	for i, p := range points {
		outcomes[i] = scheduler.Outcome{Point: p, State: state, Cause: why}
	}
	return outcomes
}

// recordSpooled counts out points that stay on disk without having been read.
func (l *ledger) recordSpooled(w *pendingWrite, n int) {
	if n == 0 {
		return
	}
	l.meters.ended(n, Spooled, nil)
	l.settle(w, Counts{Spooled: int64(n)}, nil)
}

// withdraw takes a Write back out of the totals, as if it had not been made. None of its
// points may have been recorded. The Result still gets the outcomes.
func (l *ledger) withdraw(w *pendingWrite, outcomes []scheduler.Outcome) {
	losses := make([]Loss, len(outcomes))
	for i, o := range outcomes {
		losses[i] = w.loss(o.Point, State(o.State), o.Cause)
		w.counts.add(State(o.State), 1)
	}
	w.report(losses, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Points -= w.counts.Points
	w.project.counts.Points -= w.counts.Points
}

func (l *ledger) settle(w *pendingWrite, ended Counts, losses []Loss) {
	if w.receipt != nil {
		w.receipt.note(ended, losses)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range losses {
		l.totals.Losses[losses[i].Rule]++
	}
	l.totals.addAll(ended)
	w.project.counts.addAll(ended)
	w.counts.addAll(ended)
	l.finishIfDone(w)
}

// finishIfDone needs l.mu.
func (l *ledger) finishIfDone(w *pendingWrite) {
	if w.admitting || w.counts.Pending() > 0 {
		return
	}
	if w.project.writes.Remove(w); len(w.project.writes.All()) == 0 {
		w.project.pauses = nil
		delete(l.active, w.Project)
		l.idle.Put(w.Project, w.project)
		l.idle.Trim(maxIdleProjects)
	}
	w.finish()
}

// called counts a call that has returned.
func (l *ledger) called(call scheduler.CallReport) {
	l.meters.called(call)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.totals.Requests++
	if call.Retry {
		l.totals.Retries++
	}
	l.totals.ServiceFailures += int64(call.Reply.Summary.Failed())
}

func (l *ledger) paused(w *pendingWrite, n scheduler.Notice) {
	l.mu.Lock()
	if w.project.pauses == nil {
		w.project.pauses = map[scheduler.Destination]Pause{}
	}
	pause, already := w.project.pauses[w.Destination]
	if !already {
		pause.Since = time.Now()
	}
	pause.Rule, pause.Message = validate.Rule(n.Rule), n.Message
	w.project.pauses[w.Destination] = pause
	l.mu.Unlock()
	l.log.note(projectPaused, n.Rule, w.Name+": "+n.Message, 1)
}

func (l *ledger) resumed(w *pendingWrite) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(w.project.pauses, w.Destination)
}

func (l *ledger) stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.totals
	stats.Losses = maps.Clone(stats.Losses)
	for _, project := range l.active {
		stats.OldestPending = max(stats.OldestPending, project.oldestPending())
	}
	return stats
}

func (l *ledger) projects() map[string]ProjectStats {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make(map[string]ProjectStats, len(l.active)+l.idle.Len())
	for id := range l.idle.Keys() {
		project, _ := l.idle.Get(id)
		all[id] = ProjectStats{Counts: project.counts}
	}
	for id, project := range l.active {
		stats := ProjectStats{Counts: project.counts, OldestPending: project.oldestPending()}
		for _, pause := range project.pauses {
			if stats.Pause.Since.IsZero() || pause.Since.Before(stats.Pause.Since) {
				stats.Pause = pause
			}
		}
		all[id] = stats
	}
	// A request whose name is invalid has no project.
	delete(all, "")
	return all
}

// oldestPending needs the ledger's lock, and a pending Write.
func (p *projectLedger) oldestPending() time.Duration {
	w, _, _ := p.writes.Oldest()
	return time.Since(w.Began) + w.age
}

func (l *ledger) stop() error {
	l.log.close()
	return l.meters.stop()
}
