package serve

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/cli/rejects"
	"github.com/tsgate/tsgate/writer"
)

const (
	rejectsQueueBytes = 4 << 20
	// fullFor is how long a full file is left alone. It may have been emptied by then.
	fullFor = 10 * time.Second
)

// queuedRejects saves lost points in the background, and leaves out those that the file
// has no time or room for.
type queuedRejects struct {
	file  *rejects.File
	log   *slog.Logger
	queue *lineQueue

	// full is set while points are not even encoded.
	full atomic.Bool
	// omitted counts the points that are not in the file.
	omitted atomic.Int64
}

func openRejects(path string, limit int, log *slog.Logger) (*queuedRejects, error) {
	file, err := rejects.Open(rejects.Config{Path: path, MaxBytes: limit, ReaderOptional: true})
	if err != nil {
		return nil, err
	}
	r := &queuedRejects{file: file, log: log}
	r.queue = newLineQueue(rejectsQueueBytes, r.write)
	return r, nil
}

// save is the writer's OnLoss. It never waits for the file.
func (r *queuedRejects) save(loss writer.Loss) {
	if r.full.Load() {
		r.omitted.Add(1)
	} else if line, err := rejects.Line(loss); err != nil {
		r.omit(1, err.Error())
	} else {
		_, _ = r.queue.Write(line) // it never fails
	}
}

func (r *queuedRejects) write(lines []byte, dropped int) {
	r.omit(dropped, "the file is written too slowly")
	omitted, err := r.file.Append(lines)
	if err != nil {
		r.omit(omitted, err.Error())
	}
	if errors.Is(err, rejects.ErrFull) && !r.full.Swap(true) {
		time.AfterFunc(fullFor, func() { r.full.Store(false) })
	}
}

// omit logs only the first omission. close logs the total.
func (r *queuedRejects) omit(points int, cause string) {
	if points > 0 && r.omitted.Add(int64(points)) == int64(points) {
		r.log.Warn("tsgate: lost points are being left out of --rejects", slog.String("cause", cause))
	}
}

func (r *queuedRejects) reopen() error {
	defer r.full.Store(false)
	return r.file.Reopen()
}

func (r *queuedRejects) close() {
	r.queue.close()
	if err := r.file.Close(); err != nil {
		r.log.Warn("tsgate: --rejects may be incomplete", slog.String("cause", err.Error()))
	}
	if n := r.omitted.Load(); n > 0 {
		r.log.Warn("tsgate: --rejects is incomplete", slog.Int64("omitted", n))
	}
}
