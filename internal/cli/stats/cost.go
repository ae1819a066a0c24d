package stats

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/pipeline/cost"
)

// A Bill is the price of a month's ingestion, in US dollars.
type Bill struct {
	cost.Volume
	// Monthly takes the input as all of a billing account's metrics, and applies the tiers.
	Monthly float64 `json:"monthly_usd"`
	// AtFirstPaidRate has no free allotment and no discount.
	AtFirstPaidRate float64 `json:"first_paid_rate_usd"`
}

func billOf(v cost.Volume) Bill {
	return Bill{Volume: roundVolume(v), Monthly: cost.Rounded(v.Bill()), AtFirstPaidRate: cost.Rounded(v.AtFirstPaidRate())}
}

// Cost estimates the monthly bill if the input's series went on being written.
type Cost struct {
	Bill
	// PricesDate is a year and a month.
	PricesDate  string            `json:"prices_date"`
	Assumptions []string          `json:"assumptions"`
	Metrics     List[*MetricCost] `json:"metrics"`
}

// A MetricCost is one billed metric type.
type MetricCost struct {
	Type   string    `json:"type"`
	Unit   cost.Unit `json:"billed_by"`
	Series int       `json:"series"`
	cost.Volume
	// Monthly is at the first paid rate.
	Monthly float64 `json:"monthly_usd"`
	// Multiplier is nil if no label varies.
	Multiplier *cost.Multiplier `json:"multiplier,omitempty"`
}

func roundVolume(v cost.Volume) cost.Volume {
	return cost.Volume{MiB: cost.Rounded(v.MiB), Samples: math.Round(v.Samples)}
}

func (c *counter) estimate(m *meter) estimate {
	return m.estimate(c.Interval, c.limits.SamplingPeriod)
}

func (c *counter) cost() Cost {
	e, multipliers := c.estimate(&c.meter), c.multipliers()
	var rows []*MetricCost
	for g, sum := range e.groups {
		if unit := cost.BillingOf(g.metricType).Unit; unit != cost.Free {
			rows = append(rows, &MetricCost{
				Type: g.metricType, Unit: unit, Series: sum.series, Volume: roundVolume(sum.Volume),
				Monthly: cost.Rounded(sum.AtFirstPaidRate()), Multiplier: multipliers[g.metricType],
			})
		}
	}
	return Cost{
		Bill: billOf(e.total), PricesDate: cost.PricesDate, Assumptions: c.assumptions(e),
		Metrics: top(rows, c.Top, func(a, b *MetricCost) int {
			return cmp.Or(cmp.Compare(b.Monthly, a.Monthly), cmp.Compare(a.Type, b.Type))
		}),
	}
}

// multipliers returns each metric type's.
func (c *counter) multipliers() map[string]*cost.Multiplier {
	best := map[string]*cost.Multiplier{}
	consider := func(key labelKey, values int) {
		label := cost.Multiplier{Of: key.of, Key: key.key, Values: values}
		if old := best[key.typ]; values > 1 && (old == nil || cost.CompareMultipliers(label, *old) < 0) {
			best[key.typ] = &label
		}
	}
	for key, values := range c.labels {
		if key.of == cost.OfMetric {
			consider(key, len(values.hashes))
		}
	}
	for key, values := range c.resourceLabelsByMetric {
		consider(key, len(values.hashes))
	}
	return best
}

func (c *counter) assumptions(e estimate) []string {
	list := []string{
		"Every series is written for a whole month of 730 hours, at the median gap between its points.",
		"The input is all of the billing account's metrics: the first 150 MiB are free, and the tiers apply to the totals.",
		"Each metric is priced at the first paid rate: $0.258 a MiB, or $0.06 a million samples.",
	}
	if e.assumed > 0 {
		list = append(list, fmt.Sprintf("A series with one point is written every %g s; the input has %s. Set that with --interval.", c.Interval.Seconds(), terminal.Number(e.assumed)))
	}
	if e.tooFast > 0 {
		list = append(list, fmt.Sprintf("A series with points under %g s apart is billed at that gap, the service's limit; the input has %s.", c.limits.SamplingPeriod.Seconds(), terminal.Number(e.tooFast)))
	}
	if e.total.Samples > 0 || c.comparison != nil {
		list = append(list, "A histogram keeps the buckets that it uses in the input. A cumulative one fills more as it ages, and so costs more samples.")
	}
	return append(list, "Points that would be refused are priced too. Exemplars, reads and discounts are not.")
}

func (c *Cost) write(w io.Writer) {
	if c.Metrics.Count == 0 {
		fmt.Fprintln(w, "\nEstimated bill: $0.00 a month, since none of these metrics is billed")
		return
	}
	date, _ := time.Parse("2006-01", c.PricesDate)
	fmt.Fprintf(w, "\nEstimated bill: %s a month for %s, at US list prices of %s\n", cost.Dollars(c.Monthly), describeVolume(c.Volume), date.Format("January 2006"))
	if c.Monthly < c.AtFirstPaidRate && c.MiB > 0 && c.InFirstPaidTier() {
		fmt.Fprintf(w, "  It is %s if other metrics already use the billing account's free 150 MiB.\n", cost.Dollars(c.AtFirstPaidRate))
	}
	writeTable(w, "Most expensive metrics", "A MONTH\tVOLUME\tSERIES\tMULTIPLIED BY\tMETRIC", c.Metrics, func(m *MetricCost) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", cost.Dollars(m.Monthly), describeVolume(m.Volume), terminal.Number(m.Series), describeMultiplier(m.Multiplier), name(m.Type))
	})
}

func (c *Cost) writeAssumptions(w io.Writer) {
	fmt.Fprintln(w, "\nThe estimate assumes")
	for _, assumption := range c.Assumptions {
		fmt.Fprintln(w, " ", assumption)
	}
}

func describeMultiplier(m *cost.Multiplier) string {
	if m == nil {
		return "-"
	}
	owner := ""
	if m.Of == cost.OfResource {
		owner = "resource "
	}
	return fmt.Sprintf("%s%s (%s)", owner, name(m.Key), terminal.Count(m.Values, "value"))
}

func describeVolume(v cost.Volume) string {
	bytes, samples := humanize.FormatFloat("#,###.##", v.MiB)+" MiB", terminal.Count(int64(v.Samples), "sample")
	switch {
	case v.Samples == 0:
		return bytes
	case v.MiB == 0:
		return samples
	}
	return bytes + " and " + samples
}
