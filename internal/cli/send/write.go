package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"google.golang.org/api/option"

	"github.com/tsgate/tsgate/internal/cli/spooldir"
	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/pipeline"
	"github.com/tsgate/tsgate/internal/sender"
	"github.com/tsgate/tsgate/writer"
)

// drainFor is how long an interrupted run goes on sending.
const drainFor = 3 * time.Second

// WriteConfig describes a run of `tsgate write`.
type WriteConfig struct {
	Input
	Output
	Writer writer.Config
	Client []option.ClientOption
	// Destination is the address that Client reaches. It is empty in a dry run.
	Destination string
	// Rejects, if set, is the file that gets the points that were not written.
	Rejects string
	// Timeout, if set, ends the run.
	Timeout time.Duration
	// Stderr gets retries, and progress if it is a terminal.
	Stderr io.Writer
	// LogLevel is the least level of the trouble that Stderr gets.
	LogLevel slog.Level
}

// Write sends the input. When ctx ends it stops reading, and drains briefly. The
// summary is nil only if nothing was sent; it may come with an error.
func Write(ctx context.Context, cfg WriteConfig) (*Summary, error) {
	progress := newProgress(cfg.Stderr)
	stderr := progress.above(cfg.Stderr)
	tally := newTally(cfg.Output)
	tally.out.Details = progress.above(cfg.Details)
	input, err := newStream(cfg.Input, cfg.Writer.Validate, tally)
	if err != nil {
		return nil, err
	}
	rejects, err := newRejects(cfg.Rejects, cfg.Sources)
	if err != nil {
		return nil, err
	}
	outcomes := newOutcomes(tally, rejects, cmp.Or(cfg.Writer.SpoolDir, "input"))
	cfg.limitMemory()
	cfg.Writer.Logger, cfg.Writer.OnLoss = troubleLog(stderr, cfg.LogLevel), outcomes.onLoss
	to, err := sender.Open(ctx, pipeline.Config{Transforms: cfg.Transforms}, cfg.Writer, cfg.Client...)
	if err != nil {
		return nil, errors.Join(err, rejects.close())
	}
	w := to.Writer
	progress.start(w.Stats)

	reading, sending := newPhases(ctx, cfg.Timeout, func() int64 {
		if cfg.Writer.SpoolDir == "" {
			return 0
		}
		return input.progress.Load() + w.Stats().Points
	})
	defer sending.stop()
	refusals := refusalWatch{writer: w, input: input, spoolDir: cfg.Writer.SpoolDir, stderr: stderr}
	refusals.start(reading, sending)
	readErr := input.run(reading, func(s *slice) error {
		outcomes.write(sending, to, s)
		return nil
	})
	refusals.inputEnded.Store(true)
	closeErr := to.Close(sending)
	outcomes.wait()
	refusals.stop()
	progress.stop()

	stats := w.Stats()
	tally.thinned = to.Status().Thinned
	tally.summarize()
	if unlisted := stats.Repairs - tally.repairs; unlisted > 0 {
		fmt.Fprintf(cfg.Details, "Not listed above: %s made while sending, to a time or to a number's type.\n", terminal.Count(unlisted, "repair"))
	}
	summary := newSummary(stats, tally)
	nameProjects(cfg.Stderr, w.Projects(), cfg.Destination)
	summary.CallerRefused = refusals.summarize()
	if dir := cfg.Writer.SpoolDir; dir != "" && cfg.Destination != "" {
		nameSiblings(cfg.Stderr, dir)
		if summary.SpoolEnds = summary.Spooled > 0 && !spooldir.Lasts(dir); summary.SpoolEnds {
			fmt.Fprintln(cfg.Stderr, "tsgate: points were not delivered, and the spool's disk ends with this container; put --spool on a volume that lasts")
		}
	}
	if readErr != nil && errors.Is(readErr, reading.Err()) {
		fmt.Fprintln(cfg.Stderr, "tsgate: stopped before the end of the input; what was not read is not counted")
		summary.LostData, readErr = true, nil
	}
	if errors.Is(closeErr, sending.Err()) {
		closeErr = nil // the summary says what was left
	}
	if err = errors.Join(readErr, closeErr, rejects.close()); err != nil && summary.Points == 0 {
		return nil, err
	}
	return summary, err
}

func (cfg *WriteConfig) limitMemory() {
	w := &cfg.Writer
	w.MaxPoints, w.MaxBytes = cmp.Or(w.MaxPoints, writerPoints), cmp.Or(w.MaxBytes, writerBytes)
	w.Validate.HistorySize = cmp.Or(w.Validate.HistorySize, writeHistory)
}

// A phase of a run lasts until its context ends.
type phase struct {
	context.Context
	stop context.CancelFunc
}

// newPhases returns a phase for reading, and one for sending that outlives it by
// drainFor. An interrupt ends the reading. The timeout ends both.
//
// Points that were read must reach the spool however slow the disk is. So sending is
// extended for as long as the count that spooled returns goes on growing.
func newPhases(interrupt context.Context, timeout time.Duration, spooled func() int64) (reading, sending phase) {
	sending.Context, sending.stop = context.WithCancel(context.WithoutCancel(interrupt))
	reading.Context, reading.stop = context.WithCancel(interrupt)
	context.AfterFunc(sending, reading.stop)
	context.AfterFunc(reading, func() {
		defer sending.stop()
		for before, now := int64(-1), spooled(); now != before; before, now = now, spooled() {
			select {
			case <-time.After(drainFor):
			case <-sending.Done():
				return
			}
		}
	})
	if timeout > 0 {
		time.AfterFunc(timeout, sending.stop)
	}
	return reading, sending
}
