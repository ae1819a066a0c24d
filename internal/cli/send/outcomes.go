package send

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/sender"
	"github.com/tsgate/tsgate/writer"
)

// maxTrackedWeight bounds what is kept of Writes that are not done. In an outage a spool
// takes millions of points, and one waiting point keeps its Write's losses in memory.
// A point weighs 1, and the weights below are in proportion to their memory.
const (
	maxTrackedWeight = 3 * writerPoints
	lossWeight       = 4
	writeWeight      = 100
)

// outcomes passes the writer's losses to the tally. It tracks each Write until
// it is done, so that they are shown in the order of the input, with their origins. If too
// much is waiting, it stops tracking the oldest Write. That Write's later losses are still
// counted, shown and saved, but with no origin.
type outcomes struct {
	tally   *tally
	rejects *keptRejects
	// untracked stands in for the origin of a point whose Write is not tracked.
	untracked origin
	// writes counts the Writes, and so gives each its name.
	writes int

	mu     sync.Mutex
	queue  []*trackedWrite // oldest first
	byName map[string]*trackedWrite
	weight int
}

type trackedWrite struct {
	name    string
	origins []origin
	losses  []writer.Loss
	weight  int
	// untrack is closed to stop the tracking early, and reported once it has stopped.
	untrack, reported chan struct{}
}

func newOutcomes(t *tally, r *keptRejects, untracked string) *outcomes {
	return &outcomes{tally: t, rejects: r, untracked: origin{file: untracked}, byName: map[string]*trackedWrite{}}
}

// write gives a slice to the writer. Calls must not be concurrent.
func (o *outcomes) write(ctx context.Context, to *sender.Sender, s *slice) {
	for oldest := o.overweight(); oldest != nil; oldest = o.overweight() {
		close(oldest.untrack)
		<-oldest.reported
	}
	tracked, previous := o.track(s)
	s.Source = tracked.name
	// Points that there was no room for reach onLoss, with the reason.
	receipt, _ := to.Push(ctx, &s.Batch)
	o.tally.note(s)
	go func() {
		defer close(tracked.reported)
		if previous != nil {
			<-previous
		}
		select {
		case <-receipt.Done():
		case <-tracked.untrack:
		}
		o.report(tracked)
	}()
}

// overweight returns the oldest Write if too much is tracked, and otherwise nil.
func (o *outcomes) overweight() *trackedWrite {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.weight <= maxTrackedWeight {
		return nil
	}
	return o.queue[0]
}

// track also returns the channel that closes when the Write before has been reported, or nil.
func (o *outcomes) track(s *slice) (tracked *trackedWrite, previous <-chan struct{}) {
	o.writes++
	tracked = &trackedWrite{
		name: strconv.Itoa(o.writes), origins: s.origins, weight: writeWeight + len(s.Points),
		untrack: make(chan struct{}), reported: make(chan struct{}),
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := len(o.queue); n > 0 {
		previous = o.queue[n-1].reported
	}
	o.queue, o.byName[tracked.name] = append(o.queue, tracked), tracked
	o.weight += tracked.weight
	return tracked, previous
}

func (o *outcomes) onLoss(loss writer.Loss) {
	o.mu.Lock()
	tracked := o.byName[loss.Source]
	if tracked != nil && loss.Series >= 0 {
		tracked.losses = append(tracked.losses, loss)
		tracked.weight += lossWeight
		o.weight += lossWeight
	}
	o.mu.Unlock()
	if tracked == nil || loss.Series < 0 {
		o.lose(loss, o.untracked)
	}
}

// report ends the tracking of the oldest Write.
func (o *outcomes) report(tracked *trackedWrite) {
	o.mu.Lock()
	delete(o.byName, tracked.name) // so that onLoss leaves it alone
	o.mu.Unlock()

	slices.SortFunc(tracked.losses, func(a, b writer.Loss) int { return cmp.Or(a.Series-b.Series, a.Point-b.Point) })
	for _, loss := range tracked.losses {
		o.lose(loss, tracked.origins[loss.Series])
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	o.queue, o.weight = slices.Delete(o.queue, 0, 1), o.weight-tracked.weight
}

func (o *outcomes) lose(loss writer.Loss, at origin) {
	o.tally.lose(loss.State.String(), rule.ID(loss.Rule), at, loss.Message, !loss.LostData())
	o.rejects.save(loss)
}

// wait returns when every Write has been reported. The writer must be closed.
func (o *outcomes) wait() {
	o.mu.Lock()
	queue := slices.Clone(o.queue)
	o.mu.Unlock()
	for _, tracked := range queue {
		<-tracked.reported
	}
}
