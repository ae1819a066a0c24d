package otlp

import "time"

// A Horizon is the latest start of a delta, and the latest end of a total, that a mapper
// has seen. Both are in Unix nanoseconds.
//
// It protects the totals of a mapper that has stopped. If a new total starts before the
// old one's last point ends, the service erases that point.
type Horizon struct{ Start, End int64 }

// Horizon returns what a later mapper of the same clients needs as [Config.After].
func (m *Mapper) Horizon() Horizon {
	m.state.mu.Lock()
	defer m.state.mu.Unlock()
	return m.state.horizon
}

// horizonLead is how far ahead of the clock a time may be. One client with a wrong clock
// must not move the totals of all the others.
const horizonLead = int64(time.Minute)

// movedAtMost is how much later repair may have made the last point of a total.
const movedAtMost = int64(5 * time.Second)

func (h *Horizon) advance(to Horizon, now int64) {
	if max(to.Start, to.End) <= now+horizonLead {
		h.Start, h.End = max(h.Start, to.Start), max(h.End, to.End)
	}
}

// endBefore returns the end that a series' first total must start after, or 0.
func (h Horizon) endBefore(first *point) int64 {
	// Such a delta is most likely the old total's last one, sent again. The new total is
	// to replace that point, so that the delta counts once.
	if h == (Horizon{}) || h.Start < first.end && first.end <= h.End {
		return 0
	}
	return h.End + movedAtMost
}
