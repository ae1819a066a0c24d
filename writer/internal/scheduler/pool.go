package scheduler

import (
	"sync"

	"github.com/tsgate/tsgate/internal/series"
)

const (
	// poolBatch is how many points move to and from the shared pool at once.
	poolBatch = 32
	// maxPooledBytes keeps a rare large point's memory from being held for small ones.
	maxPooledBytes = 1024
)

// pool holds points for reuse. It is not safe for concurrent use. Full batches pass
// between pools through a sync.Pool. The zero value is empty.
type pool struct {
	batch *[poolBatch]*Point
	n     int
}

var fullBatches sync.Pool

// get returns a point that is zero, except for the memory of its Encoded.Head.
func (pool *pool) get() *Point {
	if pool.n == 0 {
		if pool.batch, _ = fullBatches.Get().(*[poolBatch]*Point); pool.batch == nil {
			return new(Point)
		}
		pool.n = poolBatch
		prefetch(pool.batch[:])
	}
	pool.n--
	p := pool.batch[pool.n]
	pool.batch[pool.n] = nil
	return p
}

// release frees an ended point's bytes. It keeps the point for reuse if it was written
// at the first attempt, since no queue or timer then lists it.
func (pool *pool) release(o Outcome) {
	p := o.Point
	reuse := o.State == Written && p.reusable && !p.inReady && p.Write.Deadline.IsZero() && cap(p.Encoded.Head) <= maxPooledBytes
	if !reuse {
		p.Encoded, p.bundle = series.Encoded{}, nil
		return
	}
	var memory []byte
	if p.bundle == nil {
		memory = p.Encoded.Head
	}
	// The point is cleared here, where it is still in the processor's cache.
	*p = Point{}
	p.Encoded.Head = memory
	if pool.n == 0 {
		pool.batch = new([poolBatch]*Point)
	}
	pool.batch[pool.n] = p
	if pool.n++; pool.n == poolBatch {
		fullBatches.Put(pool.batch)
		pool.batch, pool.n = nil, 0
	}
}
