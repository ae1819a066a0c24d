// Tsgate checks, batches and writes time series for Cloud Monitoring, explains
// the service's errors, and emulates it. Run "tsgate help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// repeatWindow is how long further signals count as copies of the first. timeout(1) signals
// both its child and its process group, and a wrapper passes on a Ctrl-C that the child got too.
const repeatWindow = 500 * time.Millisecond

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks the command to finish. A later one meets the default handler, and kills.
	context.AfterFunc(ctx, func() { time.AfterFunc(repeatWindow, stop) })
	os.Exit(int(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)))
}
