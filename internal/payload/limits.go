package payload

// Limits on input. docs/input.md states them, and a test holds it to these values.
const (
	// maxSeriesBytes bounds one series, and any other value that is read whole.
	maxSeriesBytes = 64 << 20
	// maxEntries bounds a list or map inside a series, whose entries may be far
	// larger in memory than in the file.
	maxEntries = 1_000_000
	maxDepth   = 100
	// A request's name may follow its series by this many bytes. Each limit is a
	// little under a power of two, so that the window does not double once more.
	maxNameDistance       = 30 << 20
	maxBinaryNameDistance = 250 << 20
	// Once past expansionGrace bytes, gzip may expand maxExpansion times. The same
	// request over and over stays under 300; a run of one byte reaches 1,000.
	maxExpansion   = 500
	expansionGrace = 16 << 20
	// maxChunkFaults bounds Chunk.Faults. By then the request has failed anyway.
	maxChunkFaults      = 100
	maxDescriptorsBytes = 256 << 20
)

// recordVersion is the newest layout of the "tsgate" member that this release reads.
const recordVersion = 1
