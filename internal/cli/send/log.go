package send

import (
	"context"
	"io"
	"log/slog"
)

// lossMessage is the writer's log message for a loss.
const lossMessage = "tsgate: points not written"

// troubleLog logs the writer's retries, warnings, pauses and spool failures. It leaves out
// losses and repairs, which the tally prints.
func troubleLog(w io.Writer) *slog.Logger {
	return slog.New(withoutLosses{slog.NewTextHandler(w, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == "fix" {
				return slog.Attr{}
			}
			return a
		},
	})})
}

type withoutLosses struct{ slog.Handler }

func (h withoutLosses) Handle(ctx context.Context, r slog.Record) error {
	if r.Message == lossMessage {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}
