package emulator_test

import (
	"context"
	"fmt"
	"log"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/emulator"
)

// In a test, emulator.Start(t, cfg) stands for New and Close.
func Example() {
	srv, err := emulator.New(emulator.Config{Faults: []emulator.Fault{{Code: codes.Unavailable, Count: 1}}})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	client, err := monitoring.NewMetricClient(ctx, srv.ClientOptions()...)
	if err != nil {
		log.Fatal(err)
	}

	end := time.Now()
	for i := range 3 {
		err := client.CreateTimeSeries(ctx, &monitoringpb.CreateTimeSeriesRequest{
			Name: "projects/demo",
			TimeSeries: []*monitoringpb.TimeSeries{{
				Metric: &metric.Metric{Type: "custom.googleapis.com/queue/depth"},
				Points: []*monitoringpb.Point{{
					Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(end.Add(time.Duration(i) * time.Second))},
					Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: int64(i)}},
				}},
			}},
		})
		fmt.Println(status.Code(err))
	}
	fmt.Println("stored:", srv.Series("demo")[0].GetPoints()[0].GetValue().GetInt64Value())
	fmt.Println("found:", srv.Findings()[0].Rule)
	fmt.Println(client.Close(), srv.Close())
	// Output:
	// Unavailable
	// OK
	// FailedPrecondition
	// stored: 1
	// found: sampling-period
	// <nil> <nil>
}

func ExampleParseFault() {
	fault, err := emulator.ParseFault("request-quota,for=2s")
	fmt.Println(fault.Rule, fault.For, err)
	// Output: request-quota 2s <nil>
}
