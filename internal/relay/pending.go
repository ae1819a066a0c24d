package relay

import (
	"slices"
	"sync"
	"time"
)

const (
	// Past the limit, a project may still have fewWrites, so that one that is stuck does
	// not keep out the healthy ones.
	fewWrites = 128
	// sweepInterval spaces the searches for writes that have ended.
	sweepInterval = time.Second
)

// pendingWrites bounds the number of writes that wait. Each takes memory though its points
// are on disk, so in an outage many small requests would fill memory before the spool.
type pendingWrites struct {
	limit int

	mu sync.Mutex
	// byProject holds the Done channels of the writes, some of which may have ended.
	byProject map[string][]<-chan struct{}
	total     int
	swept     time.Time
}

// hasRoom reports whether a project may add a write.
func (p *pendingWrites) hasRoom(project string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.Sub(p.swept) >= sweepInterval {
		p.sweep()
		p.swept = now
	}
	return p.total < p.limit || len(p.byProject[project]) < fewWrites && p.total < p.limit+p.limit/4
}

func (p *pendingWrites) add(project string, done <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.byProject[project] = append(p.byProject[project], done)
	p.total++
}

// sweep forgets the writes that have ended. It needs p.mu.
func (p *pendingWrites) sweep() {
	p.total = 0
	for project, writes := range p.byProject {
		writes = slices.DeleteFunc(writes, func(done <-chan struct{}) bool {
			select {
			case <-done:
				return true
			default:
				return false
			}
		})
		p.byProject[project] = writes
		if p.total += len(writes); len(writes) == 0 {
			delete(p.byProject, project)
		}
	}
}
