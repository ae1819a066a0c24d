package scheduler

// maxKeptQueue is the capacity above which an empty queue gives its memory back.
const maxKeptQueue = 1 << 12

// fifo is a queue. One that often empties allocates nothing. The zero value is empty.
type fifo[T any] struct {
	items []T
	// first is the index of the oldest item.
	first int
}

func (q *fifo[T]) len() int { return len(q.items) - q.first }

func (q *fifo[T]) front() T { return q.items[q.first] }

// all returns the items, oldest first. The slice is valid until the queue changes.
func (q *fifo[T]) all() []T { return q.items[q.first:] }

func (q *fifo[T]) push(v T) {
	if len(q.items) == cap(q.items) {
		// append is about to copy the items, and can leave out those that were popped.
		q.items, q.first = q.all(), 0
	}
	q.items = append(q.items, v)
}

func (q *fifo[T]) pop() (v T) {
	v, q.items[q.first] = q.items[q.first], v
	if q.first++; q.first == len(q.items) {
		if q.items, q.first = q.items[:0], 0; cap(q.items) > maxKeptQueue {
			q.items = nil
		}
	}
	return v
}
