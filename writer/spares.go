package writer

import (
	"sync"

	"github.com/tsgate/tsgate/internal/series"
)

const (
	// spareBatch is how many points go to and from the pool at once.
	spareBatch = 32
	// maxSpareBytes keeps a rare large point's memory from being held for small ones.
	maxSpareBytes = 1024
)

// spares holds points to reuse. One that is taken is zero but for the memory of its
// encoded.Head. It is not safe for concurrent use; full batches pass between owners through a pool.
type spares struct {
	batch *[spareBatch]*point
	n     int
}

var spareBatches sync.Pool

func (s *spares) take() *point {
	if s.n == 0 {
		if s.batch, _ = spareBatches.Get().(*[spareBatch]*point); s.batch == nil {
			return new(point)
		}
		s.n = spareBatch
		// Clearing them together lets the processor fetch them together.
		for _, p := range s.batch {
			*p = point{encoded: series.Encoded{Head: p.encoded.Head}}
		}
	}
	s.n--
	p := s.batch[s.n]
	s.batch[s.n] = nil
	return p
}

// release lets go of an ended point's bytes, or keeps it for reuse in the common case:
// a point written at the first attempt, which no queue or timer still holds.
func (s *spares) release(e ending) {
	if e.state != Written || !e.reusable || !e.ticket.deadline.IsZero() || cap(e.encoded.Head) > maxSpareBytes {
		e.encoded = series.Encoded{}
		return
	}
	e.ticket, e.lane = nil, nil
	if s.n == 0 {
		s.batch = new([spareBatch]*point)
	}
	s.batch[s.n] = e.point
	if s.n++; s.n == spareBatch {
		spareBatches.Put(s.batch)
		*s = spares{}
	}
}
