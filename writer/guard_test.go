package writer_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func (r *rig) guarded(cfg writer.GuardConfig, inner ...option.ClientOption) (*monitoring.MetricClient, *writer.Guard) {
	cfg.Logger = silent
	guard, err := writer.NewGuard(cfg)
	require.NoError(r, err)
	client, err := monitoring.NewMetricClient(r.Context(), r.options(append([]option.ClientOption{guard.ClientOption()}, inner...)...)...)
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, client.Close()) })
	return client, guard
}

func TestGuardSavesWhatTheClientWouldLose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 1}, emulator.Fault{Code: codes.Internal, Fraction: 0.1, Count: 2})
		client, guard := r.guarded(writer.GuardConfig{})
		req := fixture.Request(append(r.gauges(300), r.gauge(0, 10), r.gauge(0, 10))...)
		require.NoError(t, client.CreateTimeSeries(t.Context(), req), "an exact duplicate is no loss")
		assert.Equal(t, writer.Counts{Points: 302, Written: 301, Dropped: 1}, guard.Stats().Counts)
		assert.Equal(t, 301, r.server.Stats().Stored)
		assert.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request()))

		_, err := client.GetMetricDescriptor(t.Context(), &monitoringpb.GetMetricDescriptorRequest{Name: fixture.Name + "/metricDescriptors/custom.googleapis.com/shop/level"})
		assert.NoError(t, err)
	})
}

func TestGuardAnswersInTheCallersIndexes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counter := fixture.Counter(0, time.Now().Add(-time.Hour), time.Now(), 1)
		r := newRig(t, emulator.Fault{Rule: "point-late", MetricType: counter.Metric.Type})
		client, _ := r.guarded(writer.GuardConfig{})
		all := append(r.gauges(250), counter, r.gauge(7, 1), nil)
		all[3].Metric.Labels["name"] = "caf\xe9"

		answer := reply.FromError(client.CreateTimeSeries(t.Context(), fixture.Request(all...)), len(all))
		got := map[rule.ID][]int{}
		for _, part := range answer.Parts {
			got[part.Rule] = part.Series
		}
		assert.Equal(t, map[rule.ID][]int{rule.InvalidUTF8: {3}, rule.PointLate: {250}, rule.SamplingPeriod: {251}, rule.SeriesIncomplete: {252}}, got)
		assert.Equal(t, 249, answer.Summary.Written)
		assert.False(t, reply.Transient(answer.Code), "nothing here is worth the exporter's retry")
	})
}

func TestGuardPassesOnARefusalOfTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		denied := status.New(codes.PermissionDenied, "Permission monitoring.timeSeries.create denied (or the resource may not exist).")
		r.answer = func(int, *request) error { return denied.Err() }
		client, _ := r.guarded(writer.GuardConfig{})
		var carrier interface{ GRPCStatus() *status.Status }
		require.ErrorAs(t, client.CreateTimeSeries(t.Context(), fixture.Request(r.gauges(300)...)), &carrier)
		assert.True(t, proto.Equal(denied.Proto(), carrier.GRPCStatus().Proto()))
	})
}

func TestGuardKeepsToTheCallersDeadline(t *testing.T) {
	for _, c := range []struct {
		fault emulator.Fault
		want  codes.Code
	}{{down, codes.Unavailable}, {hang, codes.DeadlineExceeded}, {emulator.Fault{Rule: "request-quota"}, codes.ResourceExhausted}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, c.fault)
			client, guard := r.guarded(writer.GuardConfig{})
			req := fixture.Request(r.gauge(0, 0), r.gauge(0, 10))
			assert.Equal(t, c.want, status.Code(client.CreateTimeSeries(t.Context(), req)))
			assert.LessOrEqual(t, time.Since(r.began), 12*time.Second, "the client's default")
			assert.Zero(t, guard.Stats().Pending())

			r.server.ClearFaults()
			time.Sleep(time.Minute)
			assert.NoError(t, client.CreateTimeSeries(t.Context(), req), "the exporter's own retry")
			assert.Equal(t, []int64{0, 10}, r.values())
		})
	}
}

func TestGuardStopsWhenTheCallIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, down)
		client, _ := r.guarded(writer.GuardConfig{})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Minute, cancel)
		builtIn := r.gauge(0, 0)
		builtIn.Metric.Type = "spanner.googleapis.com/client/level"
		assert.Error(t, client.CreateServiceTimeSeries(ctx, fixture.Request(builtIn)))
		assert.Equal(t, time.Minute, time.Since(r.began))
	})
}

func TestGuardKeepsEachCallsMetadata(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Code: codes.Unavailable, Count: 2})
		client, _ := r.guarded(writer.GuardConfig{Retry: writer.Retry{Jitter: -1}}, option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				md, _ := metadata.FromOutgoingContext(ctx)
				for _, ts := range decoded(in.(*request)).TimeSeries {
					assert.Equal(t, []string{ts.Metric.Labels["id"]}, md.Get("id"))
				}
				return next(ctx, method, in, out, conn, opts...)
			})))
		errs := make(chan error)
		for _, ts := range r.gauges(2) {
			go func() {
				errs <- client.CreateTimeSeries(metadata.AppendToOutgoingContext(t.Context(), "id", ts.Metric.Labels["id"]), fixture.Request(ts))
			}()
		}
		assert.NoError(t, <-errs)
		assert.NoError(t, <-errs)
	})
}

func TestGuardThatOnlyReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		var found []validate.Rule
		client, _ := r.guarded(writer.GuardConfig{ReportOnly: true, OnFinding: func(f validate.Finding) { found = append(found, f.Rule) }})
		require.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request(r.gauge(0, 0))))
		req := fixture.Request(r.gauge(0, 1), r.gauge(1, 9999))
		assert.Error(t, client.CreateTimeSeries(t.Context(), req))
		assert.Equal(t, []validate.Rule{"sampling-period", "point-future"}, found)
		assert.True(t, proto.Equal(req, r.sent()[1].request))
	})
}

func TestGuardTriesEachCallOnceTheServiceIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, emulator.Fault{Rule: "request-quota", For: 70 * time.Second})
		client, _ := r.guarded(writer.GuardConfig{})
		var calls sync.WaitGroup
		for i := range 60 {
			calls.Go(func() {
				if err := client.CreateTimeSeries(t.Context(), fixture.Request(r.gauge(i, 0))); i >= 35 {
					assert.NoError(t, err, "call %d", i)
				}
			})
			time.Sleep(2 * time.Second)
		}
		calls.Wait()
	})
}
