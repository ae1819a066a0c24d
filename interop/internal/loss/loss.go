// Package loss counts the valid points that a client loses when something goes wrong.
package loss

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"
	"google.golang.org/protobuf/proto"

	"github.com/tsgate/tsgate/emulator"
	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/work"
	"github.com/tsgate/tsgate/writer"
)

// Case is a fault of the server or of the input.
type Case struct {
	Name string
	// fault is in the text form of [emulator.ParseFault].
	fault string
	// extra returns one more entry for the flush, given its first, and says whether
	// that entry's point is valid.
	extra func(first *monitoringpb.TimeSeries) (_ *monitoringpb.TimeSeries, valid bool)
	// laterFlushes is how many flushes follow the first, for a fault that lasts.
	laterFlushes int
}

// Cases are those that end within one flush.
var Cases = []Case{
	{Name: "Every fifth request UNAVAILABLE", fault: "unavailable,every=5"},
	{Name: "Partial INTERNAL", fault: "internal,fraction=0.1,every=3"},
	{Name: "A 2 s rate quota", fault: "request-quota,skip=2,for=2s"},
	{Name: "One invalid UTF-8 label", extra: invalidLabel},
	{Name: "Two points of a series", extra: nextPoint},
	{Name: "A commit with a late reply", fault: "latency=20s,after-commit,skip=1,count=1"},
}

func invalidLabel(first *monitoringpb.TimeSeries) (*monitoringpb.TimeSeries, bool) {
	ts := proto.CloneOf(first)
	ts.Metric.Labels["id"] = "caf\xe9"
	return ts, false
}

func nextPoint(first *monitoringpb.TimeSeries) (*monitoringpb.TimeSeries, bool) {
	ts := proto.CloneOf(first)
	work.Advance([]*monitoringpb.TimeSeries{ts}, 10*time.Second)
	return ts, true
}

// Result is how one flush ended.
type Result struct {
	// Lost counts the valid points that cannot be read back.
	Lost int
	// Err is the error that the client returned to its caller.
	Err error
}

// Measure has p flush that many series once, to an emulator of its own.
func (c Case) Measure(ctx context.Context, p peer.Peer, series int, guarded bool) (_ Result, err error) {
	srv, err := c.server()
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, srv.Close()) }()

	options := srv.ClientOptions()
	if guarded {
		guard, err := writer.NewGuard(writer.GuardConfig{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return Result{}, err
		}
		options = append(options, guard.ClientOption())
	}
	client, err := p.Open(ctx, peer.Settings{Options: options})
	if err != nil {
		return Result{}, err
	}
	sent, valid := c.input(series)
	sendErr := client.Prepare(sent)(ctx)
	if err := client.Close(ctx); err != nil {
		return Result{}, err
	}
	if c.fault != "" && srv.Stats().FaultsApplied == 0 {
		return Result{}, fmt.Errorf("the fault %q never applied; the client returned: %v", c.fault, sendErr) //nolint:errorlint // it may be nil
	}
	return Result{Lost: len(work.Missing(valid, srv.Series(work.Project))), Err: sendErr}, nil
}

func (c Case) server() (*emulator.Server, error) {
	if c.fault == "" {
		return emulator.New(emulator.Config{})
	}
	fault, err := emulator.ParseFault(c.fault)
	if err != nil {
		return nil, err
	}
	return emulator.New(emulator.Config{Faults: []emulator.Fault{fault}})
}

func (c Case) input(series int) (sent, valid []*monitoringpb.TimeSeries) {
	end := time.Now().Add(-time.Minute).Truncate(time.Second)
	valid = work.Mixed.Fleet(series, end.Add(-time.Hour), end)
	if c.extra == nil {
		return valid, valid
	}
	extra, ok := c.extra(valid[0])
	sent = slices.Insert(slices.Clone(valid), 1, extra)
	if ok {
		return sent, sent
	}
	return sent, valid
}
