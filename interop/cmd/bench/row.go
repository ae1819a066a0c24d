package main

import (
	"fmt"
	"runtime"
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

// ratio is the median of the samples' own ratios, so that drift between samples cancels.
func ratio(what string, ours, theirs figures, unit string, t target) row {
	var ratios figures
	for i := range ours {
		ratios.add(ours[i] / theirs[i])
	}
	return row{what, ratios.median(), "x", t, fmt.Sprintf("%.4g against %.4g %s", ours.median(), theirs.median(), unit)}
}

// cost is the time and allocations that some work used in this process.
type cost struct {
	wall, cpu time.Duration
	allocs    uint64
}

// add runs work and adds its cost. CPU time is the whole process's, the garbage collector's included.
func (c *cost) add(work func() error) error {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began, cpu := time.Now(), cpuTime()
	err := work()
	c.cpu += cpuTime() - cpu
	c.wall += time.Since(began)
	runtime.ReadMemStats(&after)
	c.allocs += after.Mallocs - before.Mallocs
	return err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // it fails only for a bad argument
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func microsEach(d time.Duration, points int) float64 { return d.Seconds() * 1e6 / float64(points) }

func thousandsPerSecond(d time.Duration, points int) float64 {
	return float64(points) / 1e3 / d.Seconds()
}

// megabytes is a row for an amount of memory or disk.
func megabytes(what string, bytes int64, t target, detail string) row {
	return row{what, float64(bytes) / 1e6, " MB", t, detail}
}

// period is the time between the points of a series.
const period = 10 * time.Second

// epoch returns a start and a first end time that is 12 hours old, so that later flushes are still in the past.
func epoch() (start, end time.Time) {
	end = time.Now().Add(-12 * time.Hour).Truncate(time.Millisecond)
	return end.Add(-time.Hour), end
}
