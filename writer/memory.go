package writer

import (
	"slices"

	"github.com/tsgate/tsgate/writer/internal/budget"
)

// The memory that a waiting point takes beside its encoded bytes, and that its Write
// takes. The latter is charged to the Write's last point.
const (
	pointOverhead = 448
	writeOverhead = 640
)

// fullRequest is about what the points of a full request take.
var fullRequest = budget.Load{Items: 200, Bytes: 200 << 11}

// admission says how a Write's points are let in.
type admission struct {
	budget.Wait
	// all is set if either every point is let in or none.
	all bool
}

// admit lets points into the scheduler as a budget allows, and returns those that it did not.
// It clears the others from the slice, so that a large Write's first points can be freed
// before its last are let in.
func (e *engine) admit(room *budget.Budget, how admission, w *pendingWrite, points []*point) ([]*point, error) {
	for len(points) > 0 {
		n, err := room.Take(how.Wait, budget.Claim{Project: w.Project, Items: len(points), All: how.all, Size: func(i int) int { return int(points[i].Storage.Memory) }})
		if err != nil {
			return points, err
		}
		for _, p := range points[:n] {
			p.Storage.Overflow = room != e.memory
		}
		e.scheduler.Enqueue(&w.Write, slices.Clone(points[:n]), n < len(points))
		clear(points[:n])
		points = points[n:]
		if _, overdrawn := e.memory.Excess(); overdrawn && how.Never && e.spooler == nil {
			e.scheduler.Shed(w.Project)
		}
	}
	return nil, nil
}

// admitAnyway lets points into the scheduler whether or not the budget has room. It never blocks.
func (e *engine) admitAnyway(room *budget.Budget, w *pendingWrite, points []*point) {
	load := budget.Load{Items: len(points)}
	for _, p := range points {
		p.Storage.Overflow = room != e.memory
		load.Bytes += int(p.Storage.Memory)
	}
	room.Charge(w.Project, load)
	e.scheduler.Enqueue(&w.Write, points, false)
}
