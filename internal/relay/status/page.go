package status

import (
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tsgate/tsgate/internal/server/page"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	statusPage = page.New[view](markup, style, template.FuncMap{
		"count": humanize.Comma,
		"counted": func(n int64, noun string) string {
			return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
		},
		"bytes":   func(n int64) string { return humanize.IBytes(uint64(n)) },
		"seconds": func(s float64) string { return roughly(time.Duration(s * float64(time.Second))) },
		"dollars": dollars,
		"signed":  signed,
		"rate":    rate,
		"clock":   clock,
		"meaning": func(why Refusal) string { return refusalMeanings[why] },
	})
)

// ServePage answers with the status page.
func (s *Snapshot) ServePage(w http.ResponseWriter, _ *http.Request) { statusPage.Serve(w, view{s}) }

// A view adds to a snapshot what only the page needs.
type view struct{ *Snapshot }

// A headline is the page's first answer.
type headline struct{ Class, Text string }

func (v view) Headline() headline {
	paused := 0
	for _, p := range v.Projects {
		if p.Pause != nil {
			paused++
		}
	}
	othersWrite := slices.ContainsFunc(v.Projects, func(p Project) bool { return p.Pause == nil && p.Written > 0 })
	switch {
	case paused > 0 && othersWrite:
		return headline{"bad", fmt.Sprintf("Not delivering to %d of %d projects", paused, len(v.Projects))}
	case paused > 0:
		return headline{"bad", "Not delivering"}
	case v.hasBacklog():
		return headline{"warning", "Delivering a backlog"}
	case v.Points == 0 && v.Filtered > 0:
		return headline{"warning", "The transforms have filtered every point"}
	case v.Points == 0:
		return headline{"", "Waiting for points"}
	case v.Written == 0 && v.Pending() == 0:
		return headline{"bad", "Nothing has been written"}
	}
	if len(v.Growing()) > 0 {
		return headline{"warning", "Delivering, but the number of series is growing"}
	}
	return headline{"good", "Delivering"}
}

func (v view) Destination() string { return v.destination }

// Harmless returns how many points were dropped with no loss of data.
func (v view) Harmless() int64 { return max(0, v.Rejected+v.Dropped+v.Unknown-v.Lost) }

// Since returns how long ago a time was.
func (v view) Since(t time.Time) string { return roughly(v.Time.Sub(t)) }

const chartBars = 60

// Traffic charts the points that were written and lost in each minute.
func (v view) Traffic() page.Chart {
	return v.chart("Points written and lost in each minute of the last hour", func(minute history) (string, []page.Part) {
		first, last := minute[0], minute[len(minute)-1]
		written, lost := int(last.written-first.written), int(last.lost-first.lost)
		return page.Number(written) + " written, " + page.Number(lost) + " lost",
			[]page.Part{{Class: "accepted", Count: written}, {Class: "refused", Count: lost}}
	})
}

// Backlog charts the most points that were seen waiting in each minute.
func (v view) Backlog() page.Chart {
	return v.chart("Points waiting in each minute of the last hour", func(minute history) (string, []page.Part) {
		most := 0
		for _, s := range minute[1:] {
			most = max(most, int(s.pending))
		}
		return page.Number(most) + " waiting", []page.Part{{Class: "waiting", Count: most}}
	})
}

// chart has a bar for each minute. bar gets a minute's samples, after the last sample
// before them. Minutes are the clock's, so that a bar does not change once it is complete.
func (v view) chart(label string, bar func(minute history) (title string, parts []page.Part)) page.Chart {
	c := page.Chart{Label: label, Left: "an hour ago", Middle: "30 min ago", Right: "now", Bars: make([]page.Bar, chartBars)}
	samples := append(slices.Clip(v.history), v.sample())
	for i := range c.Bars {
		start := v.Time.Truncate(time.Minute).Add(time.Duration(i+1-chartBars) * time.Minute)
		from := samples.since(start)
		minute := from[:len(from)-len(from.since(start.Add(time.Minute)))+1]
		title, parts := bar(minute)
		c.Bars[i] = page.Bar{Title: start.UTC().Format("15:04") + ": " + title, Parts: parts}
	}
	return c
}

func clock(t time.Time) string { return t.UTC().Format("Jan 2 15:04:05 MST") }

// roughly writes a duration with the two units that matter.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min %d s", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%d d %d h", d/day, d%day/time.Hour)
}
