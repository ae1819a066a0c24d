package emulator_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

// play sends a request a second, and gives "." for each success and the first letter
// of each error's code.
func (r *rig) play(requests int) string {
	var outcomes []byte
	for i := range requests {
		outcome := byte('.')
		if err := r.write(fixture.Gauge(i, now, 1)); err != nil {
			outcome = status.Code(err).String()[0]
		}
		outcomes = append(outcomes, outcome)
		time.Sleep(time.Second)
	}
	return string(outcomes)
}

func TestSchedules(t *testing.T) {
	for want, specs := range map[string][]string{
		"UUUU":       {"unavailable"},
		"UU..":       {"unavailable,count=2"},
		"....U....U": {"unavailable,every=5"},
		"...U.U....": {"unavailable,skip=2,every=2,count=2"},
		".RR..":      {"request-quota,skip=1,for=2s"},
		"UU...UU...": {"unavailable,for=2s,period=5s"},
		"UUI.":       {"unavailable,count=2", "internal,count=1"},
		"...":        {"unavailable,project=another", "internal,metric=custom.googleapis.com/other", "aborted,method=CreateServiceTimeSeries"},
		"PP":         {"permission-denied,project=" + fixture.Project},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := startWith(t, specs...)
			assert.Equal(t, want, r.play(len(want)), specs)
			assert.Empty(t, r.Findings())
		})
	}
}

func TestRateIsSeeded(t *testing.T) {
	run := func(seed uint64) (outcomes string) {
		synctest.Test(t, func(t *testing.T) {
			r := start(t, emulator.Config{Seed: seed, Faults: []emulator.Fault{{Code: codes.Unavailable, Rate: 0.25}}})
			outcomes = r.play(200)
			assert.InDelta(t, 50, r.Stats().FaultsApplied, 20)
		})
		return outcomes
	}
	first := run(1)
	assert.Equal(t, first, run(1))
	assert.NotEqual(t, first, run(2))
}

func TestAddClearAndAdvance(t *testing.T) {
	r := start(t, emulator.Config{})
	require.NoError(t, r.AddFault(emulator.Fault{Code: codes.Internal, For: time.Hour}))
	require.Error(t, r.write(fixture.Gauge(1, now, 1)))
	r.Advance(time.Hour)
	require.NoError(t, r.write(fixture.Gauge(1, now, 1)))

	require.NoError(t, r.AddFault(emulator.Fault{Code: codes.Internal}))
	r.ClearFaults()
	require.NoError(t, r.write(fixture.Gauge(2, now, 1)))
	assert.ErrorContains(t, r.AddFault(emulator.Fault{Rule: "label-count"}), "not an error that can be injected")
}

func TestEachServerErrorReadsBackAsItsRule(t *testing.T) {
	tests := []struct {
		spec    string
		code    codes.Code
		rule    string
		partial bool
	}{
		{"request-quota", codes.ResourceExhausted, "request-quota", false},
		{"point-late", codes.FailedPrecondition, "point-late", true},
		{"metric-unknown", codes.InvalidArgument, "metric-unknown", true},
		{"unauthenticated", codes.Unauthenticated, "unauthenticated", false},
		{"permission-denied", codes.PermissionDenied, "permission-denied", false},
		{"access-scope", codes.PermissionDenied, "access-scope", false},
		{"billing-disabled", codes.PermissionDenied, "billing-disabled", false},
		{"api-disabled", codes.PermissionDenied, "api-disabled", false},
		{"project-not-found", codes.NotFound, "project-not-found", false},
		{"url-not-found", codes.NotFound, "url-not-found", false},
		{"list-filter,method=CreateTimeSeries", codes.InvalidArgument, "list-filter", false},
		{"list-interval,method=CreateTimeSeries", codes.InvalidArgument, "list-interval", false},
		{"service-transient", codes.Unavailable, "service-transient", false},
		{"unclassified", codes.Unknown, "unclassified", false},
		{"series-cardinality", codes.ResourceExhausted, "series-cardinality", true},
		{"descriptor-quota", codes.ResourceExhausted, "descriptor-quota", false},
		{"descriptor-rate", codes.ResourceExhausted, "descriptor-rate", true},
		{"metric-domain-reserved", codes.PermissionDenied, "metric-domain-reserved", false},
		{"resource-location,not-found", codes.NotFound, "resource-location", true},
		{"internal", codes.Internal, "service-transient", false},
		{"DEADLINE_EXCEEDED", codes.DeadlineExceeded, "service-transient", false},
		{"aborted", codes.Aborted, "service-transient", false},
		{"resource-exhausted,message=Your Metric Ingestion quota has been exhausted", codes.ResourceExhausted, "request-quota", false},
	}
	var covered []string
	for _, test := range tests {
		r := startWith(t, test.spec)
		got := r.refusal(fixture.Gauges(2, now)...)
		assert.Equal(t, test.code, got.Code, test.spec)
		assert.Equal(t, test.partial, got.Partial, test.spec)
		assert.Contains(t, named(got), test.rule, got.Message)
		assert.Equal(t, emulator.Stats{Requests: 1, Points: 2, Faulted: 2, Lost: 2, FaultsApplied: 1}, r.Stats(), test.spec)
		covered = append(covered, test.rule)
	}
	for _, r := range rule.All() {
		if r.Judge == rule.Server {
			assert.Contains(t, covered, string(r.ID))
		}
	}
}

