package ratelimit_test

import (
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/ratelimit"
)

// The second point at 6s is a retry. The point an hour ahead does not block the next.
func ExampleSpacing() {
	spacing, err := ratelimit.NewSpacing(ratelimit.SpacingConfig{})
	if err != nil {
		panic(err)
	}
	start := time.Now()
	for _, after := range []time.Duration{0, 3 * time.Second, 6 * time.Second, 6 * time.Second, time.Hour, 12 * time.Second} {
		fmt.Println(after, spacing.Admit("projects/demo-project", &monitoringpb.TimeSeries{
			Metric: &metric.Metric{Type: "custom.googleapis.com/depth"},
			Points: []*monitoringpb.Point{{Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(start.Add(after))}}},
		}))
	}
	// Output:
	// 0s true
	// 3s false
	// 6s true
	// 6s true
	// 1h0m0s false
	// 12s true
}

func ExampleQuota_Reserve() {
	quota, err := ratelimit.NewQuota(ratelimit.QuotaConfig{RequestsPerMinute: 1})
	if err != nil {
		panic(err)
	}
	fmt.Println(quota.Reserve("demo-project"))
	fmt.Println(quota.Reserve("demo-project") > 0)
	// Output:
	// 0s
	// true
}
