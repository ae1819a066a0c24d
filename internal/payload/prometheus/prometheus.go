// Package prometheus reads a page in Prometheus' text format or in OpenMetrics.
//
// Prometheus' own parsers do the reading. They give no position and stop at the first fault,
// so each line gets a parser of its own.
package prometheus

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"github.com/tsgate/tsgate/internal/payload/internal/chunk"
	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/prometheus"
)

// Limits on a page. docs/prometheus.md states them.
const (
	// MaxPageBytes bounds a page, which is read whole: only its last line tells the two
	// formats apart.
	MaxPageBytes = 250 << 20
	MaxLineBytes = 1 << 20
)

// chunkSamples is the size after which a chunk ends, at the end of a family.
const chunkSamples = 1000

const (
	space   = " \t\r\n"
	lastRow = "# EOF"
)

// Decoder implements chunk.Decoder. A page is one request.
type Decoder struct{}

type reader struct {
	out           *chunk.Assembler
	isOpenMetrics bool
	// types has the word of each TYPE line so far.
	types map[string]string
	// family is that of the last sample.
	family  string
	samples int
	// line is the current line, trimmed, and with a line feed.
	line   []byte
	labels []chunk.Label
}

// Decode reads the input as one page.
func (Decoder) Decode(in *input.Window, out *chunk.Assembler) {
	page := in.Ahead(MaxPageBytes + 1)
	switch {
	case len(page) > MaxPageBytes:
		out.Fault(in.Here(), "", fmt.Sprintf("the page is over %d MiB, which is the limit; split it between two families", MaxPageBytes>>20))
		return
	case !errors.Is(in.Err(), io.EOF):
		return // the last value may be cut short, and the Assembler reports why
	case bytes.IndexByte(page, '\n') < 0 && bytes.IndexByte(bytes.TrimSpace(page), '\r') >= 0:
		out.Fault(in.Here(), "", "the lines end in a carriage return alone; save the page with line feeds")
		return
	}
	r := reader{out: out, types: map[string]string{}, isOpenMetrics: bytes.HasSuffix(bytes.TrimRight(page, space), []byte(lastRow))}
	start := in.Here()
	out.Begin(false)
	out.Current().Page = &chunk.Page{}
	for line := range bytes.Lines(page) {
		indent := len(line) - len(bytes.TrimLeft(line, space))
		if text := bytes.TrimRight(line[indent:], space); len(text) > 0 {
			r.read(text, in.Here().Plus(indent))
		}
		if in.Advance(len(line)); out.Stopped() {
			return
		}
	}
	if r.samples == 0 {
		out.EmptyPage(start)
	}
}

var typeLine = []byte("TYPE")

func (r *reader) read(text []byte, at input.Place) {
	isComment := text[0] == '#'
	if isComment {
		// The other comments say nothing that is written.
		if words := bytes.Fields(text[1:min(len(text), 16)]); len(words) == 0 || !bytes.Equal(words[0], typeLine) {
			return
		}
	}
	parser, entry, err := r.parse(text, r.isOpenMetrics)
	switch {
	case err != nil && isComment:
		offset, message := r.explain(text, err)
		r.out.Fault(at.Plus(offset), "", message)
	case err != nil:
		if len(r.out.Current().Series) >= chunkSamples {
			r.nextChunk()
		}
		offset, message := r.explain(text, err)
		r.out.AddFaultyPoints(r.samples, 1, at.Plus(offset), message)
		r.samples++
	case entry == textparse.EntryType:
		name, word := parser.Type()
		r.types[string(name)] = string(word)
	case entry == textparse.EntrySeries:
		r.add(parser, at)
	}
}

var errLongLine = fmt.Errorf("the line is over %d MiB, which is the limit", MaxLineBytes>>20)

func (r *reader) parse(text []byte, isOpenMetrics bool) (parser textparse.Parser, entry textparse.Entry, err error) {
	switch {
	case len(text) > MaxLineBytes:
		return nil, 0, errLongLine
	case bytes.IndexByte(text, 0) >= 0:
		return nil, 0, errors.New("the line has a NUL byte; if this is Prometheus' protobuf format, ask for text")
	}
	if r.line = append(append(r.line[:0], text...), '\n'); isOpenMetrics {
		parser = textparse.NewOpenMetricsParser(r.line, nil)
	} else {
		parser = textparse.NewPromParser(r.line, nil, false)
	}
	entry, err = parser.Next()
	return parser, entry, err
}

// unexpectedToken is how the parsers word most faults. It ends with the line up to the token's end.
var unexpectedToken = regexp.MustCompile(`^(.*?), got (` + quoted + `) \("\w+"\) while parsing: (` + quoted + `)$`)

// explain returns where a line is wrong, and why.
func (r *reader) explain(text []byte, err error) (offset int, message string) {
	const most = 200
	message, _, _ = strings.Cut(err.Error(), " while parsing: ")
	message = strings.ToValidUTF8(message[:min(len(message), most)], "")
	if number, ok := errors.AsType[*strconv.NumError](err); ok {
		offset, message = bytes.LastIndex(text, []byte(number.Num)), input.Quote(number.Num)+" is not a number"
	} else if parts := unexpectedToken.FindStringSubmatch(err.Error()); parts != nil {
		token, _ := strconv.Unquote(parts[2])
		read, _ := strconv.Unquote(parts[3])
		offset, message = len(read)-len(token), parts[1]+", got "+input.Quote(strings.TrimRight(token, space))
	}
	if _, _, err := r.parse(text, true); err == nil {
		message = "the line is OpenMetrics, but the page does not end with " + lastRow + "; it may have been cut short"
	}
	return min(max(offset, 0), len(text)), message
}

func (r *reader) add(parser textparse.Parser, at input.Place) {
	var parsed labels.Labels
	parser.Labels(&parsed)
	s := chunk.Sample{Index: r.samples, Place: at, Name: parsed.Get("__name__"), Labels: r.keep(parsed)}
	var time *int64
	if _, time, s.Value = parser.Series(); time != nil {
		s.Time, s.HasTime = *time, true
	}
	if e := (exemplar.Exemplar{}); r.isOpenMetrics && parser.Exemplar(&e) {
		s.Exemplar = &chunk.Exemplar{Labels: r.keep(e.Labels), Time: e.Ts, Value: e.Value}
	}
	family, suffix := prometheus.SplitName(s.Name)
	if s.Type = r.types[s.Name]; s.Type == "" && prometheus.ParseType(r.types[family]).Gives(suffix) {
		s.Type = r.types[family]
	}

	// A sample may need any other of its family: a part, or a _created.
	standsAlone := suffix == "" && s.Type == "gauge"
	if (family != r.family || standsAlone) && len(r.out.Current().Page.Samples) >= chunkSamples {
		r.nextChunk()
	}
	page := r.out.Current().Page
	page.Samples, r.family = append(page.Samples, s), family
	r.samples++
}

func (r *reader) nextChunk() {
	r.out.Continue()
	r.out.Current().Page = &chunk.Page{Samples: make([]chunk.Sample, 0, chunkSamples)}
}

// keep copies labels into a block that many samples share.
func (r *reader) keep(parsed labels.Labels) []chunk.Label {
	if n := parsed.Len(); cap(r.labels)-len(r.labels) < n {
		r.labels = make([]chunk.Label, 0, max(n, 1024))
	}
	first := len(r.labels)
	parsed.Range(func(l labels.Label) { r.labels = append(r.labels, l) })
	return r.labels[first:len(r.labels):len(r.labels)]
}
