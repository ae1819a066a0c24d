package stats

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/tsgate/tsgate/internal/cli/terminal"
)

// DefaultInterval is the default of Config.Interval.
const DefaultInterval = time.Minute

// A Bill is the price of a month's ingestion, in US dollars.
type Bill struct {
	Volume
	// Monthly takes the input as all of a billing account's metrics, and applies the tiers.
	Monthly float64 `json:"monthly_usd"`
	// AtFirstPaidRate has no free allotment and no discount.
	AtFirstPaidRate float64 `json:"first_paid_rate_usd"`
}

func billOf(v Volume) Bill {
	return Bill{Volume: v.rounded(), Monthly: rounded(v.bill()), AtFirstPaidRate: rounded(v.atFirstPaidRate())}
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
	Type   string `json:"type"`
	Unit   Unit   `json:"billed_by"`
	Series int    `json:"series"`
	Volume
	// Monthly is at the first paid rate.
	Monthly float64 `json:"monthly_usd"`
	// Multiplier is nil if no label varies.
	Multiplier *Multiplier `json:"multiplier,omitempty"`
}

// A Multiplier is the label that has the most values among a metric's series.
type Multiplier struct {
	Of     Owner  `json:"of"`
	Key    string `json:"key"`
	Values int    `json:"values"`
}

// rounded drops the noise of floating-point sums.
func rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

func (v Volume) rounded() Volume { return Volume{rounded(v.MiB), math.Round(v.Samples)} }

func (c *counter) estimate(m *meter) estimate {
	return m.estimate(c.Interval, c.limits.SamplingPeriod)
}

func (c *counter) cost() Cost {
	e, multipliers := c.estimate(&c.meter), c.multipliers()
	var rows []*MetricCost
	for g, sum := range e.groups {
		if unit, _ := unitOf(g.metricType); unit != Free {
			rows = append(rows, &MetricCost{
				Type: g.metricType, Unit: unit, Series: sum.series, Volume: sum.rounded(),
				Monthly: rounded(sum.atFirstPaidRate()), Multiplier: multipliers[g.metricType],
			})
		}
	}
	return Cost{
		Bill: billOf(e.total), PricesDate: pricesDate, Assumptions: c.assumptions(e),
		Metrics: top(rows, c.Top, func(a, b *MetricCost) int {
			return cmp.Or(cmp.Compare(b.Monthly, a.Monthly), cmp.Compare(a.Type, b.Type))
		}),
	}
}

// multipliers returns each metric type's. A tie goes to a metric label, which users can drop.
func (c *counter) multipliers() map[string]*Multiplier {
	best := map[string]*Multiplier{}
	consider := func(key labelKey, values int) {
		old := best[key.typ]
		if values > 1 && (old == nil || cmp.Or(cmp.Compare(old.Values, values), cmp.Compare(key.of, old.Of), cmp.Compare(key.key, old.Key)) < 0) {
			best[key.typ] = &Multiplier{key.of, key.key, values}
		}
	}
	for key, values := range c.labels {
		if key.of == OfMetric {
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
	fmt.Fprintf(w, "\nEstimated bill: %s a month for %s, at US list prices of %s\n", dollars(c.Monthly), c.Volume, date.Format("January 2006"))
	if c.Monthly < c.AtFirstPaidRate && c.MiB > 0 && c.MiB <= mebibyteTiers[1].upTo && c.Samples <= sampleTiers[0].upTo {
		fmt.Fprintf(w, "  It is %s if other metrics already use the billing account's free 150 MiB.\n", dollars(c.AtFirstPaidRate))
	}
	writeTable(w, "Most expensive metrics", "A MONTH\tVOLUME\tSERIES\tMULTIPLIED BY\tMETRIC", c.Metrics, func(m *MetricCost) string {
		return fmt.Sprintf("%s\t%s\t%s\t%s\t%s", dollars(m.Monthly), m.Volume, terminal.Number(m.Series), m.Multiplier.describe(), name(m.Type))
	})
}

func (c *Cost) writeAssumptions(w io.Writer) {
	fmt.Fprintln(w, "\nThe estimate assumes")
	for _, assumption := range c.Assumptions {
		fmt.Fprintln(w, " ", assumption)
	}
}

func (m *Multiplier) describe() string {
	if m == nil {
		return "-"
	}
	owner := ""
	if m.Of == OfResource {
		owner = "resource "
	}
	return fmt.Sprintf("%s%s (%s)", owner, name(m.Key), terminal.Count(m.Values, "value"))
}

func (v Volume) String() string {
	bytes, samples := decimal(v.MiB, 2)+" MiB", terminal.Count(int64(v.Samples), "sample")
	switch {
	case v.Samples == 0:
		return bytes
	case v.MiB == 0:
		return samples
	}
	return bytes + " and " + samples
}

// dollars shows a small amount to a hundredth of a cent, since one series may cost less than a cent.
func dollars(amount float64) string {
	if amount > 0 && amount < 1 {
		return "$" + decimal(amount, 4)
	}
	return "$" + decimal(amount, 2)
}

func decimal(x float64, places int) string {
	scale := int64(math.Pow10(places))
	scaled := int64(math.Round(x * float64(scale)))
	return fmt.Sprintf("%s.%0*d", terminal.Number(scaled/scale), places, scaled%scale)
}
