package send

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"google.golang.org/api/option"

	"github.com/tsgate/tsgate/internal/cli/terminal"
	"github.com/tsgate/tsgate/internal/rule"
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
	// Rejects, if set, is the file that gets the points that were not written.
	Rejects string
	// Timeout, if set, ends the run.
	Timeout time.Duration
	// Stderr gets retries, and progress if it is a terminal.
	Stderr io.Writer
}

// Summary is what became of a run's points. Its JSON is a contract.
type Summary struct {
	Points   int64 `json:"points"`
	Written  int64 `json:"written"`
	Rejected int64 `json:"rejected"`
	Dropped  int64 `json:"dropped"`
	Unknown  int64 `json:"unknown"`
	Spooled  int64 `json:"spooled"`
	Requests int64 `json:"requests"`
	Retries  int64 `json:"retries"`

	// LostData is set if anything but an exact duplicate was lost, or input was left unread.
	LostData bool `json:"-"`
}

func (s *Summary) String() string {
	states := []string{terminal.Number(s.Written) + " written"}
	for i, n := range []int64{s.Rejected, s.Dropped, s.Unknown, s.Spooled} {
		if n > 0 {
			states = append(states, terminal.Number(n)+" "+(writer.Rejected+writer.State(i)).String())
		}
	}
	return fmt.Sprintf("%s: %s (%s, %s).", terminal.Count(s.Points, "point"), strings.Join(states, ", "),
		terminal.Count(s.Requests, "request"), terminal.Count(s.Retries, "retry"))
}

// Write sends the input. When ctx ends it stops reading, and drains briefly. The
// summary is nil only if nothing was sent; it may come with an error.
func Write(ctx context.Context, cfg WriteConfig) (*Summary, error) {
	progress := newProgress(cfg.Stderr)
	run := &writing{tally: newTally(cfg.Output), reported: make(chan struct{})}
	run.tally.out.Details = progress.above(cfg.Details)
	close(run.reported)

	var err error
	if run.rejects, err = newRejects(cfg.Rejects, cfg.Sources); err != nil {
		return nil, err
	}
	cfg.Writer.Logger = warningsTo(progress.above(cfg.Stderr))
	cfg.Writer.OnLoss = func(loss writer.Loss) {
		if loss.Series < 0 {
			run.lost(loss, place{file: cfg.Writer.SpoolDir})
		}
	}
	if run.writer, err = writer.New(ctx, cfg.Writer, cfg.Client...); err != nil {
		return nil, errors.Join(err, run.rejects.close(false))
	}
	progress.start(run.writer.Stats)

	reading, sending, cancel := deadlines(ctx, cfg.Timeout)
	defer cancel()
	// This also frees a Write that is waiting for room.
	context.AfterFunc(sending, func() { _ = run.writer.Close(sending) })
	readErr := cfg.stream(reading, run.tally, run.deliver)
	closeErr := run.writer.Close(sending)
	<-run.reported
	progress.stop()

	run.tally.summarize()
	summary := run.summary()
	if readErr != nil && errors.Is(readErr, reading.Err()) {
		fmt.Fprintln(cfg.Stderr, "tsgate: stopped before the end of the input; what was not read is not counted")
		summary.LostData, readErr = true, nil
	}
	if errors.Is(closeErr, sending.Err()) {
		closeErr = nil // the summary says what was left
	}
	if err = errors.Join(readErr, closeErr, run.rejects.close(readErr == nil || summary.Points > 0)); err != nil && summary.Points == 0 {
		return nil, err
	}
	return summary, err
}

// deadlines returns a context for reading, and one for sending that outlives an
// interrupt by drainFor. Both end at the timeout.
func deadlines(interrupt context.Context, timeout time.Duration) (reading, sending context.Context, cancel func()) {
	sending, stopSending := context.WithCancel(context.WithoutCancel(interrupt))
	reading, stopReading := context.WithCancel(interrupt)
	context.AfterFunc(sending, stopReading)
	context.AfterFunc(reading, func() { time.AfterFunc(drainFor, stopSending) })
	if timeout > 0 {
		time.AfterFunc(timeout, stopSending)
	}
	return reading, sending, stopSending
}

type writing struct {
	writer  *writer.Writer
	tally   *tally
	rejects *rejects
	// reported is closed when every parcel so far has been reported on.
	reported chan struct{}
}

func (w *writing) deliver(p *parcel) error {
	var options []writer.WriteOption
	if p.service {
		options = append(options, writer.WithService())
	}
	// Points that the writer does not take are in the result, with the reason.
	result, _ := w.writer.Write(context.Background(), p.request, options...)

	places, earlier, reported := p.places, w.reported, make(chan struct{})
	w.reported = reported
	go func() {
		defer close(reported)
		<-earlier
		report, _ := result.Wait(context.Background())
		for _, r := range report.Repairs {
			w.tally.repaired(rule.ID(r.Rule), places[r.Series], r.Message)
		}
		for _, loss := range report.Losses {
			if loss.Series >= 0 {
				w.lost(loss, places[loss.Series])
			}
		}
	}()
	return nil
}

func (w *writing) lost(loss writer.Loss, at place) {
	w.tally.lost(loss.State.String(), rule.ID(loss.Rule), at, loss.Message, loss.Redundant)
	w.rejects.save(loss)
}

func (w *writing) summary() *Summary {
	stats, unparsed := w.writer.Stats(), w.tally.unparsedPoints
	return &Summary{
		Points: stats.Points + unparsed, Written: stats.Written, Rejected: stats.Rejected + unparsed, Dropped: stats.Dropped,
		Unknown: stats.Unknown, Spooled: stats.Spooled, Requests: stats.Requests, Retries: stats.Retries, LostData: w.tally.lostData,
	}
}

// warningsTo logs the writer's retries and warnings. Its losses and repairs, which
// have other levels, are the tally's to tell.
func warningsTo(w io.Writer) *slog.Logger {
	return slog.New(onlyWarnings{slog.NewTextHandler(w, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == "fix" {
				return slog.Attr{}
			}
			return a
		},
	})})
}

type onlyWarnings struct{ slog.Handler }

func (onlyWarnings) Enabled(_ context.Context, level slog.Level) bool { return level == slog.LevelWarn }
