package validate_test

import (
	"fmt"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/validate"
)

func orders(labels map[string]string, end time.Time) *monitoringpb.CreateTimeSeriesRequest {
	return &monitoringpb.CreateTimeSeriesRequest{
		Name: "projects/demo-project",
		TimeSeries: []*monitoringpb.TimeSeries{{
			Metric: &metric.Metric{Type: "custom.googleapis.com/orders", Labels: labels},
			Points: []*monitoringpb.Point{{
				Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(end)},
				Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: 7}},
			}},
		}},
	}
}

func ExampleValidator_Request() {
	v, err := validate.New(validate.Config{})
	if err != nil {
		panic(err)
	}
	for _, f := range v.Request(orders(map[string]string{"shop-id": "7"}, time.Now())) {
		fmt.Println(f.Severity, f.Rule, f.Series, f.Field)
		fmt.Println(f.Rule.Fix())
	}
	// Output:
	// error label-key-format 0 metric.labels["shop-id"]
	// Rename the key, with `_` in place of other characters.
}

func ExampleHistory_Apply() {
	v, err := validate.New(validate.Config{})
	if err != nil {
		panic(err)
	}
	history, start := v.NewHistory(), time.Now()
	fmt.Println(history.Apply(orders(nil, start)))
	fmt.Println(history.Apply(orders(nil, start.Add(time.Second)))[0].Rule)
	// Output:
	// []
	// sampling-period
}
