package scheduler

import (
	"cmp"
	"slices"

	"github.com/tsgate/tsgate/internal/rule"
)

// Shed pays for the room that a project was given past the memory's reserve. It drops the
// other projects' points that have waited longest, first of those that are not being delivered.
func (s *Scheduler) Shed(project string) {
	s.events.Post(func() {
		s.publish() // which gives back the room of the points that have ended
		excess, overdrawn := s.cfg.Memory.Excess()
		if !overdrawn {
			return
		}
		rank := map[*lane]int{}
		for _, l := range s.lanes {
			if s.cfg.Memory.Delivered(l.Project) {
				rank[l] = 1
			}
		}
		points := slices.DeleteFunc(s.allPoints(), func(p *Point) bool { return p.busy() || p.lane.Project == project })
		slices.SortStableFunc(points, func(a, b *Point) int { return cmp.Or(rank[a.lane]-rank[b.lane], cmp.Compare(a.queuedAt, b.queuedAt)) })
		why := OwnCause(rule.BufferFull, "the writer was full, and the point's room went to a project that had none", nil)
		for _, p := range points {
			if excess.Items <= 0 && excess.Bytes <= 0 {
				break
			}
			excess.Items, excess.Bytes = excess.Items-1, excess.Bytes-int(p.Storage.Memory)
			s.end(p.lost(Dropped, why))
		}
	})
}
