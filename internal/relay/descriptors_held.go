package relay

import (
	"context"
	"log/slog"
	"maps"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"
)

// heldSize estimates the memory that a held creation takes.
func heldSize(req *monitoringpb.CreateMetricDescriptorRequest) int {
	const perMessage = 128
	if req == nil {
		return 0
	}
	return proto.Size(req) + perMessage*(4+len(req.GetMetricDescriptor().GetLabels()))
}

// hold keeps a creation for later if there is room. It replaces an earlier one of the same name.
func (d *descriptors) hold(req *monitoringpb.CreateMetricDescriptorRequest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := req.GetMetricDescriptor().GetName()
	if room := d.room + heldSize(d.held[name]) - heldSize(req); room >= 0 {
		d.held[name], d.room = req, room
	}
	select {
	case d.added <- struct{}{}:
	default:
	}
}

func (d *descriptors) forget(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.room += heldSize(d.held[name])
	delete(d.held, name)
}

// deliverHeld sends the held creations until ctx ends. It sleeps while there are none.
func (d *descriptors) deliverHeld(ctx context.Context) {
	var retry <-chan time.Time
	for {
		select {
		case <-d.added:
			if retry == nil {
				retry = time.After(retryInterval)
			}
		case <-retry:
			if retry = nil; d.sendHeld(ctx) > 0 {
				retry = time.After(retryInterval)
			}
		case <-ctx.Done():
			return
		}
	}
}

// sendHeld stops at the first transient failure, and returns how many creations are left.
func (d *descriptors) sendHeld(ctx context.Context) (left int) {
	d.mu.Lock()
	held, client := maps.Clone(d.held), d.connected
	d.mu.Unlock()
	for name, req := range held {
		calling, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := client.CreateMetricDescriptor(calling, req, noRetries)
		cancel()
		if err != nil && (isTransient(err) || ctx.Err() != nil) {
			break
		}
		if err != nil {
			d.log.WarnContext(ctx, "tsgate: the service refused a descriptor that was held during an outage",
				slog.String("descriptor", name), slog.String("error", err.Error()))
		}
		d.mu.Lock()
		if d.silentUntil = (time.Time{}); d.held[name] == req {
			delete(d.held, name)
			d.room += heldSize(req)
		}
		d.mu.Unlock()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.held)
}

// close makes a last attempt at the held creations. No other call may be in progress.
func (d *descriptors) close(ctx context.Context) error {
	if d.connected == nil {
		return nil
	}
	if left := d.sendHeld(ctx); left > 0 {
		d.log.WarnContext(ctx, "tsgate: held descriptors were not sent; the first write of each metric will create one", slog.Int("count", left))
	}
	return d.connected.Close()
}
