package writer_test

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/writer"
)

func orders(ends ...time.Time) *monitoringpb.CreateTimeSeriesRequest {
	ts := &monitoringpb.TimeSeries{Metric: &metric.Metric{Type: "custom.googleapis.com/orders"}}
	for _, end := range ends {
		ts.Points = append(ts.Points, &monitoringpb.Point{
			Interval: &monitoringpb.TimeInterval{EndTime: timestamppb.New(end)},
			Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: 7}},
		})
	}
	return &monitoringpb.CreateTimeSeriesRequest{Name: "projects/demo-project", TimeSeries: []*monitoringpb.TimeSeries{ts}}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ExampleWriter() {
	ctx, now := context.Background(), time.Now()
	server := must(emulator.New(emulator.Config{}))
	defer func() { _ = server.Close() }()

	// With no options, the writer would reach Google with Application Default Credentials.
	w := must(writer.New(ctx, writer.Config{Logger: slog.New(slog.DiscardHandler)}, server.ClientOptions()...))
	result := must(w.Write(ctx, orders(now, now.Add(-time.Minute), now.Add(-59*time.Second))))
	report := must(result.Wait(ctx))
	fmt.Println(report.Written, "of", report.Points, "written")
	for _, loss := range report.Losses {
		fmt.Println("point", loss.Point, loss.State, "for", loss.Rule, "and lost data:", loss.LostData())
	}
	fmt.Println(w.Close(ctx))
	// Output:
	// 2 of 3 written
	// point 2 dropped for sampling-period and lost data: false
	// <nil>
}

func ExampleGuard() {
	ctx, now := context.Background(), time.Now()
	server := must(emulator.New(emulator.Config{}))
	defer func() { _ = server.Close() }()

	guard := must(writer.NewGuard(writer.GuardConfig{}))
	client := must(monitoring.NewMetricClient(ctx, append(server.ClientOptions(), guard.ClientOption())...))
	defer func() { _ = client.Close() }()

	// The service alone would refuse two points of one series.
	fmt.Println(client.CreateTimeSeries(ctx, orders(now, now.Add(-time.Minute))), guard.Stats().Written)
	// Output: <nil> 2
}
