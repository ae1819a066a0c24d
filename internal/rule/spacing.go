package rule

import "time"

// NextEnd is the spacing rule. It returns the earliest end time that a series' next point
// may have, after a point that ended at lastEnd. Both are in microseconds.
//
// The rule compares end times alone. The time of arrival plays no part, so a point that is
// too soon stays too soon however long it waits.
func NextEnd(lastEnd int64, samplingPeriod time.Duration) int64 {
	return lastEnd + samplingPeriod.Microseconds()
}
