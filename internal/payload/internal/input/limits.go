package input

// Limits on input. docs/files.md states them, and a test holds it to these values.
const (
	// MaxValueBytes bounds one series, and any other value that is read whole.
	MaxValueBytes = 64 << 20
	// MaxEntries bounds a list or map inside such a value. Its entries may be far
	// larger in memory than in the file.
	MaxEntries = 1_000_000
	// MaxDepth bounds nesting.
	MaxDepth = 100
	// MaxNameDistance and MaxBinaryNameDistance are how many bytes of series may come
	// before a request's name. Each is a little under a power of two, so that the
	// window does not double once more.
	MaxNameDistance       = 30 << 20
	MaxBinaryNameDistance = 250 << 20
)
