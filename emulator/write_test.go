package emulator_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/googleapis/gax-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

func TestSeriesReadAsTheServiceGivesThem(t *testing.T) {
	r := start(t, emulator.Config{})
	gauge, histogram := fixture.Gauge(1, now.Add(1500*time.Nanosecond), 7), fixture.Histogram(2, ago(60), now)
	gauge.MetricKind = 0
	require.NoError(t, r.write(gauge, histogram))

	kept := now.Add(time.Microsecond)
	gauge.Points[0] = fixture.Point(kept, kept, fixture.Int(7))
	gauge.MetricKind, gauge.ValueType = metric.MetricDescriptor_GAUGE, metric.MetricDescriptor_INT64
	histogram.ValueType = metric.MetricDescriptor_DISTRIBUTION
	got := r.Series(fixture.Project)
	require.Len(t, got, 2)
	for i, want := range []*monitoringpb.TimeSeries{gauge, histogram} {
		want.Resource.Labels["project_id"] = fixture.Project
		assert.True(t, proto.Equal(want, got[i]), "got %v", got[i])
	}
}

func TestProjectsAreKeptApart(t *testing.T) {
	r := start(t, emulator.Config{})
	require.NoError(t, r.write(fixture.Gauge(1, now, 1)))
	other := &monitoringpb.CreateTimeSeriesRequest{Name: "projects/another", TimeSeries: fixture.Gauges(2, now)}
	require.NoError(t, r.client.CreateTimeSeries(t.Context(), other))

	assert.Equal(t, []string{"another", fixture.Project}, r.Projects())
	assert.Len(t, r.Series("another"), 2)
	assert.Len(t, r.Series(fixture.Project), 1)
}

func TestGoodSeriesOfAFailingRequestAreStored(t *testing.T) {
	r := start(t, emulator.Config{})
	got := r.refusal(fixture.Gauge(0, now, 0), fixture.Gauge(1, now.Add(time.Hour), 1), fixture.Gauge(2, now, 2), fixture.Gauge(0, now, 3))

	assert.Equal(t, map[string][]int{"point-future": {1}, "series-duplicate": {3}}, named(got))
	assert.Equal(t, &reply.Summary{Total: 4, Written: 2, Failures: map[codes.Code]int{codes.InvalidArgument: 2}}, got.Summary)
	assert.Contains(t, got.Message, `One or more TimeSeries could not be written: timeSeries[1] (metric.type="custom.googleapis.com/shop/level"`)
	assert.Equal(t, map[string][]int64{"0": {0}, "2": {2}}, r.values())
	assert.Equal(t, emulator.Stats{Requests: 1, Points: 4, Accepted: 2, Refused: 2, Stored: 2, Series: 2, Errors: 2}, r.Stats())
}

func TestReplyNamesEachOfAFullRequest(t *testing.T) {
	r := start(t, emulator.Config{})
	var series []*monitoringpb.TimeSeries
	for i := range 200 {
		series = append(series, fixture.Gauge(i, now.Add(time.Hour+time.Duration(i)*time.Second), 1))
	}
	assert.Len(t, named(r.refusal(series...))["point-future"], 200)
}

func TestWholeRefusalLeavesNoTrace(t *testing.T) {
	r := start(t, emulator.Config{})
	reserved := fixture.Gauge(1, now, 1)
	reserved.Metric.Type = "compute.googleapis.com/instance/uptime"
	got := r.refusal(fixture.Gauge(0, now, 0), reserved)
	assert.Equal(t, codes.PermissionDenied, got.Code)
	assert.False(t, got.Partial)
	assert.Empty(t, r.values())

	require.NoError(t, r.write(fixture.Gauge(0, now, 0)))
	require.NoError(t, r.client.CreateServiceTimeSeries(t.Context(), fixture.Request(reserved)))
	assert.Equal(t, map[string][]int64{"0": {0}, "1": {1}}, r.values())
}

func TestOverlappingResetErasesTheEarlierPoint(t *testing.T) {
	r := start(t, emulator.Config{})
	require.NoError(t, r.write(fixture.Counter(1, ago(100), ago(80), 1)))
	require.NoError(t, r.write(fixture.Counter(1, ago(100), ago(60), 2)))
	require.NoError(t, r.write(fixture.Counter(1, ago(70), ago(40), 3)))
	require.NoError(t, r.write(fixture.Counter(1, ago(39), ago(20), 4)))

	assert.Equal(t, map[string][]int64{"1": {1, 3, 4}}, r.values())
	assert.Equal(t, []validate.Rule{"interval-overlap"}, r.rules())
	assert.Equal(t, 1, r.Stats().Erased)
}

