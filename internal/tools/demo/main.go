// Demo shows what an outage and four workers cost, without tsgate and with it. Google's own
// client writes to an emulator, once directly and once through `tsgate serve`. Each figure is
// read back from the emulator, and the demo fails unless those through tsgate are exact.
//
// Usage: demo PATH-OF-TSGATE
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tsgate/tsgate/emulator"
)

// patience ends a demo that hangs.
const patience = 2 * time.Minute

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: demo PATH-OF-TSGATE")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal("demo: ", err)
	}
}

func run(tsgate string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()

	fmt.Print("Google's Go client writes to an emulator of Cloud Monitoring, directly and through `tsgate serve`.\n\n")
	results := make([]struct{ direct, relayed result }, len(scenarios))
	var group errgroup.Group
	for i, s := range scenarios {
		fmt.Printf("%s: %s\n", s.name, s.story)
		group.Go(func() (err error) {
			results[i].direct, err = s.measure(ctx, "")
			return err
		})
		group.Go(func() (err error) {
			results[i].relayed, err = s.measure(ctx, tsgate)
			return err
		})
	}
	fmt.Print("\nRunning both, for about 20 seconds...\n\n")
	if err := group.Wait(); err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\tSent\tStored without tsgate\tStored with tsgate")
	var inexact []error
	for i, s := range scenarios {
		direct, relayed := results[i].direct, results[i].relayed
		fmt.Fprintf(table, "%s\t%d %s\t%v\t%v\n", s.name, relayed.sent, s.unit, direct, relayed)
		if relayed.stored != relayed.sent {
			inexact = append(inexact, fmt.Errorf("%s: %d %s were sent through tsgate, and %d stored", s.name, relayed.sent, s.unit, relayed.stored))
		}
	}
	return errors.Join(table.Flush(), errors.Join(inexact...))
}

type result struct{ sent, stored int64 }

func (r result) String() string { return fmt.Sprintf("%d (%d%%)", r.stored, 100*r.stored/r.sent) }

// measure plays the scenario against an emulator of its own. With the path of tsgate, a
// relay stands between the two.
func (s scenario) measure(ctx context.Context, tsgate string) (r result, err error) {
	service, err := emulator.New(emulator.Config{})
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, service.Close()) }()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return r, err
	}
	go service.ServeGRPC(listener) //nolint:errcheck // if the server fails, nothing is stored

	play := func(endpoint string) (err error) {
		r.sent, err = s.play(ctx, service, endpoint)
		return err
	}
	if tsgate == "" {
		err = play(listener.Addr().String())
	} else {
		err = withRelay(ctx, tsgate, listener.Addr().String(), play)
	}
	r.stored = s.stored(service)
	return r, err
}
