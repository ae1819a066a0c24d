package pipeline

import (
	"context"
	"time"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/state"
	"github.com/tsgate/tsgate/internal/traffic"
)

const (
	assembleEvery = time.Second
	// checkpointStep bounds what a request may have to wait for.
	checkpointStep = 256 << 10
	// checkpointRetry is the pause after a checkpoint that the disk did not take.
	checkpointRetry = 5 * time.Second
	// maxLead is how far ahead of the clock repeated flushes may move a series.
	maxLead = time.Minute
)

// Start connects the pipeline to its writer, and starts the work that no request asks for: it
// sends held points when they are due, forgets silent streams and makes checkpoints. The caller
// must call Close.
func (p *Pipeline) Start(queue commit.Queue) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue, p.stop, p.stopped = queue, make(chan struct{}), make(chan struct{})
	go func() {
		defer close(p.stopped)
		timer := time.NewTimer(0)
		defer timer.Stop()
		for {
			select {
			case <-timer.C:
			case <-p.wake:
			case <-p.stop:
				return
			}
			if pause, again := p.step(); again {
				timer.Reset(pause)
			}
		}
	}()
}

// step does some of what is due, and says when there will be more.
func (p *Pipeline) step() (pause time.Duration, again bool) {
	p.mu.Lock()
	now := p.begin(time.Time{}, nil)
	if !p.assembleAt.IsZero() && !p.assembleAt.After(now) {
		p.assemble(new(traffic.Batch), now, false)
	}
	more := p.table.Due(false)
	finished := p.stepCheckpoint()
	if p.wakeAt = p.nextDue(); more {
		p.wakeAt = now
	}
	pause, again = p.wakeAt.Sub(now), !p.wakeAt.IsZero()
	wait := p.commit()
	p.mu.Unlock()

	if durable := wait().Durable(); finished || !durable {
		p.endCheckpoint(durable)
	}
	return pause, again
}

// assemble needs p.mu.
func (p *Pipeline) assemble(b *traffic.Batch, now time.Time, final bool) {
	p.assembleAt = time.Time{}
	for _, assembler := range p.assemblers {
		if assembler.Due(p.store, now, final, b) {
			if p.assembleAt = now; len(b.Points) == 0 {
				p.assembleAt = now.Add(assembleEvery)
			}
		}
	}
	p.allowStored(b)
	p.process(b, now)
}

// nextDue needs p.mu. It returns the zero time if nothing will be due.
func (p *Pipeline) nextDue() time.Time {
	due := p.table.NextDue()
	others := []time.Time{p.assembleAt}
	if c := &p.checkpoint; c.pass != nil || p.needsCheckpoint() {
		others = append(others, p.work.now.Add(max(0, time.Until(c.notBefore))))
	}
	for _, other := range others {
		if !other.IsZero() && (due.IsZero() || other.Before(due)) {
			due = other
		}
	}
	return due
}

// wakeIfDue needs p.mu.
func (p *Pipeline) wakeIfDue() {
	if due := p.nextDue(); !due.IsZero() && (p.wakeAt.IsZero() || due.Before(p.wakeAt)) {
		p.wakeAt = due
		p.wakeUp()
	}
}

func (p *Pipeline) wakeUp() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// A checkpoint commits all of the state again, so that the spool can delete its older records.
type checkpoint struct {
	// pass is nil unless one is in progress.
	pass      *state.Checkpoint
	mark      commit.StateMark
	notBefore time.Time
}

func (p *Pipeline) needsCheckpoint() bool {
	return p.cfg.SpoolDir != "" && (p.damaged || p.store.NeedsCheckpoint() || p.queue.NeedsState())
}

// stepCheckpoint needs p.mu. It reports whether the next commit completes a checkpoint.
func (p *Pipeline) stepCheckpoint() (finished bool) {
	c := &p.checkpoint
	if c.pass == nil && p.needsCheckpoint() && !time.Now().Before(c.notBefore) {
		c.pass, c.mark = p.store.BeginCheckpoint(), p.queue.MarkState()
	}
	return c.pass != nil && !c.pass.Step(checkpointStep)
}

func (p *Pipeline) endCheckpoint(durable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &p.checkpoint
	if c.pass == nil {
		return
	}
	if c.pass = nil; durable {
		p.queue.TrimState(c.mark)
		p.damaged = false
	}
	if !durable || p.queue.NeedsState() {
		c.notBefore = time.Now().Add(checkpointRetry)
	}
}

// Flush sends the points that are held back, and calls deliver, which is the writer's Flush.
// It repeats that for as long as the service sends points back.
func (p *Pipeline) Flush(ctx context.Context, deliver func(context.Context) error) error {
	p.awaitClock(ctx, maxLead)
	return p.flushNow(ctx, deliver)
}

func (p *Pipeline) flushNow(ctx context.Context, deliver func(context.Context) error) error {
	for {
		p.releaseAll()
		if err := deliver(ctx); err != nil || p.Status().Held == 0 {
			return err
		}
	}
}

func (p *Pipeline) releaseAll() {
	for more := true; more; {
		p.mu.Lock()
		now := p.begin(time.Time{}, nil)
		p.assemble(new(traffic.Batch), now, p.cfg.SpoolDir == "" || p.cfg.LastRun)
		more = p.table.Due(true)
		wait := p.commit()
		p.mu.Unlock()
		wait()
	}
}

// awaitClock waits until no point has been moved more than lead ahead of the clock.
func (p *Pipeline) awaitClock(ctx context.Context, lead time.Duration) {
	if ahead := time.UnixMicro(p.Status().MovedUntil).Sub(p.cfg.Checker.Now()); ahead > lead {
		select {
		case <-time.After(ahead - lead):
		case <-ctx.Done():
		}
	}
}

// Close is the last Flush. No Push may follow it, and the caller then closes the writer. It sends
// at once however far ahead a series is, since a wait could use up the time for sending.
//
// With no spool, the next process knows nothing of this one's points. So Close waits until
// the clock has passed every end time that was moved, or ctx ends. Otherwise that process'
// start time would erase them.
func (p *Pipeline) Close(ctx context.Context, deliver func(context.Context) error) error {
	err := p.flushNow(ctx, deliver)
	p.mu.Lock()
	first := !p.closed
	p.closed = true
	p.mu.Unlock()
	if first {
		close(p.stop)
		<-p.stopped
		p.releaseAll()
		p.finishCheckpoint()
	}
	if p.cfg.SpoolDir == "" {
		p.awaitClock(ctx, 0)
	}
	return err
}

// finishCheckpoint writes the state again if the spool lacks some of it. The next process
// would otherwise have to discard it all.
func (p *Pipeline) finishCheckpoint() {
	if p.cfg.SpoolDir == "" || !p.damaged && !p.queue.NeedsState() {
		return
	}
	p.checkpoint.notBefore = time.Time{}
	for p.step(); p.checkpoint.pass != nil; {
		p.step()
	}
}
