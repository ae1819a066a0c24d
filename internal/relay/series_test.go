package relay

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

func withBadKey(ts *monitoringpb.TimeSeries) *monitoringpb.TimeSeries {
	ts.Metric.Labels["bad-key"] = "<b>x</b>"
	return ts
}

func TestEveryProtocolWrites(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		now := time.Now()
		require.NoError(r, r.write(fixture.Gauges(1000, now)...))
		_, err := r.metrics.CreateTimeSeries(r.Context(), fixture.Request(fixture.Histogram(0, now.Add(-time.Hour), now)), grpc.UseCompressor(gzip.Name))
		require.NoError(r, err)

		// The path's project is the one that counts.
		req := fixture.Request(fixture.Gauge(-1, now, 1))
		req.Name = "projects/another"
		assert.Equal(r, "{}\n", r.postJSON(seriesPath, req).body)
		assert.Equal(r, 1002, r.stored())
		assert.Equal(r, []string{fixture.Project}, r.service.Projects())
	})
}

func TestServiceWritesUseTheServiceMethod(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.fail("permission-denied,method=CreateTimeSeries")
		builtIn := func(id int) *monitoringpb.CreateTimeSeriesRequest {
			ts := fixture.Gauge(id, time.Now(), 1)
			ts.Metric.Type = "kubernetes.io/container/level"
			return fixture.Request(ts)
		}
		_, err := r.metrics.CreateServiceTimeSeries(r.Context(), builtIn(0))
		require.NoError(r, err)
		assert.Equal(r, http.StatusOK, r.postJSON(seriesPath+":createService", builtIn(1)).code)
		assert.Equal(r, 2, r.stored())
	})
}

func TestBadSeriesGetsTheServicesPartialFailure(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		all := fixture.Gauges(4, time.Now())
		withBadKey(all[1])
		all[3].Points[0].Interval.EndTime.Seconds += 3600
		got := status.Convert(r.write(all...))
		assert.Equal(r, 2, r.stored())

		direct := fixture.Request(all...)
		direct.Name = "projects/direct"
		want := status.Convert(r.direct().CreateTimeSeries(r.Context(), direct))
		assert.Equal(r, codes.InvalidArgument, got.Code())
		assert.Equal(r, want.Details(), got.Details())
		parts := reply.FromError(got.Err(), len(all)).Parts
		require.Len(r, parts, 2)
		assert.Equal(r, []rule.ID{rule.LabelKeyFormat, rule.PointFuture}, []rule.ID{parts[0].Rule, parts[1].Rule})
		assert.Equal(r, [][]int{{1}, {3}}, [][]int{parts[0].Series, parts[1].Series})
	})
}

func TestRequestThatIsWrongAsAWhole(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		ruleOf := func(err error) rule.ID { return reply.FromError(err, 1).Parts[0].Rule }
		assert.Equal(r, rule.RequestEmpty, ruleOf(r.write()))
		_, err := r.metrics.CreateTimeSeries(r.Context(), &monitoringpb.CreateTimeSeriesRequest{Name: "shop", TimeSeries: fixture.Gauges(1, time.Now())})
		assert.Equal(r, rule.RequestName, ruleOf(err))
		assert.Equal(r, http.StatusBadRequest, r.postJSON("/v3/projects/"+strings.Repeat("p", 300)+"/timeSeries", fixture.Request(fixture.Gauge(0, time.Now(), 1))).code)
		assert.Equal(r, http.StatusNotFound, r.do(http.MethodPost, "/v3/projects//timeSeries", nil).code)
	})
}

func TestReplyFitsInAStockClientsHeaders(t *testing.T) {
	for name, c := range map[string]struct {
		series, every, labels int
		value                 string
		example, indexes      bool
	}{
		"many reasons":   {series: 1000, every: 1, labels: 1, value: "x", example: true, indexes: true},
		"a long example": {series: 200, every: 2, labels: 10, value: "é", indexes: true},
		"many indexes":   {series: 2000, every: 2, labels: 1},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, Config{}, func(r *rig) {
				all := fixture.Gauges(c.series, time.Now())
				var bad []int
				for i := 0; i < len(all); i += c.every {
					for label := range c.labels {
						all[i].Metric.Labels["bad-"+strconv.Itoa(i+label)] = strings.Repeat(c.value, 200)
					}
					bad = append(bad, i)
				}
				st := status.Convert(r.write(all...))
				require.Equal(r, codes.InvalidArgument, st.Code(), st.Message())
				got := reply.FromError(st.Err(), len(all))
				assert.Equal(r, len(bad), got.Summary.Failed())
				assert.Equal(r, c.example, strings.Contains(st.Message(), "metric.labels="))
				if c.indexes {
					assert.Equal(r, rule.LabelKeyFormat, got.Parts[0].Rule)
					assert.Equal(r, bad, got.Parts[0].Series)
				}
			})
		})
	}
}

