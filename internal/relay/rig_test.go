package relay

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	colmetricspb "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/otlp"
	"github.com/tsgate/tsgate/internal/prepare/repair"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
)

const (
	seriesPath = "/v3/" + fixture.Name + "/timeSeries"
	// smallHeap is the least that the command gives a relay.
	smallHeap = 24 << 20
)

// A rig is a relay with the command's defaults, between in-memory clients and an
// emulator. It runs on a bubble's clock.
type rig struct {
	*testing.T
	cfg     Config
	service *emulator.Server
	log     *lockedBuffer

	relay        *Relay
	grpcListener *bufconn.Listener
	conn         *grpc.ClientConn
	metrics      monitoringpb.MetricServiceClient
	otlp         colmetricspb.MetricsServiceClient
	http         *http.Client
	stop         func()
	// cut ends the relay's calls to the service.
	cut *atomic.Bool
	// lostBefore has the losses of the relays that have stopped.
	lostBefore []status.RuleLosses
}

func inRig(t *testing.T, cfg Config, test func(r *rig)) {
	inRigWith(t, cfg, validate.Config{Lenient: true}, test)
}

// inStrictRig has a service that enforces every documented limit, and a relay that makes every repair.
func inStrictRig(t *testing.T, cfg Config, test func(r *rig)) {
	cfg.Writer.Repair = repair.IDs[validate.Rule](repair.All())
	inRigWith(t, cfg, validate.Config{}, test)
}

func inRigWith(t *testing.T, cfg Config, serviceRules validate.Config, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, service: emulator.Start(t, emulator.Config{Validate: serviceRules}), log: &lockedBuffer{}}
		cfg.Client, cfg.Memory = r.service.ClientOptions(), cmp.Or(cfg.Memory, 256<<20)
		cfg.OTLP.Mapping, cfg.OTLP.Project = cmp.Or(cfg.OTLP.Mapping, otlp.GoogleCloud), fixture.Project
		w := &cfg.Writer
		w.Validate, w.Logger = validate.Config{Lenient: true}, slog.New(slog.NewTextHandler(r.log, nil))
		w.SpoolDir, w.MaxSpoolBytes = t.TempDir(), cmp.Or(w.MaxSpoolBytes, 1<<30)
		r.cfg = cfg
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

// start starts a relay on the rig's spool. The one before it must have been stopped.
func (r *rig) start() {
	cfg := r.cfg
	gate, cut := cable()
	cfg.Client, r.cut = append(slices.Clip(cfg.Client), gate), cut
	relay, err := New(r.Context(), cfg)
	require.NoError(r, err)
	grpcListener, httpListener := bufconn.Listen(64<<10), newPipeListener()
	go func() { _ = relay.ServeGRPC(grpcListener) }()
	go func() { _ = relay.ServeREST(httpListener) }()
	r.grpcListener = grpcListener
	conn := r.dial(func(c net.Conn) net.Conn { return c })
	client := &http.Client{Transport: &http.Transport{DialContext: httpListener.dial}}
	r.relay, r.conn, r.http = relay, conn, client
	r.metrics, r.otlp = monitoringpb.NewMetricServiceClient(conn), colmetricspb.NewMetricsServiceClient(conn)
	r.stop = sync.OnceFunc(func() {
		require.NoError(r, relay.Shutdown(8*time.Second))
		require.NoError(r, conn.Close())
		client.CloseIdleConnections()
		time.Sleep(time.Second) // net/http lingers before it closes a connection
	})
}

// dial returns a gRPC client of the relay, whose connection wrap may change.
func (r *rig) dial(wrap func(net.Conn) net.Conn) *grpc.ClientConn {
	listener := r.grpcListener
	conn, err := grpc.NewClient("passthrough:///relay", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithMaxHeaderListSize(8<<10), // as in Java and the C core
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			c, err := listener.DialContext(ctx)
			return wrap(c), err
		}))
	require.NoError(r, err)
	return conn
}

// fail replaces the emulator's faults.
func (r *rig) fail(specs ...string) {
	r.service.ClearFaults()
	for _, spec := range specs {
		fault, err := emulator.ParseFault(spec)
		require.NoError(r, err)
		require.NoError(r, r.service.AddFault(fault))
	}
}

// stored waits out the longest backoff, and returns how many points the emulator holds.
func (r *rig) stored() int {
	time.Sleep(2 * time.Minute)
	return r.service.Stats().Stored
}

