package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/genproto/googleapis/api/monitoredres"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/cli/connect"
)

const (
	project = "demo-project"
	// Each program reports that many times, as often as the service allows.
	reports, interval = 3, 5 * time.Second

	gaugeType      = "custom.googleapis.com/queue/length"
	gauges, outage = 100, 7 * time.Second

	counterType              = "custom.googleapis.com/orders"
	workers, ordersPerReport = 4, 100
)

type scenario struct {
	name, story string
	// unit is what play and stored count.
	unit string
	// play writes to endpoint, and returns how much it sent.
	play   func(ctx context.Context, service *emulator.Server, endpoint string) (int64, error)
	stored func(service *emulator.Server) int64
}

var scenarios = []scenario{{
	name:  "An outage",
	story: fmt.Sprintf("a program reports %d gauges %d times, %v apart. The service is down for the first %v.", gauges, reports, interval, outage),
	unit:  "points", play: playOutage,
	stored: func(service *emulator.Server) (points int64) {
		for _, ts := range service.Series(project) {
			points += int64(len(ts.GetPoints()))
		}
		return points
	},
}, {
	name:  "Four workers",
	story: fmt.Sprintf("they start 1s apart. Each counts %d orders, and reports its own count to the same series.", reports*ordersPerReport),
	unit:  "orders", play: playWorkers,
	stored: func(service *emulator.Server) int64 { return int64(service.Total(counterType)) },
}}

func playOutage(ctx context.Context, service *emulator.Server, endpoint string) (sent int64, err error) {
	fault, err := emulator.ParseFault("unavailable,for=" + outage.String())
	if err != nil {
		return 0, err
	}
	if err := service.AddFault(fault); err != nil {
		return 0, err
	}
	err = report(ctx, endpoint, time.Now(), func(end time.Time) (all []*monitoringpb.TimeSeries) {
		for queue := range gauges {
			ts := series(gaugeType, metric.MetricDescriptor_GAUGE, end, end, int64(queue))
			ts.Metric.Labels = map[string]string{"queue": strconv.Itoa(queue)}
			all = append(all, ts)
			sent++
		}
		return all
	})
	return sent, err
}

func playWorkers(ctx context.Context, _ *emulator.Server, endpoint string) (int64, error) {
	var total atomic.Int64
	var group errgroup.Group
	for worker := range workers {
		start := time.Now().Add(time.Duration(worker) * time.Second)
		var orders int64
		group.Go(func() error {
			return report(ctx, endpoint, start.Add(time.Second), func(end time.Time) []*monitoringpb.TimeSeries {
				orders += ordersPerReport
				total.Add(ordersPerReport)
				return []*monitoringpb.TimeSeries{series(counterType, metric.MetricDescriptor_CUMULATIVE, start, end, orders)}
			})
		})
	}
	err := group.Wait()
	return total.Load(), err
}

// report is one program with a client of its own. It writes what collect returns at each interval.
func report(ctx context.Context, endpoint string, first time.Time, collect func(end time.Time) []*monitoringpb.TimeSeries) error {
	client, err := monitoring.NewMetricClient(ctx, connect.Target{Endpoint: endpoint, Insecure: true}.Options(nil)...)
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // every call has ended
	for i := range reports {
		end := first.Add(time.Duration(i) * interval)
		if err := gax.Sleep(ctx, time.Until(end)); err != nil {
			return err
		}
		// Like Google's exporters by default, the program goes on after a failed write.
		_ = client.CreateTimeSeries(ctx, &monitoringpb.CreateTimeSeriesRequest{Name: "projects/" + project, TimeSeries: collect(end)})
	}
	return nil
}

func series(metricType string, kind metric.MetricDescriptor_MetricKind, start, end time.Time, value int64) *monitoringpb.TimeSeries {
	return &monitoringpb.TimeSeries{
		Metric: &metric.Metric{Type: metricType}, Resource: &monitoredres.MonitoredResource{Type: "global"}, MetricKind: kind,
		Points: []*monitoringpb.Point{{
			Interval: &monitoringpb.TimeInterval{StartTime: timestamppb.New(start), EndTime: timestamppb.New(end)},
			Value:    &monitoringpb.TypedValue{Value: &monitoringpb.TypedValue_Int64Value{Int64Value: value}},
		}},
	}
}