func TestRequestLargerThanMemoryIsWrittenInTimeOrder(t *testing.T) {
	inRig(t, Config{Memory: smallHeap}, func(r *rig) {
		var all []*monitoringpb.TimeSeries
		for age := range 20 {
			all = append(all, fixture.Gauges(100, time.Now().Add(-time.Duration(age)*time.Minute))...)
		}
		withBadKey(all[1234])
		assert.ErrorContains(r, r.write(all...), "timeSeries[1234] ")
		assert.Equal(r, 1999, r.stored())
	})
}

func TestNothingAcknowledgedIsLost(t *testing.T) {
	for _, fault := range []string{"unavailable", "hang", "request-quota", "permission-denied", "unauthenticated"} {
		t.Run(fault, func(t *testing.T) {
			inRig(t, Config{}, func(r *rig) {
				r.fail(fault)
				for minute := range 20 {
					if minute == 10 {
						r.stop()
						assert.EqualValues(r, 50, r.relay.Snapshot().Spooled)
						r.start()
					}
					require.NoError(r, r.write(fixture.Gauges(5, time.Now())...))
					time.Sleep(time.Minute)
				}
				assert.Equal(r, http.StatusOK, r.get("/tsgate/ready").code)
				r.fail()
				assert.Equal(r, 100, r.stored())
			})
		})
	}
}

func TestRetryAfterALostAcknowledgementIsStoredOnce(t *testing.T) {
	for _, faults := range [][]string{nil, {"unavailable,for=1m"}} {
		inRig(t, Config{}, func(r *rig) {
			r.fail(faults...)
			all := fixture.Gauges(10, time.Now())
			require.NoError(r, r.write(all...))
			time.Sleep(5 * time.Second)
			require.NoError(r, r.write(all...))
			assert.Equal(r, 10, r.stored())
			assert.Zero(r, r.relay.Snapshot().Lost)
		})
	}
}

func TestFullSpoolPushesBackAndRecovers(t *testing.T) {
	inRig(t, Config{Writer: writer.Config{MaxSpoolBytes: 64 << 10}}, func(r *rig) {
		r.fail("unavailable")
		acknowledged := 0
		for ; r.write(fixture.Gauges(50, time.Now())...) == nil; time.Sleep(10 * time.Second) {
			acknowledged += 50
			require.Less(r, acknowledged, 10_000)
		}
		assert.Equal(r, http.StatusServiceUnavailable, r.get("/tsgate/ready").code)
		assert.Equal(r, http.StatusOK, r.get("/tsgate/health").code)

		refused := fixture.Request(fixture.Gauges(50, time.Now())...)
		ctx, cancel := context.WithTimeout(r.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := r.metrics.CreateTimeSeries(ctx, refused)
		require.Equal(r, codes.Unavailable, status.Code(err), "the answer comes within the deadline")
		assert.IsType(r, &errdetails.RetryInfo{}, status.Convert(err).Details()[0])
		overHTTP := r.postJSON(seriesPath, refused)
		assert.Equal(r, []any{http.StatusServiceUnavailable, "2"}, []any{overHTTP.code, overHTTP.header.Get("Retry-After")})

		other := fixture.Request(fixture.Gauges(5, time.Now())...)
		other.Name = "projects/other"
		r.fail("unavailable,project=" + fixture.Project)
		_, err = r.metrics.CreateTimeSeries(r.Context(), other)
		require.NoError(r, err, "one stuck project leaves room for another")

		r.fail()
		assert.Equal(r, acknowledged+5, r.stored())
		assert.Equal(r, http.StatusOK, r.get("/tsgate/ready").code)
		require.NoError(r, r.write(refused.TimeSeries...))
		assert.Equal(r, acknowledged+55, r.stored())
		assert.Zero(r, r.relay.Snapshot().Lost)
	})
}

func TestShutdownTakesPointsWhileItDrains(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.fail("unavailable")
		require.NoError(r, r.write(fixture.Gauge(0, time.Now(), 1)))
		began, stopped := time.Now(), make(chan time.Duration)
		go func() {
			assert.NoError(r, r.relay.Shutdown(8*time.Second))
			stopped <- time.Since(began)
		}()
		time.Sleep(6 * time.Second)
		require.NoError(r, r.write(fixture.Gauge(1, time.Now(), 1)))
		assert.LessOrEqual(r, <-stopped, 8*time.Second)
		assert.EqualValues(r, 2, r.relay.Snapshot().Spooled)
	})
}

func TestSmallRequestsInAnOutageHaveOneBoundAcrossRestarts(t *testing.T) {
	inRig(t, Config{Memory: 16 << 20}, func(r *rig) {
		r.fail("unavailable")
		taken := 0
		for run := range 2 {
			for r.write(fixture.Gauge(taken, time.Now(), 1)) == nil {
				taken++
				require.Less(r, taken, 5000)
			}
			assert.InDelta(r, 4096, taken, 1)
			_, err := r.metrics.CreateTimeSeries(r.Context(), &monitoringpb.CreateTimeSeriesRequest{Name: "projects/other" + strconv.Itoa(run), TimeSeries: fixture.Gauges(1, time.Now())})
			require.NoError(r, err, "another project still gets in")
			r.restart()
		}
	})
}
