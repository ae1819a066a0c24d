package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/server"
)

const seriesPath = "/v3/projects/p/timeSeries"

func TestRESTTakesATimeAsSeconds(t *testing.T) {
	r := start(t, server.Config{})
	const body = `{"timeSeries":[{"points":[{"interval":{"startTime":%[1]s, "end_time" : %[1]s},
		"value":{"distributionValue":{"exemplars":[{"timestamp":%[1]s}]}}}]}]}`
	for given, want := range map[string]time.Time{
		`{"seconds": 1778500800}`:            time.Unix(1778500800, 0),
		`{"seconds":"1778500800","nanos":5}`: time.Unix(1778500800, 5),
		`{"seconds":1778500800.123}`:         time.Unix(1778500800, 123e6),
	} {
		a := r.post(seriesPath, fmt.Sprintf(body, given))
		require.Equal(t, http.StatusOK, a.code, a.body)
		requests, _ := r.take()
		point := requests[0].(*monitoringpb.CreateTimeSeriesRequest).GetTimeSeries()[0].GetPoints()[0]
		assert.Equal(t, want.UTC(), point.GetInterval().GetStartTime().AsTime())
		assert.Equal(t, want.UTC(), point.GetInterval().GetEndTime().AsTime())
		assert.Equal(t, want.UTC(), point.GetValue().GetDistributionValue().GetExemplars()[0].GetTimestamp().AsTime())
	}
	for _, given := range []string{`{"second":1}`, `{"seconds":"soon"}`, `{"seconds":1778500800000}`, `{"seconds":1,"nanos":-1}`, `{"seconds":1`} {
		assert.Equal(t, http.StatusBadRequest, r.post(seriesPath, fmt.Sprintf(body, given)).code, given)
	}
	assert.Equal(t, http.StatusBadRequest, r.post(seriesPath, `{"timeSeries":[{"metric":{"labels":{"endTime":{"seconds":1}}}}]}`).code)
}

func TestAdmitRunsForEveryProtocol(t *testing.T) {
	var admitted, released atomic.Int32
	r := start(t, server.Config{Admit: func(ctx context.Context, _ bool) (func(), error) {
		if len(metadata.ValueFromIncomingContext(ctx, "authorization")) == 0 {
			return nil, status.Error(codes.Unauthenticated, "no token")
		}
		admitted.Add(1)
		return func() { released.Add(1) }, nil
	}})
	client := colmetricspb.NewMetricsServiceClient(r.grpc())
	_, err := client.Export(t.Context(), export)
	assert.Equal(t, codes.Unauthenticated, status.Code(err))
	assert.Equal(t, http.StatusUnauthorized, r.post(seriesPath, "{}").code)
	assert.Equal(t, codes.Unauthenticated, r.post("/v1/metrics", "", "Content-Type", protobufType).status(t, protobufType).Code())
	requests, _ := r.take()
	assert.Empty(t, requests)

	_, err = client.Export(metadata.AppendToOutgoingContext(t.Context(), "authorization", "x"), export)
	assert.NoError(t, err)
	assert.Equal(t, http.StatusOK, r.post(seriesPath, "{}", "Authorization", "x").code)
	r.server.Close()
	assert.Equal(t, []int32{2, 2}, []int32{admitted.Load(), released.Load()})
}

func TestAPageOfAnotherOriginCannotExport(t *testing.T) {
	r := start(t, server.Config{})
	assert.Equal(t, http.StatusForbidden, r.post("/v1/metrics", exportJSON, "Content-Type", jsonType, "Origin", "https://shop.example").code)
	requests, _ := r.take()
	assert.Empty(t, requests)
}

func TestALateRequestGetsAnError(t *testing.T) {
	r := start(t, server.Config{ReadTimeout: 500 * time.Millisecond})
	for path, want := range map[string]string{seriesPath: "408 Request Timeout", "/v1/metrics": "504 Gateway Timeout"} {
		conn, err := net.Dial("tcp", r.listeners.HTTP.Addr().String())
		require.NoError(t, err)
		fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{", path)
		reply, _ := io.ReadAll(conn)
		assert.Contains(t, string(reply), want)
		assert.NoError(t, conn.Close())
	}

	stream, err := r.grpc().NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, monitoringpb.MetricService_CreateTimeSeries_FullMethodName)
	require.NoError(t, err)
	assert.ErrorContains(t, stream.RecvMsg(&monitoringpb.TimeSeries{}), "did not arrive in time")
}

func TestTLS(t *testing.T) {
	source := httptest.NewTLSServer(nil) // for its certificate
	source.Close()
	roots := x509.NewCertPool()
	roots.AddCert(source.Certificate())
	var handshakes atomic.Int32
	certificate := func() *tls.Certificate { handshakes.Add(1); return &source.TLS.Certificates[0] }
	r := startTLS(t, server.Config{}, certificate, &tls.Config{RootCAs: roots})

	assert.Equal(t, "TSGATE_HTTP_ENDPOINT=https://"+r.listeners.HTTP.Addr().String(), r.listeners.Env()[1])
	assert.Equal(t, http.StatusOK, r.post(seriesPath, "{}").code)
	for _, l := range []net.Listener{r.listeners.GRPC, r.listeners.HTTP} {
		_, err := colmetricspb.NewMetricsServiceClient(r.dial(l.Addr().String())).Export(t.Context(), export)
		assert.NoError(t, err)
	}
	assert.EqualValues(t, 3, handshakes.Load(), "the certificate is read for each connection")
}

func TestShutdownWaitsForCallsUntilItsDeadline(t *testing.T) {
	for _, want := range []codes.Code{codes.OK, codes.Unavailable} {
		arrived, finish := make(chan struct{}), make(chan struct{})
		r := start(t, server.Config{Export: func(ctx context.Context, _ *colmetricspb.ExportMetricsServiceRequest) (*colmetricspb.ExportMetricsServiceResponse, error) {
			arrived <- struct{}{}
			select {
			case <-finish:
				return partialSuccess, nil
			case <-ctx.Done():
				return nil, status.Error(codes.Unavailable, "closed")
			}
		}})
		var calls sync.WaitGroup
		for _, l := range []net.Listener{r.listeners.GRPC, r.listeners.HTTP} {
			client := colmetricspb.NewMetricsServiceClient(r.dial(l.Addr().String()))
			calls.Go(func() {
				_, err := client.Export(t.Context(), export)
				assert.Equal(t, want, status.Code(err))
			})
			<-arrived
		}
		ctx, cancel := context.WithCancel(t.Context())
		calls.Go(func() { r.server.Shutdown(ctx) })
		require.Eventually(t, func() bool {
			conn, err := net.Dial("tcp", r.listeners.GRPC.Addr().String())
			return err != nil || conn.Close() != nil
		}, time.Minute, time.Millisecond)
		if want == codes.OK {
			close(finish)
		} else {
			cancel()
		}
		calls.Wait()
		cancel()
	}
}
