package report

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimelineKeepsEveryPointInFixedMemory(t *testing.T) {
	var timeline Timeline
	for minute := range 10_000 {
		timeline.Add(time.Duration(minute)*time.Minute, Tally{Accepted: 1000, Refused: minute % 2})
	}
	bars := timeline.Chart().Bars
	assert.LessOrEqual(t, len(bars), maxBuckets)
	sums := map[string]int{}
	for _, bar := range bars {
		for _, part := range bar.Parts {
			sums[part.Class] += part.Count
		}
	}
	assert.Equal(t, map[string]int{"accepted": 10_000_000, "refused": 5000, "faulted": 0}, sums)
}
