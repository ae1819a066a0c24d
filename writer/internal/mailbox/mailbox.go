// Package mailbox runs events one at a time, in the order that they were posted.
package mailbox

import "sync"

// Mailbox has a goroutine only while it has events, so there is nothing to stop, and
// nothing runs while it is idle.
type Mailbox struct {
	run func(events []func())

	mu      sync.Mutex
	events  []func()
	running bool
}

// New returns a Mailbox that gives the events that have gathered to run, which calls them.
func New(run func(events []func())) *Mailbox { return &Mailbox{run: run} }

// Post never blocks. The caller must bound what can be waiting.
func (m *Mailbox) Post(event func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, event)
	if !m.running {
		m.running = true
		go m.drain()
	}
}

func (m *Mailbox) drain() {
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
