// Interop prints two Markdown tables: the valid points that Go clients lose with and
// without the guard, and those that a real Collector loses with and without the relay.
// It fails if any point is lost with the guard or the relay.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"

	"github.com/tsgate/tsgate/interop/internal/loss"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/peer"
	"github.com/tsgate/tsgate/interop/internal/program"
)

const series = 2000

func main() {
	log.SetFlags(0)
	stub, err := offline.Stub()
	if err == nil {
		err = errors.Join(run(), stub.Close())
	}
	if err != nil {
		log.Fatal("interop: ", err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	w, err := program.NewWorkspace(ctx)
	if err != nil {
		return err
	}
	return errors.Join(guardTable().print(ctx), relayTable(w).print(ctx), w.Close())
}

func guardTable() table {
	t := table{
		title: fmt.Sprintf("Valid points lost from one flush of %d series: without the guard → with it.\n"+
			"A star means that the client returned an error to its caller.", series),
		cases: loss.Cases,
	}
	for _, p := range peer.All {
		t.columns = append(t.columns, column{p.Name, func(ctx context.Context, c loss.Case, guarded bool) (loss.Result, error) {
			return c.Measure(ctx, p, series, guarded)
		}})
	}
	return t
}

func relayTable(w *program.Workspace) table {
	t := table{
		title: fmt.Sprintf("Valid points that a Collector loses from flushes of %d series: without the relay → with it.", series),
		cases: slices.Concat(loss.Cases, loss.Outages),
	}
	for _, e := range loss.Exporters {
		t.columns = append(t.columns, column{e.Name, func(ctx context.Context, c loss.Case, relayed bool) (loss.Result, error) {
			lost, err := c.MeasureCollector(ctx, w, e, series, relayed)
			return loss.Result{Lost: lost}, err
		}})
	}
	return t
}
