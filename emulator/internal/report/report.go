// Package report renders the emulator's HTML report.
package report

import (
	_ "embed"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server/page"
)

//go:embed report.html
var markup string

// Page renders a report.
var Page = page.New[*Report](markup, "", nil)

// Report is what the page shows.
type Report struct {
	Time    time.Time
	Lenient bool
	Tally
	Requests, Series, Evicted, Erased int
	Lost                              int
	Losses                            []Loss
	Timeline                          Timeline
	Errors, Warnings                  []Rule
	Metrics                           []Metric
	// Totals has what each counter adds up to, by its type.
	Totals map[string]string
	// MoreMetrics is how many were left out of Metrics.
	MoreMetrics int
}

// Rule is a rule that was broken, with the first few cases.
type Rule struct {
	rule.Rule
	Count    int
	Examples []Example
}

// Example is one finding.
type Example struct{ Place, Resource, Message, Client string }

// Loss is how many points of a metric were lost.
type Loss struct {
	Type   string
	Points int
}

// Metric is how much of a metric is held.
type Metric struct {
	Project, Type  string
	Series, Points int
}

// MostSeries is the series count of the largest metric.
func (r *Report) MostSeries() int {
	most := 0
	for _, m := range r.Metrics {
		most = max(most, m.Series)
	}
	return most
}
