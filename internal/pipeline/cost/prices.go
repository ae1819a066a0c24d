// Package cost prices metrics. It has the arithmetic that the relay and stats share, and the
// relay's [Meter].
package cost

import (
	"fmt"
	"math"
	"strings"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/dustin/go-humanize"

	"github.com/tsgate/tsgate/internal/rule"
)

// These are Google's US list prices for ingestion. docs/cost.md names the source.
const (
	// PricesDate is a year and a month.
	PricesDate = "2026-10"
	// month is the 730 hours that Google's examples use.
	month = 730 * time.Hour

	mebibyte          = 1 << 20
	scalarBytes       = 8
	distributionBytes = 80
	// A distribution counts as its count and its sum, and then its buckets that are not empty.
	distributionSamples      = 2
	exponentialBucketSamples = 1.0 / 8
	// processShare is how much of the Ops Agent's process metrics is billed.
	processShare = 0.05
)

// A tier is the price of each MiB or sample, from the tier before it up to upTo.
type tier struct{ upTo, dollars float64 }

var (
	mebibyteTiers = []tier{{150, 0}, {100_000, 0.2580}, {250_000, 0.1510}, {math.Inf(1), 0.0610}}
	sampleTiers   = []tier{{50e9, 0.060e-6}, {250e9, 0.048e-6}, {500e9, 0.036e-6}, {math.Inf(1), 0.024e-6}}
)

// A Unit is what a metric is billed by.
type Unit string

// Units.
const (
	ByBytes   Unit = "bytes"
	BySamples Unit = "samples"
	Free      Unit = "free"
)

// A Billing is how one metric is billed.
type Billing struct {
	Unit Unit
	// share is the part of the metric's volume that is billed.
	share float64
}

// BillingOf returns the billing of a metric type.
func BillingOf(metricType string) Billing {
	under := func(prefix string) bool { return strings.HasPrefix(metricType, prefix) }
	switch domain := rule.DomainOf(metricType); {
	case domain == rule.Prometheus:
		return Billing{BySamples, 1}
	case under("agent.googleapis.com/agent/"):
		return Billing{Free, 0}
	case under("agent.googleapis.com/processes/"):
		return Billing{ByBytes, processShare}
	case domain.UserDefined(), under("agent.googleapis.com/"), under("logging.googleapis.com/user/"):
		return Billing{ByBytes, 1}
	}
	return Billing{Free, 0}
}

// Monthly returns the volume of a month at a rate of bytes or samples a second.
func (b Billing) Monthly(perSecond float64) Volume {
	amount := b.share * perSecond * month.Seconds()
	if b.Unit == BySamples {
		return Volume{Samples: amount}
	}
	return Volume{MiB: amount / mebibyte}
}

// Size returns the bytes or samples that a point counts as.
func (b Billing) Size(p *monitoringpb.Point) float64 {
	d := p.GetValue().GetDistributionValue()
	switch {
	case b.Unit == BySamples && d != nil:
		samples, each := float64(distributionSamples), 1.0
		if d.GetBucketOptions().GetExponentialBuckets() != nil {
			each = exponentialBucketSamples
		}
		for _, count := range d.GetBucketCounts() {
			if count != 0 {
				samples += each
			}
		}
		return samples
	case b.Unit == BySamples:
		return 1
	case d != nil:
		return distributionBytes
	}
	return scalarBytes
}

// A Volume is what is ingested in a month.
type Volume struct {
	MiB     float64 `json:"mib"`
	Samples float64 `json:"samples"`
}

// Add adds another volume.
func (v *Volume) Add(other Volume) { v.MiB, v.Samples = v.MiB+other.MiB, v.Samples+other.Samples }

// Bill returns the price of a billing account's whole volume.
func (v Volume) Bill() float64 {
	return tiered(mebibyteTiers, v.MiB) + tiered(sampleTiers, v.Samples)
}

// AtFirstPaidRate returns the price of a part of the volume, once the free MiB are used up.
func (v Volume) AtFirstPaidRate() float64 {
	return v.MiB*mebibyteTiers[1].dollars + v.Samples*sampleTiers[0].dollars
}

// InFirstPaidTier reports whether the volume is too small for any discount.
func (v Volume) InFirstPaidTier() bool {
	return v.MiB <= mebibyteTiers[1].upTo && v.Samples <= sampleTiers[0].upTo
}

func tiered(tiers []tier, amount float64) (dollars float64) {
	from := 0.0
	for _, t := range tiers {
		dollars += max(min(amount, t.upTo)-from, 0) * t.dollars
		from = t.upTo
	}
	return dollars
}

// Rounded drops the noise of floating-point sums.
func Rounded(x float64) float64 { return math.Round(x*1e6) / 1e6 }

// Dollars shows a small amount to a hundredth of a cent, since one series may cost less than a cent.
func Dollars(amount float64) string {
	if amount > 0 && amount < 1 {
		return fmt.Sprintf("$%.4f", amount)
	}
	return "$" + humanize.FormatFloat("#,###.##", amount)
}

// AssumedInterval is the time between a series' points where nothing shows it.
const AssumedInterval = time.Minute