func TestPartialFaultLeavesNoTraceOfWhatItFails(t *testing.T) {
	r, all := startWith(t, "internal,fraction=0.3,count=1,retry-after=2s"), fixture.Gauges(10, now)
	got := r.refusal(all...)
	failed := named(got)["service-transient"]
	require.Len(t, failed, 3)
	assert.Equal(t, 7, got.Summary.Written)
	assert.Equal(t, 2*time.Second, got.RetryAfter)
	assert.Len(t, r.values(), 7)

	require.NoError(t, r.write(all[failed[0]], all[failed[1]], all[failed[2]]))
	assert.Len(t, r.values(), 10)
	assert.Empty(t, r.Findings())
}

func TestALoneSeriesOutlastsAFraction(t *testing.T) {
	r := startWith(t, "internal,fraction=0.5")
	for i := range 40 {
		_ = r.write(fixture.Gauge(i, now, 1))
	}
	assert.InDelta(t, 20, r.Stats().Accepted, 12)
}

func TestFaultOnOneMetric(t *testing.T) {
	r := startWith(t, "metric-unknown,metric=custom.googleapis.com/shop/total")
	got := r.refusal(fixture.Gauge(0, now, 0), fixture.Counter(1, ago(9), now, 1))
	assert.Equal(t, map[string][]int{"metric-unknown": {1}}, named(got))
	assert.Contains(t, got.Message, "Unknown metric: custom.googleapis.com/shop/total")
	assert.Equal(t, map[string][]int64{"0": {0}}, r.values())
}

func TestFaultsKeepRealRefusals(t *testing.T) {
	for spec, stored := range map[string]int{"internal,fraction=1": 1, "internal,fraction=1,after-commit": 3, "internal,after-commit": 3} {
		r := startWith(t, spec+",skip=1")
		require.NoError(t, r.write(fixture.Gauge(9, now, 0)))
		got := r.refusal(
			fixture.Gauge(0, now, 0), fixture.Gauge(1, now.Add(time.Hour), 0), fixture.Gauge(9, ago(60), 0),
			fixture.Gauge(0, now, 0), fixture.Gauge(4, now, 0))
		assert.Equal(t, map[string][]int{"service-transient": {0, 4}, "point-future": {1}, "point-order": {2}, "series-duplicate": {3}}, named(got), spec)
		assert.Equal(t, codes.Internal, got.Code)
		assert.Equal(t, []validate.Rule{"point-future", "point-order", "series-duplicate"}, r.rules(), spec)
		assert.Equal(t, stored, r.Stats().Stored, spec)

		foreign := fixture.Gauge(5, now, 0)
		foreign.Resource.Labels["project_id"] = "another"
		assert.Equal(t, map[string][]int{"resource-project": nil}, named(r.refusal(fixture.Gauge(6, now, 0), foreign)), spec)
		assert.Equal(t, stored, r.Stats().Stored, spec)
	}
}

func TestVagueReplies(t *testing.T) {
	t.Run("over-naming", func(t *testing.T) {
		r := startWith(t, "internal,fraction=0.25,over-name")
		got := r.refusal(fixture.Gauges(4, now)...)
		assert.Equal(t, map[string][]int{"service-transient": {0, 1, 2, 3}}, named(got))
		assert.Equal(t, 1, got.Summary.Failed())
		assert.Len(t, r.values(), 3)
	})
	t.Run("over-naming a real storage error", func(t *testing.T) {
		r := startWith(t, "over-name")
		require.NoError(t, r.write(fixture.Gauge(1, now, 1)))
		got := r.refusal(append(fixture.Gauges(3, ago(60)), fixture.Gauge(3, now.Add(time.Hour), 1))...)
		assert.Equal(t, map[string][]int{"point-order": {0, 1, 2}, "point-future": {3}}, named(got))
		assert.Equal(t, 2, got.Summary.Failed())
	})
	t.Run("no summary", func(t *testing.T) {
		got := startWith(t, "internal,fraction=0.5,no-summary").refusal(fixture.Gauges(4, now)...)
		assert.Len(t, named(got)["service-transient"], 2)
		assert.Nil(t, got.Summary)
	})
}

