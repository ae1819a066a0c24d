package scheduler

import (
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/series"
)

// bundle is a request that was assembled when its points were encoded. Their Encoded are
// slices of it. If they go out together, as those of a large Write usually do, the call
// sends the bundle and copies nothing.
//
// The invariant: no point waits in a bundle once another of its points has ended. A point
// that waits for hours would otherwise keep the bytes of hundreds in memory.
type bundle struct {
	// wire is never changed or reused, since an interceptor may keep it.
	wire []byte
	// points is nil once the bundle is unpacked.
	points []*Point
}

// leads reports whether points begins with all of the bundle's, in order.
func (b *bundle) leads(points []*Point) bool {
	return b != nil && b.points != nil && len(points) >= len(b.points) && slices.Equal(points[:len(b.points)], b.points)
}

// advanceBundle moves a full bundle ahead of the few points that wait before it. Otherwise
// they would divide it between two requests, and so every bundle after it. It overtakes
// no point that was ready by the time overdue.
func advanceBundle(waiting []*Point, fullRequest int, overdue time.Duration) {
	for i, p := range waiting[:min(len(waiting), fullRequest)] {
		if b := p.bundle; b.leads(waiting[i:]) {
			if len(b.points) == fullRequest && waiting[0].readyAt > overdue {
				copy(waiting[fullRequest:], waiting[:i])
				copy(waiting, b.points)
			}
			return
		}
	}
}

// unpack gives each of the bundle's points its own bytes. Those in flight get theirs if
// their call fails. The bundle may be nil.
func (b *bundle) unpack() {
	if b == nil {
		return
	}
	for _, p := range b.points {
		if p.stage != inFlight {
			p.leaveBundle()
		}
	}
	b.points = nil
}

// UnpackDivided unpacks each bundle of which points has only a part. Call it before some
// of a Write's points pass to another goroutine. Enqueue does so itself.
func UnpackDivided(points []*Point) {
	for len(points) > 0 {
		if b := points[0].bundle; b.leads(points) {
			points = points[len(b.points):]
		} else {
			b.unpack()
			points = points[1:]
		}
	}
}

func (p *Point) leaveBundle() { p.Encoded, p.bundle = p.Bytes(), nil }

// Bytes returns the point's encoding in a form that keeps no bundle in memory.
func (p *Point) Bytes() series.Encoded {
	if p.bundle == nil {
		return p.Encoded
	}
	return p.Encoded.CopyTo(nil)
}
