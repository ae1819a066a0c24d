package relay

import (
	"bytes"
	"compress/gzip"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/writer"
)

const exportPath, protobufType = "/v1/metrics", "application/x-protobuf"

func gzipped(t testing.TB, content []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := w.Write(content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.Bytes()
}

func encode(t testing.TB, m proto.Message) []byte {
	encoded, err := proto.Marshal(m)
	require.NoError(t, err)
	return encoded
}

// manyOrders has n series, each of which has counted one order.
func manyOrders(temporality metricspb.AggregationTemporality, n int, via string) *colmetricspb.ExportMetricsServiceRequest {
	points := make([]*metricspb.NumberDataPoint, n)
	for i := range points {
		points[i] = dataPoint(time.Now().Add(-time.Second), time.Now(), 1, "id", strconv.Itoa(i), "via", via)
	}
	return orders(temporality, points...)
}

func TestExportsOfEveryFormAndSize(t *testing.T) {
	for _, n := range []int{1, 1200} {
		inRig(t, Config{Memory: smallHeap}, func(r *rig) {
			r.export(manyOrders(cumulative, n, "grpc"))
			assert.Equal(r, "{}", r.postJSON(exportPath, manyOrders(delta, n, "json")).body)
			zipped := bytes.NewReader(gzipped(r, encode(r, manyOrders(cumulative, n, "gzip"))))
			resp := r.do(http.MethodPost, exportPath, zipped, "Content-Type", protobufType, "Content-Encoding", "gzip")
			assert.Equal(r, []any{http.StatusOK, protobufType}, []any{resp.code, resp.header.Get("Content-Type")})
			assert.Equal(r, 3*n, r.stored())
		})
	}
}

func TestUnitAndDescriptionReachTheDescriptor(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		r.export(manyOrders(cumulative, 1, "grpc"))
		r.stored()
		name := fixture.Name + descriptorsPath + "workload.googleapis.com/orders"
		descriptor, err := r.metrics.GetMetricDescriptor(r.Context(), &monitoringpb.GetMetricDescriptorRequest{Name: name})
		require.NoError(r, err)
		assert.Equal(r, []string{"{order}", "Orders taken."}, []string{descriptor.GetUnit(), descriptor.GetDescription()})
	})
}

func TestBadDataPointsGetAPartialSuccess(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		start, now := time.Now().Add(-100*time.Hour), time.Now()
		noValue := dataPoint(start, now, 0, "id", "no value")
		noValue.Value = nil
		resp, err := r.otlp.Export(r.Context(), orders(cumulative,
			dataPoint(start, now, 1, "id", "good"), dataPoint(start, now.Add(-50*time.Hour), 1, "id", "old"), noValue))
		require.NoError(r, err)
		assert.EqualValues(r, 2, resp.GetPartialSuccess().GetRejectedDataPoints())
		assert.Contains(r, resp.GetPartialSuccess().GetErrorMessage(), "point-past (1 rejected)")
		assert.Equal(r, 1, r.stored())

		s := r.relay.Snapshot()
		assert.Equal(r, []int64{3, 1, 2, 2}, []int64{s.Points, s.Written, s.Rejected, s.Lost})
		for _, losses := range s.Losses {
			assert.Equal(r, "till", losses.Examples[0].Client)
		}
	})
}

func TestInvalidUTF8CostsNoPoint(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		body := bytes.Replace(encode(r, manyOrders(cumulative, 2, "caf?")), []byte("caf?"), []byte("caf\xe9"), 1)
		assert.Equal(r, http.StatusOK, r.do(http.MethodPost, exportPath, bytes.NewReader(body), "Content-Type", protobufType).code)
		assert.Equal(r, 2, r.stored())
	})
}

func TestOtherSignalsAreRefusedAndLoggedOnce(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		for range 3 {
			assert.Contains(r, r.postJSON("/v1/traces", &emptypb.Empty{}).body, "takes only metrics")
			err := r.conn.Invoke(r.Context(), "/opentelemetry.proto.collector.logs.v1.LogsService/Export", &emptypb.Empty{}, &emptypb.Empty{})
			assert.Equal(r, codes.Unimplemented, status.Code(err))
			time.Sleep(time.Hour)
		}
		assert.Equal(r, 1, strings.Count(r.log.String(), "OTLP traces are refused"))
		assert.Equal(r, 1, strings.Count(r.log.String(), "OTLP logs are refused"))
	})
}

// A till counts 3 orders in each interval.
type till struct {
	temporality metricspb.AggregationTemporality
	start, last time.Time
	total       int64
}

func newTill(temporality metricspb.AggregationTemporality) *till {
	return &till{temporality: temporality, start: time.Now(), last: time.Now()}
}

