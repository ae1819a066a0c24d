package store

// pageLength is how many items are allocated, and freed, together.
const pageLength = 256

// A paged is a list that grows at its end and shrinks at its start, and never
// copies an item. An item keeps its index for life.
type paged[T any] struct {
	pages []*[pageLength]T
	// The items held have indexes in [first, next).
	first, next int64
}

func (l *paged[T]) len() int { return int(l.next - l.first) }

func (l *paged[T]) at(i int64) *T {
	return &l.pages[i/pageLength-l.first/pageLength][i%pageLength]
}

func (l *paged[T]) push(item T) {
	if l.next%pageLength == 0 {
		l.pages = append(l.pages, new([pageLength]T))
	}
	*l.at(l.next) = item
	l.next++
}

func (l *paged[T]) pop() T {
	item := *l.at(l.first)
	if l.first++; l.first%pageLength == 0 {
		l.pages[0], l.pages = nil, l.pages[1:]
	}
	return item
}

// chunkBytes is the size of a chunk of blobs, unless one blob needs more.
const chunkBytes = 32 << 10

// blobs is a queue of byte strings. A blob's address is its chunk's number and its
// offset in that chunk, 32 bits each. The numbers wrap around harmlessly.
type blobs struct {
	chunks [][]byte
	first  uint32 // the number of chunks[0]
}

func (b *blobs) push(blob []byte) (address uint64) {
	last := len(b.chunks) - 1
	if last < 0 || len(blob) > cap(b.chunks[last])-len(b.chunks[last]) {
		b.chunks = append(b.chunks, make([]byte, 0, max(chunkBytes, len(blob))))
		last++
	}
	address = uint64(b.first+uint32(last))<<32 | uint64(len(b.chunks[last]))
	b.chunks[last] = append(b.chunks[last], blob...)
	return address
}

func (b *blobs) at(address uint64, size int32) []byte {
	return b.chunks[uint32(address>>32)-b.first][uint32(address):][:size]
}

// freeBefore frees the chunks that are older than the blob at address.
func (b *blobs) freeBefore(address uint64) {
	for ; b.first != uint32(address>>32); b.first++ {
		b.chunks[0], b.chunks = nil, b.chunks[1:]
	}
}
