package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/server/page"
)

// Tally counts points by what the emulator did with them.
type Tally struct{ Accepted, Refused, Faulted int }

func (t Tally) plus(u Tally) Tally {
	return Tally{t.Accepted + u.Accepted, t.Refused + u.Refused, t.Faulted + u.Faulted}
}

// Total is the number of points.
func (t Tally) Total() int { return t.Accepted + t.Refused + t.Faulted }

const maxBuckets = 120

// Timeline tallies points over a run of any length in fixed memory: when its
// buckets run out, they double in width. The zero value is empty.
type Timeline struct {
	width   time.Duration
	buckets []Tally
}

// Width is the time that one bucket spans.
func (t Timeline) Width() time.Duration { return cmp.Or(t.width, time.Second) }

// Add tallies points at a time since the run began.
func (t *Timeline) Add(at time.Duration, points Tally) {
	for at/t.Width() >= maxBuckets {
		merged := make([]Tally, (len(t.buckets)+1)/2)
		for i, b := range t.buckets {
			merged[i/2] = merged[i/2].plus(b)
		}
		t.width, t.buckets = 2*t.Width(), merged
	}
	i := int(at / t.Width())
	for len(t.buckets) <= i {
		t.buckets = append(t.buckets, Tally{})
	}
	t.buckets[i] = t.buckets[i].plus(points)
}

// Clone returns a copy that later additions do not change.
func (t Timeline) Clone() Timeline { return Timeline{t.width, slices.Clone(t.buckets)} }

// minBars is the fewest bars in a chart, so that those of a short run stay narrow.
const minBars = 20

// Chart lays the timeline out.
func (t Timeline) Chart() page.Chart {
	bars := make([]page.Bar, max(minBars, len(t.buckets)+len(t.buckets)%2))
	at := func(bar int) string { return (time.Duration(bar) * t.Width()).String() }
	for i, b := range t.buckets {
		bars[i] = page.Bar{
			Title: fmt.Sprintf("At %s: %s accepted, %s refused, %s failed by a fault",
				at(i), page.Number(b.Accepted), page.Number(b.Refused), page.Number(b.Faulted)),
			Parts: []page.Part{{Class: "accepted", Count: b.Accepted}, {Class: "faulted", Count: b.Faulted}, {Class: "refused", Count: b.Refused}},
		}
	}
	return page.Chart{Label: "Accepted, refused and failed points over time", Bars: bars, Left: at(0), Middle: at(len(bars) / 2), Right: at(len(bars))}
}
