package main

import (
	"fmt"
	"slices"
	"syscall"
	"time"
)

// row is a line of the table.
type row struct {
	what   string
	value  float64
	unit   string
	target target
	detail string // the figures behind the value
}

// target bounds a value. The zero target is for a row that has no bound.
type target struct {
	words   string
	bound   float64
	accepts func(float64) bool
}

func atMost(bound float64) target {
	return target{"at most", bound, func(v float64) bool { return v <= bound }}
}

func atLeast(bound float64) target {
	return target{"at least", bound, func(v float64) bool { return v >= bound }}
}

func under(bound float64) target {
	return target{"under", bound, func(v float64) bool { return v < bound }}
}

func (r row) misses() bool { return r.target.accepts != nil && !r.target.accepts(r.value) }

func (r row) measured() string {
	text := fmt.Sprintf("%.3g%s", r.value, r.unit)
	if r.value >= 100 {
		text = fmt.Sprintf("%.0f%s", r.value, r.unit)
	}
	if r.detail != "" {
		text += " (" + r.detail + ")"
	}
	return text
}

func (r row) goal() string {
	if r.target.accepts == nil {
		return "none"
	}
	return fmt.Sprintf("%s %g%s", r.target.words, r.target.bound, r.unit)
}

func (r row) holds() string {
	switch {
	case r.target.accepts == nil:
		return "-"
	case r.misses():
		return "**no**"
	}
	return "yes"
}

// figures holds one figure for each sample.
type figures []float64

func (f *figures) add(v float64) { *f = append(*f, v) }

func (f figures) median() float64 {
	sorted := slices.Sorted(slices.Values(f))
	return (sorted[(len(f)-1)/2] + sorted[len(f)/2]) / 2
}

func (f figures) percentile(p int) float64 {
	return slices.Sorted(slices.Values(f))[(len(f)*p+99)/100-1]
}

// ratio is the median of the samples' own ratios, so that drift between samples cancels.
func ratio(what string, ours, theirs figures, unit string, t target) row {
	var ratios figures
	for i := range ours {
		ratios.add(ours[i] / theirs[i])
	}
	return row{what, ratios.median(), "x", t, fmt.Sprintf("%.4g against %.4g %s", ours.median(), theirs.median(), unit)}
}

// roundsCost is what it took to deliver some points.
type roundsCost struct {
	wall, cpu time.Duration
	points    int
}

func (c roundsCost) plus(other roundsCost) roundsCost {
	return roundsCost{c.wall + other.wall, c.cpu + other.cpu, c.points + other.points}
}

// cpuEach is in microseconds.
func (c roundsCost) cpuEach() float64 { return c.cpu.Seconds() * 1e6 / float64(c.points) }

// rate is in thousands of points a second.
func (c roundsCost) rate() float64 { return float64(c.points) / 1e3 / c.wall.Seconds() }

// cpuTime is this whole process's, the garbage collector's included.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // it fails only for a bad argument
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// megabytes is a row for an amount of memory or disk.
func megabytes(what string, bytes int64, t target, detail string) row {
	return row{what, float64(bytes) / 1e6, " MB", t, detail}
}

// period is the time between the points of a series.
const period = 10 * time.Second

// firstEnd is 12 hours ago, so that later rounds are still in the past.
func firstEnd() time.Time { return time.Now().Add(-12 * time.Hour).Truncate(time.Millisecond) }

// epoch returns a start time and the first end time.
func epoch() (start, end time.Time) {
	end = firstEnd()
	return end.Add(-time.Hour), end
}
