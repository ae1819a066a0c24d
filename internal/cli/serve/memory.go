package serve

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/tsgate/tsgate/internal/relay/status"
)

const (
	// defaultMemory is the most that the process takes unless GOMEMLIMIT says more.
	defaultMemory = 400_000_000
	// programBytes is the memory that Go's limit does not count: the program's own pages.
	programBytes = 24 << 20
	// minHeap is the least in which the relay's bounds still let real requests through.
	minHeap = 24 << 20
	// gcPercent is below Go's default of 100. Most of the relay's heap has no pointers,
	// so a collection is cheap.
	gcPercent = 70
	// idleAfter is longer than the minute between most clients' exports, each of which
	// would only take the memory again. It must be a multiple of [status.SampleInterval].
	idleAfter = 70 * time.Second
)

// fitMemory returns the heap that the relay may use. Unless the user has set GOMEMLIMIT,
// it also makes that the garbage collector's limit. GOGC, too, overrides what it sets.
func fitMemory() int {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	container, err := memlimit.FromCgroup()
	if err != nil {
		container = math.MaxInt64 // there is no cgroup, or it has no limit
	}
	given := debug.SetMemoryLimit(-1)
	heap := heapFor(int64(min(container, math.MaxInt64)), given)
	if given == math.MaxInt64 {
		debug.SetMemoryLimit(heap)
	}
	return int(min(heap, math.MaxInt))
}

// heapFor takes math.MaxInt64 for a limit that is not set. It leaves a fifth of the
// memory free, because Go's limit is a soft one.
func heapFor(container, goMemLimit int64) int64 {
	if goMemLimit == math.MaxInt64 {
		container = min(container, defaultMemory)
	}
	return max(minHeap, min(container/5*4-programBytes, goMemLimit))
}

// whenIdle returns a function to give the relay's samples. It calls do once each time that
// the relay has had no work for idleAfter.
func whenIdle(do func()) func(*status.Snapshot) {
	var (
		last  int64
		quiet time.Duration
	)
	return func(s *status.Snapshot) {
		if work := s.Points + s.Requests; work != last {
			last, quiet = work, 0
		} else if quiet += status.SampleInterval; quiet == idleAfter {
			do()
		}
	}
}

// releaseMemory gives the unused heap back to the system. Go takes minutes to do so, and
// keeps some in reserve.
func releaseMemory() {
	runtime.GC() // a pooled buffer survives one collection
	debug.FreeOSMemory()
}