func TestLenientResendIsStoredOnce(t *testing.T) {
	r := start(t, emulator.Config{Validate: validate.Config{Lenient: true}})
	require.NoError(t, r.write(fixture.Gauge(1, now, 5)))
	require.NoError(t, r.write(fixture.Gauge(1, now, 5)))
	assert.Equal(t, map[string][]int64{"1": {5}}, r.values())
	assert.Equal(t, emulator.Stats{Requests: 2, Points: 2, Accepted: 2, Stored: 1, Resent: 1, Series: 1, Warnings: 1}, r.Stats())
}

func TestDisabledRulesLoseNoPoint(t *testing.T) {
	r := start(t, emulator.Config{Validate: validate.Config{Disable: []validate.Rule{"series-points", "point-order"}}})
	ts := fixture.Gauge(1, ago(10), 2)
	ts.Points = append(ts.Points, fixture.Point(time.Time{}, now, fixture.Int(3)))
	require.NoError(t, r.write(ts))
	require.NoError(t, r.write(fixture.Gauge(1, ago(20), 1)))
	assert.Equal(t, map[string][]int64{"1": {1, 2, 3}}, r.values())
}

func TestCollisionNamesBothClients(t *testing.T) {
	r := start(t, emulator.Config{})
	first, second := r.connect(option.WithUserAgent("replica-a")), r.connect(option.WithUserAgent("replica-b"))
	require.NoError(t, first.CreateTimeSeries(t.Context(), fixture.Request(fixture.Gauge(1, ago(1), 1))))
	require.Error(t, first.CreateTimeSeries(t.Context(), fixture.Request(fixture.Gauge(1, now, 1))))
	require.Error(t, second.CreateTimeSeries(t.Context(), fixture.Request(fixture.Gauge(1, now, 1))))

	found := r.Findings()
	require.Len(t, found, 2)
	assert.Empty(t, found[0].OtherClient)
	assert.Equal(t, found[0].Client, found[1].OtherClient)
	assert.Regexp(t, `came from .*replica-a.*, and this one from .*replica-b`, found[1].Message)
}

func TestSmallQuotas(t *testing.T) {
	t.Run("requests", func(t *testing.T) {
		r := start(t, emulator.Config{RequestsPerMinute: 1})
		require.NoError(t, r.write(fixture.Gauge(1, now, 1)))
		got := r.refusal(fixture.Gauge(2, now, 1))
		assert.Equal(t, codes.ResourceExhausted, got.Code)
		assert.Contains(t, named(got), "request-quota")
		r.Advance(time.Minute)
		require.NoError(t, r.write(fixture.Gauge(2, now, 1)))
		assert.Equal(t, []validate.Rule{"request-quota"}, r.rules())
	})
	t.Run("series", func(t *testing.T) {
		r := start(t, emulator.Config{Validate: validate.Config{Limits: validate.Limits{SeriesPerResource: 2}}})
		got := r.refusal(fixture.Gauges(4, now)...)
		assert.Equal(t, codes.ResourceExhausted, got.Code)
		assert.Equal(t, map[string][]int{"series-cardinality": {2, 3}}, named(got))
	})
	t.Run("descriptors", func(t *testing.T) {
		r := start(t, emulator.Config{Validate: validate.Config{Limits: validate.Limits{CustomDescriptors: 1}}})
		got := r.refusal(fixture.Gauge(1, now, 1), fixture.Counter(1, ago(9), now, 1))
		assert.Equal(t, map[string][]int{"descriptor-quota": nil}, named(got))
		assert.Empty(t, r.values())
	})
}

func TestRetentionEvictsAndNeverRefuses(t *testing.T) {
	r := start(t, emulator.Config{RetainPoints: 3})
	for i := range 5 {
		require.NoError(t, r.write(fixture.Gauge(i/4, ago(100-10*i), int64(i))))
	}
	assert.Equal(t, map[string][]int64{"0": {2, 3}, "1": {4}}, r.values())
	assert.Equal(t, 2, r.Stats().Evicted)

	require.NoError(t, r.write(fixture.Gauges(9, now)[6:]...))
	assert.Equal(t, map[string][]int{"point-order": {0}}, named(r.refusal(fixture.Gauge(0, ago(200), 0))), "the rules outlast the points")
}

func TestFindingsAreBoundedButNoRuleIsLost(t *testing.T) {
	r := start(t, emulator.Config{})
	for range 6 {
		require.Error(t, r.write(fixture.Gauges(200, now.Add(time.Hour))...))
	}
	require.Error(t, r.write())
	assert.Equal(t, 1201, r.Stats().Errors)
	require.Len(t, r.Findings(), 1001)
	assert.EqualValues(t, "request-empty", r.Findings()[1000].Rule)
}

