package serve

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"cloud.google.com/go/auth"

	"github.com/tsgate/tsgate/internal/cli/connect"
	"github.com/tsgate/tsgate/internal/relay"
)

const (
	// placeWait is how long the start waits for the project and the location. A metadata
	// server that is up answers in milliseconds.
	placeWait = time.Second

	lookupTimeout                = 5 * time.Second
	minLookupWait, maxLookupWait = 250 * time.Millisecond, 10 * time.Second
)

// findPlace tells the relay its project, if --project gave none, and its location. It goes
// on in the background, until ctx ends, if they are not found within placeWait.
func (o *Options) findPlace(ctx context.Context, r *relay.Relay, creds *auth.Credentials) {
	var lookups sync.WaitGroup
	if o.Project == "" {
		lookups.Go(func() {
			project, found := lookUp(ctx, func(ctx context.Context) (string, error) { return connect.Project(ctx, creds) })
			if !found {
				return
			}
			if err := r.SetProject(project); err != nil || project == "" {
				_ = r.SetProject("") // no project is always valid
				o.log().Warn("tsgate: the credentials name no usable project, so each sender must name one", slog.String("fix", "Give --project."))
			} else {
				o.log().Info("tsgate: the default project is that of the credentials", slog.String("project", project))
			}
		})
	}
	lookups.Go(func() {
		if location, _ := lookUp(ctx, connect.Location); location != "" && r.SetLocation(location) == nil {
			o.log().Debug("tsgate: the metadata server gave the location", slog.String("location", location))
		}
	})

	waiting, done := context.WithTimeout(ctx, placeWait)
	go func() {
		lookups.Wait()
		done()
	}()
	<-waiting.Done()
}

// lookUp asks until it gets an answer, or ctx ends.
func lookUp(ctx context.Context, ask func(context.Context) (string, error)) (answer string, found bool) {
	for wait := minLookupWait; ; wait = min(2*wait, maxLookupWait) {
		asking, cancel := context.WithTimeout(ctx, lookupTimeout)
		answer, err := ask(asking)
		cancel()
		if err == nil {
			return answer, true
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return "", false
		}
	}
}
