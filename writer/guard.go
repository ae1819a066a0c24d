package writer

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/tsgate/tsgate/internal/check"
	"github.com/tsgate/tsgate/ratelimit"
	"github.com/tsgate/tsgate/validate"
	"github.com/tsgate/tsgate/writer/internal/scheduler"
)

const (
	createMethod        = "/google.monitoring.v3.MetricService/CreateTimeSeries"
	createServiceMethod = "/google.monitoring.v3.MetricService/CreateServiceTimeSeries"
	// requestsPerCall is the most requests in flight for one intercepted call.
	requestsPerCall = 75
)

// GuardConfig configures a [Guard]. The zero value works. Fields that [Config] has
// too mean the same.
type GuardConfig struct {
	// Validate configures the rules. Its Service is ignored: each call has its method.
	Validate validate.Config
	// Repair has no default: a guard changes no point unless it is asked to.
	Repair []validate.Rule
	Retry  Retry
	Quota  *ratelimit.Quota

	// ReportOnly passes every call on untouched, and only reports the rules that it
	// breaks, to the Logger and to OnFinding.
	ReportOnly bool
	// OnFinding, if set, is called with each finding when ReportOnly is set, on the
	// goroutine of the call.
	OnFinding func(validate.Finding)

	OnLoss        func(Loss)
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
}

// Guard checks and retries the writes of an existing client. It intercepts
// CreateTimeSeries and CreateServiceTimeSeries, and within each call's deadline
// checks, batches and retries its points. Other methods pass untouched.
//
// A call succeeds if no data was lost. Otherwise it fails as the service would: with
// the service's own error if every series failed with it, or else with a partial
// failure and a CreateTimeSeriesSummary, in the indexes of the caller's request.
//
// A Guard is safe for concurrent use. It runs nothing between calls, so it has no Close;
// a MeterProvider keeps it in memory until that is shut down.
type Guard struct {
	engine *engine
	// observed is the history that ReportOnly uses. Otherwise it is nil.
	observed  *check.History
	onFinding func(validate.Finding)
}

// guardPolicy makes a guarded call at least as likely to succeed as an unguarded one. Its
// first attempt goes out at once, whatever other calls are in flight or have failed.
func guardPolicy(time.Duration) scheduler.Policy {
	return scheduler.Policy{Concurrency: math.MaxInt, LaneConcurrency: requestsPerCall, LanePerWrite: true, RetryEarly: true, Overlap: time.Second}
}

// NewGuard returns a Guard, or says what is wrong with cfg.
func NewGuard(cfg GuardConfig) (*Guard, error) {
	// The callers hold their points until their calls return, so nothing need bound those here.
	settings, err := Config{
		Validate: cfg.Validate, Repair: append([]validate.Rule{}, cfg.Repair...), Retry: cfg.Retry, Quota: cfg.Quota, MaxPoints: math.MaxInt, MaxBytes: math.MaxInt,
		OnLoss: cfg.OnLoss, Logger: cfg.Logger, MeterProvider: cfg.MeterProvider,
	}.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	e, err := newEngine(settings, guardPolicy)
	if err == nil {
		err = e.ledger.meters.observe(e.stats)
	}
	if err != nil {
		return nil, fmt.Errorf("writer: %w", err)
	}
	g := &Guard{engine: e, onFinding: cfg.OnFinding}
	if cfg.ReportOnly {
		g.observed = e.checker.NewHistory(check.Observed)
	}
	return g, nil
}

// ClientOption returns the option that adds the guard to one of Google's gRPC clients.
// Like any dial option, it has no effect beside option.WithGRPCConn.
func (g *Guard) ClientOption() option.ClientOption { return option.WithGRPCDialOption(g.DialOption()) }

// DialOption returns the option that adds the guard to a connection of your own.
// Interceptors chained after it see requests as [New] describes.
func (g *Guard) DialOption() grpc.DialOption { return grpc.WithChainUnaryInterceptor(g.intercept) }

// Stats returns the guard's counts so far. One that only reports counts nothing.
func (g *Guard) Stats() Stats { return g.engine.stats() }

func (g *Guard) intercept(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	req, ok := in.(*monitoringpb.CreateTimeSeriesRequest)
	// A Writer's requests, whose series are unknown fields, are guarded already.
	if !ok || method != createMethod && method != createServiceMethod || req == nil || len(req.TimeSeries) == 0 && len(req.ProtoReflect().GetUnknown()) > 0 {
		return next(ctx, method, in, out, conn, opts...)
	}
	target := check.Target{Name: req.Name, Service: method == createServiceMethod}
	if g.observed != nil {
		g.observe(target, req)
		return next(ctx, method, in, out, conn, opts...)
	}

	// One call may become several at once, which cannot share a place for their headers.
	opts = slices.DeleteFunc(slices.Clone(opts), writesBack)
	via := route{ctx, &interceptedCall{method, conn, next, opts}}
	options := writeOptions{service: target.Service, maxElapsed: math.MaxInt64 / 2}
	if deadline, ok := ctx.Deadline(); ok {
		options.maxElapsed = max(1, time.Until(deadline))
	}
	result, _ := g.engine.write(ctx, req, via, options) // what was not taken in is in the report
	<-result.done
	return serviceError(req, result.report.Losses)
}

// interceptedCall sends one call's points on, with that call's method and options.
type interceptedCall struct {
	method string
	conn   *grpc.ClientConn
	next   grpc.UnaryInvoker
	opts   []grpc.CallOption
}

func (c *interceptedCall) Send(ctx context.Context, req scheduler.Request) error {
	return c.next(ctx, c.method, messageOf(req), &emptypb.Empty{}, c.conn, c.opts...)
}

func writesBack(opt grpc.CallOption) bool {
	switch opt.(type) {
	case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption:
		return true
	}
	return false
}

func (g *Guard) observe(target check.Target, req *monitoringpb.CreateTimeSeriesRequest) {
	for _, f := range g.observed.Begin(target).All(req) {
		g.engine.ledger.log.note(pointsAtRisk, f.Rule, f.Message, 1)
		if g.onFinding != nil {
			g.onFinding(validate.Finding{Rule: validate.Rule(f.Rule), Severity: validate.Severity(f.Severity), Series: f.Series, Field: f.Field, Message: f.Message})
		}
	}
}
