package writer

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/tsgate/tsgate/internal/rule"
)

const foldWindow = time.Minute

// topic is a kind of log line.
type topic struct {
	level   slog.Level
	message string
}

var (
	pointsLost       = topic{slog.LevelError, "tsgate: points not written"}
	projectPaused    = topic{slog.LevelError, "tsgate: calls to a project keep failing; its points wait"}
	pointsNotDurable = topic{slog.LevelError, "tsgate: the spool failed; points are not durable, and are delivered from memory"}
	spoolDamaged     = topic{slog.LevelError, "tsgate: the spool is damaged"}
	spoolDeleted     = topic{slog.LevelError, "tsgate: the spool's files were deleted while in use"}
	spoolUnreadable  = topic{slog.LevelWarn, "tsgate: retrying a read of the spool"}
	pointsAtRisk     = topic{slog.LevelWarn, "tsgate: points break a rule"}
	pointsRetried    = topic{slog.LevelWarn, "tsgate: retrying points"}
	pointsRepaired   = topic{slog.LevelInfo, "tsgate: points repaired"}
)

// foldingLog writes the first line of each topic and rule at once, and then at most
// one a minute, with the count since the last.
type foldingLog struct {
	logger    *slog.Logger
	callbacks *callbacks

	mu     sync.Mutex
	folds  map[foldKey]*fold
	closed bool
}

type foldKey struct {
	topic
	rule rule.ID
}

// fix returns what the user should do. The catalogue's advice for a transient error is to
// retry, which the writer is doing already.
func (k foldKey) fix() string {
	if k.rule == rule.ServiceTransient && k.topic != pointsLost {
		return "None is needed, since the points are retried. If it lasts, check the network and the service's status."
	}
	return k.rule.Rule().Fix
}

type fold struct {
	count   int
	example string
	timer   *time.Timer
}

func newFoldingLog(logger *slog.Logger, callbacks *callbacks) *foldingLog {
	return &foldingLog{logger: logger, callbacks: callbacks, folds: map[foldKey]*fold{}}
}

func (l *foldingLog) note(t topic, id rule.ID, example string, count int) {
	key := foldKey{t, id}
	l.mu.Lock()
	f := l.folds[key]
	if f != nil {
		f.count, f.example = f.count+count, example
	} else {
		opened := &fold{}
		if l.folds[key] = opened; !l.closed {
			opened.timer = time.AfterFunc(foldWindow, func() { l.unfold(key) })
		}
	}
	l.mu.Unlock()
	if f == nil {
		l.write(key, count, example)
	}
}

// unfold ends a window. If it was quiet, the next line is written at once.
func (l *foldingLog) unfold(key foldKey) {
	l.mu.Lock()
	var due fold
	if f := l.folds[key]; f != nil && f.count > 0 && !l.closed {
		due, f.count = *f, 0
		f.timer.Reset(foldWindow)
	} else if !l.closed {
		delete(l.folds, key)
	}
	l.mu.Unlock()
	l.write(key, due.count, due.example)
}

func (l *foldingLog) close() {
	l.mu.Lock()
	folds := l.folds
	l.folds, l.closed = map[foldKey]*fold{}, true
	l.mu.Unlock()
	for key, f := range folds {
		f.timer.Stop()
		l.write(key, f.count, f.example)
	}
}

func (l *foldingLog) write(key foldKey, count int, example string) {
	if count == 0 {
		return
	}
	l.callbacks.run(1, func(int) {
		l.logger.LogAttrs(context.Background(), key.level, key.message, slog.String("rule", string(key.rule)),
			slog.Int("count", count), slog.String("example", example), slog.String("fix", key.fix()))
	})
}
