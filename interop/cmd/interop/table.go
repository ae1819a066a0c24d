package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/interop/internal/loss"
)

// table has a row for each case and a column for each client.
type table struct {
	title   string
	cases   []loss.Case
	columns []column
}

type column struct {
	name    string
	measure func(ctx context.Context, c loss.Case, protected bool) (loss.Result, error)
}

type cell struct{ alone, protected loss.Result }

// print measures and prints the table. It fails if a protected client lost a point.
func (t table) print(ctx context.Context) error {
	cells, err := t.measure(ctx)
	if err != nil {
		return err
	}
	fmt.Print(t.title, "\n\n| Case |")
	for _, col := range t.columns {
		fmt.Printf(" %s |", col.name)
	}
	fmt.Println("\n|---|" + strings.Repeat("---|", len(t.columns)))

	var failures []error
	for i, c := range t.cases {
		fmt.Printf("| %s |", c.Name)
		for j, cell := range cells[i] {
			fmt.Printf(" %s → %s |", text(cell.alone), text(cell.protected))
			if r := cell.protected; r.Lost > 0 {
				failures = append(failures, fmt.Errorf("%s, %s: %d points were lost through tsgate; the client returned: %.300s",
					c.Name, t.columns[j].name, r.Lost, fmt.Sprint(r.Err)))
			}
		}
		fmt.Println()
	}
	fmt.Println()
	return errors.Join(failures...)
}

// atOnce is how many measurements run together. They mostly wait, but too many would
// make clients miss their deadlines on a busy machine.
const atOnce = 16

// measure starts with the last cases, which wait longest.
func (t table) measure(ctx context.Context) ([][]cell, error) {
	var group errgroup.Group
	group.SetLimit(atOnce)
	cells := make([][]cell, len(t.cases))
	for i, c := range slices.Backward(t.cases) {
		cells[i] = make([]cell, len(t.columns))
		for j, col := range t.columns {
			for protected, into := range map[bool]*loss.Result{false: &cells[i][j].alone, true: &cells[i][j].protected} {
				group.Go(func() (err error) {
					if *into, err = col.measure(ctx, c, protected); err != nil {
						return fmt.Errorf("%s, %s: %w", c.Name, col.name, err)
					}
					return nil
				})
			}
		}
	}
	return cells, group.Wait()
}

func text(r loss.Result) string {
	if r.Err != nil {
		return strconv.Itoa(r.Lost) + `\*`
	}
	return strconv.Itoa(r.Lost)
}