func (r *rig) write(series ...*monitoringpb.TimeSeries) error {
	ctx, cancel := context.WithTimeout(r.Context(), 12*time.Second)
	defer cancel()
	_, err := r.metrics.CreateTimeSeries(ctx, fixture.Request(series...))
	return err
}

type response struct {
	code   int
	header http.Header
	body   string
}

// do makes an HTTP request. The headers are names and values in turn.
func (r *rig) do(method, path string, body io.Reader, headers ...string) response {
	req, err := http.NewRequestWithContext(r.Context(), method, "http://localhost"+path, body)
	require.NoError(r, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.http.Do(req)
	require.NoError(r, err)
	defer resp.Body.Close() //nolint:errcheck // it has been read
	text, err := io.ReadAll(resp.Body)
	require.NoError(r, err)
	return response{resp.StatusCode, resp.Header, string(text)}
}

func (r *rig) get(path string, headers ...string) response {
	return r.do(http.MethodGet, path, nil, headers...)
}

func (r *rig) postJSON(path string, m proto.Message, headers ...string) response {
	text, err := protojson.Marshal(m)
	require.NoError(r, err)
	return r.do(http.MethodPost, path, bytes.NewReader(text), append(headers, "Content-Type", "application/json")...)
}

// A pipeListener is for HTTP. A deadline of a bufconn can fire after it has been cleared,
// and net/http sets and clears one in every request.
type pipeListener struct {
	conns  chan net.Conn
	open   context.Context
	cancel context.CancelFunc
}

func newPipeListener() *pipeListener {
	open, cancel := context.WithCancel(context.Background())
	return &pipeListener{make(chan net.Conn), open, cancel}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	l.conns <- server
	return client, nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { l.cancel(); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func attributes(keysAndValues ...string) (all []*commonpb.KeyValue) {
	for i := 0; i < len(keysAndValues); i += 2 {
		value := &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: keysAndValues[i+1]}}
		all = append(all, &commonpb.KeyValue{Key: keysAndValues[i], Value: value})
	}
	return all
}

func dataPoint(start, end time.Time, value int64, keysAndValues ...string) *metricspb.NumberDataPoint {
	return &metricspb.NumberDataPoint{
		StartTimeUnixNano: uint64(start.UnixNano()), TimeUnixNano: uint64(end.UnixNano()),
		Value: &metricspb.NumberDataPoint_AsInt{AsInt: value}, Attributes: attributes(keysAndValues...),
	}
}

const (
	delta      = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	cumulative = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE
)

// orders returns an export of one counter from the service "till".
func orders(temporality metricspb.AggregationTemporality, points ...*metricspb.NumberDataPoint) *colmetricspb.ExportMetricsServiceRequest {
	sum := &metricspb.Sum{AggregationTemporality: temporality, IsMonotonic: true, DataPoints: points}
	return &colmetricspb.ExportMetricsServiceRequest{ResourceMetrics: []*metricspb.ResourceMetrics{{
		Resource: &resourcepb.Resource{Attributes: attributes("service.name", "till")},
		ScopeMetrics: []*metricspb.ScopeMetrics{{Metrics: []*metricspb.Metric{{
			Name: "orders", Unit: "{order}", Description: "Orders taken.", Data: &metricspb.Metric_Sum{Sum: sum},
		}}}},
	}}}
}

// withAttributes adds to the attributes of an export's resource.
func withAttributes(export *colmetricspb.ExportMetricsServiceRequest, keysAndValues ...string) *colmetricspb.ExportMetricsServiceRequest {
	resource := export.ResourceMetrics[0].Resource
	resource.Attributes = append(resource.Attributes, attributes(keysAndValues...)...)
	return export
}

// export requires that the relay takes all of an export.
func (r *rig) export(export *colmetricspb.ExportMetricsServiceRequest) {
	resp, err := r.otlp.Export(r.Context(), export)
	require.NoError(r, err)
	require.Nil(r, resp.GetPartialSuccess())
}

// total adds up the stored counters over their resets, as a query does.
func (r *rig) total() int64 { return int64(r.service.Total(ordersType)) }

// direct returns a client of the emulator itself.
func (r *rig) direct() *monitoring.MetricClient {
	client, err := monitoring.NewMetricClient(r.Context(), r.service.ClientOptions()...)
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, client.Close()) })
	return client
}
