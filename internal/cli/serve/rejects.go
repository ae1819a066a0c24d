package serve

import (
	"bytes"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/writer"
)

const (
	rejectsQueueBytes = 4 << 20
	// fullFor is how long a full file is left alone. It may have been emptied by then.
	fullFor = 10 * time.Second
)

// rejects appends lost points to a file, up to a size.
type rejects struct {
	file  *os.File
	limit int
	log   *slog.Logger
	queue *lineQueue

	// full is set while points are not even encoded.
	full atomic.Bool
	// omitted counts the points that are not in the file.
	omitted atomic.Int64
}

func openRejects(path string, limit int, log *slog.Logger) (*rejects, error) {
	// With O_RDWR, a named pipe opens though it has no reader yet.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	r := &rejects{file: file, limit: limit, log: log}
	r.queue = newLineQueue(rejectsQueueBytes, r.write)
	return r, nil
}

// save is the writer's OnLoss. It never waits for the file.
func (r *rejects) save(loss writer.Loss) {
	if r.full.Load() {
		r.omitted.Add(1)
		return
	}
	why := record.Reason{Service: loss.Service, State: loss.State.String(), Rule: string(loss.Rule), Message: loss.Message}
	if line, err := record.Reject(why, loss.Request()); err != nil {
		r.omit(1, err.Error())
	} else {
		_, _ = r.queue.Write(line) // it never fails
	}
}

// write appends the whole lines that fit.
func (r *rejects) write(lines []byte, dropped int) {
	r.omit(dropped, "the file is written too slowly")
	fitting := lines
	if info, err := r.file.Stat(); err == nil && info.Mode().IsRegular() && info.Size()+int64(len(lines)) > int64(r.limit) {
		room := lines[:max(0, int64(r.limit)-info.Size())]
		fitting = room[:bytes.LastIndexByte(room, '\n')+1]
		r.omit(countLines(lines[len(fitting):]), "the file has reached --rejects-size")
		if !r.full.Swap(true) {
			time.AfterFunc(fullFor, func() { r.full.Store(false) })
		}
	}
	if n, err := r.file.Write(fitting); err != nil {
		r.omit(countLines(fitting[n:]), err.Error())
	}
}

func countLines(b []byte) int { return bytes.Count(b, []byte("\n")) }

// omit logs only the first omission. close logs the total.
func (r *rejects) omit(points int, cause string) {
	if points > 0 && r.omitted.Add(int64(points)) == int64(points) {
		r.log.Warn("tsgate: lost points are being left out of --rejects", slog.String("cause", cause))
	}
}

func (r *rejects) close() {
	r.queue.close()
	if err := r.file.Close(); err != nil {
		r.log.Warn("tsgate: --rejects may be incomplete", slog.String("cause", err.Error()))
	}
	if n := r.omitted.Load(); n > 0 {
		r.log.Warn("tsgate: --rejects is incomplete", slog.Int64("omitted", n))
	}
}
