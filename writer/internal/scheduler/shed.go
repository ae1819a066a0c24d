package scheduler

import (
	"cmp"
	"slices"

	"github.com/tsgate/tsgate/internal/rule"
)

// Shed pays for the room that a project was given past the memory's reserve. It drops the
// points that have waited longest, of the other projects that are not being delivered.
func (s *Scheduler) Shed(project string) {
	s.events.Post(func() {
		s.publish() // which gives back the room of the points that have ended
		excess, overdrawn := s.cfg.Memory.Excess()
		if !overdrawn {
			return
		}
		spared := map[*lane]bool{}
		for _, l := range s.lanes {
			spared[l] = l.Project == project || s.cfg.Memory.Delivered(l.Project)
		}
		points := slices.DeleteFunc(s.allPoints(), func(p *Point) bool { return p.busy() || spared[p.lane] })
		slices.SortStableFunc(points, func(a, b *Point) int { return cmp.Compare(a.queuedAt, b.queuedAt) })
		why := OwnCause(rule.BufferFull, "the writer was full and the point's project was stuck, so its room went to another project", nil)
		for _, p := range points {
			if excess.Items <= 0 && excess.Bytes <= 0 {
				break
			}
			excess.Items, excess.Bytes = excess.Items-1, excess.Bytes-int(p.Storage.Memory)
			s.end(p.lost(Dropped, why))
		}
	})
}
