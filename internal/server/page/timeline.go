package page

import (
	"cmp"
	"slices"
	"time"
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

// Chart is a timeline laid out in the units of the page's SVG.
type Chart struct {
	Bars []Bar
	// Top is the count at the top of the axis, and Half the one in its middle.
	Top, Half    int
	Middle, Last time.Duration
}

// Bar is one bucket, as a stack of boxes.
type Bar struct {
	Tally
	From     time.Duration
	X, Width float64
	Boxes    []Box
}

// Box is one kind of point in a bar.
type Box struct {
	Class     string
	Y, Height float64
}

// The size of the plot. A short run still gets minBars slots, so that bars look like bars.
const (
	plotWidth, plotHeight = 900, 160
	minBars               = 20
)

// Chart lays the timeline out.
func (t Timeline) Chart() Chart {
	slots := max(minBars, len(t.buckets)+len(t.buckets)%2)
	c := Chart{Middle: time.Duration(slots/2) * t.Width(), Last: time.Duration(slots) * t.Width()}
	tallest := 0
	for _, b := range t.buckets {
		tallest = max(tallest, b.Total())
	}
	c.Half = roundUp((tallest + 1) / 2)
	c.Top = 2 * c.Half

	step := plotWidth / float64(slots)
	for i, b := range t.buckets {
		bar := Bar{Tally: b, From: time.Duration(i) * t.Width(), X: (float64(i) + 0.1) * step, Width: 0.8 * step}
		y := float64(plotHeight)
		stack := func(class string, points int) {
			if points > 0 {
				// One refusal among thousands of points must still show.
				height := max(2, plotHeight*float64(points)/float64(c.Top))
				y -= height
				bar.Boxes = append(bar.Boxes, Box{class, y, height})
			}
		}
		stack("accepted", b.Accepted)
		stack("faulted", b.Faulted)
		stack("refused", b.Refused)
		c.Bars = append(c.Bars, bar)
	}
	return c
}

// roundUp returns the least number of one significant digit that is not below n or 1.
func roundUp(n int) int {
	unit := 1
	for n > 10*unit {
		unit *= 10
	}
	return max(1, (n+unit-1)/unit*unit)
}
