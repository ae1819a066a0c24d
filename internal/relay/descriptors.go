package relay

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/api/option"
	"google.golang.org/genproto/googleapis/api/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/reply"
)

const (
	descriptorsPath = "/metricDescriptors/"

	// answerWait is how long a client waits for the service's answer about a descriptor.
	answerWait = 2 * time.Second
	// After the service has not answered in time, no client waits for it during silentFor.
	// A client with 50 metrics would otherwise spend its whole export on their descriptors.
	silentFor = 10 * time.Second
	// A held descriptor is sent every retryInterval, with a deadline of callTimeout.
	retryInterval, callTimeout = 5 * time.Second, 30 * time.Second
)

// noRetries turns off the client's own retries, which outlast the caller's deadline.
var noRetries = gax.WithRetry(func() gax.Retryer { return nil })

// descriptors passes calls about metric descriptors to the service.
//
// Stock exporters get or create a metric's descriptor before they send its points. If
// that call fails they drop the points, or retry it until the export has timed out. So
// while the service is down, the relay answers in its place: it holds each creation and
// sends it later, and finds only the descriptors that it holds.
//
// The pipeline learns each descriptor that passes. The writer does not, so a declaration closes
// no metric to new labels.
type descriptors struct {
	// client connects at first use. Most relays never need it.
	client func() (*monitoring.MetricClient, error)
	log    *slog.Logger
	// lifetime ends when the relay stops.
	lifetime context.Context
	// added wakes deliverHeld.
	added chan struct{}

	mu sync.Mutex
	// held maps a descriptor's name to its creation. room is how many more bytes it may take.
	held        map[string]*monitoringpb.CreateMetricDescriptorRequest
	room        int
	silentUntil time.Time
	connected   *monitoring.MetricClient
}

func newDescriptors(ctx context.Context, options []option.ClientOption, log *slog.Logger, maxBytes int) *descriptors {
	d := &descriptors{log: log, lifetime: ctx, added: make(chan struct{}, 1), held: map[string]*monitoringpb.CreateMetricDescriptorRequest{}, room: maxBytes}
	// By default gRPC waits up to two minutes before it dials again.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = retryInterval
	options = slices.Concat([]option.ClientOption{option.WithGRPCDialOption(grpc.WithConnectParams(reconnect))}, options)
	d.client = sync.OnceValues(func() (*monitoring.MetricClient, error) {
		client, err := monitoring.NewMetricClient(context.WithoutCancel(ctx), options...)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.connected = client
		return client, err
	})
	return d
}

func (d *descriptors) create(ctx context.Context, req *monitoringpb.CreateMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	created, err := d.ask(ctx, func(ctx context.Context, c *monitoring.MetricClient) (*metric.MetricDescriptor, error) {
		return c.CreateMetricDescriptor(ctx, req, noRetries)
	})
	if err == nil {
		// An older creation that is still held would undo this one.
		d.forget(req.GetName() + descriptorsPath + req.GetMetricDescriptor().GetType())
	}
	if !isTransient(err) || req.GetMetricDescriptor().GetType() == "" {
		return created, err
	}
	// A descriptor that does not fit is left to the first write, which creates one too.
	// Failing the call would cost the client its points.
	req.MetricDescriptor.Name = req.GetName() + descriptorsPath + req.GetMetricDescriptor().GetType()
	d.hold(req)
	return req.GetMetricDescriptor(), nil
}

func (d *descriptors) get(ctx context.Context, req *monitoringpb.GetMetricDescriptorRequest) (*metric.MetricDescriptor, error) {
	found, err := d.ask(ctx, func(ctx context.Context, c *monitoring.MetricClient) (*metric.MetricDescriptor, error) {
		return c.GetMetricDescriptor(ctx, req, noRetries)
	})
	if !isTransient(err) && grpcstatus.Code(err) != codes.NotFound {
		return found, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if held := d.held[req.GetName()]; held != nil {
		return held.GetMetricDescriptor(), nil
	}
	if isTransient(err) {
		err = grpcstatus.Error(codes.NotFound, "The relay cannot reach the service, and holds no descriptor of this name. It may exist all the same.")
	}
	return nil, err
}

// list has no answer of its own for an outage, because no exporter waits on a list.
func (d *descriptors) list(ctx context.Context, req *monitoringpb.ListMetricDescriptorsRequest) (*monitoringpb.ListMetricDescriptorsResponse, error) {
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	page := &monitoringpb.ListMetricDescriptorsResponse{}
	fetch := client.ListMetricDescriptors(ctx, req, noRetries).InternalFetch
	if page.MetricDescriptors, page.NextPageToken, err = fetch(int(req.GetPageSize()), req.GetPageToken()); err != nil {
		return nil, err
	}
	return page, nil
}

// ask makes a call for a client that is waiting.
func (d *descriptors) ask(ctx context.Context, call func(context.Context, *monitoring.MetricClient) (*metric.MetricDescriptor, error)) (*metric.MetricDescriptor, error) {
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	silent := time.Now().Before(d.silentUntil)
	d.mu.Unlock()
	if silent {
		return nil, grpcstatus.Error(codes.Unavailable, "The service does not answer the relay.")
	}

	waiting, cancel := intake.WithPatience(ctx, answerWait)
	defer cancel()
	began := time.Now()
	descriptor, err := call(waiting, client)
	if isTransient(err) && time.Since(began) >= answerWait/2 {
		d.mu.Lock()
		d.silentUntil = time.Now().Add(silentFor)
		d.mu.Unlock()
	}
	return descriptor, err
}

func isTransient(err error) bool {
	return err != nil && (reply.Transient(grpcstatus.Code(err)) || errors.Is(err, context.DeadlineExceeded))
}
