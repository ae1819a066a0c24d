package work

import (
	"fmt"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
)

// Missing describes each point of sent that stored lacks. A point counts only with
// its id, kind, times and value intact. Metric types and resources are not compared,
// as each exporter has its own.
func Missing(sent, stored []*monitoringpb.TimeSeries) []string {
	have := map[string]bool{}
	for _, ts := range stored {
		for _, p := range ts.Points {
			have[describe(ts, p)] = true
		}
	}
	var missing []string
	for _, ts := range sent {
		for _, p := range ts.Points {
			if text := describe(ts, p); !have[text] {
				missing = append(missing, text)
			}
		}
	}
	return missing
}

func describe(ts *monitoringpb.TimeSeries, p *monitoringpb.Point) string {
	start, end := p.Interval.StartTime, p.Interval.EndTime
	if start == nil {
		start = end
	}
	// Managed Prometheus stores integers as doubles.
	value := fmt.Sprint(float64(p.Value.GetInt64Value()) + p.Value.GetDoubleValue())
	if d := p.Value.GetDistributionValue(); d != nil {
		value = fmt.Sprint(d.Count, d.Mean, d.BucketOptions.GetExplicitBuckets().GetBounds(), d.BucketCounts)
	}
	return fmt.Sprintf("series %s, %s from %s to %s: %s", id(ts), ts.MetricKind, start.AsTime(), end.AsTime(), value)
}
