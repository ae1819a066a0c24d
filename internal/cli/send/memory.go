package send

import (
	"os"
	"runtime/debug"
)

// These bounds keep batch and write under 400 MB on any amount of input.
// docs/files.md states them.
const (
	// Past windowBytes, points are sorted through temporary files.
	windowBytes = 64 << 20
	// A window is decoded and delivered a slice at a time.
	slicePoints = 20_000
	sliceBytes  = 6 << 20

	// batchHistory and writeHistory bound the series whose last point is remembered. Write
	// needs fewer, because the service refuses what it lets through.
	batchHistory = 500_000
	writeHistory = 250_000
	// The writer holds at most this much. It is several times what its calls have in flight.
	writerPoints = 100_000
	writerBytes  = 48 << 20

	// heapLimit makes the garbage collector work harder, where it would otherwise let
	// the heap grow to twice what is in use.
	heapLimit = 300 << 20
)

// LimitHeap sets the Go runtime's soft memory limit, unless the user has set GOMEMLIMIT.
// It returns a function that restores the limit.
func LimitHeap() (restore func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	before := debug.SetMemoryLimit(heapLimit)
	return func() { debug.SetMemoryLimit(before) }
}
