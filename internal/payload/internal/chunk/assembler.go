package chunk

import (
	"errors"
	"fmt"
	"io"

	"cloud.google.com/go/monitoring/apiv3/v2/monitoringpb"

	"github.com/tsgate/tsgate/internal/payload/internal/input"
	"github.com/tsgate/tsgate/internal/rule"
)

// A chunk also ends after maxBytes of input, so that long series do not make it large.
const maxBytes = 2 << 20

// MaxFaults bounds Chunk.Faults. By then the request has failed anyway.
const MaxFaults = 100

// requestPlaces are where a request and its two fields stand.
type requestPlaces struct{ start, name, series input.Place }

// An Assembler gathers what a Decoder finds into chunks.
type Assembler struct {
	in      *input.Window
	decoder Decoder
	yield   func(*Chunk) bool

	chunk      *Chunk // being filled; nil between requests
	chunkStart int    // the offset at which it began
	requests   int    // begun so far
	series     int    // in the open request so far
	yielded    bool
	warned     bool
	stopped    bool // the caller wants no more
}

// NewAssembler returns an Assembler that yields the chunks that decoder finds in the input.
func NewAssembler(in *input.Window, decoder Decoder, yield func(*Chunk) bool) *Assembler {
	return &Assembler{in: in, decoder: decoder, yield: yield}
}

// Stopped reports whether the caller wants no more chunks.
func (a *Assembler) Stopped() bool { return a.stopped }

// Requests returns how many requests have begun.
func (a *Assembler) Requests() int { return a.requests }

// Series returns how many series the open request has so far.
func (a *Assembler) Series() int { return a.series }

// Current returns the chunk that is being filled. A request must be open.
func (a *Assembler) Current() *Chunk { return a.chunk }

// SetSeriesPlace notes where the open request's list of series stands.
func (a *Assembler) SetSeriesPlace(at input.Place) { a.chunk.head.series = at }

// InRequest reports whether a request is open.
func (a *Assembler) InRequest() bool { return a.chunk != nil && a.chunk.IsRequest }

// Begin opens a request at the cursor, and ends any that is open.
func (a *Assembler) Begin(service bool) { a.BeginAt(a.in.Here(), service) }

// BeginAt is Begin for a request that starts at another place.
func (a *Assembler) BeginAt(start input.Place, service bool) {
	a.End()
	a.chunk = &Chunk{
		IsRequest: true, Request: a.requests, Service: service, First: true,
		Position: start.Position, decoder: a.decoder, head: requestPlaces{start: start},
		Series: make([]Series, 0, min(a.series, Size)), // a request tends to be as long as the last
	}
	a.chunkStart = a.in.Offset()
	a.requests++
	a.series = 0
}

// End yields the last chunk of the open request, or the faults found outside one.
func (a *Assembler) End() {
	if a.chunk != nil {
		a.chunk.Last = a.chunk.IsRequest
		a.emit(a.chunk)
		a.chunk = nil
	}
}

func (a *Assembler) emit(c *Chunk) {
	a.yielded = true
	if !a.stopped && !a.yield(c) {
		a.stopped = true
	}
}

// MakeRoom comes before each series, and reports whether to go on. It yields a
// full chunk; if that is the first and the request has no name yet, it asks
// findName to look ahead for one.
func (a *Assembler) MakeRoom(findName func() string) bool {
	full := a.chunk
	if len(full.Series) == 0 || len(full.Series) < Size && a.in.Offset()-a.chunkStart < maxBytes {
		return !a.stopped
	}
	if full.First && !full.Named {
		full.Name = findName()
		full.Named = full.Name != ""
	}
	a.Continue()
	return !a.stopped
}

// Continue yields the open request's chunk, and starts its next.
func (a *Assembler) Continue() {
	full := a.chunk
	a.chunkStart = a.in.Offset()
	a.chunk = &Chunk{
		IsRequest: true, Request: full.Request, Name: full.Name, Named: full.Named, Service: full.Service,
		Position: full.Position, Series: make([]Series, 0, Size), decoder: a.decoder,
		head: requestPlaces{full.head.start.Detached(), full.head.name.Detached(), full.head.series.Detached()},
	}
	a.emit(full)
}

