// Interop prints a Markdown table of the valid points that real clients lose, without
// the guard and with it. It fails if any is lost with the guard.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/interop/internal/loss"
	"github.com/tsgate/tsgate/interop/internal/offline"
	"github.com/tsgate/tsgate/interop/internal/peer"
)

const series = 2000

type cell struct{ alone, guarded loss.Outcome }

func main() {
	log.SetFlags(0)
	stub, err := offline.Stub()
	if err == nil {
		err = errors.Join(run(context.Background()), stub.Close())
	}
	if err != nil {
		log.Fatal("interop: ", err)
	}
}

func run(ctx context.Context) error {
	table, err := measure(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("Valid points lost from one flush of %d series: without the guard → with it.\n", series)
	fmt.Print("A star means that the client's caller was given an error.\n\n| Case |")
	for _, p := range peer.All {
		fmt.Printf(" %s |", p.Name)
	}
	fmt.Println("\n|---|" + strings.Repeat("---|", len(peer.All)))

	var failures []error
	for i, c := range loss.Cases {
		fmt.Printf("| %s |", c.Name)
		for j, cell := range table[i] {
			fmt.Printf(" %s → %s |", text(cell.alone), text(cell.guarded))
			if o := cell.guarded; o.Lost > 0 {
				failures = append(failures, errors.Join(fmt.Errorf("%s, %s: the guard lost %d points", c.Name, peer.All[j].Name, o.Lost), o.Err))
			}
		}
		fmt.Println()
	}
	return errors.Join(failures...)
}

// measure runs every cell at once, as they spend their time waiting.
func measure(ctx context.Context) ([][]cell, error) {
	var group errgroup.Group
	table := make([][]cell, len(loss.Cases))
	for i, c := range loss.Cases {
		table[i] = make([]cell, len(peer.All))
		for j, p := range peer.All {
			for guarded, into := range map[bool]*loss.Outcome{false: &table[i][j].alone, true: &table[i][j].guarded} {
				group.Go(func() (err error) {
					if *into, err = c.Measure(ctx, p, series, guarded); err != nil {
						return fmt.Errorf("%s, %s: %w", c.Name, p.Name, err)
					}
					return nil
				})
			}
		}
	}
	return table, group.Wait()
}

func text(o loss.Outcome) string {
	if o.Err != nil {
		return strconv.Itoa(o.Lost) + `\*`
	}
	return strconv.Itoa(o.Lost)
}
