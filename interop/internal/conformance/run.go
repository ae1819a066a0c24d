package conformance

import (
	"context"
	"errors"
	"fmt"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/internal/reply"
	"github.com/tsgate/tsgate/validate"
)

const (
	attempts    = 4
	callTimeout = 30 * time.Second
	// cleanUpTimeout also holds after an interrupt.
	cleanUpTimeout = 5 * time.Minute
)

// run is one execution of a plan.
type run struct {
	*Plan
	service, emulator *monitoring.MetricClient
	settle            time.Duration
	// sent holds what the service has been sent so far.
	sent footprint
}

// Run sends the probes to the service and to a lenient emulator, and then deletes the
// descriptors that they made, even if ctx has ended. The service creates descriptors
// asynchronously, so Run waits for settle before it relies on one or deletes one.
// If only the deleting fails, Run returns a report as well as the error.
func (p *Plan) Run(ctx context.Context, service *monitoring.MetricClient, settle time.Duration) (_ *Report, err error) {
	server, err := emulator.New(emulator.Config{Validate: validate.Config{Lenient: true}})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	local, err := monitoring.NewMetricClient(ctx, server.ClientOptions()...)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, local.Close()) }()

	r := &run{Plan: p, service: service, emulator: local, settle: settle}
	report, err := r.compare(ctx)
	return report, errors.Join(err, r.cleanUp(context.WithoutCancel(ctx)))
}

func (r *run) compare(ctx context.Context) (*Report, error) {
	began := time.Now()
	for _, probe := range r.probes {
		list := r.calls(probe, began)
		for _, call := range list[:len(list)-1] {
			// These are plainly valid. A refusal is of the caller or the project, and would spoil every probe.
			r.sent.add(calls{call})
			if err := errors.Join(r.send(ctx, r.service, call), r.send(ctx, r.emulator, call)); err != nil {
				return nil, fmt.Errorf("setting up %s: %w", probe, err)
			}
		}
	}
	sleep(ctx, r.settle)

	report := &Report{Probes: len(r.probes)}
	for _, probe := range r.probes {
		list := r.calls(probe, began)
		call := list[len(list)-1]
		r.sent.add(calls{call})
		want, got := replyOf(r.send(ctx, r.emulator, call)), replyOf(r.send(ctx, r.service, call))
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if got != want {
			report.Differences = append(report.Differences, Difference{probe, got, want})
		}
	}
	return report, nil
}

func (r *run) send(ctx context.Context, client *monitoring.MetricClient, call proto.Message) error {
	return r.retry(ctx, func(ctx context.Context) error {
		if request, ok := call.(*declare); ok {
			_, err := client.CreateMetricDescriptor(ctx, request)
			return err
		}
		return client.CreateTimeSeries(ctx, call.(*write))
	})
}

// retry keeps a transient error from being reported as a difference.
func (r *run) retry(ctx context.Context, call func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(callCtx)
		cancel()
		if err == nil || attempt == attempts || ctx.Err() != nil || !reply.FromError(err, 0).Parts[0].Retryable {
			return err
		}
		sleep(ctx, time.Duration(attempt)*r.settle/attempts)
	}
}

// cleanUp deletes by name the types that were sent. It never lists the project's descriptors.
func (r *run) cleanUp(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, r.settle+cleanUpTimeout)
	defer cancel()
	sleep(ctx, r.settle)
	for _, metricType := range r.sent.types {
		request := &monitoringpb.DeleteMetricDescriptorRequest{Name: "projects/" + r.project + "/metricDescriptors/" + metricType}
		failure := r.retry(ctx, func(ctx context.Context) error { return r.service.DeleteMetricDescriptor(ctx, request) })
		// A probe that was refused made no descriptor, and its type may not even be a legal name.
		if code := status.Code(failure); code != codes.OK && code != codes.NotFound && code != codes.InvalidArgument {
			err = errors.Join(err, fmt.Errorf("could not delete %s, which may exist: %w", metricType, failure))
		}
	}
	return err
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
