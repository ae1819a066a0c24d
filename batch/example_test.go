package batch_test

import (
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/batch"
	"github.com/tsgate/tsgate/validate"
)

func queueDepth(queue string, ends ...time.Time) *monitoringpb.TimeSeries {
	ts := &monitoringpb.TimeSeries{Metric: &metric.Metric{Type: "custom.googleapis.com/depth", Labels: map[string]string{"queue": queue}}}
	for _, end := range ends {
		ts.Points = append(ts.Points, &monitoringpb.Point{
			Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(end)},
			Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: 3}},
		})
	}
	return ts
}

func ExampleSplit() {
	now := time.Now()
	plan, err := batch.Split(&monitoringpb.CreateTimeSeriesRequest{
		Name: "projects/demo-project",
		TimeSeries: []*monitoringpb.TimeSeries{
			queueDepth("orders", now, now.Add(-time.Minute), now.Add(time.Second)),
			queueDepth("refunds", now),
		},
	}, batch.Config{})
	if err != nil {
		panic(err)
	}
	for i, round := range plan.Rounds {
		fmt.Printf("round %d: %d series\n", i, len(round[0].TimeSeries))
	}
	for _, loss := range plan.Losses {
		fmt.Printf("point %d of series %d: %s\n", loss.Point, loss.Series, loss.Rule)
	}
	// Output:
	// round 0: 2 series
	// round 1: 1 series
	// point 2 of series 0: sampling-period
}

// Every process computes the same shard, so each series has one writer. With a fourth
// writer, a series either stays where it is or moves to the new one.
func ExampleKey_Shard() {
	for _, queue := range []string{"orders", "refunds", "returns"} {
		key := batch.KeyOf("projects/demo-project", queueDepth(queue))
		fmt.Println(queue, key.Shard(3), key.Shard(4))
	}
	// Output:
	// orders 1 1
	// refunds 0 0
	// returns 1 1
}

// A counter that states no metric_kind is valid only if its metric already exists.
func ExampleSplit_unlistedMetrics() {
	counter := queueDepth("orders", time.Now())
	counter.Points[0].Interval.StartTime = timestamppb.New(time.Now().Add(-time.Hour))
	req := &monitoringpb.CreateTimeSeriesRequest{Name: "projects/demo-project", TimeSeries: []*monitoringpb.TimeSeries{counter}}

	for _, mayExist := range []bool{false, true} {
		plan, err := batch.Split(req, batch.Config{Validate: validate.Config{UnlistedMetrics: mayExist}})
		if err != nil {
			panic(err)
		}
		fmt.Println(mayExist, "loses", len(plan.Losses))
	}
	// Output:
	// false loses 1
	// true loses 0
}
