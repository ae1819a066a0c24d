package writer

import (
	"slices"

	"github.com/tsgate/tsgate/writer/internal/budget"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

// The memory that a waiting point takes beside its encoded bytes, and that its Write
// takes. The latter is charged to the Write's last point.
const (
	pointOverhead = 448
	writeOverhead = 640
)

// admission says how a Write's points are let in.
type admission struct {
	budget.Wait
	// all is set if either every point is let in or none.
	all bool
}

// memory lets points into the scheduler as the bound on memory allows.
type memory struct {
	budget    *budget.Budget
	scheduler *scheduler.Scheduler
}

// admit returns the points that were not let in. It clears the others from the slice, so
// that a large Write's first points can be freed before its last are let in.
func (m *memory) admit(how admission, w *pendingWrite, points []*point) ([]*point, error) {
	for len(points) > 0 {
		n, err := m.budget.Take(how.Wait, memoryClaim(w, points, how.all))
		if err != nil {
			return points, err
		}
		m.scheduler.Enqueue(&w.Write, slices.Clone(points[:n]), n < len(points))
		clear(points[:n])
		points = points[n:]
	}
	return nil, nil
}

// admitAllNow lets the points in if they all fit now. It never blocks.
func (m *memory) admitAllNow(w *pendingWrite, points []*point) bool {
	claim := memoryClaim(w, points, true)
	claim.Strict = true
	_, err := m.budget.Take(budget.Wait{Never: true}, claim)
	if err == nil {
		m.scheduler.Enqueue(&w.Write, slices.Clone(points), false)
	}
	return err == nil
}

func memoryClaim(w *pendingWrite, points []*point, all bool) budget.Claim {
	return budget.Claim{Project: w.Project, Points: len(points), All: all, Size: func(i int) int { return int(points[i].Storage.Memory) }}
}
