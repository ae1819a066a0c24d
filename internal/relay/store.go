package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tsgate/tsgate/internal/commit"
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/rule"
	"github.com/tsgate/tsgate/internal/series"
	"github.com/tsgate/tsgate/internal/traffic"
	"github.com/tsgate/tsgate/writer"
)

const (
	// roomWait is how long a write waits for room. Once one has waited in vain, the next
	// wait only fullWait: they hold memory that other projects' writes need.
	roomWait, fullWait = time.Second, 10 * time.Millisecond
	// deliveryWait is how long a write waits for the service when the disk has failed.
	deliveryWait = 5 * time.Second
)

// push is every input's way into the pipeline. It returns nil once the batch may be
// acknowledged. With a spool, that is when it is on disk or has been delivered.
func (r *Relay) push(ctx context.Context, b *traffic.Batch) error {
	b.Source = cmp.Or(b.Source, callerOf(ctx))
	r.confirm(ctx, b)
	wait := roomWait
	if r.fullAt.Load() != 0 {
		wait = fullWait
	}
	waiting, cancel := intake.WithPatience(ctx, wait)
	defer cancel()
	receipt, err := r.sender.Push(waiting, b)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		r.fullAt.Store(r.heldBytes())
		return fmt.Errorf("%w: it is full of points that wait for the service", errNoRoom)
	case err != nil:
		return fmt.Errorf("%w: %w", errNoRoom, err)
	case r.spooling() && !r.isSafe(ctx, b, receipt):
		r.diskRefuses.Store(true)
		return fmt.Errorf("%w: its spool cannot be written, and the service has not taken them yet", errNoRoom)
	}
	r.fullAt.Store(0)
	r.diskRefuses.Store(false)
	r.countClients(b)
	return nil
}

// isSafe reports whether a batch would survive a crash. If the disk has failed, it waits for
// the points to reach the service.
func (r *Relay) isSafe(ctx context.Context, b *traffic.Batch, receipt commit.Receipt) bool {
	// A client's retry adds nothing, while the points of its first attempt may still be in memory only.
	isRetry := r.diskRefuses.Load() && slices.ContainsFunc(b.Points, func(p traffic.Point) bool { return p.Outcome == traffic.Resent })
	if receipt.Durable() && !isRetry {
		return true
	}
	if b.Waits && !receipt.Durable() {
		return false
	}
	ctx, cancel := intake.WithPatience(ctx, deliveryWait)
	defer cancel()
	select {
	case <-receipt.Done():
	case <-ctx.Done():
		return false
	}
	if !receipt.Delivered() {
		return false
	}
	// A point that the table holds back is in memory too.
	return r.sender.Writer.Stats().NotDurable == 0 && (receipt.Durable() || r.sender.Status().Held == 0)
}

// shed decides on a request for a project that has no room. Refusing it would block a
// Collector's one queue, and so every project behind it. So it is taken if the fault is that
// project's own, and another project is being delivered.
func (r *Relay) shed(full string, requested []string) bool {
	projects := r.sender.Writer.Projects()
	if cause := rule.ID(projects[full].Pause.Rule); cause == "" || cause == rule.ServiceTransient {
		return false
	}
	for name, p := range projects {
		if p.Pause.Since.IsZero() && p.Written > 0 && name != full {
			return true
		}
	}
	return slices.ContainsFunc(requested, func(name string) bool { return projects[name].Pause.Since.IsZero() })
}

// countClients counts a batch's points under the service that made them, or else the sender.
func (r *Relay) countClients(b *traffic.Batch) {
	if b.Waits {
		r.tracker.Received(b.Source, 0)
	}
	for rest := b.Points; len(rest) > 0; {
		producer, points := rest[0].Producer, 0
		for ; len(rest) > 0 && rest[0].Producer == producer; rest = rest[1:] {
			if rest[0].Kind != traffic.Info && rest[0].Outcome != traffic.Forbidden {
				points++
			}
		}
		r.tracker.Received(cmp.Or(producer.Attributes["service.name"], b.Source), points)
	}
}

// ready reports whether the relay can take points. After a write has been refused, it is true
// again as soon as the backlog shrinks. It cannot wait for a write to succeed, because a load
// balancer sends none to a relay that is not ready.
func (r *Relay) ready() bool {
	if r.diskRefuses.Load() && r.sender.Writer.Stats().NotDurable > 0 {
		return false
	}
	fullAt := r.fullAt.Load()
	return fullAt == 0 || r.heldBytes() < fullAt
}

func (r *Relay) heldBytes() int64 {
	stats := r.sender.Writer.Stats()
	if r.spooling() && stats.NotDurable == 0 {
		return stats.SpoolBytes
	}
	return stats.SpoolBytes + stats.BufferedBytes
}

// lost is the writer's OnLoss.
func (r *Relay) lost(loss writer.Loss) {
	if !loss.LostData() {
		return
	}
	r.tracker.Lost(loss.Project, rule.ID(loss.Rule), func() status.Example {
		example := status.Example{Client: loss.Source, Message: loss.Message}
		if lost := loss.Request().GetTimeSeries(); len(lost) > 0 {
			// One export of a Collector holds the series of many services.
			example.Series, example.Client = series.DescribeWithResource(lost[0]), cmp.Or(lost[0].GetMetric().GetLabels()["service_name"], loss.Source)
		}
		return example
	})
	if r.cfg.Writer.OnLoss != nil {
		r.cfg.Writer.OnLoss(loss)
	}
}
