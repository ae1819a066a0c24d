package writer

import (
	"context"
	"sync"
)

// buffer bounds what is held, in memory or on disk. Once it has seen two projects,
// neither may fill it, so that one that is stuck leaves room for the other.
type buffer struct {
	limit load

	mu       sync.Mutex
	total    load
	projects map[string]load
	first    string
	shared   bool
	// freed is closed when room is given back. It is nil while nobody waits.
	freed chan struct{}
}

type load struct{ points, bytes int }

func (l load) plus(points, bytes int) load { return load{l.points + points, l.bytes + bytes} }
func (l load) within(limit load) bool      { return l.points <= limit.points && l.bytes <= limit.bytes }

// admission says how long to wait for room.
type admission struct {
	ctx  context.Context
	stop <-chan struct{}
	fail bool
}

func newBuffer(points, bytes int) *buffer {
	return &buffer{limit: load{points, bytes}, projects: map[string]load{}}
}

// take charges the project for as many of n points as fit, waiting until one does.
func (b *buffer) take(door admission, project string, n int, size func(int) int) (int, error) {
	for {
		taken, freed := b.tryTake(project, 1, n, size)
		if taken > 0 {
			return taken, nil
		}
		if door.fail {
			return 0, ErrBufferFull
		}
		select {
		case <-freed:
		case <-door.stop:
			return 0, ErrClosed
		case <-door.ctx.Done():
			return 0, door.ctx.Err()
		}
	}
}

// takeAll charges the project for n points if they all fit now.
func (b *buffer) takeAll(project string, n int, size func(int) int) bool {
	taken, _ := b.tryTake(project, n, n, size)
	return taken > 0
}

// tryTake takes at least least points, or none.
func (b *buffer) tryTake(project string, least, n int, size func(int) int) (taken int, freed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.first == "" {
		b.first = project
	}
	b.shared = b.shared || project != b.first
	share := b.limit
	if b.shared {
		share = share.plus(-share.points/4, -share.bytes/4)
	}

	own, bytes := b.projects[project], 0
	for ; taken < n; taken++ {
		more := bytes + size(taken)
		fits := b.total.plus(taken+1, more).within(b.limit) && own.plus(taken+1, more).within(share)
		if !fits && b.total.points+taken > 0 {
			break
		}
		bytes = more
	}
	if taken >= least {
		b.add(project, taken, bytes)
		return taken, nil
	}
	if b.freed == nil {
		b.freed = make(chan struct{})
	}
	return 0, b.freed
}

// adjust charges the project whether or not there is room, or if the amounts are
// negative gives room back.
func (b *buffer) adjust(project string, points, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(project, points, bytes)
	if b.freed != nil && bytes < 0 {
		close(b.freed)
		b.freed = nil
	}
}

// add needs b.mu.
func (b *buffer) add(project string, points, bytes int) {
	b.total = b.total.plus(points, bytes)
	if own := b.projects[project].plus(points, bytes); own == (load{}) {
		delete(b.projects, project)
	} else {
		b.projects[project] = own
	}
}

// full reports whether a point is waiting for room, or was just turned away.
func (b *buffer) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.freed != nil
}

func (b *buffer) held() (points, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return int64(b.total.points), int64(b.total.bytes)
}
