package intake

import (
	"math/bits"

	"google.golang.org/grpc/mem"
)

// Buffers of the usual sizes are reused. They would be a fifth of the relay's garbage, and
// each collection delays a request.
var buffers = mem.NewTieredBufferPool(16<<10, 32<<10, 64<<10, 128<<10, 256<<10, 512<<10)

func isPooled(size int) bool { return 16<<10 <= size && size <= 512<<10 }

// bufferSize returns the capacity that newBuffer gives for a size.
func bufferSize(size int) int {
	if isPooled(size) {
		return 1 << bits.Len(uint(size-1))
	}
	return size
}

// newBuffer returns an empty buffer with room for size bytes.
func newBuffer(size int) []byte {
	if isPooled(size) {
		return (*buffers.Get(size))[:0]
	}
	return make([]byte, 0, size)
}

// recycle ends the life of a buffer from newBuffer.
func recycle(buffer []byte) {
	if isPooled(cap(buffer)) {
		buffers.Put(&buffer)
	}
}
