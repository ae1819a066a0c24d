package relay

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/testutil/fixture"
)

// rawMessage encodes as the given bytes.
func rawMessage(encoded []byte) *emptypb.Empty {
	m := &emptypb.Empty{}
	m.ProtoReflect().SetUnknown(encoded)
	return m
}

func TestBadBodyGetsAClearError(t *testing.T) {
	inRig(t, Config{Memory: smallHeap}, func(r *rig) {
		huge := make([]byte, boundsFor(smallHeap).intake.Body+1)
		emptySeries := bytes.Repeat([]byte{0x12, 0}, 200_000)
		for _, c := range []struct {
			body    []byte
			options []grpc.CallOption
			code    codes.Code
			text    string
		}{
			{huge, nil, codes.ResourceExhausted, "its body is over"},
			{huge, []grpc.CallOption{grpc.UseCompressor(gzip.Name)}, codes.ResourceExhausted, "its body is over"},
			{emptySeries, nil, codes.ResourceExhausted, "too many series"},
			{[]byte{0x12, 9, 1}, nil, codes.InvalidArgument, "not valid protobuf"},
		} {
			err := r.conn.Invoke(r.Context(), monitoringpb.MetricService_CreateTimeSeries_FullMethodName, rawMessage(c.body), &emptypb.Empty{}, c.options...)
			assert.Equal(r, c.code, status.Code(err), c.text)
			assert.ErrorContains(r, err, c.text)
		}

		for _, path := range []string{seriesPath, exportPath} {
			for _, c := range []struct {
				body     []byte
				encoding string
				code     int
				text     string
			}{
				{gzipped(r, huge), "gzip", http.StatusRequestEntityTooLarge, "its body is over"},
				{[]byte("{}"), "gzip", http.StatusBadRequest, "gzip"},
				{[]byte("{}"), "br", http.StatusBadRequest, "only gzip"},
				{[]byte("{\n\"a\" 1}"), "", http.StatusBadRequest, "line 2"},
				{[]byte(strings.Repeat("[", 1<<20)), "", http.StatusBadRequest, "line 1"},
			} {
				resp := r.do(http.MethodPost, path, bytes.NewReader(c.body), "Content-Type", "application/json", "Content-Encoding", c.encoding)
				assert.Equal(r, c.code, resp.code, c.text)
				assert.Contains(r, resp.body, c.text)
			}
		}
		require.NoError(r, r.write(fixture.Gauges(200, time.Now())...))
	})
}

func TestStalledBodiesCostNoOtherClient(t *testing.T) {
	inRig(t, Config{Memory: smallHeap}, func(r *rig) {
		began := time.Now()
		var slow sync.WaitGroup
		for range 20 {
			slow.Go(func() {
				body, feed := io.Pipe()
				defer time.AfterFunc(time.Minute, func() { _ = feed.Close() }).Reset(0)
				go func() { _, _ = io.WriteString(feed, `{"timeSeries": [`) }()
				assert.Equal(r, http.StatusGatewayTimeout, r.do(http.MethodPost, seriesPath, body).code)
			})
			slow.Go(func() {
				stream, err := r.conn.NewStream(r.Context(), &grpc.StreamDesc{ClientStreams: true}, monitoringpb.MetricService_CreateTimeSeries_FullMethodName)
				if assert.NoError(r, err) {
					assert.Equal(r, codes.DeadlineExceeded, status.Code(stream.RecvMsg(&emptypb.Empty{})))
				}
			})
		}
		time.Sleep(time.Second)
		require.NoError(r, r.write(fixture.Gauges(500, time.Now())...))
		assert.Equal(r, time.Second, time.Since(began))
		slow.Wait()
		assert.LessOrEqual(r, time.Since(began), readTimeout)
	})
}

func TestExportThatStopsArrivingMayBeRetried(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		stalled, feed := io.Pipe()
		defer time.AfterFunc(time.Minute, func() { _ = feed.Close() }).Reset(0)
		go func() { _, _ = io.WriteString(feed, "{") }()
		assert.Equal(r, http.StatusGatewayTimeout, r.do(http.MethodPost, exportPath, stalled, "Content-Type", "application/json").code)

		cutOff := io.MultiReader(strings.NewReader("{"), iotest.ErrReader(io.ErrClosedPipe))
		_, err := r.http.Post("http://localhost"+exportPath, "application/json", cutOff) //nolint:bodyclose // there is no response
		require.Error(r, err)
		synctest.Wait()
		assert.Contains(r, r.get("/metrics").body, `tsgate_requests_refused_total{reason="too-slow"} 2`)
		assert.False(r, r.relay.LostWrite())
	})
}

// A stallingConn sends only its first bytes.
type stallingConn struct {
	net.Conn
	left int
}

func (c *stallingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p[:min(len(p), c.left)])
	c.left -= n
	return len(p), err
}

func TestGRPCMessageThatStallsHalfwayIsEnded(t *testing.T) {
	inRig(t, Config{}, func(r *rig) {
		conn := r.dial(func(c net.Conn) net.Conn { return &stallingConn{c, 100 << 10} })
		defer conn.Close() //nolint:errcheck // the test is over
		began := time.Now()
		_, err := monitoringpb.NewMetricServiceClient(conn).CreateTimeSeries(r.Context(), fixture.Request(fixture.Gauges(2000, began)...))
		assert.Equal(r, codes.DeadlineExceeded, status.Code(err))
		assert.ErrorContains(r, err, "arrives too slowly")
		assert.Equal(r, 5*time.Second, time.Since(began))
	})
}

func TestSlowClientsThatTogetherExceedMemoryTakeTurns(t *testing.T) {
	if testing.Short() {
		t.Skip("sends 3 MB of labels")
	}
	inRig(t, Config{Memory: smallHeap}, func(r *rig) {
		var clients sync.WaitGroup
		for client := range 30 {
			clients.Go(func() {
				all := make([]*monitoringpb.TimeSeries, 100)
				for i := range all {
					all[i] = fixture.Gauge(100*client+i, time.Now(), 1)
					all[i].Metric.Labels["padding"] = strings.Repeat("x", 1000)
				}
				assert.NoError(r, r.write(all...))
			})
		}
		clients.Wait()
		assert.Equal(r, 3000, r.stored())
	})
}
