package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/genproto/googleapis/api/metric"

	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/writer"
)

const (
	// roomWait is how long a write waits for room. Once one has waited in vain, the next
	// wait only fullWait: they hold memory that other projects' writes need.
	roomWait, fullWait = time.Second, 10 * time.Millisecond
	// deliveryWait is how long a write waits for the service when the disk has failed.
	deliveryWait = 5 * time.Second
)

// store gives all of a request's valid points to the writer, or none. It returns once
// they may be acknowledged, with the points that broke a rule, in the order of the request.
//
// With a spool, an acknowledged point is on disk or has been delivered.
func (r *Relay) store(ctx context.Context, req *monitoringpb.CreateTimeSeriesRequest, options ...writer.WriteOption) ([]writer.Loss, error) {
	if !r.pending.hasRoom(req.GetName()) {
		return nil, r.full("requests")
	}
	wait := roomWait
	if r.fullAt.Load() != 0 {
		wait = fullWait
	}
	waiting, cancel := intake.WithPatience(ctx, wait)
	defer cancel()
	result, err := r.writer.Write(waiting, req, append(options, writer.WithAllOrNothing())...)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, r.full("points")
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errNoRoom, err)
	}
	r.fullAt.Store(0)
	r.pending.add(req.GetName(), result.Done())
	broken := result.Losses()
	if r.spooling() && !result.Durable() && !r.delivered(ctx, result) {
		return nil, fmt.Errorf("%w: its spool cannot be written, and the service has not taken them yet", errNoRoom)
	}
	return slices.DeleteFunc(broken, func(loss writer.Loss) bool { return losesNoData(loss) || loss.State == writer.Unknown }), nil
}

// full notes that the relay is not ready, and returns the error for a write.
func (r *Relay) full(of string) error {
	r.fullAt.Store(r.heldBytes())
	return fmt.Errorf("%w: it is full of %s that wait for the service", errNoRoom, of)
}

// delivered waits for points that are in memory only, and reports whether they have
// reached the service.
func (r *Relay) delivered(ctx context.Context, result *writer.Result) bool {
	ctx, cancel := intake.WithPatience(ctx, deliveryWait)
	defer cancel()
	report, err := result.Wait(ctx)
	return err == nil && !slices.ContainsFunc(report.Losses, func(loss writer.Loss) bool {
		// A client's retry ends at once, while the points of its first attempt still wait.
		stillWaiting := losesNoData(loss) && r.writer.Stats().NotDurable > 0
		return stillWaiting || rule.ID(loss.Rule).Rule().Judge == rule.Writer
	})
}

// losesNoData reports whether another point holds the data of one that was dropped.
func losesNoData(loss writer.Loss) bool { return loss.Redundant || loss.Superseded }

// ready reports whether the relay can take points. After a write has found no room, it is
// true again as soon as the backlog shrinks. It cannot wait for a write to succeed, because
// a load balancer sends none to a relay that is not ready.
func (r *Relay) ready() bool {
	fullAt := r.fullAt.Load()
	return fullAt == 0 || r.heldBytes() < fullAt
}

func (r *Relay) heldBytes() int64 {
	stats := r.writer.Stats()
	if r.spooling() && stats.NotDurable == 0 {
		return stats.SpoolBytes
	}
	return stats.SpoolBytes + stats.BufferedBytes
}

// lost is the writer's OnLoss.
func (r *Relay) lost(loss writer.Loss) {
	if losesNoData(loss) {
		return
	}
	r.tracker.Lost(loss.Project, rule.ID(loss.Rule), func() status.Example {
		example := status.Example{Client: loss.Source, Message: loss.Message}
		if lost := loss.Request().GetTimeSeries(); len(lost) > 0 {
			// One export of a Collector holds the series of many services.
			example.Series, example.Client = describe(lost[0]), cmp.Or(lost[0].GetMetric().GetLabels()["service_name"], loss.Source)
		}
		return example
	})
	if rule.ID(loss.Rule) == rule.StartOrder {
		r.mapper.StartRefused(loss.Request())
	}
	if r.cfg.Writer.OnLoss != nil {
		r.cfg.Writer.OnLoss(loss)
	}
}

// describe names a series with its resource.
func describe(ts *monitoringpb.TimeSeries) string {
	resource := ts.GetResource()
	if resource.GetType() == "" {
		return series.Describe(ts)
	}
	asMetric := &monitoringpb.TimeSeries{Metric: &metric.Metric{Type: resource.GetType(), Labels: resource.GetLabels()}}
	return series.Describe(ts) + " on " + series.Describe(asMetric)
}