func TestClockAndReset(t *testing.T) {
	r := startWith(t, "unavailable,count=1")
	require.Error(t, r.write(fixture.Gauge(1, now, 1)))
	r.SetTime(now.Add(47 * time.Hour))
	r.Advance(time.Hour)
	assert.Equal(t, now.Add(48*time.Hour), r.Now())
	assert.Contains(t, named(r.refusal(fixture.Gauge(1, now, 1))), "point-past")
	require.NoError(t, r.write(fixture.Gauge(1, r.Now(), 1)))

	r.Reset()
	assert.Equal(t, now, r.Now())
	assert.Zero(t, r.Stats())
	assert.Empty(t, r.Findings())
	assert.Equal(t, codes.Unavailable, status.Code(r.write(fixture.Gauge(1, now, 2))))
	require.NoError(t, r.write(fixture.Gauge(1, now, 2)))
	assert.Equal(t, map[string][]int64{"1": {2}}, r.values())
}

func TestSetClockRunsOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := emulator.Start(t, emulator.Config{})
		srv.SetTime(now)
		time.Sleep(time.Minute)
		assert.Equal(t, now.Add(time.Minute), srv.Now())
	})
}

func TestWaitForPoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, emulator.Config{})
		go func() {
			for i := range 3 {
				time.Sleep(time.Minute)
				assert.NoError(t, r.write(fixture.Gauge(i, now, 1)))
			}
		}()
		began := time.Now()
		require.NoError(t, r.WaitForPoints(t.Context(), 2))
		assert.Equal(t, 2*time.Minute, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		err := r.WaitForPoints(ctx, 4)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "3 of 4 points")

		time.AfterFunc(time.Second, func() { assert.NoError(t, r.Close()) })
		assert.ErrorContains(t, r.WaitForPoints(t.Context(), 4), "closed")
	})
}

// spy is a test whose failures are kept.
type spy struct {
	emulator.TB
	output strings.Builder
}

func (s *spy) Errorf(format string, args ...any) { fmt.Fprintf(&s.output, format, args...) }
func (s *spy) Fatalf(format string, args ...any) { fmt.Fprintf(&s.output, format, args...) }

func TestAssertNothingRefused(t *testing.T) {
	r, test := startWith(t, "internal,count=1"), &spy{TB: t}
	require.Error(t, r.write(fixture.Gauge(1, now, 1)))
	assert.True(t, r.AssertNothingRefused(test), "a fault is not the client's doing")
	assert.Empty(t, test.output.String())

	require.Error(t, r.write(fixture.Gauges(12, now.Add(time.Hour))...))
	assert.False(t, r.AssertNothingRefused(test))
	for _, want := range []string{"request 1, series 9", `shop/level{id="9"}`, "(point-future)", validate.Rule("point-future").Fix(), "and 2 more"} {
		assert.Contains(t, test.output.String(), want)
	}
}

func TestInvalidConfig(t *testing.T) {
	for want, cfg := range map[string]emulator.Config{
		"negative":     {RetainPoints: -1},
		"does nothing": {Faults: []emulator.Fault{{Count: 1}}},
		"no-such-rule": {Validate: validate.Config{Disable: []validate.Rule{"no-such-rule"}}},
	} {
		test := &spy{TB: t}
		emulator.Start(test, cfg)
		assert.Contains(t, test.output.String(), want)
	}
}

func TestConcurrentWritersOverTCPWithGzip(t *testing.T) {
	r := start(t, emulator.Config{})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var serving, writers errgroup.Group
	serving.Go(func() error { return r.ServeGRPC(l) })
	client, err := monitoring.NewMetricClient(t.Context(), option.WithEndpoint(l.Addr().String()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	require.NoError(t, err)

	all := fixture.Gauges(800, now)
	for i := range 8 {
		writers.Go(func() error {
			return client.CreateTimeSeries(t.Context(), fixture.Request(all[100*i:100*i+100]...), gax.WithGRPCOptions(grpc.UseCompressor("gzip")))
		})
	}
	require.NoError(t, writers.Wait())
	assert.Len(t, r.values(), 800)
	require.NoError(t, errors.Join(client.Close(), r.Close(), serving.Wait()))
}

// spoiling is a codec that sends invalid UTF-8, as a client in another language may.
type spoiling struct{}

func (spoiling) Name() string                { return "proto" }
func (spoiling) Unmarshal([]byte, any) error { return nil }
func (spoiling) Marshal(v any) ([]byte, error) {
	b, err := proto.Marshal(v.(proto.Message))
	return bytes.ReplaceAll(b, []byte("till"), []byte("t\xffll")), err
}

func TestWhatGRPCRefusesIsAFinding(t *testing.T) {
	r := start(t, emulator.Config{MaxRequestBytes: 1000})
	assert.Contains(t, named(r.refusal(fixture.Gauges(20, now)...)), "request-size")
	err := r.client.CreateTimeSeries(t.Context(), fixture.Request(fixture.Gauge(1, now, 1)), gax.WithGRPCOptions(grpc.ForceCodec(spoiling{})))
	assert.Contains(t, named(reply.FromError(err, 1)), "invalid-utf8")

	require.NoError(t, r.Close()) // gRPC answers these before the handler returns
	assert.ElementsMatch(t, []validate.Rule{"request-size", "invalid-utf8"}, r.rules())
}
