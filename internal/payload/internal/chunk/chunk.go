// Package chunk is the seam between package payload and its formats. A format is a
// Decoder: it tells an Assembler what it finds, and the Assembler yields Chunks.
package chunk

import (
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/rule"
)

// A Decoder reads one format.
type Decoder interface {
	// Decode gives out every request, series and fault of the input, until out is stopped.
	Decode(in *input.Window, out *Assembler)
	// Outline returns where the fields are in a value that Decode has read without a
	// fault. It returns nil if the format has no lines.
	Outline(value input.Place) *Node
}

// Size is the most series that a Chunk holds.
const Size = 200

// A Chunk is a run of consecutive series of one request; a longer request spans
// several. A chunk and its messages stay valid after the iteration moves on,
// and belong to the caller. The chunk holds the raw input that Locate and
// Excerpt need; its messages do not. Its methods are safe for concurrent use.
type Chunk struct {
	// IsRequest is false when the chunk carries only faults of the file.
	IsRequest bool
	// Request is the request's index in its file, from 0.
	Request int
	// Name is the same in every chunk of a request. Named says whether the file gave one.
	Name  string
	Named bool
	// Service is set when the file says that the request is for CreateServiceTimeSeries.
	Service bool
	// Origin is set in the first chunk of a request that the emulator recorded.
	Origin *record.Origin
	// First and Last mark the ends of the request. Every request has both, even a truncated one.
	First, Last bool
	// Position is where the request starts.
	Position input.Position
	Series   []Series
	// Export is set if the request is an OTLP export. Series then has only the data
	// points that could not be decoded, and their Index counts the export's data points.
	Export *Export
	// Page is set if the request is a page of Prometheus' samples. Series then has only the
	// lines that could not be read, and their Index counts the page's samples.
	Page *Page
	// Faults are of the request or the file: payload-syntax, or the one payload-form warning.
	Faults []Fault

	decoder Decoder
	head    requestPlaces

	mu       sync.Mutex
	places   map[input.Position]input.Place // the positions of faults, and those that Locate returned
	outlined input.Position                 // of the value that outline describes
	outline  *Node
}

// A Series is one entry of a request: either a Value or a Fault.
type Series struct {
	// Index counts from the start of the request, not of the chunk.
	Index int
	// Value may share its resource and bucket options with other series, so clone it to change it.
	Value *monitoringpb.TimeSeries
	// Points is the number of points. For a faulty series it is a best count, and at least 1.
	Points   int
	Fault    *Fault
	Position input.Position

	place input.Place
}

// A Fault is something wrong with the input itself.
type Fault struct {
	Rule     rule.ID
	Position input.Position
	// Field is a path in proto names, relative to the series if the fault has one. It may be empty.
	Field   string
	Message string
	// Fix, if set, replaces the rule's own.
	Fix string
}
