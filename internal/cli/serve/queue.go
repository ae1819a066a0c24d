package serve

import (
	"sync"
	"time"
)

// flushTime is how long closing a queue waits for its output.
const flushTime = time.Second

// A lineQueue writes lines in the background, so that a slow file or a full pipe never
// stalls delivery. A line that does not fit is dropped whole, and counted.
type lineQueue struct {
	limit int
	// wake has room for one signal. It is closed by close.
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	lines   []byte
	dropped int
	closed  bool
}

// newLineQueue returns a queue of at most limit bytes. It calls write with whole lines,
// and the number of lines that were dropped after them.
func newLineQueue(limit int, write func(lines []byte, dropped int)) *lineQueue {
	q := &lineQueue{limit: limit, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		for range q.wake {
			write(q.take())
		}
	}()
	return q
}

// Write takes one line. It never waits and never fails.
func (q *lineQueue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines)+len(line) > q.limit {
		q.dropped++
	} else {
		q.lines = append(q.lines, line...)
	}
	if !q.closed {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
	return len(line), nil
}

func (q *lineQueue) take() (lines []byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.lines, q.dropped
	q.lines, q.dropped = nil, 0
	return lines, dropped
}

// close waits briefly for the lines to be written.
func (q *lineQueue) close() {
	q.mu.Lock()
	q.closed = true
	close(q.wake)
	q.mu.Unlock()
	select {
	case <-q.done:
	case <-time.After(flushTime):
	}
}
