package lint

import (
	"fmt"
	"math"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/check"
)

// earliestCapture is 2010 in Unix seconds. The API is younger, so an earlier time
// is a fault, such as a wrong unit, and says nothing of when a file was made.
const earliestCapture = 1_262_304_000

// A span is the range of the past end times seen, in Unix seconds.
type span struct {
	now, maxAge    int64
	oldest, newest int64
}

func newSpan(c *check.Checker) span {
	return span{now: c.Now().Unix(), maxAge: int64(c.Limits().PointAge / time.Second), oldest: math.MaxInt64}
}

func (s *span) add(ts *monitoringpb.TimeSeries) {
	for _, p := range ts.GetPoints() {
		if end := p.GetInterval().GetEndTime().GetSeconds(); earliestCapture <= end && end <= s.now {
			s.oldest, s.newest = min(s.oldest, end), max(s.newest, end)
		}
	}
}

// hint suggests --now for a capture that has merely aged. It gives no hint for old
// points among fresh ones, because no value of --now would accept them all.
func (s *span) hint() string {
	tooOldAt := func(now, end int64) bool { return now-end > s.maxAge }
	if s.newest == 0 || !tooOldAt(s.now, s.oldest) {
		return ""
	}
	advice := fmt.Sprintf("if this is an old capture, add --now %s to check it as of its last point.",
		time.Unix(s.newest, 0).UTC().Format(time.RFC3339))
	switch {
	case !tooOldAt(s.newest, s.oldest):
		return advice
	case tooOldAt(s.now, s.newest):
		return advice + " Its first points are too old even then; --disable point-past accepts any age."
	}
	return ""
}
