package server_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const maxBytes = 4000

// A rig is a server on loopback that keeps what its methods and hooks are given.
type rig struct {
	monitoringpb.UnimplementedMetricServiceServer
	t         *testing.T
	server    *server.Server
	listeners *server.Listeners
	clientTLS *tls.Config
	client    *http.Client

	mu       sync.Mutex
	requests []proto.Message
	refusals []string
}

func (r *rig) keep(m proto.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, m)
}

func (r *rig) refuse(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusals = append(r.refusals, what)
}

// take returns what has been kept since the last call.
func (r *rig) take() (requests []proto.Message, refusals []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests, refusals, r.requests, r.refusals = r.requests, r.refusals, nil, nil
	return requests, refusals
}

func (r *rig) CreateTimeSeries(_ context.Context, req *monitoringpb.CreateTimeSeriesRequest) (*emptypb.Empty, error) {
	r.keep(req)
	return &emptypb.Empty{}, nil
}

func start(t *testing.T, cfg server.Config) *rig { return startTLS(t, cfg, nil, nil) }

func startTLS(t *testing.T, cfg server.Config, certificate func() *tls.Certificate, clientTLS *tls.Config) *rig {
	t.Helper()
	r := &rig{t: t, clientTLS: clientTLS, client: &http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS.Clone(), ForceAttemptHTTP2: true}}}
	cfg.Name, cfg.Metrics, cfg.MaxRequestBytes = "relay", r, maxBytes
	cfg.Refused = func(_ context.Context, _ string, id rule.ID, _ string) { r.refuse(string(id)) }
	cfg.OtherSignal = func(_ context.Context, signal string) { r.refuse(signal) }
	if cfg.Export == nil {
		cfg.Export = func(_ context.Context, req *colmetricspb.ExportMetricsServiceRequest) (*colmetricspb.ExportMetricsServiceResponse, error) {
			r.keep(req)
			return partialSuccess, nil
		}
	}
	var err error
	r.listeners, err = server.Listen("127.0.0.1:0", "127.0.0.1:0", certificate)
	require.NoError(t, err)
	r.server = server.New(cfg)
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, r.server.ServeGRPC(r.listeners.GRPC)) })
	serving.Go(func() { assert.NoError(t, r.server.ServeREST(r.listeners.HTTP)) })
	t.Cleanup(func() {
		r.client.CloseIdleConnections()
		r.server.Close()
		serving.Wait()
	})
	return r
}

func (r *rig) dial(addr string) *grpc.ClientConn {
	creds := insecure.NewCredentials()
	if r.clientTLS != nil {
		creds = credentials.NewTLS(r.clientTLS)
	}
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() }) // the test may have closed it
	return conn
}

func (r *rig) grpc() *grpc.ClientConn { return r.dial(r.listeners.GRPC.Addr().String()) }

type answer struct {
	code   int
	header http.Header
	body   string
}

// post sends a request. Headers come in pairs of name and value.
func (r *rig) post(path, body string, headers ...string) answer {
	r.t.Helper()
	_, url, _ := strings.Cut(r.listeners.Env()[1], "=")
	req, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, url+path, strings.NewReader(body))
	require.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.client.Do(req)
	require.NoError(r.t, err)
	defer func() { assert.NoError(r.t, resp.Body.Close()) }()
	text, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return answer{resp.StatusCode, resp.Header, string(text)}
}

func gzipped(t *testing.T, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return b.String()
}
