package relay

import (
	"context"
	"time"

	monitoring "cloud.google.com/go/monitoring/apiv3/v2"
	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
)

const (
	// confirmWait is how long the first write of a metric waits for its descriptor.
	confirmWait = time.Second
	// confirmCalls is how many descriptors one write gets at a time.
	confirmCalls = 16
)

// confirm gets the descriptors that the pipeline needs for a batch. A call that fails costs
// nothing: the pipeline goes by the metric's points, and asks again later.
func (r *Relay) confirm(ctx context.Context, b *traffic.Batch) {
	names, urgent := r.sender.Unconfirmed(b)
	if len(names) == 0 {
		return
	}
	done := make(chan struct{})
	r.background.Go(func() {
		defer close(done)
		var calls errgroup.Group
		calls.SetLimit(confirmCalls)
		for _, name := range names {
			calls.Go(func() error {
				req := &monitoringpb.GetMetricDescriptorRequest{Name: "projects/" + name.Project + descriptorsPath + name.Type}
				found, err := r.descriptors.ask(r.descriptors.lifetime, func(ctx context.Context, c *monitoring.MetricClient) (*metric.MetricDescriptor, error) {
					return c.GetMetricDescriptor(ctx, req, noRetries)
				})
				if err == nil {
					r.sender.Declare(name.Project, found)
				}
				return nil
			})
		}
		_ = calls.Wait() // no call returns an error
	})
	if urgent {
		waiting, cancel := intake.WithPatience(ctx, confirmWait)
		defer cancel()
		select {
		case <-done:
		case <-waiting.Done():
		}
	}
}

// declare tells the pipeline of a descriptor that a client has created or got, if there is one.
// name is projects/ID.
func (r *Relay) declare(name string, md *metric.MetricDescriptor) {
	if project, _ := series.Project(name); md != nil {
		r.sender.Declare(project, md)
	}
}
