// Package payload reads files of time series in the forms that users hold:
// JSON in its many dialects, text proto and binary proto. Input streams, and a
// fault in one series does not hide the others. docs/input.md lists the forms.
package payload

import (
	"fmt"
	"iter"
	"sync"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/payload/record"
	"github.com/tsgate/tsgate/internal/rule"
)

// ChunkSize is the most series that a Chunk holds.
const ChunkSize = 200

// A Chunk is a run of consecutive series of one request; a longer request spans
// several. A chunk and its messages stay valid after the iteration moves on,
// and belong to the caller. The chunk holds the raw input that Locate and
// Excerpt need; its messages do not. Its methods are safe for concurrent use.
type Chunk struct {
	// IsRequest is false when the chunk carries only faults of the file.
	IsRequest bool
	// Request is the request's index in its file, from 0.
	Request int
	// Name is the same in every chunk of a request. Named tells whether the file gave one.
	Name  string
	Named bool
	// Service is set when the file says that the request is for CreateServiceTimeSeries.
	Service bool
	// Origin is set in the first chunk of a request that the emulator recorded.
	Origin *record.Origin
	// First and Last mark the ends of the request. Every request has both, even a truncated one.
	First, Last bool
	// Position is where the request starts.
	Position Position
	Series   []Series
	// Faults are of the request or the file: payload-syntax, or the one payload-form warning.
	Faults []Fault

	format Format
	head   requestPlaces

	mu       sync.Mutex
	given    map[Position]place // the positions of faults, and those that Locate returned
	outlined int                // the Index of the series that outline describes
	outline  *node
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
	Position Position

	place place
}

// A Fault is something wrong with the input itself.
type Fault struct {
	Rule     rule.ID
	Position Position
	// Field is a path in proto names, relative to the series if the fault has one. It may be empty.
	Field   string
	Message string
}

// A Position is a place in a text. Both numbers count from 1, and Column counts
// characters. Binary input has only the zero Position.
type Position struct{ Line, Column int }

// Format is an encoding of requests.
type Format int

// Formats. Auto goes by the file's extension, and means JSON where that says nothing.
const (
	Auto Format = iota
	JSON
	Text
	Binary
)

// ParseFormat returns the format named "json", "text" or "binary". The empty name is Auto.
func ParseFormat(name string) (Format, error) {
	switch name {
	case "":
		return Auto, nil
	case "json":
		return JSON, nil
	case "text":
		return Text, nil
	case "binary":
		return Binary, nil
	}
	return Auto, fmt.Errorf("unknown input format %q: use json, text or binary", name)
}

// Read yields the chunks of a source in order, and at least one unless it
// fails. Whatever is wrong with the content is a Fault. An error means that the
// source could not be read, and ends the sequence.
func Read(src Source, format Format) iter.Seq2[*Chunk, error] {
	return func(yield func(*Chunk, error) bool) {
		format := src.resolve(format)
		content, err := src.open(format)
		if err != nil {
			yield(nil, err)
			return
		}
		defer content.Close() //nolint:errcheck // nothing was written

		in := newWindow(content, format)
		out := &assembler{in: in, format: format, yield: yield}
		switch format {
		case Text:
			readText(in, out)
		case Binary:
			readBinary(in, out)
		default:
			readJSON(in, out)
		}
		out.finish(src.Name)
	}
}
