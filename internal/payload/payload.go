// Package payload reads files of time series in the forms that users hold: JSON in
// its many dialects, text proto, binary proto, OTLP and Prometheus' pages. Input
// streams, and a fault in one series does not hide the others. docs/files.md lists the forms.
//
// Each format is a package below this one that implements chunk.Decoder. To add a
// format, write such a package and give it a row in the table of formats.
package payload

import (
	"iter"

	"github.com/tsgate/tsgate/internal/payload/binary"
	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/payload/json"
	"github.com/tsgate/tsgate/internal/payload/otlp"
	"github.com/tsgate/tsgate/internal/payload/prometheus"
	"github.com/tsgate/tsgate/internal/payload/text"
)

// What Read yields. Package chunk describes the fields and methods.
type (
	// A Chunk is a run of consecutive series of one request.
	Chunk = chunk.Chunk
	// A Series is one entry of a request.
	Series = chunk.Series
	// An Export is the OTLP in a Chunk.
	Export = chunk.Export
	// A Location is a place in an Export.
	Location = chunk.Location
	// A Fault is something wrong with the input itself.
	Fault = chunk.Fault
	// A Position is a line and a column.
	Position = input.Position
)

// ChunkSize is the most series that a Chunk holds.
const ChunkSize = chunk.Size

// Format is an encoding of requests. Its values are those of the --input flag.
type Format string

// Formats. Auto goes by the file's extension, and means JSON where that says nothing. It
// tells a Prometheus page by its content.
const (
	Auto   Format = ""
	JSON   Format = "json"
	Text   Format = "text"
	Binary Format = "binary"
	// OTLPBinary is binary OTLP. OTLP/JSON is told from its content, and is JSON.
	OTLPBinary Format = "otlp-binary"
	// Prometheus is Prometheus' text format and OpenMetrics.
	Prometheus Format = "prometheus"
)

var formats = map[Format]struct {
	decoder chunk.Decoder
	isText  bool
}{
	JSON:       {json.Decoder{}, true},
	Text:       {text.Decoder{}, true},
	Binary:     {binary.Decoder{}, false},
	OTLPBinary: {otlp.BinaryDecoder{}, false},
	Prometheus: {prometheus.Decoder{}, true},
}

// Read yields the chunks of a source in order, and at least one unless it
// fails. Whatever is wrong with the content is a Fault. An error means that the
// source could not be read, and ends the sequence.
func Read(src Source, format Format) iter.Seq2[*Chunk, error] {
	return func(yield func(*Chunk, error) bool) {
		isChosen, format := format != Auto, src.resolve(format)
		content, err := src.open(format)
		if err != nil {
			yield(nil, err)
			return
		}
		defer content.Close() //nolint:errcheck // nothing was written

		in := input.NewWindow(content, formats[format].isText)
		if !isChosen && formats[format].isText && looksLikePage(in.Ahead(1)) {
			format = Prometheus
		}
		start, decoder := in.Here(), formats[format].decoder
		out := chunk.NewAssembler(in, decoder, func(c *Chunk) bool { return yield(c, nil) })
		if foreign := foreignFormat(in.Ahead(1), format); foreign != "" {
			out.Foreign(in.Here(), foreign)
		} else {
			decoder.Decode(in, out)
		}
		if err := out.Finish(start); err != nil {
			yield(nil, readError(src.Name, err))
		}
	}
}
