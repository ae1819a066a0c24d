//go:build !race

package validate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

// The race detector empties pools at random, so this runs only without it.
func TestValidRequestAllocatesNothing(t *testing.T) {
	req := fixture.Request(fixture.Gauges(100, now)...)
	for i := range 25 {
		req.TimeSeries = append(req.TimeSeries, fixture.Histogram(i, now.Add(-time.Hour), now),
			edited(prometheus, labels(20), label("id", string(rune('a'+i)))), edited(label("blank", ""), label("id", string(rune('a'+i))), placed("location", "aws:us-east-1")))
	}
	req.TimeSeries = append(req.TimeSeries, edited(typed("custom.googleapis.com/traced"), attachments("a.com/A", "a.com/B")))
	clock := now
	v := newValidator(t, validate.Config{Now: func() time.Time { return clock }})
	h := v.NewHistory()
	var findings []validate.Finding
	assert.Zero(t, testing.AllocsPerRun(20, func() { findings = append(findings, v.Request(req)...) }))
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		clock = clock.Add(time.Minute)
		for _, ts := range req.TimeSeries {
			ts.Points[0].Interval.EndTime.Seconds += 60
		}
		findings = append(findings, h.Apply(req)...)
	}))
	assert.Empty(t, findings)
}
