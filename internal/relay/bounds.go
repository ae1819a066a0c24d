package relay

import (
	"github.com/tsgate/tsgate/internal/input/intake"
	"github.com/tsgate/tsgate/internal/pipeline"
)

// bounds divide the relay's memory among all that grows with its traffic.
type bounds struct {
	intake intake.Limits
	// otherCalls is the most calls in progress that are not writes.
	otherCalls      int
	descriptorBytes int

	writerBytes int
	// calls is the most calls to the service in flight.
	calls int
	// historySeries is the most series that the writer remembers. One that it forgets loses no count.
	historySeries int
	// streams is the most streams whose totals are tracked.
	streams int
	// assemblyBytes is for the samples that wait for a later request.
	assemblyBytes int
}

// What one item takes, in bytes.
const (
	// requestBytes is a goroutine, its buffers, and a gRPC stream's window.
	requestBytes = 96 << 10
	// callBytes is a full request on its way to the service.
	callBytes      = 192 << 10
	historyBytes   = 256
	otherCallBytes = 1 << 20

	// reservedBytes is the memory of which the totals take no share. They may have over half of the rest.
	reservedBytes = 40 << 20

	maxBodyBytes = 32 << 20
	maxCalls     = 100
)

// boundsFor gives out shares of memory. They add up to somewhat more than all of it, but
// no traffic fills them together: many small requests fill some, and a few large ones others.
func boundsFor(memory int) bounds {
	share := func(percent int) int { return memory / 100 * percent }
	return bounds{
		intake: intake.Limits{
			Requests: share(25) / requestBytes,
			Body:     min(share(11), maxBodyBytes),
			Bodies:   share(5),
			Decoded:  share(18),
		},
		otherCalls:      max(4, share(5)/otherCallBytes),
		descriptorBytes: share(1),
		writerBytes:     share(12),
		calls:           min(share(7)/callBytes, maxCalls),
		historySeries:   share(5) / historyBytes,
		assemblyBytes:   share(10),
		streams:         max(share(10), (memory-reservedBytes)/100*58) / pipeline.StreamBytes,
	}
}