// after waits, and returns the next export.
func (c *till) after(interval time.Duration) *colmetricspb.ExportMetricsServiceRequest {
	time.Sleep(interval)
	c.total += 3
	point := dataPoint(c.start, time.Now(), c.total)
	if c.temporality == delta {
		point = dataPoint(c.last, time.Now(), 3)
	}
	c.last = time.Now()
	return orders(c.temporality, point)
}

func TestNoCountIsLost(t *testing.T) {
	for name, events := range map[string]func(r *rig, c *till){
		"exports every 200 ms": func(r *rig, c *till) {
			for range 100 {
				r.export(c.after(200 * time.Millisecond))
			}
		},
		"a final flush 2 s after an export": func(r *rig, c *till) {
			r.export(c.after(time.Minute))
			r.export(c.after(2 * time.Second))
		},
		"a final flush as an outage ends": func(r *rig, c *till) {
			r.fail("unavailable")
			for range 30 {
				r.export(c.after(10 * time.Second))
			}
			r.export(c.after(2 * time.Second))
			r.fail()
		},
		"a retry after a lost acknowledgement": func(r *rig, c *till) {
			first := c.after(time.Minute)
			r.export(first)
			time.Sleep(5 * time.Second)
			r.export(first)
			r.export(c.after(time.Minute))
		},
		"a retry that later exports have overtaken": func(r *rig, c *till) {
			r.export(c.after(time.Minute))
			late := c.after(time.Minute)
			r.export(c.after(time.Minute))
			time.Sleep(5 * time.Second)
			_, err := r.otlp.Export(r.Context(), late)
			require.NoError(r, err)
		},
		"a restart in an outage": func(r *rig, c *till) {
			r.export(c.after(time.Minute))
			r.fail("unavailable,skip=1")
			r.export(c.after(time.Minute))
			r.export(c.after(time.Second))
			r.stop()
			r.start()
			r.export(c.after(time.Minute))
			r.fail()
		},
		"a restart after a final flush was moved": func(r *rig, c *till) {
			for range 5 {
				r.export(c.after(time.Second))
			}
			r.stop()
			r.start()
			for range 5 {
				r.export(c.after(time.Second))
			}
		},
	} {
		for _, temporality := range []metricspb.AggregationTemporality{cumulative, delta} {
			t.Run(name+"/"+temporality.String(), func(t *testing.T) {
				inRig(t, Config{}, func(r *rig) {
					c := newTill(temporality)
					events(r, c)
					r.stop()
					assert.Equal(r, c.total, r.total())
				})
			})
		}
	}
}

func TestDeltaThatWasRefusedForRoomCountsOnce(t *testing.T) {
	inRig(t, Config{Writer: writer.Config{MaxSpoolBytes: 2 << 10}}, func(r *rig) {
		r.fail("unavailable")
		c := newTill(delta)
		var refused *colmetricspb.ExportMetricsServiceRequest
		for err := error(nil); status.Code(err) != codes.Unavailable; require.Less(r, c.total, int64(1000)) {
			refused = c.after(10 * time.Second)
			_, err = r.otlp.Export(r.Context(), refused)
		}
		assert.Equal(r, "2", r.postJSON(exportPath, refused).header.Get("Retry-After"))
		r.fail()
		r.stored()
		r.export(refused)
		r.stop()
		assert.Equal(r, c.total, r.total())
	})
}

// The deltas are powers of ten, so that each digit of the total says how often one was counted.
func TestDeltaThatIsResentAcrossARestart(t *testing.T) {
	for _, c := range []struct {
		name          string
		before, after []int
		total         int64
	}{
		{"it was the last one stored", []int{0, 1}, []int{1, 2, 3}, 1111},
		{"it was the only one stored", []int{0}, []int{0, 1, 2, 3}, 1111},
		{"a later one was stored too", []int{0, 1, 2}, []int{1, 3}, 1111},
		{"it was never stored, but a later one was", []int{0, 2}, []int{1, 3}, 1111},
		{"a later one arrives first", []int{0, 1}, []int{2, 1, 3}, 1111},
	} {
		t.Run(c.name, func(t *testing.T) {
			inRig(t, Config{}, func(r *rig) {
				began := time.Now().Add(-time.Hour)
				send := func(deltas []int) {
					for _, i := range deltas {
						start := began.Add(time.Duration(i) * time.Minute)
						r.export(orders(delta, dataPoint(start, start.Add(time.Minute), int64(math.Pow10(i)))))
						time.Sleep(10 * time.Second)
					}
					r.stop()
				}
				send(c.before)
				r.start()
				send(c.after)
				assert.Equal(r, c.total, r.total())
			})
		})
	}
}
