package serve

import (
	"io"
	"log/slog"

	"github.com/tsgate/tsgate/internal/cli/terminal"
)

const logQueueBytes = 256 << 10

// newLog returns a logger that never waits for w. The format "auto" is text on a
// terminal, and otherwise JSON.
func newLog(w io.Writer, format string, level slog.Level) (log *slog.Logger, closeLog func()) {
	text := format == "text" || format == "auto" && terminal.Is(w)
	to := func(w io.Writer) *slog.Logger {
		if text {
			return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
		}
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: forCloudLogging}))
	}
	queue := newLineQueue(logQueueBytes, func(lines []byte, dropped int) {
		_, _ = w.Write(lines) // there is nowhere to report that the log has failed
		if dropped > 0 {
			to(w).Warn("tsgate: log lines were dropped, because the log is read too slowly", slog.Int("count", dropped))
		}
	})
	return to(queue), queue.close
}

// forCloudLogging gives a line's level and message the names that Cloud Logging reads.
func forCloudLogging(groups []string, a slog.Attr) slog.Attr {
	switch level, isLevel := a.Value.Any().(slog.Level); {
	case len(groups) > 0:
	case a.Key == slog.MessageKey:
		a.Key = "message"
	case isLevel && level == slog.LevelWarn:
		return slog.String("severity", "WARNING")
	case isLevel:
		a.Key = "severity"
	}
	return a
}
