package serve

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/cli/send"
	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/relay"
	"github.com/tsgate/tsgate/internal/relay/status"
	"github.com/tsgate/tsgate/internal/rule"
)

const (
	// grace is how long the relay goes on after a signal with no client connected. Its
	// neighbour gets the signal at the same time, and makes its final flush after it.
	grace = 3 * time.Second
	// drainTime is kept back from the timeout while a client stays connected.
	drainTime = 1500 * time.Millisecond
	stopPoll  = 50 * time.Millisecond
)

// linger waits for final flushes, and returns what is left of the timeout.
func linger(timeout time.Duration, expectsClient func() bool) time.Duration {
	began := time.Now()
	time.Sleep(min(grace, timeout/2))
	for expectsClient() && time.Since(began) < timeout-min(drainTime, timeout/4) {
		time.Sleep(stopPoll)
	}
	return timeout - time.Since(began)
}

// onCloudRun reports whether all the containers get the signal at once. A client there may
// connect only for its final flush, and to leave early gains nothing.
func onCloudRun() bool { return os.Getenv("K_SERVICE") != "" }

// An ending is what became of the points.
type ending struct {
	*status.Snapshot
	// pauses has the last reason why each project's points waited.
	pauses map[string]status.Pause
	// lostInStopping counts the points that were lost once the drain had begun, and
	// lostElsewhere those of other relays' backlogs.
	lostInStopping, lostElsewhere int64
	// lostWrite is set if a write was refused whole, and no retry can have succeeded.
	lostWrite bool
}

// drain shuts the relay down, and gives the other folders' backlogs the same time.
func drain(r *relay.Relay, others *backlogs, timeout time.Duration) (e ending, err error) {
	e.pauses = map[string]status.Pause{}
	var draining sync.WaitGroup
	draining.Go(func() { e.lostElsewhere = others.finish(timeout) })

	// Closing the writer ends its pauses, so they are noted beforehand.
	before, closed := r.Snapshot(), make(chan error)
	go func() { closed <- r.Shutdown(timeout) }()
	for s, open := before, true; open; s = r.Snapshot() {
		for _, p := range s.Projects {
			if p.Pause != nil {
				e.pauses[p.Name] = *p.Pause
			}
		}
		select {
		case err = <-closed:
			open = false
		case <-time.After(stopPoll):
		}
	}
	draining.Wait()
	e.Snapshot = r.Snapshot()
	e.lostWrite = r.LostWrite() || r.Place().AwaitsProject && e.RefusedRequests[status.NoProject] > 0
	e.lostInStopping = e.Lost - before.Lost
	return e, err
}

// judge logs what a person must know of the ending, and reports whether the run failed.
// A service has reported its earlier losses as they happened, so only a job fails for those.
func (o *Options) judge(e ending) (failed bool) {
	log, isJob := o.log(), len(o.Command) > 0
	failed = e.lostInStopping > 0 || isJob && (e.Lost+e.lostElsewhere > 0 || e.lostWrite)
	for _, p := range e.Projects {
		left := p.Points - p.Written - p.Rejected - p.Dropped - p.Unknown
		if pause, paused := e.pauses[p.Name]; paused && left > 0 && pause.Rule.Rule().Blame == rule.TheCaller {
			failed = true
			log.Error("tsgate: the service refuses the caller, so points wait until that is fixed", slog.String("project", p.Name),
				slog.Int64("count", left), slog.String("rule", string(pause.Rule)), slog.String("error", pause.Message), slog.String("fix", pause.Fix))
		}
	}
	switch count, dir := slog.Int64("count", e.Spooled), o.Relay.Writer.SpoolDir; {
	case e.Spooled == 0:
	case o.DryRun:
		failed = true
		log.Error("tsgate: points were not delivered, and a dry run's spool ends with the run", count)
	case !spooldir.Lasts(dir):
		failed = true
		log.Error("tsgate: points were not delivered, and the spool's disk ends with this container", count,
			slog.String("spool", dir), slog.String("fix", "Put --spool on a volume that lasts, or raise --shutdown-timeout."))
	default:
		log.Warn("tsgate: points are left in the spool; the next relay on it will send them", count, slog.String("spool", dir))
	}
	if isJob && len(e.Clients) == 0 && !e.lostWrite && e.OTLP.Received == 0 {
		log.Warn("tsgate: the command sent no points", slog.String("fix", "Shut its SDK down before it exits. Check that its code and settings "+
			"name no other endpoint: .NET's AddOtlpExporter sends to OTEL_EXPORTER_OTLP_ENDPOINT if that is set."))
	}
	return failed
}

// report logs the final counts, and prints them as `tsgate write` does if there is a place for results.
func report(s *status.Snapshot, log *slog.Logger, results io.Writer) {
	summary := &send.Summary{
		Points: s.Points, Written: s.Written, Rejected: s.Rejected, Dropped: s.Dropped, Unknown: s.Unknown, Spooled: s.Spooled,
		Requests: s.Requests, Retries: s.Retries,
	}
	attributes := []any{
		slog.Int64("points", s.Points), slog.Int64("written", s.Written), slog.Int64("rejected", s.Rejected), slog.Int64("dropped", s.Dropped),
		slog.Int64("unknown", s.Unknown), slog.Int64("spooled", s.Spooled), slog.Int64("lost", s.Lost),
		slog.Int64("requests", s.Requests), slog.Int64("retries", s.Retries),
	}
	if len(s.RefusedRequests) > 0 {
		attributes = append(attributes, slog.Any("refusedRequests", s.RefusedRequests))
	}
	log.Info("tsgate: relay stopped", attributes...)
	if results != nil {
		fmt.Fprintln(results, summary)
	}
}