func TestDelaysAndDrops(t *testing.T) {
	const deadline = 10 * time.Second
	for spec, want := range map[string]struct {
		code   codes.Code
		took   time.Duration
		stored int
	}{
		"latency=3s":               {codes.OK, 3 * time.Second, 1},
		"latency=3s,unavailable":   {codes.Unavailable, 3 * time.Second, 0},
		"latency=20s":              {codes.DeadlineExceeded, deadline, 0},
		"latency=20s,after-commit": {codes.DeadlineExceeded, deadline, 1},
		"unavailable,after-commit": {codes.Unavailable, 0, 1},
		"hang":                     {codes.DeadlineExceeded, deadline, 0},
		"hang,after-commit":        {codes.DeadlineExceeded, deadline, 1},
		"drop":                     {codes.Unavailable, 0, 0},
		"drop,after-commit":        {codes.Unavailable, 0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, began := startWith(t, spec+",count=1"), time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			got := reply.FromError(r.client.CreateTimeSeries(ctx, fixture.Request(fixture.Gauge(1, now, 1))), 1)
			assert.Equal(t, want.code, got.Code, spec)
			assert.Equal(t, want.took, time.Since(began), spec)
			time.Sleep(time.Minute)
			assert.Equal(t, want.stored, r.Stats().Stored, spec)
			assert.Equal(t, 1, r.Stats().Points, spec)
			assert.NoError(t, r.write(fixture.Gauge(2, now, 1)), "%s: the client dials again", spec)
		})
	}
}

func TestDropReallyClosesTheConnection(t *testing.T) {
	r := startWith(t, "drop,after-commit,count=1")
	require.Error(t, r.write(fixture.Gauge(1, now, 1)))
	require.Error(t, r.write(fixture.Gauge(1, now, 1)))
	require.Len(t, r.Findings(), 1)
	assert.Contains(t, r.Findings()[0].OtherClient, "connection 1 ")
	assert.Contains(t, r.Findings()[0].Client, "connection 2 ")
}

func TestCloseEndsAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startWith(t, "hang")
		time.AfterFunc(time.Second, func() { assert.NoError(t, r.Close()) })
		assert.Equal(t, codes.Unavailable, status.Code(r.client.CreateServiceTimeSeries(t.Context(), fixture.Request())))
	})
}

func TestFaultsOnOtherMethods(t *testing.T) {
	r := startWith(t, "list-filter", "aborted,method=CreateMetricDescriptor,count=1")
	require.NoError(t, r.write(fixture.Gauge(1, now, 1)))
	_, err := r.list(levels(ago(60), now))
	assert.ErrorContains(t, err, "Field filter had an invalid value")

	req := &monitoringpb.CreateMetricDescriptorRequest{Name: fixture.Name, MetricDescriptor: descriptor("a")}
	_, err = r.client.CreateMetricDescriptor(t.Context(), req)
	assert.Equal(t, codes.Aborted, status.Code(err))
	_, err = r.client.CreateMetricDescriptor(t.Context(), req)
	assert.NoError(t, err)
}

func TestClientsCanAddInterceptors(t *testing.T) {
	var methods []string
	r := start(t, emulator.Config{})
	client := r.connect(option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, req, resp any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			methods = append(methods, method)
			return invoke(ctx, method, req, resp, cc, opts...)
		})))
	require.NoError(t, client.CreateTimeSeries(t.Context(), fixture.Request(fixture.Gauge(1, now, 1))))
	assert.Equal(t, []string{"/google.monitoring.v3.MetricService/CreateTimeSeries"}, methods)
}

func TestBubblesLeaveNothingBehind(t *testing.T) {
	for i := range 100 {
		synctest.Test(t, func(t *testing.T) {
			if r := start(t, emulator.Config{}); i%2 == 0 {
				require.NoError(t, r.write(fixture.Gauge(1, now, 1)))
			}
		})
	}
}
