package status

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/tsgate/tsgate/internal/pipeline/cost"
)

// collectCost gives the totals, and the report's few metrics. So an incident adds no series here.
func (s *Snapshot) collectCost(e exposition) {
	e.gauge("series", "Series that are being written.", float64(s.Cost.Series))
	e.gauge("monthly_cost_dollars", "Their cost for a month at the present rate, at list prices.", s.Cost.Monthly)
	for _, m := range s.Cost.Top {
		e.gauge("metric_series", "Series that are being written, for the dearest and the growing metrics.", float64(m.Series), "metric", m.Type)
		e.gauge("metric_series_growth", "How many more there are than an hour ago.", float64(m.Growth), "metric", m.Type)
		e.gauge("metric_points_per_minute", "The rate at which they are written.", m.PointsPerMinute, "metric", m.Type)
		e.gauge("metric_monthly_cost_dollars", "Their cost for a month at that rate.", m.Monthly, "metric", m.Type)
		e.gauge("metric_growing", "1 if they have at least doubled, and the new ones are many or dear.", oneIf(m.Growing), "metric", m.Type)
	}
}

// Growing returns the metrics whose series are growing, and Steady the others.
func (v view) Growing() []cost.Metric { return v.metrics(true) }
func (v view) Steady() []cost.Metric  { return v.metrics(false) }

func (v view) metrics(growing bool) []cost.Metric {
	return slices.DeleteFunc(slices.Clone(v.Cost.Top), func(m cost.Metric) bool { return m.Growing != growing })
}

// dollars has no more digits than an estimate deserves.
func dollars(amount float64) string {
	switch {
	case amount >= 100:
		return "$" + humanize.Comma(int64(math.Round(amount)))
	case amount >= 0.1:
		return fmt.Sprintf("$%.2f", amount)
	}
	return cost.Dollars(amount)
}

// signed writes a change with its sign.
func signed(n int) string {
	if n > 0 {
		return "+" + humanize.Comma(int64(n))
	}
	return humanize.Comma(int64(n))
}

// rate keeps a decimal only in a small number.
func rate(perMinute float64) string {
	if perMinute < 10 {
		return humanize.Ftoa(math.Round(perMinute*10) / 10)
	}
	return humanize.Comma(int64(math.Round(perMinute)))
}
