package scheduler

import (
	"github.com/tsgate/tsgate/internal/lru"
	"github.com/tsgate/tsgate/internal/series"
)

const maxUnknownPoints = 1 << 16

// unknownPoints remembers the points that ended as Unknown. If the caller writes one of
// them again and the service refuses it, the first attempt may have stored it.
type unknownPoints struct {
	points lru.Map[pointID, struct{}]
	// forgot is set once a point has been evicted.
	forgot bool
}

type pointID struct {
	series series.Key
	end    int64
}

func (u *unknownPoints) add(p *Point) {
	u.points.Put(pointID{p.Checked.Key, p.Checked.End}, struct{}{})
	u.forgot = u.forgot || u.points.Len() > maxUnknownPoints
	u.points.Trim(maxUnknownPoints)
}

// mayHold reports whether a point of the series with the same end may have ended as Unknown.
func (u *unknownPoints) mayHold(p *Point) bool {
	_, found := u.points.Get(pointID{p.Checked.Key, p.Checked.End})
	return found || u.forgot
}
