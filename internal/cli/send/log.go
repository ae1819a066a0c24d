package send

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/tsgate/tsgate/internal/cli/terminal"
)

// lossMessage is the writer's log message for a loss.
const lossMessage = "tsgate: points not written"

// troubleLog prints the writer's retries, warnings, pauses and spool failures as sentences.
// It leaves out losses and repairs, which the tally prints.
func troubleLog(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(sentences{w, max(level, slog.LevelWarn)})
}

type sentences struct {
	out   io.Writer
	level slog.Level
}

func (s sentences) Enabled(_ context.Context, level slog.Level) bool { return level >= s.level }

// The writer's lines have no groups, and no attributes but their own.
func (s sentences) WithAttrs([]slog.Attr) slog.Handler { return s }
func (s sentences) WithGroup(string) slog.Handler      { return s }

// Handle prints a line like "tsgate: retrying points (200): no route to host (service-transient)".
func (s sentences) Handle(_ context.Context, r slog.Record) error {
	if r.Message == lossMessage {
		return nil
	}
	var count, detail, id string
	r.Attrs(func(a slog.Attr) bool {
		switch value := a.Value.String(); a.Key {
		case "count":
			if value != "1" {
				count = " (" + value + ")"
			}
		case "rule":
			id = " (" + value + ")"
		case "fix": // the summary gives it if the points are lost
		default:
			detail += ": " + strings.TrimSuffix(value, ".")
		}
		return true
	})
	_, err := fmt.Fprintln(s.out, terminal.Escape(r.Message+count+detail+id))
	return err
}