// SetName names the open request. As in proto, an empty name is no name.
func (a *Assembler) SetName(name string, at input.Place) {
	c := a.chunk
	c.head.name = at
	switch {
	case name == c.Name || name == "":
	case c.Named:
		a.Fault(at, "name", fmt.Sprintf("the request has two names, %s and %s", input.Quote(c.Name), input.Quote(name)))
	case c.First:
		c.Name, c.Named = name, true
	default:
		limit := input.MaxNameDistance
		if at.Line == 0 {
			limit = input.MaxBinaryNameDistance
		}
		a.Fault(at, "name", fmt.Sprintf(
			"the name %s was not applied, as it comes after more than %d MiB of series, or after a damaged one; put it first, or split the request",
			input.Quote(name), limit>>20))
	}
}

// Add appends a series, whose text the place must hold whole.
func (a *Assembler) Add(value *monitoringpb.TimeSeries, at input.Place) {
	a.append(Series{Value: value, Points: len(value.GetPoints())}, at)
}

// AddFaulty appends a series that could not be decoded.
func (a *Assembler) AddFaulty(at input.Place, points int, f *input.Error) {
	fault := a.newFault(rule.PayloadSyntax, at.Plus(f.Offset), f.Field, f.Message)
	a.append(Series{Fault: &fault, Points: max(points, 1)}, at)
}

// AddFaultyPoints appends data points of an export that one fault kept from being
// decoded. index is that of the first.
func (a *Assembler) AddFaultyPoints(index, points int, at input.Place, message string) {
	if points == 0 {
		a.Fault(at, "", message)
		return
	}
	a.series = index
	a.AddFaulty(at, points, &input.Error{Message: message})
}

func (a *Assembler) append(s Series, at input.Place) {
	s.Index, s.Position, s.place = a.series, at.Position, at
	a.series++
	a.chunk.Series = append(a.chunk.Series, s)
}

// Fault reports a fault of the open request, or of the file if there is none.
func (a *Assembler) Fault(at input.Place, field, message string) {
	a.report(rule.PayloadSyntax, at, field, message)
	if !a.InRequest() {
		a.End()
	}
}

// Foreign reports content that is in a format which tsgate does not read, and ends
// any open request.
func (a *Assembler) Foreign(at input.Place, message string) {
	a.faultWithFix(at, message, "Give tsgate a format that it reads: timeSeries.create requests or series as JSON, "+
		"text proto or binary proto, OTLP metrics as OTLP/JSON or binary OTLP, or a Prometheus page.")
}

// EmptyPage reports that the open page has no samples.
func (a *Assembler) EmptyPage(at input.Place) {
	a.report(rule.PayloadSyntax, at, "", "the page has no samples")
	a.chunk.Faults[len(a.chunk.Faults)-1].Fix = "Check the page's address, and that the program has registered its metrics."
}

// faultWithFix reports a fault that no edit at the place would mend.
func (a *Assembler) faultWithFix(at input.Place, message, fix string) {
	a.End()
	a.report(rule.PayloadSyntax, at, "", message)
	a.chunk.Faults[0].Fix = fix
	a.End()
}

// WarnForm gives the file's one payload-form warning. A request must be open.
func (a *Assembler) WarnForm(at input.Place, form string) {
	if !a.warned {
		a.warned = true
		a.report(rule.PayloadForm, at, "", "tsgate reads "+form+", but the REST endpoint would not take it as it stands")
	}
}

func (a *Assembler) report(id rule.ID, at input.Place, field, message string) {
	if a.chunk == nil {
		a.chunk = &Chunk{Request: a.requests, Position: at.Position, decoder: a.decoder}
	}
	if len(a.chunk.Faults) < MaxFaults {
		a.chunk.Faults = append(a.chunk.Faults, a.newFault(id, at, field, message))
	}
}

func (a *Assembler) newFault(id rule.ID, at input.Place, field, message string) Fault {
	a.chunk.remember(at.Detached())
	return Fault{Rule: id, Position: at.Position, Field: field, Message: message}
}

// Finish accounts for the way that the input ended. start is where it began. The
// error is a failure to read it.
func (a *Assembler) Finish(start input.Place) error {
	a.End()
	err := a.in.Err()
	content, isContent := errors.AsType[input.ContentError](err)
	switch {
	case a.stopped:
	case isContent:
		a.Fault(a.in.Here(), "", content.Error())
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case !a.yielded:
		a.faultWithFix(start, "the file is empty: it holds no request", "Check the path, and that the program which writes the file has flushed it.")
	}
	return nil
}
