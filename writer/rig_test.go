package writer_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/testutil/fixture"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	request    = monitoringpb.CreateTimeSeriesRequest
	timeSeries = monitoringpb.TimeSeries
)

var (
	silent    = slog.New(slog.DiscardHandler)
	noRepairs = []validate.Rule{}
)

// sent is a call as it went out.
type sent struct {
	*request
	method   string
	at       time.Duration
	deadline time.Duration
}

// rig is an emulator behind a tap, which records calls and may answer them itself.
type rig struct {
	*testing.T
	server *emulator.Server
	began  time.Time
	// answer, if it returns an error, stands in for the emulator. Calls count from 0.
	answer func(call int, req *request) error

	mu    sync.Mutex
	calls []sent
}

func newRig(t *testing.T, faults ...emulator.Fault) *rig {
	return &rig{T: t, server: emulator.Start(t, emulator.Config{Faults: faults}), began: time.Now()}
}

func (r *rig) options(first ...option.ClientOption) []option.ClientOption {
	return slices.Concat(r.server.ClientOptions(), first, []option.ClientOption{option.WithGRPCDialOption(grpc.WithChainUnaryInterceptor(r.tap))})
}

// decoded returns the request that the server will see.
func decoded(opaque *request) *request {
	wire, err := proto.Marshal(opaque)
	req := &request{}
	if err != nil || proto.Unmarshal(wire, req) != nil {
		panic("the writer's request does not decode")
	}
	return req
}

func (r *rig) tap(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if opaque, ok := in.(*request); ok {
		req := decoded(opaque)
		deadline, _ := ctx.Deadline()
		r.mu.Lock()
		call := len(r.calls)
		r.calls = append(r.calls, sent{req, method, time.Since(r.began), time.Until(deadline)})
		r.mu.Unlock()
		if r.answer != nil {
			if err := r.answer(call, req); err != nil {
				return err
			}
		}
	}
	return next(ctx, method, in, out, conn, opts...)
}

func (r *rig) sent() []sent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

func (r *rig) sizes() (sizes []int) {
	for _, c := range r.sent() {
		sizes = append(sizes, len(c.TimeSeries))
	}
	return sizes
}

func (r *rig) writer(cfg writer.Config) *writer.Writer {
	r.Helper()
	if cfg.Logger == nil {
		cfg.Logger = silent
	}
	w, err := writer.New(r.Context(), cfg, r.options()...)
	require.NoError(r, err)
	r.Cleanup(func() { _ = w.Close(ended()) })
	return w
}

func (r *rig) start(w *writer.Writer, req *request, opts ...writer.WriteOption) *writer.Result {
	r.Helper()
	result, err := w.Write(r.Context(), req, opts...)
	require.NoError(r, err)
	return result
}

func (r *rig) wait(result *writer.Result) writer.Report {
	r.Helper()
	report, err := result.Wait(r.Context())
	require.NoError(r, err)
	require.Zero(r, report.Pending())
	require.Len(r, report.Losses, int(report.Rejected+report.Dropped+report.Unknown))
	return report
}

func (r *rig) write(w *writer.Writer, series ...*timeSeries) writer.Report {
	r.Helper()
	return r.wait(r.start(w, fixture.Request(series...)))
}

// gauge returns a point of series id that ends the given seconds after the test began.
func (r *rig) gauge(id, seconds int) *timeSeries {
	return fixture.Gauge(id, r.began.Add(time.Duration(seconds)*time.Second), int64(seconds))
}

func (r *rig) gauges(n int) []*timeSeries { return fixture.Gauges(n, r.began) }

// values returns what the emulator holds of the project's first series.
func (r *rig) values() (values []int64) {
	for _, p := range r.server.Series(fixture.Project)[0].Points {
		values = append(values, p.Value.GetInt64Value())
	}
	return values
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func idOf(ts *timeSeries) int {
	id, _ := strconv.Atoi(ts.Metric.Labels["id"])
	return id
}

func holds(req *request, id int) bool {
	return slices.ContainsFunc(req.TimeSeries, func(ts *timeSeries) bool { return idOf(ts) == id })
}

func to(project string, series ...*timeSeries) *request {
	return &request{Name: "projects/" + project, TimeSeries: series}
}

func losses(report writer.Report) (all []string) {
	for _, l := range report.Losses {
		all = append(all, fmt.Sprintf("%d %s %s", l.Series, l.State, l.Rule))
	}
	return all
}

var errBareInternal = status.Error(codes.Internal, "Internal error encountered.")

// proxyError is how gRPC words an HTTP error from something that is not a gRPC server.
func proxyError(code int) string {
	return fmt.Sprintf("unexpected HTTP status code received from server: %d (%s)", code, http.StatusText(code))
}
