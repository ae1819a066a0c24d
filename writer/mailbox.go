package writer

import "sync"

// mailbox runs the events posted to it one at a time, in order. It has a goroutine
// only while it has events, so there is nothing to stop and nothing runs when idle.
type mailbox struct {
	// run handles the events that have gathered.
	run func(events []func())

	mu      sync.Mutex
	events  []func()
	running bool
}

// post never blocks. The buffer and the limit on calls bound what can be waiting.
func (m *mailbox) post(event func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, event)
	if !m.running {
		m.running = true
		go m.drain()
	}
}

func (m *mailbox) drain() {
	for {
		m.mu.Lock()
		events := m.events
		m.events, m.running = nil, len(events) > 0
		m.mu.Unlock()
		if len(events) == 0 {
			return
		}
		m.run(events)
	}
}

// fifo is a queue. The zero value is empty.
type fifo[T any] []T

func (q *fifo[T]) push(v T) { *q = append(*q, v) }

func (q *fifo[T]) pop() T {
	v := (*q)[0]
	clear((*q)[:1])
	*q = (*q)[1:]
	return v
}
